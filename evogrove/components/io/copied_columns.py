"""Copies columns from an input file to an output, and keeps the types that the file gave them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from evogrove.components.base.errors import InputError
from evogrove.components.io.parts import locate, parts_of
from evogrove.components.io.typed_formats import parquet_tables


def with_copies(
    chunks: Iterable[pd.DataFrame], source: str, names: list[str], to_parquet: bool
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each chunk of `source`, with its columns `names` as they are to be written.

    From Parquet to Parquet they are read apart in Arrow's types, of which pandas would change some.
    """
    stored, waiting = None, list[pa.Table]()
    with suppress(InputError, OSError):  # the source is no file
        parts = parts_of(*locate(source)) if names and to_parquet else []
        if len(parts) == 1 and parts[0].start().startswith(b"PAR1"):
            stored = parquet_tables(parts[0], names.__contains__, limited=False)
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
