"""Copies columns from an input file to an output, and keeps the types that the file gave them."""

from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa

from evogrove.components.io.spans import Span


def with_copies(
    chunks: Iterable[pd.DataFrame], names: list[str], stored_in: Span | None
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each chunk, with its columns `names` as they are to be written.

    From Parquet to Parquet they are read apart in Arrow's types, of which pandas would change some.
    """
    stored, waiting = None, list[pa.Table]()
    if names and stored_in and len(stored_in.parts) == 1:
        stored = (table for _, table in stored_in.tables(names.__contains__))
    for chunk in chunks:
        copies = chunk.reindex(columns=names).reset_index(drop=True)
        for name in names:
            if copies[name].dtype == float and copies[name].hasnans:
                copies[name] = copies[name].convert_dtypes()  # gaps turn integers into floats
        while stored and sum(map(len, waiting)) < len(chunk) and (table := next(stored, None)):
            waiting.append(table)
        if waiting:
            table = pa.concat_tables(waiting)
            waiting = [table[len(chunk) :]]
            for name in set(table.column_names) & set(names):
                copies[name] = pd.arrays.ArrowExtensionArray(table[name][: len(chunk)])
        yield chunk, copies
