"""Reads sources that may be larger than memory: as chunks, or as a sample."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import TooLargeError
from evogrove.components.io.column_types import LateTextError
from evogrove.components.io.databases import is_database
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.thinning import Thinning, affordable_bytes, rows_within
from evogrove.registry.sources import Source, location_of, read_source, row_count, source_chunks

Progress = Callable[[int | None], AbstractContextManager[Callable[[int], object]]]
"""Is given the number of rows, if known, and yields the function that counts those done."""
T = TypeVar("T")
_FEW_ROWS = 20_000


def table_chunks(
    source: Source, options: ReadOptions, size: int, progress: Progress | None = None
) -> Iterator[pd.DataFrame]:
    """Yield a table of up to `size` bytes whole, so that all cells decide a column's type.

    A larger one comes in chunks. A query is always streamed, so that it runs only once.
    """
    count = row_count(source, options)
    is_large = is_database(location_of(source))
    if count and count > _FEW_ROWS:
        first = next(source_chunks(source, replace(options, tell=lambda note: None)), None)
        is_large = first is not None and count > rows_within(size, first)
    if not is_large:
        try:
            table = read_source(source, options)
        except TooLargeError:
            pass
        else:
            yield table
            return
    rows = 0
    with progress(count) if progress else nullcontext(lambda rows: None) as advance:
        for chunk in filter(len, source_chunks(source, options)):
            yield chunk
            advance(len(chunk))
            rows += len(chunk)
    if not rows:
        raise InputError(f"{location_of(source)} has no data rows. Give a source that has some.")


def rereading(read: Callable[[ReadOptions], T], options: ReadOptions) -> T:
    """Call `read`, and start again whenever a column shows late in a stream that it is text."""
    while True:
        try:
            return read(replace(options, late_text=options.late_text or frozenset()))
        except LateTextError as error:
            options = replace(
                options, late_text=frozenset([*(options.late_text or ()), *error.args])
            )


def read_sample(
    source: Source,
    options: ReadOptions,
    thinning: Thinning | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Read as many rows as the `thinning` keeps, and say so if those are not all."""
    thinning = thinning or Thinning(affordable_bytes(seconds=1), seed=0)

    def read(options: ReadOptions) -> pd.DataFrame:
        thinning.clear()
        for chunk in table_chunks(source, options, thinning.size, progress):
            thinning.add(chunk)
        return thinning.table().reset_index(drop=True)

    table = rereading(read, options)
    if len(table) < thinning.rows:
        whole = f", as whole groups by {thinning.key!r}" if thinning.key else ""
        options.tell(
            f"Time and memory allow {len(table):,} of the {thinning.rows:,} rows. They were drawn "
            f"at random from all{whole}."
        )
    return table
