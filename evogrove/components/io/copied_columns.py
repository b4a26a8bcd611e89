"""Copies columns from an input file to an output, and keeps the types that the file gave them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from evogrove.components.io.spans import Span


def with_copies(
    chunks: Iterable[pd.DataFrame], names: list[str], stored_in: Span | None, as_text: bool
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each chunk, with its columns `names` as they are to be written.

    From Parquet they are read apart in Arrow's types, of which pandas would change some. For output
    `as_text`, only lists and records need that.
    """
    stored, waiting = None, list[pa.Table]()
    if names and stored_in:
        stored = (table for _, table in stored_in.tables(names.__contains__))
    for chunk in chunks:
        copies = chunk.reindex(columns=names).reset_index(drop=True)
        for name in names:
            if copies[name].dtype == float and copies[name].hasnans:
                copies[name] = copies[name].convert_dtypes()  # gaps turn integers into floats
        while stored and sum(map(len, waiting)) < len(chunk) and (table := next(stored, None)):
            waiting.append(table)
        tables, waiting = _cut(waiting, len(chunk))
        for name in set(tables[0].column_names if tables else ()) & set(names):
            with suppress(pa.ArrowException):  # the parts' types differ, so pandas' cells stay
                parts = [table.select([name]) for table in tables]
                cells = pa.concat_tables(parts, promote_options="permissive")[name]
                if not as_text:
                    copies[name] = pd.arrays.ArrowExtensionArray(cells)
                elif pa.types.is_nested(cells.type):
                    copies[name] = pd.Series(cells.to_pylist(), dtype=object)
        yield chunk, copies


def _cut(tables: list[pa.Table], rows: int) -> tuple[list[pa.Table], list[pa.Table]]:
    """Part a line of tables after so many rows."""
    before, after = [], []
    for table in tables:
        before.append(table[:rows])
        after.append(table[rows:])
        rows -= len(before[-1])
    return list(filter(len, before)), list(filter(len, after))
