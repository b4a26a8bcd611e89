"""Temporary folders that a later job removes if the job that made them was killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "evogrove-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder. A lock marks it as in use until this process ends in any way."""
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as root,
        FileLock(Path(root, "lock")),
    ):
        folder = Path(root, "files")
        folder.mkdir()
        yield folder


def clear_abandoned_folders() -> None:
    """Remove the scratch folders whose lock no process holds."""
    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or somebody else's
            if not root.is_symlink() and (root / "files").exists():
                with FileLock(root / "lock", timeout=0):
                    shutil.rmtree(root)
