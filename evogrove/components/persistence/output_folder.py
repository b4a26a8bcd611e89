"""Writes into a user's folder, and replaces only files that one of our jobs wrote there.

A hidden file in the folder lists the SHA-256 digest of each file that a job has written. So a
file that someone has edited since then is theirs.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from evogrove.components.base.errors import JobError
from evogrove.components.persistence.atomic_copy import copy_files

DIGESTS_FILE = ".evogrove-digests"


class CannotWriteError(JobError):
    """A copy could not be written to its target."""


def users_files(folder: Path, names: Iterable[str | Path]) -> list[Path]:
    """List the files at or below these names in `folder` that no job wrote and are not empty."""
    ours = _listed_digests(folder)
    paths = (path for name in names for path in (folder / name, *(folder / name).rglob("*")))
    return [
        path
        for path in paths
        if path.is_file() and path.stat().st_size and path.suffix != ".pyc"
        if _digest(path) not in ours
    ]


def write_files(files: Mapping[Path, Path], folder: Path, target: Path | None = None) -> None:
    """Copy each file to the place within `folder` that its key names, whole or not at all.

    An error names the `target`, or else the folder.
    """
    try:
        if taken := users_files(folder, files):
            raise CannotWriteError(
                f"Cannot write {taken[0]}: it has appeared or changed since the job began."
            )
        new = set(map(_digest, files.values())) - _listed_digests(folder)
        copy_files(files, folder)
        with (folder / DIGESTS_FILE).open("a") as digests:  # several jobs may append at once
            digests.write("".join(f"{digest}\n" for digest in sorted(new)))
    except OSError as error:
        raise CannotWriteError(
            f"Cannot write {target or folder}: {error.strerror}. Make room there, or choose "
            "another place."
        ) from error


def write_file(source: Path, target: Path) -> Path:
    """Copy `source` to `target`, and return that."""
    final = target.resolve()
    write_files({Path(final.name): source}, final.parent, target)
    return target


def _listed_digests(folder: Path) -> set[str]:
    listing = folder / DIGESTS_FILE
    return set(listing.read_text().split()) if listing.is_file() else set()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
