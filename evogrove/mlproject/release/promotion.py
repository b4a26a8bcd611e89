"""Moves an alias only to a version that beats its holder on the same test rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import JobError, quoted_list
from evogrove.components.base.number_text import difference_text, score_text
from evogrove.components.evaluation.scores import Estimate, Scorer, Scores
from evogrove.components.targets.metrics import Cost
from evogrove.components.targets.target import Classes
from evogrove.mlproject.inputs.evaluated_model import output_kind
from evogrove.mlproject.inputs.rows import JobRows
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.tracking.progress import warn
from evogrove.tracking.run import JobRun, digest

UNSEEN_ROWS_TAG = "evogrove.unseen_rows"
"""The digest of the test rows that a run's model never trained on."""
RULES: dict[str, Callable[[Estimate], bool]] = {
    "better": lambda lead: lead.value > 0,
    "surely-better": lambda lead: lead.low > 0,
    "not-worse": lambda lead: lead.high >= 0,
}
"""The values of `promote_if`, each with its test of the new version's lead over the holder."""


class Promotion(NamedTuple):
    """Whether the alias moved, that `outcome` in words, and the `reason` for it."""

    moved: bool
    outcome: str
    reason: str

    @property
    def sentence(self) -> str:
        return f"{self.outcome}: {self.reason}."


class IncomparableError(ValueError):
    """The alias's holder cannot be scored fairly on the test rows."""


def promote(
    run: JobRun,
    uri: str,
    alias: str,
    rule: str,
    rows: JobRows,
    scores: Scores,
    day_first: bool | None,
) -> Promotion:
    """Move the alias to the version at `uri`, if its `scores` beat the holder's by the `rule`."""
    version = versions.registered_version(uri)
    assert version is not None
    moved, reason = True, "it had no holder"
    holder = versions.alias_holder(version.name, alias)
    if holder and str(holder.version) == str(version.version):
        reason = "that was decided before an outage"
    elif holder:
        title = f"version {holder.version}"
        try:
            reference = versions.resolve(versions.version_uri(holder))
            theirs = _score_holder(reference, rows.features(rows.test), scores.scorer, day_first)
        except (ValueError, JobError) as error:
            cause = str(error).rstrip(".")
            return keep_alias(run, uri, alias, f"{title} cannot be scored on these rows: {cause}")
        if _unseen_rows(reference.run_id) != digest(rows.test):
            warn(
                f"{title.capitalize()} may have trained on these test rows, which would favour it. "
                "A fixed `test_data` avoids that."
            )
        lead, reason = _compare(run, scores, theirs, title)
        moved = RULES[rule](lead)
        if rule != "better":
            reason += f"; the rule is {rule}"
    if not moved:
        return keep_alias(run, uri, alias, reason)
    MlflowClient().set_registered_model_alias(version.name, alias, version.version)
    run.set_tags({"evogrove.promoted": True})
    return Promotion(True, f"The alias {alias!r} moved to version {version.version}", reason)


def keep_alias(run: JobRun, uri: str, alias: str, reason: str) -> Promotion:
    run.set_tags({"evogrove.promoted": False})
    number = uri.rpartition("/")[2]
    return Promotion(False, f"The alias {alias!r} did not move to version {number}", reason)


def _score_holder(
    reference: versions.ModelReference, frame: pd.DataFrame, scorer: Scorer, day_first: bool | None
) -> Scores:
    output = output_kind(reference, "auto")
    other_task = "labels" if scorer.target.labels is None else "regression"
    needs_probabilities = scorer.metric.needs_probabilities
    with open_black_box(reference, output=output, day_first=day_first) as box:
        features = frame[box.feature_columns(frame, "")]
        if box.declared_kind == other_task:
            raise IncomparableError("one of the two predicts classes, and the other numbers")
        predictions = box.predictions(features, values_only=not needs_probabilities)
    metric = scorer.selection_metric
    if isinstance(scorer.target, Classes):
        _check_classes(replace(predictions, kind="labels").classes, scorer.target, scorer.y)
    elif predictions.values.dtype.kind not in "iuf":
        raise IncomparableError("it predicts classes, not numbers")
    if metric.needs_probabilities and predictions.probabilities is None:
        raise IncomparableError(f"it gives no probabilities, which {metric.name} needs")
    scores = scorer.score(predictions)
    if not math.isfinite(scores.signed(metric)):
        raise IncomparableError(f"its {metric.name} is not a number")
    return scores


def _check_classes(classes: list[object], target: Classes, y: np.ndarray) -> None:
    """Refuse a holder that both has classes which the rows lack, and lacks some of theirs."""
    codes = target.encode(np.array(classes, object))
    if (codes < 0).any() and not np.isin(y, codes).all():
        raise IncomparableError(
            f"its classes ({quoted_list(classes)}) are not these rows' "
            f"({quoted_list(target.labels.tolist())})"
        )


def _compare(run: JobRun, ours: Scores, theirs: Scores, title: str) -> tuple[Estimate, str]:
    """Log the holder's scores. Return our lead over them, and the figures in words."""
    metric = ours.scorer.selection_metric
    lead = ours.lead_over(theirs, metric)
    figures = {f"holder_test_{name}": value for name, value in theirs.main_figures.items()}
    run.log_metrics(
        figures | {"lead_over_holder_low": lead.low, "lead_over_holder_high": lead.high}
    )
    own, other = score_text(ours.value(metric)), score_text(theirs.value(metric))
    if isinstance(metric, Cost):
        both = f"it costs {own} a row, and {title} costs {other}; the saving"
    elif metric.is_error:
        both = f"its {metric.name} is {own}, and that of {title} is {other}; the error saved"
    else:
        both = f"it scores {own}, and {title} scores {other}; the difference"
    value, low, high = map(difference_text, lead)
    unsure = ", which chance could explain" if lead.low <= 0 <= lead.high else ""
    return lead, f"{both} is {value} (95%: {low} to {high}){unsure}"


def _unseen_rows(run_id: str | None) -> str | None:
    try:
        return MlflowClient().get_run(run_id).data.tags.get(UNSEEN_ROWS_TAG) if run_id else None
    except MlflowException:
        return None
