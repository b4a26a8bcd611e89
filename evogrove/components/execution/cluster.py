"""Tasks on a Dask cluster. Each Dask thread hands its tasks to a child that it can kill."""

import contextlib
import multiprocessing
import threading
import weakref
from typing import Any

from evogrove.components.errors import InputError, import_extra
from evogrove.components.execution.executor import WORKER_DIED, Executor, Outcome, Task
from evogrove.components.execution.local import LocalExecutor

_CONNECT_SECONDS = 10


class _Resident:
    """The shared data as it lives on a Dask worker. Its children end when it is released."""

    def __init__(self, shared: Any) -> None:
        self._shared = shared
        self._children: dict[int, LocalExecutor] = {}

    def run(self, task: Task, limit: float) -> Outcome:
        thread = threading.get_ident()
        if thread not in self._children:
            # A nanny's worker is a daemon, which may have no children. Ours end with it anyway.
            multiprocessing.current_process().daemon = False
            self._children[thread] = LocalExecutor(self._shared, 1)
            weakref.finalize(self, self._children[thread].close)
        self._children[thread].submit(task, limit)
        [outcome] = self._children[thread].outcomes(lambda: False)
        return outcome


class DaskExecutor(Executor):
    def __init__(self, shared: Any, address: str) -> None:
        super().__init__()
        self._distributed = import_extra("distributed", "dask")
        with contextlib.ExitStack() as cleanup:
            try:
                self._client = cleanup.enter_context(
                    self._distributed.Client(
                        address, timeout=_CONNECT_SECONDS, set_as_default=False
                    )
                )
                self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask scheduler with workers answers at {address}: {error}. "
                    "Start `dask scheduler` and `dask worker`, or leave out --scheduler."
                ) from error
            self.workers = sum(self._client.nthreads().values())
            self._resident = self._client.scatter(_Resident(shared), broadcast=True, hash=False)
            cleanup.pop_all()
        self._futures: dict[Any, Task] = {}

    def _running(self) -> int:
        return len(self._futures)

    def _start(self, task: Task, limit: float) -> None:
        # In a closure, because Dask would take a named tuple apart.
        future = self._client.submit(
            lambda resident: resident.run(task, limit), self._resident, pure=False
        )
        self._futures[future] = task

    def _collect(self, timeout: float) -> list[Outcome]:
        unfinished = contextlib.suppress(TimeoutError, self._distributed.CancelledError)
        with self._client.as_current(), unfinished:
            self._distributed.wait(list(self._futures), timeout, return_when="FIRST_COMPLETED")
        outcomes = []
        for future in [future for future in self._futures if future.done()]:
            task = self._futures.pop(future)
            try:
                outcomes.append(future.result()._replace(task=task))
            except Exception:  # tasks report their own errors, so this is the cluster's
                outcomes.append(Outcome(task, None, 0.0, WORKER_DIED))
        return outcomes

    def _abandon(self) -> None:
        self._client.cancel(list(self._futures))
        self._futures.clear()

    def close(self) -> None:
        self._client.close()
