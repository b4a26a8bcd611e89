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
from evogrove.components.execution.executor import describe_failure
from evogrove.components.execution.orphans import wait_until_orphaned

_STARTING = threading.Lock()
"""Held while a child's end of a pipe is open here. If a search in another thread forked then, its
child would keep that end open, and the death of ours would go unnoticed."""


class Worker:
    """A handle on a worker process.

    The worker answers each task on the `pipe` with its value and seconds, and with the cause if it
    failed. If it `needs_imports`, it first sends None once it has imported the task's libraries.
    """

    def __init__(self, pipe: Connection, process_id: int, needs_imports: bool) -> None:
        self.pipe = pipe
        self.needs_imports = needs_imports
        self._process = psutil.Process(process_id)

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        with suppress(EOFError, OSError):  # wait for the pipe to close, as the process dies
            while self.pipe.poll(1):
                self.pipe.recv_bytes()
        self.pipe.close()


class Spawner:
    """Starts workers as new interpreters. loky's method does not rerun the caller's script."""

    def __init__(self, shared: object) -> None:
        self._shared = shared

    def start_worker(self) -> Worker:
        process, pipe = _start(get_context("loky"), _serve_spawned)
        worker = Worker(pipe, process.pid, needs_imports=True)
        with suppress(OSError):  # if it has died, the wait for its first answer says so
            pipe.send(self._shared)
        return worker

    def close(self) -> None:
        multiprocessing.active_children()  # this reaps the dead workers


class Forker:
    """Forks workers from a fork server: a copy of this process as it is now.

    A fork starts in milliseconds and shares the rows, but inherits any lock that another thread
    holds. The server has only one thread, whatever threads this process starts later.
    """

    def __init__(self, shared: object) -> None:
        self._shared = shared
        self._start_server()

    def start_worker(self) -> Worker:
        try:
            return self._fork()
        except (EOFError, OSError):  # the server was killed
            self.close()
            self._start_server()
            return self._fork()

    def close(self) -> None:
        self._server.kill()
        self._server.join()
        self._requests.close()

    def _start_server(self) -> None:
        context = multiprocessing.get_context("fork")
        self._server, self._requests = _start(context, _fork_on_request, self._shared)

    def _fork(self) -> Worker:
        with _STARTING:
            pipe, other_end = multiprocessing.Pipe()
            with other_end:
                send_handle(self._requests, other_end.fileno(), self._server.pid)
        return Worker(pipe, self._requests.recv(), needs_imports=False)


def _start(context: Any, target: Callable[..., None], *arguments: object) -> tuple[Any, Connection]:
    """Start `target(pipe, parent, *arguments)` in a child, and return it with our end of the pipe.

    This works even in a daemonic process. Python forbids that to prevent orphans, but our
    children exit with their parent.
    """
    caller = multiprocessing.current_process()
    with _STARTING, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pipe, other_end = context.Pipe()
        process = context.Process(
            target=target, args=(other_end, os.getpid(), *arguments), daemon=True
        )
        was_daemon = caller.daemon
        caller.daemon = False
        try:
            process.start()
        finally:
            caller.daemon = was_daemon
            other_end.close()
    return process, pipe


def _fork_on_request(requests: Connection, parent: int, shared: object) -> None:
    """Run the fork server: for each pipe that it is sent, fork a worker and send its id back."""
    _ignore_signals()
    _STARTING.release()  # it was held when this process was forked
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no worker is left as a zombie
    server = os.getpid()
    while os.getppid() == parent:
        if not requests.poll(0.3):
            continue
        with Connection(recv_handle(requests)) as pipe:
            worker = os.fork()
            if worker == 0:
                try:
                    requests.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _serve(pipe, server, shared, needs_imports=False)
                finally:
                    os._exit(1)
        requests.send(worker)


def _serve_spawned(pipe: Connection, parent: int) -> None:
    _ignore_signals()
    _serve(pipe, parent, pipe.recv(), needs_imports=True)


def _ignore_signals() -> None:
    """Leave Ctrl-C and SIGTERM, which may reach the whole process group, to the parent."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _serve(pipe: Connection, parent: int, shared: object, needs_imports: bool) -> None:
    """Run tasks from the pipe until it closes or the parent dies."""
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
            if needs_imports:
                task.import_libraries()
                pipe.send(None)
                started = time.perf_counter()
            with without_autologging():
                value = task.run(shared)
            pipe.send((value, time.perf_counter() - started))
        except Exception as error:
            pipe.send((None, time.perf_counter() - started, describe_failure(error)))


def _exit_with(parent: int) -> None:
    wait_until_orphaned(parent)
    os._exit(1)
