"""Ends a fit that grows step by step, once more steps no longer pay or time runs out."""

import math
import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_LEAST_GAIN = 1e-3
_LEAST_EVIDENCE = 0.3
"""In log likelihood over all rows. On classes that separate, the loss would fall for ever."""
_PATIENCE = 0.3
"""The share of its size that a fit may go on without a gain."""

Rows = tuple[np.ndarray, np.ndarray, np.ndarray | None]


@dataclass(eq=False)
class EarlyStopping:
    """`sizes` are those that will be asked for, rising. `rows` are X, y and weights to validate
    on, if any. After the fit, `reached` is its size, and it was `late` if time ended it."""

    sizes: Sequence[int]
    seconds: float
    rows: Rows | None = None
    reached: int = 0
    late: bool = False
    _best: tuple[int, float] = (0, math.inf)
    _started: float = 0.0
    _least: float = 0.0
    _first: tuple[int, float] | None = None

    def begin(self, rows: Rows | None) -> None:
        self.rows, self._started = rows, time.perf_counter()
        self._least = _LEAST_EVIDENCE / len(rows[1]) if rows and rows[1].dtype.kind != "f" else 0.0

    def stops(self, size: int, loss: float | None, patience: int = 30) -> bool:
        """Time ends it only at one of the `sizes`: the last that it can reach."""
        self.reached, (best_size, best_loss), now = size, self._best, time.perf_counter()
        self._first = self._first or (size, now)
        if loss is not None and loss < best_loss - max(_LEAST_GAIN * abs(loss), self._least):
            self._best = (size, loss)
        elif loss is not None and size - best_size > patience + _PATIENCE * best_size:
            return True
        following = bisect_right(self.sizes, size)
        if 0 < following < len(self.sizes) and self.sizes[following - 1] == size:
            pace = (now - self._first[1]) / max(size - self._first[0], 1)
            ends = now + pace * (self.sizes[following] - size)
            self.late = ends - self._started > self.seconds
        return self.late
