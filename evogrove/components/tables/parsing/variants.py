"""Counts a column's categories, and finds the spellings that are variants of another."""

from collections import Counter

import numpy as np

from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text, folded

_MIN_ROWS = 5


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
