"""Finds the files of a table, on disk or in an object store: one, a folder or a pattern."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from evogrove.components.base.errors import InputError

OBJECT_STORES = ("s3://", "gs://", "abfs://", "abfss://")
_ENDPOINTS = ("MLFLOW_S3_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
_WILDCARD = re.compile(r"[*?\[]")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_LOGS = ("_delta_log", ".hoodie", "metadata/version-hint.text", "_spark_metadata")
"""A folder with such a log also holds files that are no longer, or not yet, part of its table."""


class Part(NamedTuple):
    """A file, and the columns that folders such as `year=2024` give all its rows."""

    store: fs.FileSystem
    path: str
    name: str
    size: int
    partitions: dict[str, str | None]

    def open(self) -> pa.NativeFile:
        return self.store.open_input_file(self.path)

    def start(self, size: int = 32) -> bytes:
        with self.open() as file:
            return bytes(file.read(size))


def s3_endpoint() -> str | None:
    return next(filter(None, map(os.environ.get, _ENDPOINTS)), None)


def locate(source: str) -> tuple[fs.FileSystem, str]:
    """Return a source's file system and its path there."""
    if not source.startswith(OBJECT_STORES):
        return fs.LocalFileSystem(), Path(source).expanduser().absolute().as_posix()
    scheme, _, bucket, *path = source.rstrip("/").split("/")
    try:
        if scheme == "s3:" and s3_endpoint():
            store, root = fs.S3FileSystem(endpoint_override=s3_endpoint()), bucket
        else:
            store, root = fs.FileSystem.from_uri(f"{scheme}//{bucket}")
    except (ImportError, NotImplementedError) as error:
        raise InputError(f"This pyarrow cannot read {scheme}//. Install it from PyPI.") from error
    return store, "/".join([root.rstrip("/"), *path])


def exists(store: fs.FileSystem, path: str) -> bool:
    return bool(store.get_file_info(path).type != fs.FileType.NotFound)


def parts_of(store: fs.FileSystem, path: str) -> list[Part]:
    """List the files in the order of their paths, without markers such as `_SUCCESS`."""
    if (info := store.get_file_info(path)).is_file:
        return [Part(store, path, info.base_name, info.size, {})]
    above = map(str, (PurePosixPath(path), *PurePosixPath(path).parents))
    root = next((folder for folder in above if folder != "." and exists(store, folder)), None)
    if root is None or (root != path and not _WILDCARD.search(path.removeprefix(root))):
        raise InputError(f"{path} does not exist. Give the path of a data file.")
    if logs := [name for name in _LOGS if exists(store, f"{root}/{name}")]:
        raise InputError(
            f"{root} has the log {logs[0]}, so not all its files hold current rows. Give a Delta "
            "table's own folder, or else export the table."
        )
    found = _matching(store, root, PurePosixPath(path).relative_to(root).parts)
    files = {_in_natural_order(file.path): file for file in found if file.size}
    if not files:
        raise InputError(f"{path} holds no data file. Give a file, or a folder of parts.")
    return [
        Part(store, file.path, file.base_name, file.size, _partitions(folders))
        for _, file in sorted(files.items())
        for folders in [file.path.removeprefix(root).split("/")[:-1]]
    ]


def fixed_start(pattern: str) -> str:
    """Give the folder in which a pattern's first wildcard stands."""
    return _WILDCARD.split(pattern)[0].rpartition("/")[0] or "."


def _matching(store: fs.FileSystem, folder: str, pattern: Sequence[str]) -> Iterator[fs.FileInfo]:
    """Yield the files that the names in `pattern` lead to, or that lie below where they lead."""
    first, *rest = pattern or ["*"]
    if first == "**":
        yield from _matching(store, folder, rest)
        rest = list(pattern)
    for entry in store.get_file_info(fs.FileSelector(folder)):
        if fnmatchcase(entry.base_name, first) and not re.match(r"\.|_[^=]*$", entry.base_name):
            if entry.type == fs.FileType.Directory:
                yield from _matching(store, entry.path, rest)
            elif entry.is_file and not rest:
                yield entry


def _partitions(folders: Iterable[str]) -> dict[str, str | None]:
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    return {key: None if value in (_NULL_PARTITION, "") else value for key, value in pairs}


def _in_natural_order(path: str) -> tuple[str, ...]:
    """Put part-2 before part-10."""
    return *re.sub(r"\d+", lambda digits: digits[0].zfill(20), path).split("/"), path
