"""Whether a figure holds on new rows, is worse than it was, or these rows cannot tell.

It is worse if it has fallen by more than a margin, and beyond chance. It holds if it is not worse,
and the interval of its fall rules out a large one.
"""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from evogrove.components.base.number_text import percent_text, score_text
from evogrove.components.evaluation.scores import Estimate
from evogrove.components.targets.metrics import Score

Outcome = Literal["holds", "worse", "unknown"]
Scale = Literal["score", "rate", "coverage", "error", "other"]
MIN_ROWS = 50
MIN_CLASS_ROWS = 10
_MARGINS = {"rate": (0.05, 0.25), "coverage": (0.03, 0.1)}


class Trend(NamedTuple):
    """A figure `now` beside its value `then`. `growth` is the ratio of rows now to rows then."""

    name: str
    now: Estimate
    then: float
    growth: float
    scale: Scale = "score"

    @classmethod
    def of(cls, metric: Score, now: Estimate, then: float, growth: float) -> "Trend":
        scale: Scale = "score" if metric.best_possible == 1 else "other"
        return cls(metric.name, now, then, growth, "error" if metric.is_error else scale)

    @property
    def fall(self) -> Estimate:
        """How much worse it is. The earlier figure is taken to vary as this one would have."""
        value, low, high = self.now
        if self.scale != "error":
            value, low, high = -value, -high, -low
        fall = value - self.then if self.scale == "error" else value + self.then
        variance_then = self.growth * ((high - low) / 2) ** 2
        below, above = (math.sqrt(side**2 + variance_then) for side in (value - low, high - value))
        return Estimate(fall, fall - below, fall + above)

    @property
    def margins(self) -> tuple[float, float]:
        """The least fall that matters, and the fall that counts as large."""
        if self.scale == "score":
            margin = max(0.01, (1 - self.then) / 10)
            return margin, max(0.1, 2 * margin)
        return _MARGINS.get(self.scale, (0.1 * abs(self.then), 0.3 * abs(self.then)))

    @property
    def outcome(self) -> Outcome:
        fall, (margin, large) = self.fall, self.margins
        if fall.value > margin and fall.low > 0:
            return "worse"
        return "holds" if fall.high <= large else "unknown"

    def text(self, value: float) -> str:
        return percent_text(value) if self.scale in _MARGINS else score_text(value, 3)

    @property
    def words(self) -> str:
        return f"{self.text(self.now.value)}, was {self.text(self.then)}"


def deciding(trends: Iterable[Trend]) -> Trend:
    """Return the first figure that is worse, or else the first of all."""
    first, *others = trends
    return next((trend for trend in (first, *others) if trend.outcome == "worse"), first)
