"""Lists the parts of a table that is kept as a folder, or named by a pattern."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from evogrove.components.base.errors import InputError, quoted_list

WILDCARD = re.compile(r"[*?\[]")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_LOGS = ("_delta_log", ".hoodie", "metadata/version-hint.text", "_spark_metadata")
"""A folder with such a log also holds files that are no longer, or not yet, part of its table."""


class Part(NamedTuple):
    """A file, and the columns that folders such as `year=2024` give all its rows."""

    path: Path
    partitions: dict[str, str | None]


def parts_of(path: Path) -> list[Part]:
    """List the files in the order of their paths, without markers such as `_SUCCESS`."""
    if path.is_file():
        return [Part(path, {})]
    root = path if path.exists() else Path(fixed_start(path.as_posix()))
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = {file for match in matches for file in (match, *match.rglob("*")) if file.is_file()}
    if not files and not path.exists():
        raise InputError(f"{path.absolute()} does not exist. Give the path of a data file.")
    if logs := [name for name in _LOGS if (root / name).exists()]:
        raise InputError(
            f"{root} has the log {logs[0]}, so not all its files hold current rows. Give a Delta "
            "table's own folder, or else export the table."
        )
    parts = [
        Part(file, _partitions(names[:-1]))
        for file in sorted(files, key=_in_natural_order)
        for names in [file.relative_to(root).parts]
        if file.stat().st_size and not any(map(_is_marker, names))
    ]
    if not parts:
        raise InputError(
            f"{path.absolute()} holds no data file. Give a file, or a folder of parts."
        )
    return parts


def fixed_start(pattern: str) -> str:
    """Give the folder in which a pattern's first wildcard stands."""
    return WILDCARD.split(pattern)[0].rpartition("/")[0] or "."


def check_alike(first: Part, names: Iterable[str], other: Part, other_names: Iterable[str]) -> None:
    if odd := set(names) ^ set(other_names):
        raise InputError(
            f"Only one of the parts {first.path.name} and {other.path.name} has the column(s) "
            f"{quoted_list(sorted(odd))}. Give them the same columns, or choose parts by a pattern."
        )


def _is_marker(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _partitions(folders: Iterable[str]) -> dict[str, str | None]:
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    return {key: None if value in (_NULL_PARTITION, "") else value for key, value in pairs}


def _in_natural_order(path: Path) -> list[str]:
    """Put part-2 before part-10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in path.parts]
