"""Chooses where tasks run."""

from typing import Any

from joblib import effective_n_jobs

from evogrove.components.errors import SettingError
from evogrove.components.execution.executor import Executor
from evogrove.components.execution.local import LocalExecutor


def open_executor(shared: Any, n_jobs: int | None, scheduler: str | None) -> Executor:
    if scheduler:
        from evogrove.components.execution.cluster import DaskExecutor  # Dask is optional

        return DaskExecutor(shared, scheduler)
    if n_jobs == 0:
        raise SettingError("n_jobs", "must be 1 or more, or -1 for all cores, not 0.")
    return LocalExecutor(shared, effective_n_jobs(n_jobs))
