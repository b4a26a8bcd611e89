"""Recognises row numbers, such as a saved index, among columns of whole numbers."""

import numpy as np

_YEARS = (1800, 2200)


def is_counter(numbers: np.ndarray, max_step: float) -> bool:
    """Return whether `numbers` look like row numbers.

    They do if they are consecutive and are not years. They also do if they could be a sample of
    the row numbers of a table with at most `max_step` times as many rows.
    """
    if (numbers % 1 != 0).any() or numbers.min() < 0 or len(set(numbers)) < len(numbers):
        return False
    if (np.diff(numbers) == 1).all():
        return not _YEARS[0] < numbers[0] < _YEARS[1]
    step = numbers.max() / len(numbers)
    return bool(step <= max_step and numbers.min() <= 10 * step)
