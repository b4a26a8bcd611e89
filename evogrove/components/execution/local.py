"""Worker processes on this machine, one thread each, that can be killed one by one."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from multiprocessing.connection import Connection, wait
from typing import Any

from joblib.externals.loky.backend import get_context
from threadpoolctl import threadpool_limits

from evogrove.components.autologging import without_autologging
from evogrove.components.execution.executor import TIMED_OUT, WORKER_DIED, Executor, Outcome, Task
from evogrove.components.execution.orphans import wait_until_orphaned

# A fork starts in milliseconds and shares the rows. Elsewhere loky's start method is used,
# which unlike "spawn" does not run the caller's script again.
START_METHOD = "fork" if sys.platform == "linux" else "loky"


class _Worker:
    def __init__(self, shared: Any) -> None:
        context: Any = (
            get_context(START_METHOD)
            if START_METHOD == "loky"
            else multiprocessing.get_context("fork")
        )
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(
            target=_serve, args=(other_end, shared, os.getpid()), daemon=True
        )
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.process.start()
        other_end.close()
        self.task: Task | None = None
        self.started = self.limit = 0.0

    def kill(self) -> None:
        if self.process.is_alive():
            os.kill(self.process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self.process.join()
        self.pipe.close()


class LocalExecutor(Executor):
    def __init__(self, shared: Any, workers: int) -> None:
        super().__init__()
        self.workers = workers
        self._shared = shared
        self._idle: list[_Worker] = []
        self._busy: list[_Worker] = []

    def _running(self) -> int:
        return len(self._busy)

    def _start(self, task: Task, limit: float) -> None:
        worker = self._idle.pop() if self._idle else _Worker(self._shared)
        try:
            worker.pipe.send(task)
        except OSError:  # it was killed while idle
            worker.kill()
            worker = _Worker(self._shared)
            worker.pipe.send(task)
        worker.task = task
        worker.started = time.monotonic()
        worker.limit = limit
        self._busy.append(worker)

    def _collect(self, timeout: float) -> list[Outcome]:
        ready = wait([worker.pipe for worker in self._busy], timeout)
        outcomes = []
        for worker in list(self._busy):
            seconds = time.monotonic() - worker.started
            if worker.pipe in ready:
                try:
                    outcomes.append(Outcome(worker.task, *worker.pipe.recv()))
                    self._idle.append(worker)
                except (EOFError, OSError):
                    worker.kill()
                    outcomes.append(Outcome(worker.task, None, seconds, WORKER_DIED))
            elif seconds > worker.limit:
                worker.kill()
                outcomes.append(Outcome(worker.task, None, seconds, TIMED_OUT))
            else:
                continue
            self._busy.remove(worker)
        return outcomes

    def _abandon(self) -> None:
        while self._busy:
            self._busy.pop().kill()

    def close(self) -> None:
        self._abandon()
        while self._idle:
            self._idle.pop().kill()


def _serve(pipe: Connection, shared: Any, parent: int) -> None:
    # Signals reach the whole process group; the parent decides what happens next.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    threadpool_limits(1)
    warnings.simplefilter("ignore")
    while True:
        try:
            task = pipe.recv()
        except EOFError:
            return
        started = time.perf_counter()
        try:
            with without_autologging():
                value = task.run(shared)
            pipe.send((value, time.perf_counter() - started))
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
            pipe.send((None, time.perf_counter() - started, cause))


def _exit_with(parent: int) -> None:
    wait_until_orphaned(parent)
    os._exit(1)
