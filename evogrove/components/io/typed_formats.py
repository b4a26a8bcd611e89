"""Reads the formats whose cells have types of their own: Parquet and JSON Lines.

The limits on bytes and rows hold only if a file is `limited`: the caller keeps all its rows.
"""

import json
import struct
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import chain

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_emptiness, check_expansion, check_size
from evogrove.components.io.conversion import ATTRS_KEY, ORIGIN_KEY, python_cells
from evogrove.components.io.parts import Part
from evogrove.components.tables.parsing.cells import well_formed
from evogrove.components.tables.parsing.dates import UTC_COLUMNS

_BATCH_CELLS, _BATCH_ROWS, _SMALL_BATCH_ROWS = 3_000_000, 2**16, 1024
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary())


def parquet_tables(
    part: Part, reads: Callable[[str], bool], limited: bool, row_groups: list[int] | None = None
) -> Iterator[pa.Table]:
    """Yield the columns that are read, in the types that the file gives them, or else the first.

    Repeated text can swell without bound. So text is measured through its dictionary before it is
    decoded, and comes in small batches where it cannot be read as one.
    """
    with part.open() as stream:
        # In nanoseconds, Spark's 9999-12-31 would wrap round to 1816.
        file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
        metadata, stored = file.metadata, file.schema_arrow
        fields = [field for field in stored if reads(field.name)] or list(stored)[:1]
        schema = pa.schema(fields, _with_attrs(file))
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{part.name} has two columns of one name. Rename one of them.")
        rows = metadata.num_rows if limited else 0
        check_size(part.name, size=rows * len(schema) * 8, rows=rows, columns=len(stored))
        check_expansion(part.name, rows * len(schema) * 8, part.size)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        leaves = (group.column(n) for group in groups for n in range(group.num_columns))
        delta = {c.path_in_schema for c in leaves if "DELTA" in "".join(c.encodings)}
        flat = {field.name for field in schema if field.type in _TEXT_TYPES} - delta
        bounded = flat | {field.name for field in schema if pa.types.is_dictionary(field.type)}
        texts = (c.path for c in file.schema if c.physical_type == "BYTE_ARRAY" or c.length > 32)
        may_swell = any(p not in bounded and reads(p) and reads(p.partition(".")[0]) for p in texts)
        step = min(_SMALL_BATCH_ROWS if may_swell else _BATCH_ROWS, _BATCH_CELLS // len(schema))
        intervals = [c.path for c in file.schema if c.converted_type == "INTERVAL"]
        file = pq.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=flat,
            coerce_int96_timestamp_unit="us",
            pre_buffer=False,
            buffer_size=2**20,
        )
        size = 0
        for batch in file.iter_batches(step, row_groups, columns=schema.names):
            size = batch.nbytes + sum(_decoded_size(batch[n]) for n in flat) + size * limited
            check_size(part.name, size=size * limited)
            check_expansion(part.name, size, part.size)
            table = pa.table(batch.select(schema.names).columns, schema=schema)
            for name in set(intervals) & set(schema.names):
                durations = pa.array(map(_duration, table[name].to_pylist()), pa.duration("us"))
                table = table.set_column(schema.names.index(name), name, durations)
            yield table


def _decoded_size(cells: pa.DictionaryArray) -> int:
    return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py())


def _with_attrs(file: pq.ParquetFile) -> dict[bytes, bytes | str]:
    """Return the file's metadata, with the `attrs` that its frames are to have."""
    stored = (file.metadata.metadata or {}) | (file.schema_arrow.metadata or {})
    attrs = json.loads(stored.get(ATTRS_KEY, "{}"))
    attrs.pop(ORIGIN_KEY, None)
    if b"org.apache.spark.version" in stored:
        attrs[UTC_COLUMNS] = [c.name for c in file.schema if c.physical_type == "INT96"]
    return stored | {ATTRS_KEY: json.dumps(attrs)}


def _duration(interval: bytes | None) -> timedelta | None:
    """Read Parquet's interval. A month counts as a twelfth of a year."""
    months, days, milliseconds = struct.unpack("<3I", interval or bytes(12))
    return timedelta(30.4375 * months + days, milliseconds=milliseconds) if interval else None


def json_lines_chunks(name: str, blocks: Iterable[str], limited: bool) -> Iterator[pd.DataFrame]:
    keys: dict[str, None] = {}
    rows = 0
    for block in blocks:
        records = json.loads("[" + ",".join(filter(str.strip, block.split("\n"))) + "]")
        rows = rows * limited + len(records)
        if set(map(type, records)) - {dict}:
            raise InputError(f"A line of {name} is no JSON object. Give one a line.")
        keys |= dict.fromkeys(chain.from_iterable(records))
        check_size(name, size=rows * len(keys) * 8, columns=len(keys))
        check_emptiness(name, len(records), len(keys), sum(map(len, records)))
        yield pd.DataFrame(
            {well_formed(key): python_cells([r.get(key) for r in records]) for key in keys}
        )
