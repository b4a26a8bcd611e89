"""Chooses where tasks run."""

from collections.abc import Callable
from typing import Any

from joblib import cpu_count, effective_n_jobs

from evogrove.components.base.errors import SettingError
from evogrove.components.execution.executor import Executor
from evogrove.components.execution.local import LocalExecutor


def open_executor(
    shared: Any, n_jobs: int | None, scheduler: str | None, on_delay: Callable[[float], None]
) -> Executor:
    if scheduler:
        from evogrove.components.execution.cluster import DaskExecutor  # Dask is optional

        return DaskExecutor(shared, scheduler)
    if n_jobs == 0:
        raise SettingError("n_jobs", "must be 1 or more, or -1 for all cores, not 0.")
    if n_jobs is None:
        n_jobs = effective_n_jobs(None)  # that of a `parallel_config`, or else 1
    # Not by joblib, which allows a daemon only one.
    return LocalExecutor(
        shared, n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs), on_delay
    )
