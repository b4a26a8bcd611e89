"""Moves an alias only to a version that beats its holder on the same test rows."""

import math

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import JobError
from evogrove.components.base.number_text import score_text
from evogrove.components.evaluation.held_out import Answers, HeldOut, IncomparableError
from evogrove.components.targets.metrics import Cost
from evogrove.registry import versions
from evogrove.registry.black_boxes.opening import open_black_box
from evogrove.registry.explanations.data_sources import model_setting
from evogrove.tracking.progress import say
from evogrove.tracking.run import JobRun

UNSEEN_ROWS_TAG = "evogrove.unseen_rows"
"""The digest of the test rows that a run's model never trained on."""

_OTHER_TASK = (("labels", True), ("regression", False))

Promotion = tuple[bool, str]
"""Whether the alias moved, and a sentence that says why."""


def promote(
    run: JobRun,
    uri: str,
    alias: str,
    held_out: HeldOut,
    answers: Answers,
    test_digest: str,
    day_first: bool | None,
) -> Promotion:
    """`answers` are those of the new version, `uri`."""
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
            theirs = _answers_of(reference, held_out, day_first)
        except (ValueError, JobError) as error:
            cause = str(error).rstrip(".")
            return keep_alias(run, uri, alias, f"{title} cannot be scored on these rows: {cause}")
        if _unseen_rows(reference.run_id) != test_digest:
            say(
                f"Warning: {title} may have trained on these test rows, which would favour it. "
                "A fixed --test-data avoids that."
            )
        moved, reason = _compare(run, held_out, answers, theirs, title)
    if not moved:
        return keep_alias(run, uri, alias, reason)
    MlflowClient().set_registered_model_alias(version.name, alias, version.version)
    run.set_tags({"evogrove.promoted": True})
    return True, f"The alias {alias!r} moved to version {version.version}: {reason}."


def keep_alias(run: JobRun, uri: str, alias: str, reason: str) -> Promotion:
    run.set_tags({"evogrove.promoted": False})
    number = uri.rpartition("/")[2]
    return False, f"The alias {alias!r} did not move to version {number}: {reason}."


def _answers_of(
    reference: versions.ModelReference, held_out: HeldOut, day_first: bool | None
) -> Answers:
    output = model_setting(reference, "evogrove.model_output") or "auto"
    with open_black_box(reference, output=output, day_first=day_first) as box:
        rows = held_out.frame[box.feature_columns(held_out.frame, "")]
        shares = box.probabilities(rows) if held_out.metric.needs_probabilities else None
        if (box.declared_kind, held_out.target.labels is None) in _OTHER_TASK:
            raise IncomparableError("one of the two predicts classes, and the other numbers")
        answers = held_out.answers_from(box.predict(rows), shares)
    if not math.isfinite(held_out.score(answers)):
        raise IncomparableError(f"its {held_out.selection_metric.name} is not a number")
    return answers


def _compare(
    run: JobRun, held_out: HeldOut, ours: Answers, theirs: Answers, title: str
) -> tuple[bool, str]:
    score, rival = held_out.score(ours), held_out.score(theirs)
    low, high = held_out.lead(ours, theirs)
    figures = {f"holder_test_{name}": v for name, v in held_out.main_figures(theirs).items()}
    run.log_metrics(figures | {"lead_over_holder_low": low, "lead_over_holder_high": high})
    selection_metric = held_out.selection_metric
    own, other = (score_text(selection_metric.shown(value)) for value in (score, rival))
    if isinstance(selection_metric, Cost):
        both = f"it costs {own} a row, and {title} costs {other}; the saving"
    elif selection_metric.is_error:
        both = (
            f"its {selection_metric.name} is {own}, and that of {title} is {other}; the error saved"
        )
    else:
        both = f"it scores {own}, and {title} scores {other}; the difference"
    lead, least, most = ("+" * (x >= 0) + score_text(x) for x in (score - rival, low, high))
    unsure = ", which chance could explain" if low <= 0 <= high else ""
    return score > rival, f"{both} is {lead} (95%: {least} to {most}){unsure}"


def _unseen_rows(run_id: str | None) -> str | None:
    try:
        return MlflowClient().get_run(run_id).data.tags.get(UNSEEN_ROWS_TAG) if run_id else None
    except MlflowException:
        return None
