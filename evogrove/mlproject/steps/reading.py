"""Helpers for all steps that read a table: its options, and a summary of its columns."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.numbers import read_numbers
from evogrove.components.tables.parsing.spelling import Spelling, remembered
from evogrove.components.tables.schema import Schema
from evogrove.registry.samples import read_sample
from evogrove.registry.sources import Source
from evogrove.tracking.progress import say

_COLUMNS_LISTED = 8


def keeping_marks(options: ReadOptions, label: str | None, trained: Spelling | None) -> ReadOptions:
    """Keep labels as text if they were trained with a decimal comma, since 2.345 is then 2345."""
    if label is None or trained is None or trained.decimal != ",":
        return options
    return replace(options, text_columns=options.text_columns | {label})


def read_like(source: Source, like: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Read test rows with the column types of `like`, so that a code stays a code."""
    text = {name for name, kind in like.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)}
    spelt = {} if options.decimal else remembered(like)
    exact = {like.columns[name] if name == -1 else name for name in options.exact_columns}
    options = replace(
        options,
        text_columns=options.text_columns | frozenset(map(str, {*text, *spelt})),
        exact_columns=frozenset(exact),
        needed=frozenset(like.columns),
    )
    test = read_sample(source, options)
    for name in spelt.keys() & set(test) - text:
        test[name] = read_numbers(test[name], spelt[name])
    return test


def say_decisions(schema: Schema) -> None:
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
