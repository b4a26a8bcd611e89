"""Lets a child process notice that its parent was killed."""

import os
import time


def wait_until_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.3)
