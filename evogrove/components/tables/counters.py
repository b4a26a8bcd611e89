"""Tells a saved index from a column of whole numbers."""

import numpy as np

_YEARS = (1800, 2200)


def is_counter(numbers: np.ndarray, room: float) -> bool:
    """Whether they count on from any number but a year, or are drawn from the row numbers of a
    table with at most `room` times as many."""
    if (numbers % 1 != 0).any() or numbers.min() < 0 or len(set(numbers)) < len(numbers):
        return False
    if (np.diff(numbers) == 1).all():
        return not _YEARS[0] < numbers[0] < _YEARS[1]
    step = numbers.max() / len(numbers)
    return bool(step <= room and numbers.min() <= 10 * step)
