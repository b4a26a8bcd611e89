"""How far a version's answers differ from those of the last explained version before it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from evogrove.components.errors import JobError
from evogrove.components.surrogates.assessment import agreement_by_rule
from evogrove.components.surrogates.model import Surrogate
from evogrove.mlproject.flags import ExplainFlags
from evogrove.registry import versions
from evogrove.registry.attachment import earlier_explained_version
from evogrove.registry.black_boxes.opening import open_black_box
from evogrove.tracking.progress import say


@dataclass(frozen=True)
class Drift:
    version: str
    agreement: float
    by_rule: pd.DataFrame

    @property
    def sentence(self) -> str:
        return (
            f"This version and version {self.version} agree on {self.agreement:.1%} of "
            "the held-out rows."
        )


def measure_drift(
    reference: versions.ModelReference,
    surrogate: Surrogate,
    rows: pd.DataFrame,
    answers: np.ndarray,
    target: str | None,
    flags: ExplainFlags,
) -> Drift | None:
    """`rows` has all the data's columns, since the earlier model may read others."""
    if (
        reference.version is None
        or (earlier := earlier_explained_version(reference.version)) is None
    ):
        return None
    version, summary = earlier
    try:
        with open_black_box(
            versions.resolve(versions.version_uri(version)),
            flags.env_manager,
            summary["model_output"],
            flags.day_first,
        ) as other:
            theirs = other.predict(rows[other.feature_columns(rows, target)])
        overall, by_rule = agreement_by_rule(surrogate, rows, answers, theirs)
    except (ValueError, JobError, MlflowException, OSError) as error:
        say(f"Warning: no comparison with version {version.version}: {error}")
        return None
    return Drift(str(version.version), overall, by_rule)
