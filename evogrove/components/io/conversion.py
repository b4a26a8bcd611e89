"""Turns typed cells into frames that lose no digit, with a column for each field of a record."""

import json
from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.tables.frames import as_frame
from evogrove.components.tables.parsing.cells import EXACT_IN_DOUBLES, well_formed

ATTRS_KEY = b"PANDAS_ATTRS"
ORIGIN_KEY = "evogrove.origin"
"""The key in a frame's `attrs` of the Delta version or the query that it was read from."""
_MAX_FIELDS = 200
"""Records with more keys than this are keyed by data, and stay one column."""


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Convert `table` to pandas, without rounding long integers that stand beside nulls."""
    attrs = json.loads((table.schema.metadata or {}).get(ATTRS_KEY, "{}"))
    table = pa.table(
        list(map(_as_meant, table.columns)), table.column_names, metadata=table.schema.metadata
    )
    frame: pd.DataFrame = table.to_pandas(maps_as_pydicts="lossy")
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if _has_long_integers(cells) and name in frame.select_dtypes("float"):
            frame[name] = pd.Series(cells.to_pylist(), frame.index, object)
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame.attrs = attrs
    return as_frame(frame)


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join frames, in some of which a column may be empty or have gaps."""
    if len(frames) == 1:
        return frames[0]
    frame = pd.concat(frames, ignore_index=True).infer_objects()
    for name in {name for each in frames for name in each.columns[each.dtypes != "float64"]}:
        if frame[name].dtype == float and frame[name].abs().max() >= EXACT_IN_DOUBLES:
            exact = (each.reindex(columns=[name])[name].astype(object) for each in frames)
            frame[name] = pd.concat(exact, ignore_index=True)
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


def _has_long_integers(cells: pa.Array) -> bool:
    """Return whether pandas would round these integers, as it makes floats of them beside nulls."""
    if not (pa.types.is_integer(cells.type) and 0 < cells.null_count < len(cells)):
        return False
    return bool(max(pc.max(cells).as_py(), -pc.min(cells).as_py()) > EXACT_IN_DOUBLES)


def python_cells(cells: list[object]) -> pd.Series:
    """Return the cells as a series, of objects if floats would round long integers."""
    values = pd.Series(list(map(_plain, cells)))
    rounded = values.dtype == float and values.hasnans and (values.abs() > EXACT_IN_DOUBLES).any()
    return pd.Series(cells, dtype=object) if rounded else values


def _plain(cell: object) -> object:
    if isinstance(cell, str):
        return well_formed(cell)
    return str(cell) if isinstance(cell, UUID) else cell


def with_fields(frame: pd.DataFrame, whole: Collection[str]) -> pd.DataFrame:
    """Replace each column of records by a column `name.field` for each field, unless `whole`."""
    for name in frame.columns[frame.dtypes == "object"].difference(list(whole)):
        cells = frame[name].dropna()
        if cells.empty or not all(isinstance(cell, dict) for cell in cells):
            continue
        keys = {f"{name}.{key}": key for cell in cells for key in cell}
        if not 0 < len(keys) <= _MAX_FIELDS or frame.columns.isin(list(keys)).any():
            continue
        records = [cell if isinstance(cell, dict) else {} for cell in frame[name]]
        fields = {new: python_cells([r.get(key) for r in records]) for new, key in keys.items()}
        inner = with_fields(pd.DataFrame(fields).set_axis(frame.index), whole)
        at, attrs = frame.columns.get_loc(name), frame.attrs
        frame = pd.concat([frame.iloc[:, :at], inner, frame.iloc[:, at + 1 :]], axis="columns")
        frame.attrs = attrs
    return frame
