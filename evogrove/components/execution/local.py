"""Runs tasks in local single-threaded processes, each of which can be killed on its own."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import wait

from evogrove.components.execution.executor import TIMED_OUT, WORKER_DIED, Executor, Outcome, Task
from evogrove.components.execution.workers import Forker, Spawner, Worker

START_METHOD = "fork" if sys.platform == "linux" else "loky"
_IMPORT_SECONDS = 120.0


@dataclass(eq=False)
class _Assignment:
    """A task on a worker. Its clock starts anew once the worker has finished `importing`."""

    worker: Worker
    task: Task
    limit: float
    importing: bool
    started: float = field(default_factory=time.monotonic)

    def kill(self, cause: str) -> Outcome:
        seconds = time.monotonic() - self.started
        self.worker.kill()
        return Outcome(self.task, None, seconds, cause)


class LocalExecutor(Executor):
    """An executor with a pool of worker processes.

    It calls `on_delay` with the seconds in which no task could run because all workers were still
    starting, so that a budget need not count them.
    """

    def __init__(
        self, shared: object, workers: int, on_delay: Callable[[float], None] = lambda seconds: None
    ) -> None:
        super().__init__()
        self.workers = workers
        self._on_delay = on_delay
        self._launcher = Forker(shared) if START_METHOD == "fork" else Spawner(shared)
        self._idle: list[Worker] = []
        self._busy: list[_Assignment] = []

    def _running(self) -> int:
        return len(self._busy)

    def _start(self, task: Task, limit: float) -> None:
        began = time.monotonic()
        worker = self._idle.pop() if self._idle else self._launcher.start_worker()
        try:
            worker.pipe.send(task)
        except OSError:  # it was killed while idle
            worker.kill()
            worker = self._launcher.start_worker()
            worker.pipe.send(task)
        self._busy.append(_Assignment(worker, task, limit, worker.needs_imports))
        self._report_delay(began)

    def _collect(self, timeout: float) -> list[Outcome]:
        began = time.monotonic()
        ready = wait([busy.worker.pipe for busy in self._busy], timeout)
        self._report_delay(began)
        outcomes = []
        for busy in list(self._busy):
            outcome = self._receive(busy) if busy.worker.pipe in ready else self._kill_if_late(busy)
            if outcome is not None:
                self._busy.remove(busy)
                outcomes.append(outcome)
        return outcomes

    def _receive(self, busy: _Assignment) -> Outcome | None:
        """Read a worker's message. There is no outcome yet if it has only finished importing."""
        try:
            answer = busy.worker.pipe.recv()
        except (EOFError, OSError):
            return busy.kill(WORKER_DIED)
        if answer is None:
            busy.importing = False
            busy.started = time.monotonic()
            return None
        self._idle.append(busy.worker)
        return Outcome(busy.task, *answer)

    def _kill_if_late(self, busy: _Assignment) -> Outcome | None:
        limit = _IMPORT_SECONDS if busy.importing else busy.limit
        return busy.kill(TIMED_OUT) if time.monotonic() - busy.started > limit else None

    def _report_delay(self, began: float) -> None:
        if all(busy.importing for busy in self._busy):
            self._on_delay(time.monotonic() - began)

    def _abandon(self) -> None:
        while self._busy:
            self._busy.pop().worker.kill()

    def close(self) -> None:
        self._abandon()
        while self._idle:
            self._idle.pop().kill()
        self._launcher.close()
