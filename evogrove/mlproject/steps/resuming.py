"""Picks up a killed search: its settings and its checkpoint."""

from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

import mlflow
from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from evogrove.components.errors import InputError
from evogrove.mlproject.flags import Resumable
from evogrove.tracking.run import JobRun, stored_settings
from evogrove.tracking.store import STORE_ERRORS
from evogrove.tracking.stream import CHECKPOINT

Flags = TypeVar("Flags", bound=Resumable)


def with_stored_settings(job: str, flags: Flags) -> Flags:
    """The earlier run's settings, overridden by any flag that is not at its default."""
    if not flags.resume:
        return flags
    earlier_job, stored = stored_settings(flags.resume)
    if earlier_job != job:
        raise InputError(
            f"Run {flags.resume} is a run of `{earlier_job}`, not `{job}`. Resume a "
            "search's own run with its own job."
        )
    if not MlflowClient().list_artifacts(flags.resume, CHECKPOINT):
        raise InputError(
            f"Run {flags.resume} has no checkpoint: it finished, or never started "
            "fitting. Start a new search."
        )
    kept = {
        s.name: stored[s.name]
        for s in fields(flags)
        if s.name in stored and s.name != "json" and getattr(flags, s.name) == s.default
    }
    return type(flags)(**vars(flags) | kept)


def fetch_checkpoint(run: JobRun, earlier_run_id: str, scratch: Path) -> None:
    client = MlflowClient()
    mlflow.artifacts.download_artifacts(
        run_id=earlier_run_id, artifact_path=CHECKPOINT, dst_path=str(scratch)
    )
    run.set_tags({"evogrove.resumed_from": earlier_run_id})
    if client.get_run(earlier_run_id).info.status == "RUNNING":
        client.set_terminated(earlier_run_id, "KILLED")


def discard_checkpoint(run: JobRun) -> None:
    with suppress(*STORE_ERRORS, NotImplementedError):  # some artifact stores cannot delete
        get_artifact_repository(run.artifact_uri).delete_artifacts(CHECKPOINT)
