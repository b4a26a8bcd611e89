"""Reads cells of any type as numbers. Training, files, requests and black boxes all use this."""

import datetime
import numbers
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.cells import category_text, well_formed
from evogrove.components.tables.parsing.durations import HOURS_FIRST, read_seconds
from evogrove.components.tables.parsing.spelling import PLAIN, Cells, NumberText, Spelling, clean
from evogrove.components.tables.parsing.units import conversions, unit_key


def read_numbers(
    values: pd.Series, spelling: Spelling = PLAIN, assume_seconds: bool = True
) -> np.ndarray:
    """Return `values` as floats, with NaN for missing cells. Text is parsed by `spelling`.

    Where that has no unit, a duration is taken in seconds if `assume_seconds`, and else refused.
    """
    if pd.api.types.is_timedelta64_dtype(values):
        return _from_durations(str(values.name), values, spelling, assume_seconds)
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_complex_dtype(values):
        return values.to_numpy(float, na_value=np.nan)
    if isinstance(values.dtype, pd.StringDtype) and values.dtype.storage != "python":
        return _from_text(str(values.name), pa.array(values).cast(pa.string()), spelling)
    positions, distinct = factorize(values)
    cells = pd.Series(distinct, dtype=object)
    is_number = np.array([isinstance(v, numbers.Real | Decimal | np.bool_) for v in distinct], bool)
    is_duration = np.array([isinstance(v, pd.Timedelta) for v in distinct], bool)
    is_text = ~is_number & ~is_duration
    floats = np.empty(len(distinct))
    floats[is_number] = cells[is_number].to_numpy(float)
    if is_duration.any():
        durations = pd.to_timedelta(cells[is_duration])
        floats[is_duration] = _from_durations(str(values.name), durations, spelling, assume_seconds)
    texts = pa.array([well_formed(str(cell)) for cell in cells[is_text]], pa.string())
    floats[is_text] = _from_text(str(values.name), texts, spelling)
    return np.append(floats, np.nan)[positions]


def _from_durations(
    name: str, durations: pd.Series, spelling: Spelling, assume_seconds: bool
) -> np.ndarray:
    seconds: np.ndarray = durations.dt.total_seconds().to_numpy(float, na_value=np.nan)
    if np.isnan(seconds).all():
        return seconds
    if spelling.units:
        return seconds / _seconds_per_unit(name, spelling.unit_names[0])
    if not spelling.clock and not assume_seconds:
        raise InputError(
            f"Column {name!r} holds durations, and the model was fitted on plain numbers. "
            "Convert them to numbers in the unit of the training rows."
        )
    return seconds


def _seconds_per_unit(name: str, unit: str) -> float:
    """Return the length of the unit that a column was learnt in, such as the day of "5 days"."""
    if per_day := conversions(unit_key(unit)).get("day"):
        return 86400 / per_day
    [seconds] = read_seconds(pd.Series([f"1 {unit_key(unit)}"]), HOURS_FIRST)
    if np.isnan(seconds):
        raise InputError(
            f"Column {name!r} holds durations, and the model was fitted on {unit}. Convert them."
        )
    return float(seconds)


def _from_text(name: str, cells: Cells, spelling: Spelling) -> np.ndarray:
    cells = clean(cells)
    if spelling.clock:
        texts = cells.to_pandas()
        seconds = read_seconds(texts, spelling.clock)
        if len(invalid := texts[np.isnan(seconds) & texts.notna() & (texts != "NaT")]):
            raise unreadable(name, invalid.iloc[0], "a time such as 1:30:00")
        return seconds
    text = NumberText.of(cells, spelling.units, spelling.factors)
    if not text.marks:
        unit = f" in {' or '.join(spelling.unit_names)}" if spelling.units else ""
        raise unreadable(name, cells.filter(text.invalid)[0].as_py(), f"a number{unit}")
    if spelling.units and (other_units := set(text.units) - set(spelling.units)):
        raise InputError(
            f"Column {name!r} has values in {min(other_units)}, and the model was fitted on "
            f"{' and '.join(spelling.units)}. Convert them."
        )
    thousands_mark = "." if spelling.decimal == "," else ","
    if len(text.marks) == 2 and not spelling.grouped and text.contains(thousands_mark):
        raise text.ambiguity(name, thousands_mark)
    parsed = text.numbers(text.choose_mark(name, spelling.decimal))
    return np.asarray(parsed.cast(pa.float64(), safe=False))


def unreadable(name: str, value: object, expected: str) -> InputError:
    """Return the error for a cell of column `name` that is not what the model expects."""
    return InputError(
        f"Column {name!r} holds {value!r} where the model expects {expected}. "
        "Correct the value or leave it empty."
    )


def factorize(values: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Return each row's position among the distinct values (-1 if missing), and those values.

    A cell comes out the same whether its column has a type or holds objects.
    """
    # True, 1 and Decimal("1.0") are equal, and yet are not the same text.
    is_mixed = values.dtype == object and pd.api.types.infer_dtype(values) in (
        "mixed",
        "mixed-integer",
    )
    try:
        keys = values.map(lambda c: (type(c), c), na_action="ignore") if is_mixed else values
        positions, distinct = pd.factorize(keys)
        cells = [cell for _, cell in distinct] if is_mixed else distinct.tolist()
    except TypeError:  # lists and dicts, as JSON gives them
        positions, distinct = pd.factorize(values.map(str, na_action="ignore"))
        cells = distinct.tolist()
    return positions, list(map(_as_typed, cells)) if values.dtype == object else cells


def as_texts(values: pd.Series) -> pd.Series:
    """Convert the cells that are neither text nor missing to text, so that 3.0 becomes "3"."""
    texts = values.astype(object).map(
        lambda cell: cell if isinstance(cell, str) else category_text(cell), na_action="ignore"
    )
    return texts.astype(object)


def _as_typed(cell: object) -> object:
    if isinstance(cell, np.timedelta64 | datetime.timedelta):
        return pd.Timedelta(cell)
    if isinstance(cell, np.datetime64):
        return pd.Timestamp(cell)
    return float(cell) if isinstance(cell, np.floating) else cell
