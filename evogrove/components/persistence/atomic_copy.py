"""Copies files so that they appear whole or not at all."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from evogrove.components.base.errors import JobError


class CannotWriteError(JobError):
    """A copy could not be written to its target."""


def copy_file(source: Path, target: Path) -> Path:
    """Copy `source` to `target`, or into it if it is a folder, and return the copy's path."""
    target = target / source.name if target.is_dir() else target
    final = target.resolve()
    _copy({Path(final.name): source}, final.parent, target)
    return target


def copy_folders(sources: Mapping[str, Path], target: Path) -> None:
    """Copy each folder of `sources` to the place within `target` that its key names.

    Other files in `target` stay. Neither permissions nor compiled Python are copied.
    """
    files = {
        place / file.relative_to(source): file
        for place, source in sources.items()
        for file in source.rglob("*")
        if file.is_file() and file.suffix != ".pyc"
    }
    _copy(files, target, target)


def _copy(files: Mapping[Path, Path], folder: Path, target: Path) -> None:
    """Write all files to a staging folder, then rename them to their places within `folder`.

    An MLmodel file is renamed last, so that a half-copied model cannot be loaded. `target` is the
    path that an error names.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as stage:
            order = sorted(files, key=lambda place: place.name == "MLmodel")
            for number, place in enumerate(order):
                shutil.copyfile(files[place], Path(stage, str(number)))
            for parent in {place.parent for place in order}:
                (folder / parent).mkdir(parents=True, exist_ok=True)
            for number, place in enumerate(order):
                Path(stage, str(number)).replace(folder / place)
    except OSError as error:
        raise CannotWriteError(
            f"Cannot write {target}: {error.strerror}. Make room there, or choose another place."
        ) from error
