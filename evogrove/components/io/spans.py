"""Cuts a source of Parquet files into spans of rows, each of which can be read without the rest."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from evogrove.components.io.parts import Part, locate, parts_of
from evogrove.components.io.typed_formats import parquet_tables

_SPAN_ROWS = 100_000


class Span(NamedTuple):
    """Some of the row groups of a source's `parts`, by the position of their part."""

    parts: list[Part]
    groups: dict[int, list[int]]

    def tables(self, reads: Callable[[str], bool]) -> Iterator[tuple[int, pa.Table]]:
        for number, groups in self.groups.items():
            for table in parquet_tables(self.parts[number], reads, False, groups):
                yield number, table


def parquet_spans(source: str) -> list[Span]:
    """List the spans in order, or none if the source is not Parquet files of the same columns."""
    with suppress(OSError, ValueError):  # the reader will say what is wrong
        parts = parts_of(*locate(source))
        files = [pq.read_metadata(part.path, filesystem=part.store) for part in parts]
        if len({frozenset(file.schema.names) for file in files}) == 1:
            return [Span(parts, groups) for groups in _gathered(files)]
    return []


def _gathered(files: list[pq.FileMetaData]) -> list[dict[int, list[int]]]:
    spans, rows = list[dict[int, list[int]]](), _SPAN_ROWS
    for number, file in enumerate(files):
        for group in range(file.num_row_groups):
            if rows >= _SPAN_ROWS:
                spans, rows = [*spans, {}], 0
            spans[-1].setdefault(number, []).append(group)
            rows += file.row_group(group).num_rows
    return spans
