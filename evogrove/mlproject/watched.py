"""The process in which a watcher has one version explained, and the way it is started."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import psutil

import evogrove
from evogrove.components.execution.orphans import wait_until_orphaned
from evogrove.mlproject.cli import run_and_report
from evogrove.mlproject.flags import ExplainFlags

CLAIM_VARIABLE = "EVOGROVE_CLAIM"
_HEARTBEAT_SECONDS = 10


def explain_in_child(
    flags: ExplainFlags, token: str, time_limit: float, heartbeat: Callable[[], None]
) -> str | None:
    """None if it succeeded, and else why not."""
    import mlflow

    environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_RUN_ID"} | {
        CLAIM_VARIABLE: token,
        "MLFLOW_TRACKING_URI": mlflow.get_tracking_uri(),
        "MLFLOW_REGISTRY_URI": mlflow.get_registry_uri(),
    }
    if (
        not Path(evogrove.__file__).parents[1].name.endswith("-packages")
    ):  # a checkout that is not installed
        environment["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(Path(evogrove.__file__).parents[1]), os.environ.get("PYTHONPATH")])
        )
    give_up_at = time.monotonic() + time_limit
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command = [sys.executable, "-m", __name__, str(os.getpid()), json.dumps(asdict(flags))]
        child = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            while child.poll() is None:
                if (left := give_up_at - time.monotonic()) <= 0:
                    return (
                        f"It passed the time limit of {time_limit:g} s. Raise --model-time-limit."
                    )
                with suppress(subprocess.TimeoutExpired):
                    child.wait(min(left, _HEARTBEAT_SECONDS))
                    break
                heartbeat()
        finally:
            if child.poll() is None:
                _kill_family(child.pid)
                child.wait()
        log.seek(0)
        last_line = log.read().strip().rpartition("\n")[2][-1000:]
    if child.returncode == 0:
        return None
    if last_line.startswith("Error: "):
        return last_line.removeprefix("Error: ")
    how = (
        f"signal {signal.Signals(-child.returncode).name}"
        if child.returncode < 0
        else f"exit code {child.returncode}"
    )
    return f"Its process ended with {how}. Last output: {last_line}"


def _kill_family(process_id: int) -> None:
    """With its descendants, such as H2O's Java."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(process_id)
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def _end_with(watcher: int) -> None:
    wait_until_orphaned(watcher)
    _kill_family(os.getpid())


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=(int(sys.argv[1]),), daemon=True).start()
    sys.exit(run_and_report("explain", json.loads(sys.argv[2])))
