"""The stages after a member's estimator: its coding of the target, and calibration.

Exported scripts carry a copy of this module.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

FLOOR = 1e-3
"""Added before the logarithm, since forests and neighbours give exact zeros."""
TINY_FLOOR = 1e-12


class SeenClasses(NamedTuple):
    """Converts between the target's class codes and a member's, which may lack some classes.

    `seen` holds the codes of the classes in the member's training rows, which it numbers from 0.
    """

    seen: np.ndarray
    n_classes: int

    def can_encode(self, y: np.ndarray) -> np.ndarray:
        return np.isin(y, self.seen)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.seen, y)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Widen the member's probabilities to all classes, with 0 for those that it never saw."""
        wide = np.zeros((len(outputs), self.n_classes), order="F")
        uniform = 1 / len(self.seen)
        wide[:, self.seen] = np.where(np.isfinite(outputs), np.maximum(outputs, 0), uniform)
        return wide


class Link(NamedTuple):
    """Converts between the target y and the scale on which a regressor is fitted.

    y is `shift + factor * output`, or if `rate` is not 0, `shift + factor * exp(rate * output)`.
    It is clipped to `low` and `high`, since one outlying row can send a linear model anywhere.
    """

    shift: float
    factor: float
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, kind: str, y: np.ndarray, zero: float | None) -> "Link":
        """Fit a link of the `kind` "plain", "log" or "poisson" to the standardised target `y`.

        `zero` is where 0 lies on that scale, or None if the target can be negative.
        """
        margin = np.ptp(y) / 2
        low, high = float(y.min() - margin), float(y.max() + margin)
        if zero is None or not margin:
            return cls(0.0, 1.0, 0.0, low, high)
        amounts = y - zero
        # Predictions stay just above 0, because metrics that take a logarithm refuse 0.
        low = max(low, zero + 1e-5 * float(np.median(amounts[amounts > 0])))
        if kind == "log":
            padding = max(np.quantile(amounts[amounts > 0], 0.02) - amounts.min(), 0)
            logs = np.log(amounts + padding)
            return cls(
                float(zero - padding), float(np.exp(logs.mean())), float(logs.std()), low, high
            )
        if kind == "poisson":
            return cls(zero, float(amounts.mean()), 0.0, low, high)
        return cls(0.0, 1.0, 0.0, low, high)

    def can_encode(self, y: np.ndarray) -> np.ndarray:
        return y > self.shift if self.rate else np.ones(len(y), bool)

    def encode(self, y: np.ndarray) -> np.ndarray:
        scaled = (y - self.shift) / self.factor
        return np.log(scaled) / self.rate if self.rate else scaled

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Convert a regressor's outputs to predictions of shape (rows, 1)."""
        return self.apply(np.asarray(outputs, float).reshape(-1, 1))

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        """Convert outputs of any shape. The fields may be arrays, to apply many links at once."""
        outputs = np.where(np.isnan(outputs), 0.0, outputs)
        scaled = np.where(self.rate, np.exp(np.minimum(self.rate * outputs, 700)), outputs)
        return np.minimum(np.maximum(self.shift + self.factor * scaled, self.low), self.high)


class Calibration(NamedTuple):
    """Platt scaling for any number of classes: softmax(slope * log(p + floor) + offsets)."""

    slope: float
    offsets: tuple[float, ...]
    floor: float = FLOOR

    @classmethod
    def identity(cls, n_classes: int) -> "Calibration":
        return cls(1.0, (0.0,) * n_classes, TINY_FLOOR)

    def apply(self, scores: np.ndarray) -> np.ndarray:
        """Calibrate scores of shape (rows, classes)."""
        by_class = np.ascontiguousarray(scores.T, dtype=float)
        return platt(by_class, self.slope, np.array(self.offsets)[:, None], self.floor).T


class Line(NamedTuple):
    """A linear correction of predicted numbers: max(slope * y + offset, floor)."""

    slope: float = 1.0
    offset: float = 0.0
    floor: float | None = None

    def apply(self, scores: np.ndarray) -> np.ndarray:
        corrected = self.slope * scores + self.offset
        return corrected if self.floor is None else np.maximum(corrected, self.floor)


def platt(scores: np.ndarray, slope: ArrayLike, offsets: ArrayLike, floor: ArrayLike) -> np.ndarray:
    """Apply Platt scaling to scores of shape (..., classes, rows)."""
    return softmax_of_columns(np.log(scores + floor) * slope + offsets)


def softmax_of_columns(logits: np.ndarray) -> np.ndarray:
    """Take the softmax of a (..., classes, rows) array, the layout that NumPy reduces fastest."""
    probabilities = np.exp(logits - np.maximum.reduce(logits, axis=-2, keepdims=True))
    probabilities /= np.add.reduce(probabilities, axis=-2, keepdims=True)
    return probabilities


def shares_of_margins(margins: np.ndarray) -> np.ndarray:
    """Turn decision values into probabilities of shape (rows, classes).

    Margins of shape (rows,) are the log-odds of the second class against the first.
    """
    logits = np.stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins.T
    return softmax_of_columns(logits).T
