"""Leaves no process behind: children notice a dead parent, and a kill reaches descendants."""

import os
import time
from contextlib import suppress

import psutil


def wait_until_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.3)


def kill_family(process_id: int) -> None:
    """With its descendants, such as H2O's Java."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(process_id)
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
