"""What all jobs that read a table share: its flags, its name and a word on its columns."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from evogrove.components.errors import InputError, listing
from evogrove.components.settings import draw_seed
from evogrove.components.tables.files.options import ReadOptions
from evogrove.components.tables.schema import Schema
from evogrove.mlproject.flags import ExplainFlags, Labelled, Reading, Rows, narrowed
from evogrove.registry.row_sources import read_location
from evogrove.tracking.progress import say

_COLUMNS_LISTED = 40


def read_options(flags: Reading, text_columns: frozenset[str] = frozenset()) -> ReadOptions:
    return narrowed(flags, ReadOptions, text_columns=text_columns)


def data_name(location: str) -> str:
    return (
        Path(re.sub(r"^sklearn:", "", location).replace(":", "-")).name.partition(".")[0] or "data"
    )


def check_rows_flags(flags: Labelled | ExplainFlags) -> None:
    draw_seed(flags.seed)
    if not 0 < flags.test_size < 1:
        raise InputError(f"--test-size must be between 0 and 1, not {flags.test_size}.")
    if flags.reference_rows < 0:
        raise InputError(f"--reference-rows must be 0 or more, not {flags.reference_rows}.")


def read_test_data(flags: Rows, like: pd.DataFrame) -> pd.DataFrame:
    """Its columns are read as those of `like` were, so that a code stays a code."""
    assert flags.test_data
    text = frozenset(
        name for name, values in like.items() if not pd.api.types.is_numeric_dtype(values)
    )
    return read_location(flags.test_data, read_options(flags, text))


def say_decisions(schema: Schema, notes: list[str]) -> None:
    kinds = Counter(column.kind for column in schema.columns)
    say(
        "Columns: "
        + ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
        + ". All are listed in columns.csv."
    )
    plain = [
        column.name for column in schema.columns if column.kind == "number" and not column.note
    ]
    if plain:
        say(f"  number: {listing(plain, _COLUMNS_LISTED)}")
    others = [column for column in schema.columns if column.kind != "number" or column.note]
    for column in sorted(others, key=lambda column: column.kind != "left out")[:_COLUMNS_LISTED]:
        say(f"  {column.kind}: {column.name!r}" + (f" ({column.note})" if column.note else ""))
    for note in notes:
        say(f"Warning: {note}")
