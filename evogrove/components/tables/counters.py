"""Tells a saved index from a column of whole numbers."""

import numpy as np


def is_counter(numbers: np.ndarray, room: float) -> bool:
    """Whether they may number the rows of a table that had at most `room` times as many."""
    whole = (numbers % 1 == 0).all() and numbers.min() >= 0
    return bool(
        whole and numbers.max() <= room * len(numbers) and len(set(numbers)) == len(numbers)
    )
