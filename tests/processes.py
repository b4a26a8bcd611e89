"""Runs jobs and servers as real processes."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never held"
        time.sleep(0.1)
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
def model_server(uri, env_manager):
    """Yields a function that posts to the server. The checkout is not on its path."""
    port = free_port()
    command = [
        *MLFLOW,
        "models",
        "serve",
        "-m",
        uri,
        "-h",
        "127.0.0.1",
        "-p",
        port,
        "--env-manager",
        env_manager,
    ]
    with started(command, stdout=subprocess.DEVNULL, PYTHONPATH="") as server:
        wait_until(
            lambda: server.poll() is not None or answers(f"http://127.0.0.1:{port}/ping"), 600
        )
        yield lambda **request: requests.post(
            f"http://127.0.0.1:{port}/invocations", timeout=60, **request
        )


@contextmanager
def tracking_server(store_uri, *more, mlflow=MLFLOW, **changes):
    """Yields the port of an MLflow server, with its UI, over the store."""
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --workers 1".split()
    command = [*mlflow, "server", *options, "--backend-store-uri", store_uri, *more]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with started(command, **quiet, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", **changes):
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/health"))
        yield port
