"""Runs `explain` for the watcher in a child process, which it can kill after a time limit."""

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

import mlflow

import evogrove
from evogrove.components.execution.orphans import kill_family, wait_until_orphaned
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.mlproject.cli import run_and_report
from evogrove.mlproject.flags import ExplainFlags
from evogrove.registry.explanations.errors import NeedsDataError
from evogrove.registry.watcher.leases import TOKEN_VARIABLE
from evogrove.tracking.run import PARENT_VARIABLE, CannotStartRunError

_HEARTBEAT_SECONDS = 10
_RAISED = {"no run": CannotStartRunError, "no rows": NeedsDataError}


def explain_in_child(
    flags: ExplainFlags, token: str, time_limit: float, heartbeat: Callable[[], None]
) -> str | None:
    """Explain one version, and return why that failed, or None.

    A store's failure is raised, and so is the want of rows.
    """
    give_up_at = time.monotonic() + time_limit
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        scratch_folder() as scratch,
    ):
        environment = _child_environment() | {TOKEN_VARIABLE: token, "TMPDIR": str(scratch)}
        ending = scratch / "ending.json"
        arguments = [str(os.getpid()), json.dumps(asdict(flags)), str(ending)]
        command = [sys.executable, "-m", __name__, *arguments]
        child = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            while child.poll() is None:
                if (left := give_up_at - time.monotonic()) <= 0:
                    return (
                        f"It passed the time limit of {time_limit:g} s. Raise `model_time_limit`."
                    )
                with suppress(subprocess.TimeoutExpired):
                    child.wait(min(left, _HEARTBEAT_SECONDS))
                    break
                heartbeat()
        finally:
            if child.poll() is None:
                kill_family(child.pid)
                child.wait()
        log.seek(0)
        last_line = log.read().strip().rpartition("\n")[2][-1000:]
        if ending.exists():  # an exit code of 0 may be the model's own doing
            error: str | None
            error, kind = json.loads(ending.read_text())
            if kind:
                raise _RAISED[kind](error)
            return error
    how = (
        f"signal {signal.Signals(-child.returncode).name}"
        if child.returncode < 0
        else f"exit code {child.returncode}"
    )
    return f"Its process ended with {how}. Last output: {last_line}"


def _child_environment() -> dict[str, str]:
    withheld = ("MLFLOW_RUN_ID", "GITHUB_STEP_SUMMARY")
    environment = {name: value for name, value in os.environ.items() if name not in withheld}
    environment["MLFLOW_TRACKING_URI"] = mlflow.get_tracking_uri()
    environment["MLFLOW_REGISTRY_URI"] = mlflow.get_registry_uri()
    if watcher_run := mlflow.active_run():
        environment[PARENT_VARIABLE] = watcher_run.info.run_id
    home = Path(evogrove.__file__).parents[1]
    if not home.name.endswith("-packages"):  # a checkout, which may not be installed
        paths = [str(home), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment


def _end_with(watcher: int) -> None:
    wait_until_orphaned(watcher)
    kill_family(os.getpid())


def _explain(watcher: str, settings: str, ending: str) -> int:
    def note_error(error: Exception, message: str) -> None:
        kind = next((name for name, each in _RAISED.items() if isinstance(error, each)), None)
        Path(ending).write_text(json.dumps([message, kind]))

    threading.Thread(target=_end_with, args=(int(watcher),), daemon=True).start()
    if not (exit_code := run_and_report("explain", json.loads(settings), note_error)):
        Path(ending).write_text(json.dumps([None, None]))
    return exit_code


if __name__ == "__main__":
    sys.exit(_explain(*sys.argv[1:]))
