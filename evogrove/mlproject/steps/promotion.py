"""Moves an alias only to a version that beats its holder on the same test rows."""

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.ensembles.held_out import HeldOut
from evogrove.components.errors import JobError
from evogrove.registry import versions
from evogrove.registry.black_boxes.opening import open_black_box
from evogrove.tracking.progress import say
from evogrove.tracking.run import JobRun

UNSEEN_ROWS_TAG = "evogrove.unseen_rows"
"""The digest of the test rows that a run's model never trained on."""


def promote(
    run: JobRun, version_uri: str, alias: str, held_out: HeldOut, score: float, test_digest: str
) -> tuple[bool, str]:
    """Whether the alias moved, and a sentence that says why."""
    version = versions.registered_version(version_uri)
    assert version is not None
    moved, reason = True, "it had no holder"
    if holder := versions.alias_holder(version.name, alias):
        reference = versions.resolve(versions.version_uri(holder))
        if _unseen_rows(reference.run_id) != test_digest:
            say(
                f"Warning: version {holder.version} may have trained on these test rows, "
                "which would favour it. A fixed --test-data avoids that."
            )
        try:
            with open_black_box(reference) as box:
                rows = held_out.frame[box.feature_columns(held_out.frame, "")]
                shares = box.probabilities(rows) if held_out.metric.needs_probabilities else None
                rival = held_out.score_answers(box.predict(rows), shares)
        except (ValueError, JobError) as error:
            moved = False
            reason = f"version {holder.version} cannot be scored on these rows ({error})"
        else:
            run.log_metrics({f"holder_test_{held_out.metric.name}": rival})
            moved = score > rival
            reason = f"it scores {score:.4f}, and version {holder.version} scores {rival:.4f}"
    if moved:
        MlflowClient().set_registered_model_alias(version.name, alias, version.version)
    run.set_tags({"evogrove.promoted": moved})
    return (
        moved,
        f"The alias {alias!r} {'moved' if moved else 'did not move'} to version "
        f"{version.version}: {reason}.",
    )


def _unseen_rows(run_id: str | None) -> str | None:
    try:
        return MlflowClient().get_run(run_id).data.tags.get(UNSEEN_ROWS_TAG) if run_id else None
    except MlflowException:
        return None
