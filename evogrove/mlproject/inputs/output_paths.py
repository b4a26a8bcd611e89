"""Checks `--output` before any work is done."""

import tempfile
from collections.abc import Collection
from pathlib import Path

from evogrove.components.base.errors import InputError


def check_output_folder(folder: str | Path | None) -> None:
    try:
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose another --output."
        ) from error


def checked_output_path(
    output: str | None, endings: Collection[str], data: str | None
) -> Path | None:
    """Check the output of a job that writes one file. A path without an ending is a folder."""
    if not output:
        return None
    path = Path(output)
    is_file = bool(path.suffix) and not path.is_dir()
    if is_file and path.suffix.lower() not in endings:
        raise InputError(
            f"The result is a {' or '.join(endings)} file, so it cannot be {path.name}. "
            "Give --output that ending, or name a folder."
        )
    if data and path.resolve() == Path(data).expanduser().resolve():
        raise InputError(f"{path.name} is the input, and would be lost. Choose another --output.")
    check_output_folder(path.parent if is_file else path)
    return path
