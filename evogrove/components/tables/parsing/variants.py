"""Counts a column's categories, finds their variant spellings, and tells which may be named."""

import re
import unicodedata
from collections import Counter

import numpy as np

from evogrove.components.tables.parsing.cells import (
    MIN_ROWS_TO_NAME,
    MISSING_TEXT,
    category_text,
    folded,
)

TOO_SHORT_TO_IDENTIFY = 4
"""A cell with no more letters or digits, such as 3+, an age or a year, identifies nobody."""
_MIN_ROWS = 5
_MASKED_CHARACTERS = 30


def count_categories(positions: np.ndarray, distinct: list[object]) -> Counter[str]:
    """Count the rows of each category in the result of `factorize`, ignoring missing cells."""
    counts = Counter[str]()
    for value, count in zip(distinct, np.bincount(positions[positions >= 0]).tolist(), strict=True):
        if (text := category_text(value)) not in MISSING_TEXT:
            counts[text] += count
    return counts


def rare_variants(counts: Counter[str]) -> dict[str, str]:
    """Map each rare spelling to the commonest that differs only in letter case or Unicode form.

    A spelling stays a category of its own if it has at least five rows, and also 5% of all rows or
    a quarter as many as the commonest spelling.
    """
    rows = counts.total()
    commonest: dict[str, str] = {}
    variants = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        usual = commonest.setdefault(folded(text), text)
        if usual != text and counts[text] < max(_MIN_ROWS, min(rows / 20, counts[usual] / 4)):
            variants[text] = usual
    return variants


def usual_spellings(text: str) -> tuple[str, ...]:
    """List the ways in which programs respell `text`. They tell nothing that it does not."""
    cases = (text.lower(), text.upper(), text.title())
    return (text, *cases, unicodedata.normalize("NFD", text), f"{text}.0", text.lstrip("0"))


def quoted_cell(text: str, rows: int) -> str:
    """Quote a cell for a warning.

    If few `rows` have it, and it is long enough to identify someone, its letters become x and its
    digits 9.
    """
    if rows >= MIN_ROWS_TO_NAME or sum(map(str.isalnum, text)) <= TOO_SHORT_TO_IDENTIFY:
        return repr(text)
    masked = re.sub(r"\d", "9", re.sub(r"[^\W\d_]", "x", text[:_MASKED_CHARACTERS]))
    return f"a cell of the form {masked!r}"
