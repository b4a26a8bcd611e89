"""Runs tasks on a Dask cluster. Each Dask thread hands them to a child process that it can kill."""

import contextlib
import threading
import time
import uuid
from typing import TYPE_CHECKING, Any, cast

from evogrove.components.base.errors import InputError, JobError, import_extra
from evogrove.components.execution.executor import WORKER_DIED, Executor, Outcome, Task
from evogrove.components.execution.local import LocalExecutor

if TYPE_CHECKING:
    from distributed import Future

distributed = import_extra("distributed", "dask")
_CONNECT_SECONDS = 10


class _SharedDataPlugin(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """Keeps the shared data on a Dask worker, and runs tasks on it.

    Unlike scattered data, a plugin cannot be lost with a worker, and it reaches workers that join
    or restart.
    """

    def __init__(self, shared: object) -> None:
        self.name = f"evogrove-{uuid.uuid4().hex}"
        self._shared = shared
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

    def teardown(self, worker: object) -> None:
        self._removed = True
        while self._children:
            self._children.popitem()[1].close()


class DaskExecutor(Executor):
    """An executor on the cluster whose scheduler is at `address`."""

    def __init__(self, shared: object, address: str) -> None:
        super().__init__()
        plugin = _SharedDataPlugin(shared)
        self._plugin_name = plugin.name
        self._futures: dict[Future[Any], Task] = {}
        with contextlib.ExitStack() as cleanup:
            try:
                self._client = cleanup.enter_context(
                    distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
                self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask scheduler with workers answers at {address}: {error}. "
                    "Start `dask scheduler` and `dask worker`, or leave out `scheduler`."
                ) from error
            self.workers = sum(self._client.nthreads().values())
            self._client.register_plugin(plugin)
            cleanup.callback(self._client.unregister_worker_plugin, self._plugin_name)
            self._cleanup = cleanup.pop_all()

    def _running(self) -> int:
        return len(self._futures)

    def _start(self, task: Task, limit: float) -> None:
        name = self._plugin_name

        # This is a closure because Dask would take a named tuple among the arguments apart.
        def run_task() -> Outcome | None:
            from distributed import get_worker

            plugin = cast("_SharedDataPlugin", get_worker().plugins[name])
            return plugin.run(task, limit)

        self._futures[self._client.submit(run_task, pure=False)] = task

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
