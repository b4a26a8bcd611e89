"""Tasks on a Dask cluster. Each Dask thread hands its tasks to a child that it can kill."""

import contextlib
import threading
import time
import uuid
from typing import Any

from evogrove.components.base.errors import InputError, JobError, import_extra
from evogrove.components.execution.executor import WORKER_DIED, Executor, Outcome, Task
from evogrove.components.execution.local import LocalExecutor

distributed = import_extra("distributed", "dask")
_CONNECT_SECONDS = 10


class _Resident(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """The shared data on a Dask worker. Unlike scattered data, a plugin cannot be lost with a
    worker, and it reaches those that join or restart."""

    def __init__(self, shared: Any) -> None:
        self.name, self._shared = f"evogrove-{uuid.uuid4().hex}", shared
        self._children: dict[int, LocalExecutor] = {}
        self._removed = False

    def run(self, task: Task, limit: float) -> Outcome | None:
        child = self._children.pop(threading.get_ident(), None) or LocalExecutor(self._shared, 1)
        child.submit(task, limit)
        outcomes = list(child.outcomes(lambda: self._removed))
        self._children[threading.get_ident()] = child
        if self._removed:
            self.teardown(None)
        return outcomes[0] if outcomes else None

    def teardown(self, worker: Any) -> None:
        self._removed = True
        while self._children:
            self._children.popitem()[1].close()


class DaskExecutor(Executor):
    def __init__(self, shared: Any, address: str) -> None:
        super().__init__()
        resident = _Resident(shared)
        self._name, self._futures = resident.name, dict[Any, Task]()
        with contextlib.ExitStack() as cleanup:
            try:
                self._client = cleanup.enter_context(
                    distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
                self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask scheduler with workers answers at {address}: {error}. "
                    "Start `dask scheduler` and `dask worker`, or leave out --scheduler."
                ) from error
            self.workers = sum(self._client.nthreads().values())
            self._client.register_plugin(resident)
            cleanup.callback(self._client.unregister_worker_plugin, self._name)
            self._cleanup = cleanup.pop_all()

    def _running(self) -> int:
        return len(self._futures)

    def _start(self, task: Task, limit: float) -> None:
        name = self._name

        # A closure, because Dask would take a named tuple among the arguments apart.
        def fit_member() -> Any:
            from distributed import get_worker

            resident: Any = get_worker().plugins[name]
            return resident.run(task, limit)

        self._futures[self._client.submit(fit_member, pure=False)] = task

    def _collect(self, timeout: float) -> list[Outcome]:
        give_up_at = time.monotonic() + timeout
        while not any(future.done() for future in self._futures) and time.monotonic() < give_up_at:
            time.sleep(0.002)
        outcomes = []
        for future in [future for future in self._futures if future.done()]:
            task = self._futures.pop(future)
            try:
                outcomes.append(future.result()._replace(task=task))
            except (distributed.KilledWorker, distributed.CancelledError):
                outcomes.append(Outcome(task, None, 0.0, WORKER_DIED))
            except Exception as error:  # tasks report their own errors, so this is the cluster's
                raise JobError(
                    f"A Dask worker could not run a task: {type(error).__name__}: {error}. "
                    "Install the same evogrove on every worker."
                ) from error
        return outcomes

    def _abandon(self) -> None:
        self._client.cancel(list(self._futures))
        self._futures.clear()

    def close(self) -> None:
        self._cleanup.close()
