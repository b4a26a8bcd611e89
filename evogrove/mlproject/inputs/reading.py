"""Helpers for all jobs that read a table: its options, its name and a summary of its columns."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import draw_seed
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.numbers import read_numbers
from evogrove.components.tables.parsing.spelling import Spelling, remembered
from evogrove.components.tables.schema import Schema
from evogrove.mlproject.flags import ExplainFlags, Labelled, Reading, Rows, narrowed
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations.data_sources import read_location
from evogrove.tracking.progress import note, say, warn

_COLUMNS_LISTED = 8


def read_options(flags: Reading, **changes: Any) -> ReadOptions:
    return narrowed(flags, ReadOptions, **{"tell": note} | changes)


def options_for(model: BlackBox | Schema, flags: Reading, **changes: Any) -> ReadOptions:
    """Make options that keep cells as text if the model parses them, unless `decimal` is given."""
    schema = model if isinstance(model, Schema) else model.own and model.own.schema
    text = model.text_columns
    if schema and flags.decimal:
        text -= {column.name for column in schema.used if column.kind == "number"}
    needed = [c.name for c in model.used] if isinstance(model, Schema) else model.column_names
    changes["for_unknown_categories"] = isinstance(model, BlackBox) and not model.known_columns
    return read_options(flags, text_columns=text, needed=frozenset(needed), **changes)


def keeping_marks(options: ReadOptions, label: str | None, trained: Spelling | None) -> ReadOptions:
    """Keep labels as text if they were trained with a decimal comma, since 2.345 is then 2345."""
    if label is None or trained is None or trained.decimal != ",":
        return options
    return replace(options, text_columns=options.text_columns | {label})


def data_name(location: str) -> str:
    path = urlsplit(location).path if "://" in location else location.removeprefix("sklearn:")
    return Path(path.replace(":", "-")).name.partition(".")[0] or "data"


def check_rows_flags(flags: Labelled | ExplainFlags) -> None:
    draw_seed(flags.seed)
    if not 0 < flags.test_size < 1:
        raise InputError(f"`test_size` must be between 0 and 1, not {flags.test_size}.")
    if flags.reference_rows < 0:
        raise InputError(f"`reference_rows` must be 0 or more, not {flags.reference_rows}.")


def read_test_data(flags: Rows, like: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Read `test_data` with the column types of `like`, so that a code stays a code."""
    assert flags.test_data
    text = {name for name, kind in like.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)}
    spelt = {} if flags.decimal else remembered(like)
    exact = {like.columns[name] if name == -1 else name for name in options.exact_columns}
    options = replace(
        options,
        text_columns=options.text_columns | frozenset(map(str, {*text, *spelt})),
        exact_columns=frozenset(exact),
        needed=frozenset(like.columns),
    )
    test = read_location(flags.test_data, options)
    for name in spelt.keys() & set(test) - text:
        test[name] = read_numbers(test[name], spelt[name])
    return test


def say_decisions(schema: Schema, warnings: list[str]) -> None:
    """Say how the columns are read. Plain numbers are only counted."""
    kinds = Counter(column.kind for column in schema.columns)
    counts = ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
    say(f"Columns: {counts}. All are listed in columns.csv.")
    others = [column for column in schema.columns if column.kind != "number" or column.note]
    others.sort(key=lambda column: (column.kind != "left out", column.kind == "category"))
    for column in others[:_COLUMNS_LISTED]:
        say(f"  {column.kind}: {column.name!r}" + (f" ({column.note})" if column.note else ""))
    if len(others) > _COLUMNS_LISTED:
        say(f"  and {len(others) - _COLUMNS_LISTED} more")
    for warning in warnings:
        warn(warning)
