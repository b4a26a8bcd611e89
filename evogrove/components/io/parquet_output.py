"""Writes chunks of a table to one Parquet file, choosing column types that fit every chunk."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evogrove.components.persistence.scratch import scratch_folder

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError)


def write_parquet(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    """Write chunks that have the same columns, and return the number of rows.

    Each column gets a type that holds all its values exactly, or else becomes text. The chunks wait
    on disk until that type is known, so memory does not grow with the table.
    """
    with scratch_folder() as folder:
        files = []
        for number, chunk in enumerate(chunks):
            files.append(folder / f"{number}.arrow")
            _save(pa.table({name: _to_arrow(cells) for name, cells in chunk.items()}), files[-1])
        if not files:
            return 0
        schema = _common_schema(files)
        rows = 0
        with pq.ParquetWriter(path, schema) as writer:
            for table in map(_load, files):
                columns = [_cast(table[field.name], field.type) for field in schema]
                writer.write_table(pa.table(columns, schema=schema))
                rows += len(table)
        return rows


def _save(table: pa.Table, file: Path) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_stream(str(file), table.schema, options=options) as stream:
        stream.write_table(table)


def _load(file: Path) -> pa.Table:
    with pa.OSFile(str(file)) as stream:
        return pa.ipc.open_stream(stream).read_all()


def _to_arrow(cells: pd.Series) -> pa.Array:
    try:
        return pa.array(cells)
    except _CONVERSION_ERRORS:  # the cells are of several types, or integers beyond 64 bits
        return _as_text(cells.where(cells.notna(), None))


def _common_schema(files: list[Path]) -> pa.Schema:
    """Choose each column's type. A chunk in which the column is empty has no say."""
    first = _load(files[0]).schema
    types: dict[str, list[pa.DataType]] = {name: [] for name in first.names}
    incomplete = set()
    for table in map(_load, files):
        for name, cells in zip(table.column_names, table.columns, strict=True):
            if cells.null_count:
                incomplete.add(name)
            if cells.null_count < len(cells) and cells.type not in types[name]:
                types[name].append(cells.type)
    schema = pa.schema(
        (field.name, _common_type(types[field.name] or [field.type], files, field.name))
        for field in first
    )
    return _with_nullable_dtypes(schema, incomplete)


def _common_type(types: list[pa.DataType], files: list[Path], name: str) -> pa.DataType:
    """Return a type that covers `types` and that Parquet can store the column in, or else text."""
    with suppress(*_CONVERSION_ERRORS):
        schemas = [pa.schema({"cells": kind}) for kind in types]
        common = pa.unify_schemas(schemas, promote_options="permissive")
        pq.ParquetWriter(pa.BufferOutputStream(), common).close()
        if len(types) > 1:
            for file in files:
                _cast(_load(file)[name], common.types[0])
        return common.types[0]
    return pa.string()


def _with_nullable_dtypes(schema: pa.Schema, incomplete: set[str]) -> pa.Schema:
    """Note in the schema that pandas must not read integers or booleans with gaps as floats."""
    fields = [
        field
        for field in schema
        if field.name in incomplete
        and (pa.types.is_integer(field.type) or pa.types.is_boolean(field.type))
    ]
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
    texts = [
        cell
        if cell is None or isinstance(cell, str)
        else json.dumps(cell, ensure_ascii=False, default=str)
        for cell in cells
    ]
    return pa.array(texts, pa.string())
