"""Helps to leave no process behind when a parent dies or is killed."""

import os
import time
from contextlib import suppress

import psutil


def wait_until_orphaned(parent: int) -> None:
    """Block until the process `parent` is no longer this one's parent, because it has died."""
    while os.getppid() == parent:
        time.sleep(0.3)


def kill_family(process_id: int) -> None:
    """Kill a process and all its descendants, such as H2O's Java server."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(process_id)
        for relative in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                relative.kill()
