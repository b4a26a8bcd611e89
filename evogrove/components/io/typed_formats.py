"""Formats whose cells have types of their own: Parquet and JSON Lines."""

import io
import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_emptiness, check_size, check_swelling
from evogrove.components.io.streams import open_bytes
from evogrove.components.tables.frames import as_frame

_JSON_CHUNK_ROWS = 20_000
_SIP_ROWS = 128
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary())
_EXACT_IN_FLOATS = 2**53


def parquet_chunks(path: Path, chunk_cells: int, limited: bool) -> Iterator[pd.DataFrame]:
    # In nanoseconds, Spark's 9999-12-31 would wrap round to 1816.
    with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        columns = file.metadata.num_columns
        _check_parquet(path, file, limited)
        for batch in file.iter_batches(max(1000, chunk_cells // max(columns, 1))):
            long = any(_has_long_integers(cells) for cells in batch.columns)
            chunk = batch.to_pandas(integer_object_nulls=long)
            chunk = chunk.reset_index(drop=not any(chunk.index.names))
            chunk.attrs = json.loads((file.metadata.metadata or {}).get(b"PANDAS_ATTRS", "{}"))
            yield as_frame(chunk)


def _check_parquet(path: Path, file: pq.ParquetFile, limited: bool) -> None:
    """Parquet's own sizes are of encoded values, which can be tiny."""
    about, file_size = file.metadata, path.stat().st_size

    def check(size: int) -> None:
        check_size(path.name, size=size * limited)
        check_swelling(path.name, size, file_size)

    check_size(path.name, rows=about.num_rows * limited, columns=about.num_columns)
    check(size := about.num_rows * about.num_columns * 8 * limited)
    groups = [about.row_group(n) for n in range(about.num_row_groups)]
    check(sum(group.total_byte_size for group in groups))
    for more in _text_sizes(path, file):
        check(size := size + more)


def _text_sizes(path: Path, file: pq.ParquetFile) -> Iterator[int]:
    """A column's values are counted by their dictionary, or else read in sips."""
    chunks = (
        group.column(n)
        for group in map(file.metadata.row_group, range(file.num_row_groups))
        for n in range(group.num_columns)
    )
    texts = [chunk for chunk in chunks if "BYTE_ARRAY" in chunk.physical_type]
    flat = {field.name for field in file.schema_arrow if field.type in _TEXT_TYPES}
    flat -= {c.path_in_schema for c in texts if any("DELTA" in name for name in c.encodings)}
    with pq.ParquetFile(path, read_dictionary=list(flat)) as coded:
        for batch in coded.iter_batches(columns=list(flat)) if flat else ():
            for cells in batch.columns:
                lengths = pc.binary_length(cells.dictionary).take(cells.indices)
                yield pc.sum(lengths, min_count=0).as_py()
    if others := list({chunk.path_in_schema for chunk in texts} - flat):
        yield from (batch.nbytes for batch in file.iter_batches(_SIP_ROWS, columns=others))


def _has_long_integers(cells: pa.Array) -> bool:
    """Beside gaps, pandas would round them to floats."""
    if not (pa.types.is_integer(cells.type) and 0 < cells.null_count < len(cells)):
        return False
    return bool(pc.max(cells).as_py() > _EXACT_IN_FLOATS)


def json_lines_chunks(path: Path, encoding: str, limited: bool) -> Iterator[pd.DataFrame]:
    keys: dict[str, None] = {}
    rows = 0
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        lines = (line for line in text if line.strip())
        while records := json.loads(f"[{','.join(islice(lines, _JSON_CHUNK_ROWS))}]"):
            rows = rows * limited + len(records)
            if set(map(type, records)) != {dict}:
                raise InputError(f"A line of {path.name} is no JSON object. Give one a line.")
            keys |= dict.fromkeys(chain.from_iterable(records))
            check_size(path.name, size=rows * len(keys) * 8, columns=len(keys))
            check_emptiness(path.name, len(records), len(keys), sum(map(len, records)))
            yield pd.DataFrame({key: _json_cells([r.get(key) for r in records]) for key in keys})


def _json_cells(cells: list[object]) -> pd.Series:
    values = pd.Series(cells)
    rounded = values.dtype == float and values.hasnans and (values.abs() > _EXACT_IN_FLOATS).any()
    return pd.Series(cells, dtype=object) if rounded else values
