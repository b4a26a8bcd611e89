"""Helps to leave no process behind when a parent dies or is killed."""

import time
from contextlib import suppress

import psutil


def wait_until_orphaned(parent: int) -> None:
    """Block until the process `parent` has died.

    `os.getppid` cannot tell: a launcher may stand between the two, and on Windows it never changes.
    """
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)


def kill_family(process_id: int) -> None:
    """Kill a process and all its descendants, such as H2O's Java server."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(process_id)
        for relative in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                relative.kill()
