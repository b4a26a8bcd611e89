"""Copies files so that they appear whole or not at all."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

Stamp = tuple[Path, int, int]


def stamp(file: Path) -> Stamp:
    """Identify a file's present content, so that it is not copied again until it changes."""
    status = file.stat()
    return file, status.st_size, status.st_mtime_ns


def files_in(sources: Mapping[str, Path]) -> dict[Path, Path]:
    """List the files of each folder in `sources`, by their paths below that folder's key."""
    return {
        place / file.relative_to(source): file
        for place, source in sources.items()
        for file in source.rglob("*")
        if file.is_file() and file.suffix != ".pyc"
    }


def copy_folders(sources: Mapping[str, Path], target: Path) -> None:
    """Copy each folder of `sources` to the place within `target` that its key names.

    Other files in `target` stay. Neither permissions nor compiled Python are copied.
    """
    copy_files(files_in(sources), target)


def copy_files(files: Mapping[Path, Path], folder: Path) -> None:
    """Write all files to a staging folder, then rename them to their places within `folder`.

    An MLmodel file is renamed last, so that a half-copied model cannot be loaded.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as stage:
        order = sorted(files, key=lambda place: place.name == "MLmodel")
        for number, place in enumerate(order):
            shutil.copyfile(files[place], Path(stage, str(number)))
        for parent in {place.parent for place in order}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        for number, place in enumerate(order):
            Path(stage, str(number)).replace(folder / place)
