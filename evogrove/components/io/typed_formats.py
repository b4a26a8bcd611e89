"""Reads the formats whose cells have types of their own: Parquet and JSON Lines.

The limits on bytes and rows hold for the whole file only if it is `limited`, which means that the
caller keeps all its chunks in memory.
"""

import json
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_emptiness, check_expansion, check_size
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.streams import open_text
from evogrove.components.tables.frames import as_frame
from evogrove.components.tables.parsing.cells import EXACT_IN_DOUBLES, well_formed
from evogrove.components.tables.parsing.dates import UTC_COLUMNS

_JSON_CHUNK_ROWS = 20_000
_SMALL_BATCH_ROWS = 128
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary())


def open_parquet(path: Path) -> pq.ParquetFile:
    # In nanoseconds, Spark's 9999-12-31 would wrap round to 1816.
    return pq.ParquetFile(path, coerce_int96_timestamp_unit="us")


def parquet_chunks(
    path: Path, options: ReadOptions, chunk_cells: int, limited: bool
) -> Iterator[pd.DataFrame]:
    with open_parquet(path) as file:
        columns, stored = file.metadata.num_columns, file.metadata.metadata or {}
        instants = [column.name for column in file.schema if column.physical_type == "INT96"]
        intervals = [column.path for column in file.schema if column.converted_type == "INTERVAL"]
        _check_parquet(path, file, limited)
        for batch in file.iter_batches(
            max(1000, chunk_cells // max(columns, 1)),
            columns=list(filter(options.reads, file.schema_arrow.names)),
        ):
            chunk = to_frame(batch)
            for name in chunk.columns.intersection(intervals):
                chunk[name] = pd.to_timedelta(chunk[name].map(_duration, na_action="ignore"))
            chunk = chunk.reset_index(drop=not any(chunk.index.names))
            chunk.attrs = json.loads(stored.get(b"PANDAS_ATTRS", "{}"))
            if b"org.apache.spark.version" in stored:
                chunk.attrs[UTC_COLUMNS] = list(instants)
            yield as_frame(chunk)


def _check_parquet(path: Path, file: pq.ParquetFile, limited: bool) -> None:
    """Check the file's decoded size. Its metadata give only the encoded size, which can be tiny."""
    metadata = file.metadata
    file_size = path.stat().st_size

    def check(size: int) -> None:
        if limited:
            check_size(path.name, size=size)
        check_expansion(path.name, size, file_size)

    rows = metadata.num_rows if limited else 0
    check_size(path.name, rows=rows, columns=metadata.num_columns)
    size = rows * metadata.num_columns * 8
    check(size)
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    check(sum(group.total_byte_size for group in groups))
    for text_size in _text_sizes(path, file, groups):
        size += text_size
        check(size)


def _text_sizes(
    path: Path, file: pq.ParquetFile, groups: list[pq.RowGroupMetaData]
) -> Iterator[int]:
    """Yield the decoded size of the file's text, piece by piece, without holding much of it.

    A column is measured through its dictionary if it can be read as one, else in small batches.
    """
    chunks = (group.column(n) for group in groups for n in range(group.num_columns))
    texts = [chunk for chunk in chunks if "BYTE_ARRAY" in chunk.physical_type]
    flat = {field.name for field in file.schema_arrow if field.type in _TEXT_TYPES}
    delta_encoded = {c.path_in_schema for c in texts if any("DELTA" in e for e in c.encodings)}
    as_dictionary = flat - delta_encoded
    if as_dictionary:
        with pq.ParquetFile(path, read_dictionary=list(as_dictionary)) as encoded:
            for batch in encoded.iter_batches(columns=list(as_dictionary)):
                for cells in batch.columns:
                    lengths = pc.binary_length(cells.dictionary).take(cells.indices)
                    yield pc.sum(lengths, min_count=0).as_py()
    if others := list({chunk.path_in_schema for chunk in texts} - as_dictionary):
        yield from (batch.nbytes for batch in file.iter_batches(_SMALL_BATCH_ROWS, columns=others))


def to_frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Convert `table` to pandas, without rounding long integers that stand beside nulls."""
    for position, cells in enumerate(table.columns):
        if (meant := _as_meant(cells)) is not cells:
            table = table.set_column(position, table.column_names[position], meant)
    frame: pd.DataFrame = table.to_pandas(maps_as_pydicts="lossy")
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if _has_long_integers(cells) and name in frame.select_dtypes("float"):
            frame[name] = pd.Series(cells.to_pylist(), frame.index, object)
    return frame


def _as_meant(cells: pa.Array) -> pa.Array:
    """Decode text that is stored as bytes, and blank the dates that stand for infinity."""
    kind = cells.type
    if pa.types.is_dictionary(kind) and pa.types.is_binary(kind.value_type):
        return _as_meant(cells.cast(kind.value_type))
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        with suppress(pa.ArrowInvalid):  # true bytes, such as a hash
            return cells.cast(pa.large_string())
    if pa.types.is_date32(kind) or pa.types.is_timestamp(kind):
        ticks = cells.cast(pa.int32() if pa.types.is_date32(kind) else pa.int64())
        end = 2 ** (kind.bit_width - 1) - 2
        is_infinite = pc.or_(pc.greater_equal(ticks, end), pc.less_equal(ticks, -end))
        return pc.if_else(is_infinite, None, cells) if pc.any(is_infinite).as_py() else cells
    return cells


def _duration(interval: bytes) -> pd.Timedelta:
    """Read Parquet's interval. A month counts as a twelfth of a year."""
    months, days, milliseconds = struct.unpack("<3I", interval)
    return pd.Timedelta(days=30.4375 * months + days, milliseconds=milliseconds)


def _has_long_integers(cells: pa.Array) -> bool:
    """Return whether pandas would round these integers, as it makes floats of them beside nulls."""
    if not (pa.types.is_integer(cells.type) and 0 < cells.null_count < len(cells)):
        return False
    return bool(max(pc.max(cells).as_py(), -pc.min(cells).as_py()) > EXACT_IN_DOUBLES)


def json_lines_chunks(path: Path, encoding: str, limited: bool) -> Iterator[pd.DataFrame]:
    keys: dict[str, None] = {}
    rows = 0
    with open_text(path, encoding) as text:
        lines = (line for line in text if line.strip())
        while records := json.loads(f"[{','.join(islice(lines, _JSON_CHUNK_ROWS))}]"):
            rows = rows + len(records) if limited else len(records)
            if set(map(type, records)) != {dict}:
                raise InputError(f"A line of {path.name} is no JSON object. Give one a line.")
            keys |= dict.fromkeys(chain.from_iterable(records))
            check_size(path.name, size=rows * len(keys) * 8, columns=len(keys))
            check_emptiness(path.name, len(records), len(keys), sum(map(len, records)))
            yield pd.DataFrame(
                {well_formed(key): python_cells([r.get(key) for r in records]) for key in keys}
            )


def python_cells(cells: list[object]) -> pd.Series:
    """Return the cells as a series, of objects if floats would round long integers."""
    values = pd.Series(list(map(_plain, cells)))
    rounded = values.dtype == float and values.hasnans and (values.abs() > EXACT_IN_DOUBLES).any()
    return pd.Series(cells, dtype=object) if rounded else values


def _plain(cell: object) -> object:
    if isinstance(cell, str):
        return well_formed(cell)
    return str(cell) if isinstance(cell, UUID) else cell
