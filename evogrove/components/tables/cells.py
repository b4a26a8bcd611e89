"""How the text of a cell is understood, in files and in requests alike."""

import numpy as np

MISSING_TEXT = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N"}
)
LARGEST_NUMBER = float(np.finfo(np.float32).max)
"""Anything larger, infinities included, counts as missing."""


def category_text(value: object) -> str:
    """One spelling per category, whether it arrives as 3, 3.0 or " 3"."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()
