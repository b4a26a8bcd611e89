"""Changes to the environment and the import path that last for one `with` block."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def environment(**changes: str) -> Iterator[None]:
    """Set environment variables for a block. The block's own changes are undone too."""
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update({k: v for k, v in before.items() if os.environ.get(k) != v})


@contextmanager
def import_path(*folders: str) -> Iterator[None]:
    """Append folders to `sys.path` for a block. The block's own changes are undone too."""
    before = sys.path
    sys.path = [*before, *folders]
    try:
        yield
    finally:
        sys.path = before
