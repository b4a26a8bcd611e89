"""Writes chunks of a table to one Parquet file, choosing column types that fit every chunk."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from evogrove.components.persistence.scratch import scratch_folder

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError)


def write_parquet(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    """Write chunks that have the same columns, and return the number of rows.

    Each column gets a type that holds all its values exactly, or else becomes text. The chunks wait
    on disk until that type is known, so memory does not grow with the table.
    """
    with scratch_folder() as folder:
        files, rows, incomplete = list[Path](), 0, set[str]()
        declared, filled = dict[str, pa.DataType](), defaultdict[str, set[pa.DataType]](set)
        for number, chunk in enumerate(chunks):
            table = pa.table({name: _to_arrow(cells) for name, cells in chunk.items()})
            feather.write_feather(table, file := folder / f"{number}.arrow")
            files, rows = [*files, file], rows + len(table)
            for name, cells in zip(table.column_names, table.columns, strict=True):
                declared.setdefault(name, cells.type)
                incomplete |= {name} if cells.null_count else set()
                filled[name] |= {cells.type} if cells.null_count < len(cells) else set()
        # A chunk in which a column is empty has no say in its type.
        types = {n: _common_type(filled[n] or {kind}, files, n) for n, kind in declared.items()}
        schema = _with_nullable_dtypes(pa.schema(types), incomplete)
        with pq.ParquetWriter(path, schema) as writer:
            for table in map(feather.read_table, files):
                columns = [_cast(table[name], kind) for name, kind in types.items()]
                writer.write_table(pa.table(columns, schema=schema))
        return rows


def _to_arrow(cells: pd.Series) -> pa.Array:
    try:
        return pa.array(cells)
    except _CONVERSION_ERRORS:  # the cells are of several types, or integers beyond 64 bits
        return _as_text(cells.where(cells.notna(), None))


def _common_type(types: set[pa.DataType], files: list[Path], name: str) -> pa.DataType:
    """Return a type that covers `types` and that Parquet can store the column in, or else text."""
    with suppress(*_CONVERSION_ERRORS):
        schemas = [pa.schema({"cells": kind}) for kind in sorted(types, key=str)]
        common = pa.unify_schemas(schemas, promote_options="permissive")
        pq.ParquetWriter(pa.BufferOutputStream(), common).close()
        if len(types) > 1:
            for file in files:
                _cast(feather.read_table(file, [name])[name], common.types[0])
        return common.types[0]
    return pa.string()


def _with_nullable_dtypes(schema: pa.Schema, incomplete: set[str]) -> pa.Schema:
    """Note in the schema that pandas must not read integers or booleans with gaps as floats."""
    fields = [f for f in schema if pa.types.is_integer(f.type) or f.type == pa.bool_()]
    fields = [field for field in fields if field.name in incomplete]
    nullable = pa.schema(fields).empty_table().to_pandas().convert_dtypes()
    return schema.with_metadata(pa.Schema.from_pandas(nullable, preserve_index=False).metadata)


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if cells.type == kind:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), kind)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return _as_text(cells.to_pylist()).cast(kind)
    return cells.cast(kind)


def _as_text(cells: Iterable[object]) -> pa.Array:
    """Leave text and gaps as they are, and write all else as JSON."""
    return pa.array([c if isinstance(c, str | None) else as_json(c) for c in cells], pa.string())


def as_json(cell: object) -> str:
    def plain(value: object) -> object:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return json.dumps(cell, ensure_ascii=False, default=plain)
