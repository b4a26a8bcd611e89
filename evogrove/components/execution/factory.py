"""Chooses where tasks run."""

from collections.abc import Callable

from joblib import cpu_count, effective_n_jobs
from joblib.parallel import SequentialBackend, get_active_backend

from evogrove.components.base.errors import SettingError
from evogrove.components.execution.executor import Executor
from evogrove.components.execution.in_process import InProcessExecutor
from evogrove.components.execution.local import LocalExecutor


def open_executor(
    shared: object, n_jobs: int | None, scheduler: str | None, on_delay: Callable[[float], None]
) -> Executor:
    """Return the executor that an estimator's `scheduler` and `n_jobs` ask for."""
    if scheduler == "synchronous":
        return InProcessExecutor(shared)
    if scheduler:
        from evogrove.components.execution.cluster import DaskExecutor  # Dask is optional

        return DaskExecutor(shared, scheduler)
    workers = count_workers(n_jobs)
    if _sequential_backend_was_chosen():
        return InProcessExecutor(shared)
    return LocalExecutor(shared, workers, on_delay)


def count_workers(n_jobs: int | None) -> int:
    if n_jobs == 0:
        raise SettingError("n_jobs", "must be 1 or more, or -1 for all cores, not 0.")
    if n_jobs is None:
        n_jobs = effective_n_jobs(None)  # that of a `parallel_config`, or else 1
    # joblib does not count for us, because it allows a daemonic process only one worker.
    return n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)


def _sequential_backend_was_chosen() -> bool:
    """Whether the caller is within `parallel_config(backend="sequential")`.

    joblib also falls back on that backend in deeply nested loops, where time limits should hold.
    """
    backend, _ = get_active_backend()
    return isinstance(backend, SequentialBackend) and not backend.nesting_level
