"""Runs tasks in the calling thread, where a debugger or a profiler can see them."""

import time
import warnings
from bdb import BdbQuit

from threadpoolctl import ThreadpoolController

from evogrove.components.base.autologging import without_autologging
from evogrove.components.execution.executor import Executor, Outcome, Task, describe_failure


class InProcessExecutor(Executor):
    """An executor with no worker process. Nothing can kill a task, so its time limit is ignored.

    As in a worker, a task gets one thread and its warnings are hidden, so the results are the same.
    """

    workers = 1

    def __init__(self, shared: object) -> None:
        super().__init__()
        self._shared = shared
        self._thread_pools = ThreadpoolController()
        self._next_task: Task | None = None

    def _running(self) -> int:
        return 0 if self._next_task is None else 1

    def _start(self, task: Task, limit: float) -> None:
        self._next_task = task

    def _collect(self, timeout: float) -> list[Outcome]:
        task, self._next_task = self._next_task, None
        assert task is not None
        started = time.perf_counter()
        try:
            with (
                self._thread_pools.limit(limits=1),
                warnings.catch_warnings(action="ignore"),
                without_autologging(),
            ):
                value = task.run(self._shared)
        except BdbQuit:  # quitting the debugger is no failure of the task
            raise
        except Exception as error:
            return [Outcome(task, None, time.perf_counter() - started, describe_failure(error))]
        return [Outcome(task, value, time.perf_counter() - started)]

    def _abandon(self) -> None:
        self._next_task = None
