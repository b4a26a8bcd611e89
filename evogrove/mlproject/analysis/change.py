"""How a version's answers differ from those of the last explained version before it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import JobError
from evogrove.components.evaluation.comparison import Comparison, agreeing, compare
from evogrove.components.surrogates.assessment.held_out import agreement_by_rule
from evogrove.components.surrogates.model import Surrogate
from evogrove.mlproject.analysis.answering import Answered, answered, shared_target
from evogrove.mlproject.flags import ExplainFlags
from evogrove.mlproject.inputs.explained_rows import ExplainedRows
from evogrove.registry import versions
from evogrove.registry.black_boxes.opening import open_black_box
from evogrove.registry.explanations.attachment import earlier_explained_version
from evogrove.tracking.progress import say


@dataclass(frozen=True)
class Change:
    comparison: Comparison
    remark: str
    by_rule: pd.DataFrame

    @property
    def lines(self) -> list[str]:
        return [f"{self.comparison.summary} {self.remark}", *self.comparison.rules]


def measure_change(
    reference: versions.ModelReference,
    surrogate: Surrogate,
    rows: ExplainedRows,
    answers: np.ndarray,
    gives_numbers: bool,
    flags: ExplainFlags,
) -> Change | None:
    """`answers` are this version's for the test rows."""
    if not reference.version or not (earlier := earlier_explained_version(reference.version)):
        return None
    (version, summary), test = earlier, rows.test
    names = (f"version {reference.version.version}", f"version {version.version}")
    ours = Answered(answers, None, None if gives_numbers else pd.unique(answers).tolist())
    try:
        uri, output = versions.version_uri(version), summary["model_output"]
        with open_black_box(
            versions.resolve(uri), flags.env_manager, output, flags.day_first
        ) as box:
            theirs = answered(box, test[box.feature_columns(test, rows.target)], False)
        target = shared_target(ours, theirs, names[1])
    except (ValueError, JobError, MlflowException, OSError) as error:
        say(f"Warning: no comparison with version {version.version}: {error}")
        return None
    said = (target.encode(answers), target.encode(theirs.values))
    return Change(
        compare(surrogate.schema, test, target, names, said),
        f"Version {version.version} may have trained on them.",
        agreement_by_rule(surrogate, test, agreeing(target, *said)),
    )
