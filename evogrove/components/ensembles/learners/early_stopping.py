"""Early stopping for boosters and networks, by validation loss or by time."""

import math
import time
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MIN_RELATIVE_GAIN = 1e-3
_MIN_LOG_LIKELIHOOD_GAIN = 0.3
"""Summed over the rows. Without it, the loss on separable classes would improve for ever."""
_RELATIVE_PATIENCE = 0.3
"""The patience grows by this fraction of the best size so far."""


class Rows(NamedTuple):
    """Preprocessed rows to fit or validate an estimator on."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


class EarlyStopping:
    """Decides when one fit ends. A size is a number of trees or of weight updates.

    `sizes` are those at which predictions will be needed, in rising order, and `seconds` is the
    time allowed, from `started` or else from the fit's `start`. After the fit, `reached` is its
    size, and `out_of_time` says if time ended it.
    """

    def __init__(self, sizes: Sequence[int], seconds: float, started: float = 0.0) -> None:
        self.sizes = sizes
        self.seconds = seconds
        self.validation: Rows | None = None
        self.reached = 0
        self.out_of_time = False
        self._best_size, self._best_loss = 0, math.inf
        self._min_gain = 0.0
        self._started = started
        self._first_call: tuple[int, float] | None = None

    def start(self, validation: Rows | None) -> None:
        """Start the clock. Without `validation` rows, only time can end the fit."""
        self.validation = validation
        self._started = self._started or time.perf_counter()
        if validation and validation.y.dtype.kind != "f":
            self._min_gain = _MIN_LOG_LIKELIHOOD_GAIN / len(validation.y)

    def should_stop(self, size: int, loss: float | None, patience: int = 30) -> bool:
        """Record the validation loss at `size`, and return whether the fit should end there.

        Time ends a fit only at one of the `sizes`, when the next one is out of reach.
        """
        now = time.perf_counter()
        self.reached = size
        if self._first_call is None:
            self._first_call = (size, now)
        if loss is not None:
            if loss < self._best_loss - max(_MIN_RELATIVE_GAIN * abs(loss), self._min_gain):
                self._best_size, self._best_loss = size, loss
            elif size - self._best_size > patience + _RELATIVE_PATIENCE * self._best_size:
                return True
        following = bisect_right(self.sizes, size)
        if 0 < following < len(self.sizes) and self.sizes[following - 1] == size:
            first_size, first_time = self._first_call
            seconds_per_step = (now - first_time) / max(size - first_size, 1)
            arrival = now + seconds_per_step * (self.sizes[following] - size)
            self.out_of_time = arrival - self._started > self.seconds
        return self.out_of_time
