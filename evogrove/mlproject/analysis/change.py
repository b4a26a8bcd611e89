"""How a version's answers differ from those of the last explained version before it.

`succession` compares the two versions' trees.
"""

from dataclasses import dataclass

import pandas as pd
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import JobError
from evogrove.components.evaluation.comparison import Comparison, agreeing, compare, shared_target
from evogrove.components.surrogates.assessment.held_out import agreement_by_rule
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.targets.predictions import Predictions
from evogrove.mlproject.inputs.explained_rows import ExplainedRows
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.explanations.attachment import earlier_explained_version
from evogrove.tracking.progress import warn


@dataclass(frozen=True)
class Change:
    """The comparison of two versions, and their agreement within each rule of the new tree."""

    comparison: Comparison
    remark: str
    by_rule: pd.DataFrame

    @property
    def lines(self) -> list[str]:
        return [f"{self.comparison.summary} {self.remark}", *self.comparison.where]


def measure_change(
    reference: versions.ModelReference,
    surrogate: Surrogate,
    rows: ExplainedRows,
    predictions: Predictions,
    env_manager: str,
    day_first: bool | None,
) -> Change | None:
    """Compare this version's `predictions` for the test rows with the earlier version's."""
    earlier = reference.version and earlier_explained_version(reference.version)
    if not reference.version or not earlier:
        return None
    (version, summary), test = earlier, rows.test
    names = (f"version {reference.version.version}", f"version {version.version}")
    try:
        other = versions.resolve(versions.version_uri(version))
        with open_black_box(other, env_manager, summary["model_output"], day_first) as box:
            features = box.feature_columns(test, rows.target)
            theirs = box.predictions(test[features], values_only=True)
        target = shared_target(predictions, theirs, names[1])
    except (ValueError, JobError, MlflowException, OSError) as error:
        warn(f"There is no comparison with version {version.version}: {error}")
        return None
    encoded = (target.encode(predictions.values), target.encode(theirs.values))
    return Change(
        compare(surrogate.schema, test, target, names, encoded),
        f"Version {version.version} may have trained on them.",
        agreement_by_rule(surrogate, test, agreeing(target, *encoded)),
    )
