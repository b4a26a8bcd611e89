"""The one way from any cell to a number: in training, in a file, in a request, for a black box."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.durations import seconds
from evogrove.components.tables.parsing.spelling import PLAIN, Cells, NumberText, Spelling, clean


def read_numbers(values: pd.Series, spelling: Spelling = PLAIN) -> np.ndarray:
    """Floats, with NaN for a missing cell. Only text is read by the `spelling`."""
    if pd.api.types.is_timedelta64_dtype(values):
        return values.dt.total_seconds().to_numpy(float, na_value=np.nan)
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(float, na_value=np.nan)
    if isinstance(values.dtype, pd.StringDtype):
        return _from_text(str(values.name), pa.array(values).cast(pa.string()), spelling)
    positions, distinct = factorize(values)
    typed = np.array([isinstance(v, numbers.Real | Decimal | np.bool_) for v in distinct], bool)
    cells, read = pd.Series(distinct, dtype=object), np.full(len(distinct) + 1, np.nan)
    read[:-1][typed] = cells[typed].to_numpy(float)
    texts = pa.array(list(map(str, cells[~typed])), pa.string())
    read[:-1][~typed] = _from_text(str(values.name), texts, spelling)
    return read[positions]


def _from_text(name: str, cells: Cells, spelling: Spelling) -> np.ndarray:
    cells = clean(cells)
    if spelling.clock:
        texts = cells.to_pandas()
        read = seconds(texts, spelling.clock)
        if len(unread := texts[np.isnan(read) & texts.notna() & (texts != "NaT")]):
            raise unreadable(name, unread.iloc[0], "a time such as 1:30:00")
        return read
    text = NumberText.of(cells, spelling.units)
    if not text.marks:
        raise unreadable(name, cells.filter(text.strays)[0].as_py(), "a number")
    if spelling.units and (foreign := set(text.units) - set(spelling.units)):
        raise InputError(
            f"Column {name!r} has values in {min(foreign)}, and the model was fitted on "
            f"{' and '.join(spelling.units)}. Convert them."
        )
    other = "." if spelling.decimal == "," else ","
    if len(text.marks) == 2 and not spelling.grouped and text.has(other):
        raise text.ambiguity(name, other)
    found = text.numbers(text.mark(name, spelling.decimal))
    return np.asarray(found.cast(pa.float64(), safe=False))


def unreadable(name: str, value: object, expected: str) -> InputError:
    return InputError(
        f"Column {name!r} holds {value!r} where the model expects {expected}. "
        "Correct the value or leave it empty."
    )


def factorize(values: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the distinct values (-1 if missing), and those values."""
    try:
        positions, distinct = pd.factorize(values)
    except TypeError:  # lists and dicts, as JSON gives them
        positions, distinct = pd.factorize(values.map(str, na_action="ignore"))
    return positions, distinct.tolist()
