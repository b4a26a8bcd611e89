"""Temporary folders that a later job clears if their own was killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "evogrove-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It lies beside a lock, which the system releases however the process ends."""
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as root,
        FileLock(Path(root, "lock")),
    ):
        (folder := Path(root, "files")).mkdir()
        yield folder


def clear_abandoned_folders() -> None:
    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or somebody else's
            if not root.is_symlink() and (root / "files").exists():
                with FileLock(root / "lock", timeout=0):
                    shutil.rmtree(root)
