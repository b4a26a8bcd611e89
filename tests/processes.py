"""Runs jobs and servers as real processes.

A new interpreter spends many seconds on imports. So `run` and `started` are for tests of how a
command starts, and `forked` is for those that only need a process to signal or to kill.
"""

import multiprocessing
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import mlflow
import psutil
import requests

ROOT = Path(__file__).parents[1]
EVOGROVE = [sys.executable, "-m", "evogrove"]
MLFLOW = [sys.executable, "-m", "mlflow"]


def environment(**changes):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)} | changes


def run(command, cwd=None, expect=0, **changes):
    done = subprocess.run(
        list(map(str, command)),
        env=environment(**changes),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == expect, done.stdout[-2000:] + done.stderr[-4000:]
    return done


@contextmanager
def started(command, stdout=subprocess.PIPE, stderr=None, **changes):
    """The process and all its descendants end with the block."""
    process = subprocess.Popen(
        list(map(str, command)),
        env=environment(**changes),
        stdout=stdout,
        stderr=stderr,
        text=True,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        process.communicate()


class Forked:
    """Calls `function` in a fork of this process. It has the methods of `Popen` that tests need."""

    def __init__(self, function, env=None, stdout=None, stderr=None, start_new_session=False):
        def in_child():
            if start_new_session:
                os.setsid()
            _start_afresh(env or dict(os.environ), stdout, stderr)
            function()

        self._process = multiprocessing.get_context("fork").Process(target=in_child)
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    @classmethod
    def like_popen(cls, command, stdin=None, **options):
        """Runs a command of the form `python -m module ...`."""
        python, flag, module, *arguments = map(str, command)
        assert [python, flag] == [sys.executable, "-m"]
        import_module("evogrove.mlproject.jobs.main")  # once here, rather than in every fork

        def run_module():
            sys.argv = [module, *arguments]
            warnings.filterwarnings("ignore", ".* found in sys.modules", RuntimeWarning)
            runpy.run_module(module, run_name="__main__", alter_sys=True)

        return cls(run_module, **options)

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=200):
        give_up_at = time.monotonic() + timeout
        while self.returncode is None:
            if time.monotonic() > give_up_at:
                raise subprocess.TimeoutExpired("a fork", timeout)
            time.sleep(0.02)
        return self.returncode


def _start_afresh(variables, stdout, stderr):
    """Gives a fork the environment and the streams that a new interpreter would have."""
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    mlflow.set_tracking_uri(variables.get("MLFLOW_TRACKING_URI"))
    for descriptor, file in ((1, stdout), (2, stderr)):
        if file:
            os.dup2(file.fileno(), descriptor)
    sys.stdout = os.fdopen(1, "w", buffering=1, closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)


@contextmanager
def forked(work, stdout=None, **changes):
    """Runs a function or a `python -m` command in a fork, whose family ends with the block."""
    start = Forked if callable(work) else Forked.like_popen
    process = start(work, env=environment(**changes), stdout=stdout, start_new_session=True)
    try:
        yield process
    finally:
        process.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        process.wait()


def replace_popen(monkeypatch, module, start):
    """Makes one module call `start` where it would call `subprocess.Popen`."""
    monkeypatch.setattr(
        module, "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": start})
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never held"
        time.sleep(0.05)
    return value


def answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def is_gone(process_id):
    try:
        return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def model_server(uri, env_manager=None):
    """Yields a function that posts to MLflow's scoring server for a model.

    With an `env_manager` it is `mlflow models serve`, without the checkout on its path. Otherwise
    the same application runs in a fork.
    """
    port = free_port()
    if env_manager:
        options = f"-h 127.0.0.1 -p {port} --env-manager {env_manager}".split()
        command = [*MLFLOW, "models", "serve", "-m", uri, *options]
        process = started(command, stdout=subprocess.DEVNULL, PYTHONPATH="")
    else:
        import uvicorn
        from mlflow.pyfunc import scoring_server

        application = scoring_server.init(mlflow.pyfunc.load_model(uri))
        process = forked(partial(uvicorn.run, application, host="127.0.0.1", port=port))
    address = f"http://127.0.0.1:{port}"
    with process as server:
        wait_until(lambda: server.poll() is not None or answers(f"{address}/ping"), 600)
        yield partial(requests.post, f"{address}/invocations", timeout=60)


@contextmanager
def tracking_server(store_uri, *more, program=MLFLOW, **changes):
    """Yields the port of an MLflow server, with its UI, over the store."""
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --workers 1".split()
    command = [*program, "server", *options, "--backend-store-uri", store_uri, *more]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with started(command, **quiet, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", **changes):
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/health"))
        yield port
