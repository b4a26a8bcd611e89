"""Worker processes, and the two ways to start them."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

import psutil
from joblib.externals.loky.backend import get_context
from threadpoolctl import threadpool_limits

from evogrove.components.base.autologging import without_autologging
from evogrove.components.execution.orphans import wait_until_orphaned

_STARTING = threading.Lock()


class Worker:
    """It answers each task with its value and its seconds, and with the cause if it failed.

    One that is `cold` has libraries to import, and first sends None when it has done so.
    """

    def __init__(self, pipe: Connection, process_id: int, cold: bool) -> None:
        self.pipe, self.cold = pipe, cold
        self._process = psutil.Process(process_id)

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        with suppress(EOFError, OSError):  # the pipe ends when the process has
            while self.pipe.poll(1):
                self.pipe.recv_bytes()
        self.pipe.close()


class Spawner:
    """Starts new interpreters, by loky's method, which does not run the caller's script again."""

    def __init__(self, shared: Any) -> None:
        self._shared = shared

    def worker(self) -> Worker:
        process, pipe = _start(get_context("loky"), _serve_cold)
        worker = Worker(pipe, process.pid, cold=True)
        with suppress(OSError):  # if it has died, the wait for its first answer says so
            pipe.send(self._shared)
        return worker

    def close(self) -> None:
        multiprocessing.active_children()  # reaps them


class Forker:
    """Forks workers from a copy of this process as it is now.

    A fork starts in milliseconds and shares the rows, but inherits any lock that another thread
    holds. The copy has no other threads, whichever this process starts later.
    """

    def __init__(self, shared: Any) -> None:
        self._shared = shared
        self._begin()

    def worker(self) -> Worker:
        try:
            return self._fork()
        except (EOFError, OSError):  # the copy was killed
            self.close()
            self._begin()
            return self._fork()

    def close(self) -> None:
        self._copy.kill()
        self._copy.join()
        self._requests.close()

    def _begin(self) -> None:
        context = multiprocessing.get_context("fork")
        self._copy, self._requests = _start(context, _fork_on_request, self._shared)

    def _fork(self) -> Worker:
        pipe, other_end = multiprocessing.Pipe()
        with other_end:
            send_handle(self._requests, other_end.fileno(), self._copy.pid)
        return Worker(pipe, self._requests.recv(), cold=False)


def _start(context: Any, target: Callable[..., None], *arguments: Any) -> tuple[Any, Connection]:
    """Also from a daemon, which may have no children lest they outlive it. Ours do not."""
    caller = multiprocessing.current_process()
    with _STARTING, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pipe, other_end = context.Pipe()
        process = context.Process(
            target=target, args=(other_end, os.getpid(), *arguments), daemon=True
        )
        was_daemon, caller.daemon = caller.daemon, False
        try:
            process.start()
        finally:
            caller.daemon = was_daemon
            other_end.close()
    return process, pipe


def _fork_on_request(requests: Connection, parent: int, shared: Any) -> None:
    _ignore_signals()
    _STARTING.release()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that none is left as a zombie
    copy = os.getpid()
    while os.getppid() == parent:
        if not requests.poll(0.3):
            continue
        with Connection(recv_handle(requests)) as pipe:
            if not (worker := os.fork()):
                try:
                    requests.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _serve(pipe, copy, shared, cold=False)
                finally:
                    os._exit(1)
        requests.send(worker)


def _serve_cold(pipe: Connection, parent: int) -> None:
    _ignore_signals()
    _serve(pipe, parent, pipe.recv(), cold=True)


def _ignore_signals() -> None:
    """They reach the whole process group; the parent decides what happens next."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _serve(pipe: Connection, parent: int, shared: Any, cold: bool) -> None:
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
            if cold:
                task.import_libraries()
                pipe.send(None)
                started = time.perf_counter()
            with without_autologging():
                value = task.run(shared)
            pipe.send((value, time.perf_counter() - started))
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
            pipe.send((None, time.perf_counter() - started, cause))


def _exit_with(parent: int) -> None:
    wait_until_orphaned(parent)
    os._exit(1)
