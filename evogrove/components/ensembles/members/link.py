"""The link function between a regressor's outputs and the target. Exported scripts copy `Link`."""

from typing import NamedTuple

import numpy as np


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
        outputs = np.nan_to_num(np.asarray(outputs, float).reshape(-1, 1))
        scaled = np.exp(np.minimum(self.rate * outputs, 700)) if self.rate else outputs
        return np.clip(self.shift + self.factor * scaled, self.low, self.high)
