"""Copies files so that they appear whole or not at all."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from evogrove.components.base.errors import JobError


class CannotWriteError(JobError):
    pass


def copy_file(source: Path, target: Path) -> Path:
    """Into `target` if that is a folder. Gives the copy's path."""
    target = target / source.name if target.is_dir() else target
    final = target.resolve()
    _copy({Path(final.name): source}, final.parent, target)
    return target


def copy_folders(sources: Mapping[str, Path], target: Path) -> None:
    """`sources` are by their place within `target`. Other files that are there stay.

    Neither permissions nor compiled Python are copied.
    """
    files = {
        place / file.relative_to(source): file
        for place, source in sources.items()
        for file in source.rglob("*")
        if file.is_file() and file.suffix != ".pyc"
    }
    _copy(files, target, target)


def _copy(files: Mapping[Path, Path], folder: Path, named: Path) -> None:
    """No file is renamed into place before all are written, and a model's MLmodel comes last."""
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
            f"Cannot write {named}: {error.strerror}. Make room there, or choose another place."
        ) from error
