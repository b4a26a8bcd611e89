"""Reads rows from wherever a job is told they are: a frame, a location or MLflow's artifacts."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError, cause_of, cloud_errors
from evogrove.components.io.databases import is_database
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.parts import OBJECT_STORES, fixed_start
from evogrove.components.io.public_sets import PUBLIC_SOURCES
from evogrove.components.io.reading import chunk_rows, count_rows, read_chunks, read_whole
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.components.tables.parsing.marks import blanked

Source: TypeAlias = str | pd.DataFrame
"""Rows, or where they are."""


@contextmanager
def local_file(location: str) -> Iterator[str]:
    """Yield a path that our reader can open. An artifact URI is downloaded for the `with` block."""
    if is_present(location) or not re.match(r"[a-z][a-z0-9+.-]+:/", location):
        if (
            not is_present(location)
            and not Path(location).is_absolute()
            and os.environ.get("EVOGROVE_UNDER_MLFLOW_RUN")
        ):
            raise InputError(
                f"{location} does not exist in the project's folder, where `mlflow run` looks for "
                f'relative paths. Give an absolute path, such as "$PWD/{location}".'
            )
        yield location
        return
    # A question mark starts a URI's query, so only a star makes a pattern of it.
    folder = fixed_start(location) if "*" in urlsplit(location).path else location
    with scratch_folder() as scratch:
        try:
            path = mlflow.artifacts.download_artifacts(folder, dst_path=str(scratch))
        except (MlflowException, OSError, ImportError, *cloud_errors()) as error:
            raise InputError(
                f"Cannot download {location}: {cause_of(error)}. Check the URI."
            ) from error
        yield path + location.removeprefix(folder)


def read_source(source: Source, options: ReadOptions) -> pd.DataFrame:
    if not isinstance(source, str):
        return blanked(options.chosen(source), options.missing or (), ())
    with local_file(source) as path:
        return read_whole(path, options)


def source_chunks(source: Source, options: ReadOptions) -> Iterator[pd.DataFrame]:
    """Stream a source of any length. A frame comes in slices, which keep its index."""
    if not isinstance(source, str):
        frame = read_source(source, options)
        rows = chunk_rows(frame)
        yield from (frame.iloc[start : start + rows] for start in range(0, len(frame), rows))
        return
    with local_file(source) as path:
        yield from read_chunks(path, options)


def row_count(source: Source, options: ReadOptions) -> int | None:
    """Tell at once how many rows there are, if that can be told. For text it is an estimate."""
    return count_rows(source) if isinstance(source, str) else len(source)


def location_of(source: Source) -> str:
    return source if isinstance(source, str) else "frame"


def data_name(source: Source) -> str:
    location = location_of(source)
    path = urlsplit(location).path if "://" in location else location.removeprefix("sklearn:")
    path = fixed_start(path) if "*" in path else path
    return Path(path.replace(":", "-")).name.partition(".")[0] or "data"


def is_present(location: str) -> bool:
    """Tell whether our reader can open a location without downloading it."""
    if location.startswith((*PUBLIC_SOURCES, *OBJECT_STORES)) or is_database(location):
        return True
    path = Path(location).expanduser()
    return path.exists() or any(glob.iglob(str(path), recursive=True))  # noqa: PTH207
