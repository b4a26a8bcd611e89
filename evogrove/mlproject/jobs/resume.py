"""Picks up a killed search: its settings and its checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.members.checkpoint import HEADER_FILE, stored_header
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.tracking.run import JobRun, stored_settings
from evogrove.tracking.store import store_errors
from evogrove.tracking.stream import CHECKPOINT


def stored_settings_of(job: str, run_id: str) -> dict[str, Any]:
    """Return the settings of a run that this job can resume."""
    earlier_job, stored = stored_settings(run_id)
    if earlier_job != job:
        raise InputError(
            f"Run {run_id} is a run of `{earlier_job}`, not `{job}`. Resume a "
            "search's own run with its own job."
        )
    if not MlflowClient().list_artifacts(run_id, CHECKPOINT):
        raise InputError(
            f"Run {run_id} has no checkpoint: it finished, or never started "
            "fitting. Start a new search."
        )
    return stored


def is_of_release(run_id: str | None) -> bool:
    """Tell whether a run's checkpoint is of version 3 or older, whose searches split otherwise."""
    if not run_id:
        return False
    with scratch_folder() as scratch, suppress(*store_errors()):
        mlflow.artifacts.download_artifacts(
            run_id=run_id, artifact_path=f"{CHECKPOINT}/{HEADER_FILE}", dst_path=str(scratch)
        )
        header = stored_header(scratch / CHECKPOINT)
        return header is not None and header.version <= 3
    return False


@contextmanager
def checkpoint_folder(run: JobRun, earlier_run_id: str | None) -> Iterator[Path]:
    """Provide a folder for the search's finished fits, which starts with the earlier run's."""
    with scratch_folder() as scratch:
        if earlier_run_id:
            client = MlflowClient()
            mlflow.artifacts.download_artifacts(
                run_id=earlier_run_id, artifact_path=CHECKPOINT, dst_path=str(scratch)
            )
            run.set_tags({"evogrove.resumed_from": earlier_run_id})
            if client.get_run(earlier_run_id).info.status == "RUNNING":
                client.set_terminated(earlier_run_id, "KILLED")
        yield scratch / CHECKPOINT


def discard_checkpoint(run: JobRun) -> None:
    with suppress(*store_errors(), NotImplementedError):  # some artifact stores cannot delete
        get_artifact_repository(run.artifact_uri).delete_artifacts(CHECKPOINT)
