"""The scale on which a regressor is fitted. An exported script carries a copy of this."""

from typing import NamedTuple

import numpy as np


class Link(NamedTuple):
    """y is `shift + factor * output`, or with a `rate`, `shift + factor * exp(rate * output)`.

    It is kept from `low` to `high`, since one wild row can send a linear model anywhere.
    """

    shift: float
    factor: float
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, kind: str, y: np.ndarray, zero: float | None) -> "Link":
        """`kind` is plain, log or poisson. `zero` is the y of a target's 0, if none is below."""
        reach = np.ptp(y) / 2
        low, high = float(y.min() - reach), float(y.max() + reach)
        if zero is None or not reach:
            return cls(0.0, 1.0, 0.0, low, high)
        sizes = y - zero
        # Just above 0, which scores that take a logarithm refuse.
        low = max(low, zero + 1e-5 * float(np.median(sizes[sizes > 0])))
        if kind == "log":
            padding = max(np.quantile(sizes[sizes > 0], 0.02) - sizes.min(), 0)
            logs = np.log(sizes + padding)
            return cls(
                float(zero - padding), float(np.exp(logs.mean())), float(logs.std()), low, high
            )
        shift, factor = (zero, float(sizes.mean())) if kind == "poisson" else (0.0, 1.0)
        return cls(shift, factor, 0.0, low, high)

    def holds(self, y: np.ndarray) -> np.ndarray:
        return y > self.shift if self.rate else np.ones(len(y), bool)

    def encode(self, y: np.ndarray) -> np.ndarray:
        scaled = (y - self.shift) / self.factor
        return np.log(scaled) / self.rate if self.rate else scaled

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Of shape (rows, 1)."""
        outputs = np.nan_to_num(np.asarray(outputs, float).reshape(-1, 1))
        scaled = np.exp(np.minimum(self.rate * outputs, 700)) if self.rate else outputs
        return np.clip(self.shift + self.factor * scaled, self.low, self.high)
