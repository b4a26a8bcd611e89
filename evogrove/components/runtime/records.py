"""Encodes a few rows cell by cell, which is many times quicker than pandas' work on a column.

Only cells with one obvious meaning are read here. If a column has any other, `Column.encode` reads
that whole column, so both ways give the same features.
"""

import datetime
import functools
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from evogrove.components.tables.names import renamings
from evogrove.components.tables.parsing.cells import LARGEST_NUMBER
from evogrove.components.tables.parsing.dates import ISO
from evogrove.components.tables.parsing.marks import without_marks
from evogrove.components.tables.parsing.spelling import Spelling
from evogrove.components.tables.schema import Column, Schema

FEW_ROWS = 100
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_ISO_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?", re.ASCII)
_SIMPLE_FORMAT = re.compile(r"(%[dmY][./-]){2}%[dmY]( %H:%M(:%S)?)?")
_NUMBER_TYPES = (int, bool, np.float64, np.float32, np.int64, np.int32)
_NAN = float("nan")


class _OddCellError(ValueError):
    """A cell must be left to the general reader."""


def encode(schema: Schema, frame: pd.DataFrame, dtype: type = np.float64) -> np.ndarray:
    """Do what `Schema.encode` does, in the way that is quickest for this number of rows."""
    if not 0 < len(frame) <= FEW_ROWS:
        return schema.encode(frame, dtype)
    positions = {str(name): position for position, name in enumerate(frame.columns.tolist())}
    schema.check_present(positions)
    cells = frame.to_numpy(object).T.tolist()
    blocks = []
    for column in schema.used:
        position = positions[column.name]
        block = _read_cells(column, cells[position])
        blocks.append(block or np.transpose(column.encode(frame.iloc[:, position])).tolist())
    X = np.array(
        [[value for row in rows for value in row] for rows in zip(*blocks, strict=True)], float
    )
    return schema.in_single_precision(X) if dtype is np.float32 else X


def encode_record(schema: Schema, record: Mapping[str, object]) -> np.ndarray:
    """Encode one row, given by column name, in an array of shape (1, features)."""
    features: list[float] = []
    try:
        for column in schema.used:
            value = record[column.name]
            if column.missing:
                value = without_marks(pd.Series([value], dtype=object), column.missing)[0]
            if type(value) is float and column.kind == "number" and abs(value) <= LARGEST_NUMBER:
                features.append(value)
                continue
            try:
                features += _READERS[column.kind](column, value)
            except (ValueError, OverflowError):
                cell = pd.Series([value], dtype=object, name=column.name)
                features += [float(array[0]) for array in column.encode(cell)]
    except KeyError:
        by_text = {str(name): value for name, value in record.items()}
        names = renamings(by_text, {column.name for column in schema.used})
        by_text = {names.get(name, name): value for name, value in by_text.items()}
        schema.check_present(by_text)
        return encode_record(schema, by_text)
    return np.array([features], float)


def read_numbers_of(column: Column, cells: pd.Series) -> np.ndarray:
    """Read a column of numbers, in the way that is quickest for this number of rows."""
    block = _read_cells(column, cells.tolist()) if len(cells) <= FEW_ROWS else None
    return np.array(block, float)[:, 0] if block else column.encode(cells)[0]


def _read_cells(column: Column, cells: list[object]) -> list[Sequence[float]] | None:
    """Return the features of each cell, or None if any of them is odd."""
    read = _READERS[column.kind]
    if column.missing:
        return None
    try:
        return [read(column, value) for value in cells]
    except (ValueError, OverflowError):
        return None


def _is_missing(value: object) -> bool:
    return value is None or value is pd.NA or (type(value) is float and value != value)


def _number(column: Column, value: object) -> Sequence[float]:
    if isinstance(value, str):
        value = _number_in(value, column.spelling)
    elif _is_missing(value):
        return (_NAN,)
    elif type(value) is not float and type(value) not in _NUMBER_TYPES:
        raise _OddCellError
    number = float(value)  # type: ignore[arg-type]
    return (number if abs(number) <= LARGEST_NUMBER else _NAN,)


def _number_in(text: str, spelling: Spelling) -> float:
    if not text:
        return _NAN
    match = _number_pattern(spelling).fullmatch(text)
    if spelling.clock or not match:
        raise _OddCellError
    thousands = "." if spelling.decimal == "," else ","
    return float((match[1] + match[2]).replace(thousands, "").replace(",", "."))


@functools.cache
def _number_pattern(spelling: Spelling) -> re.Pattern[str]:
    """Match a number as training wrote it, with its currency sign or percent sign or without."""
    thousands = r"\." if spelling.decimal == "," else ","
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}}){{1,3}}|" if spelling.grouped else ""
    digits = rf"((?:{grouped}\d{{1,15}})(?:{re.escape(spelling.decimal)}\d+)?)"
    if len(spelling.units) != 1 or spelling.units[0] not in "$€£¥₹%":
        return re.compile(f"(-?){digits}", re.ASCII)
    sign = re.escape(spelling.units[0])
    return re.compile(f"(-?)(?:{sign})?{digits}(?: ?{sign})?", re.ASCII)


def _words_or_code(column: Column, value: object) -> Sequence[float]:
    if _is_missing(value):
        value = ""
    elif not isinstance(value, str | int) and (column.long_codes or type(value) is not float):
        raise _OddCellError
    if column.long_codes and isinstance(value, str) and not value.isdecimal():
        raise _OddCellError
    is_plain = column.kind != "text" and column.slots == (0, 0) and not column.words
    return (column.code(value),) if is_plain else column.encode_text(value)


def _date(column: Column, value: object) -> Sequence[float]:
    if _is_missing(value):
        return [_NAN] * len(column.date_parts)
    if isinstance(value, str):
        is_simple = _SIMPLE_FORMAT.fullmatch(column.date_format)
        if (is_simple or column.date_format == ISO) and _ISO_DATE.fullmatch(value):
            value = datetime.datetime.fromisoformat(value)
        elif is_simple and value.isascii():
            value = datetime.datetime.strptime(value, column.date_format)
    elif type(value) is datetime.date:
        value = datetime.datetime(value.year, value.month, value.day)
    elif isinstance(value, pd.Timestamp):
        value = value.to_pydatetime(warn=False)
    if type(value) is not datetime.datetime or value.tzinfo or not 1000 <= value.year < 3000:
        raise _OddCellError
    parts = {
        "date": (value - _EPOCH) // _MICROSECOND / 86_400e6,  # rounded as NumPy does
        "month": value.month,
        "weekday": value.isoweekday(),
        "hour": value.hour,
        "day of the year": value.timetuple().tm_yday,
    }
    return [parts[part] for part in column.date_parts]


_READERS: dict[str, Callable[[Column, object], Sequence[float]]] = {
    "number": _number,
    "category": _words_or_code,
    "boolean": _words_or_code,
    "text": _words_or_code,
    "date": _date,
}
