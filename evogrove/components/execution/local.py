"""Tasks on this machine, in processes of one thread each that can be killed one by one."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any

from evogrove.components.execution.executor import TIMED_OUT, WORKER_DIED, Executor, Outcome, Task
from evogrove.components.execution.workers import Forker, Spawner, Worker

START_METHOD = "fork" if sys.platform == "linux" else "loky"
_IMPORT_SECONDS = 120.0


@dataclass(eq=False)
class _Assignment:
    """The task's clock starts anew when its worker is done `importing`."""

    worker: Worker
    task: Task
    limit: float
    importing: bool
    started: float = field(default_factory=time.monotonic)


class LocalExecutor(Executor):
    """`on_delay` is told of the seconds in which all workers were only starting."""

    def __init__(
        self, shared: Any, workers: int, on_delay: Callable[[float], None] = lambda seconds: None
    ) -> None:
        super().__init__()
        self.workers, self._on_delay = workers, on_delay
        self._source = (Forker if START_METHOD == "fork" else Spawner)(shared)
        self._idle: list[Worker] = []
        self._busy: list[_Assignment] = []

    def _running(self) -> int:
        return len(self._busy)

    def _start(self, task: Task, limit: float) -> None:
        began = time.monotonic()
        worker = self._idle.pop() if self._idle else self._source.worker()
        try:
            worker.pipe.send(task)
        except OSError:  # it was killed while idle
            worker.kill()
            worker = self._source.worker()
            worker.pipe.send(task)
        self._busy.append(_Assignment(worker, task, limit, worker.cold))
        self._excuse(began)

    def _collect(self, timeout: float) -> list[Outcome]:
        began = time.monotonic()
        ready = wait([busy.worker.pipe for busy in self._busy], timeout)
        self._excuse(began)
        outcomes = []
        for busy in list(self._busy):
            worker, seconds = busy.worker, time.monotonic() - busy.started
            if worker.pipe in ready:
                try:
                    if (answer := worker.pipe.recv()) is None:
                        busy.importing, busy.started = False, time.monotonic()
                        continue
                    outcomes.append(Outcome(busy.task, *answer))
                    self._idle.append(worker)
                except (EOFError, OSError):
                    worker.kill()
                    outcomes.append(Outcome(busy.task, None, seconds, WORKER_DIED))
            elif seconds > (_IMPORT_SECONDS if busy.importing else busy.limit):
                worker.kill()
                outcomes.append(Outcome(busy.task, None, seconds, TIMED_OUT))
            else:
                continue
            self._busy.remove(busy)
        return outcomes

    def _excuse(self, began: float) -> None:
        if all(busy.importing for busy in self._busy):
            self._on_delay(time.monotonic() - began)

    def _abandon(self) -> None:
        while self._busy:
            self._busy.pop().worker.kill()

    def close(self) -> None:
        self._abandon()
        while self._idle:
            self._idle.pop().kill()
        self._source.close()
