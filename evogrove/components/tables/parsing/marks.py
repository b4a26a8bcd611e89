"""The user's own marks and codes for a missing value, such as k.A. or -999."""

import json
from collections.abc import Collection

import numpy as np
import pandas as pd

from evogrove.components.tables.parsing.cells import category_text, folded
from evogrove.components.tables.parsing.numbers import factorize

_ATTRS_KEY = "evogrove.missing"


def without_marks(values: pd.Series, marks: Collection[str]) -> pd.Series:
    """Blank the cells that are one of the marks, in any case, as text or as a number."""
    if not marks or values.dtype.kind in "bMm":
        return values
    wanted, (positions, distinct) = set(map(folded, marks)), factorize(values)
    is_mark = np.array([*(folded(category_text(cell)) in wanted for cell in distinct), False])
    return values.mask(is_mark[positions]) if is_mark.any() else values


def blanked(frame: pd.DataFrame, marks: Collection[str], kept: Collection[str]) -> pd.DataFrame:
    """Blank the marks in all columns but those `kept`, and record them for a model to store."""
    if not marks:
        return frame
    frame = frame.copy(deep=False)
    for name in frame.columns.difference(list(kept)):
        frame[name] = without_marks(frame[name], marks)
    frame.attrs[_ATTRS_KEY] = json.dumps(sorted(marks))
    return frame


def marks_of(frame: pd.DataFrame) -> tuple[str, ...]:
    return tuple(json.loads(frame.attrs.get(_ATTRS_KEY, "[]")))
