"""Whether a figure holds on new rows, is worse than it was, or these rows cannot tell.

It is worse if it has fallen by more than a margin, and beyond chance. It holds if it is not worse,
and the interval of its fall rules out a large one.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from evogrove.components.base.number_text import percent_text, score_text
from evogrove.components.evaluation.scores import Estimate, proportion
from evogrove.components.targets.metrics import Score

Outcome = Literal["holds", "worse", "unknown"]
Scale = Literal["score", "rate", "coverage", "error", "other"]
MIN_ROWS = 50
MIN_CLASS_ROWS = 10
_MARGINS = {"rate": (0.05, 0.25), "coverage": (0.03, 0.1)}


class Trend(NamedTuple):
    """A figure `now` beside its value `then`.

    `growth` is the ratio of rows now to rows then. `earlier` is the interval then, if it is known.
    """

    name: str
    now: Estimate
    then: float
    growth: float
    scale: Scale = "score"
    earlier: Estimate | None = None

    @classmethod
    def of(cls, metric: Score, now: Estimate, then: float, growth: float) -> "Trend":
        scale: Scale = "score" if metric.best_possible == 1 else "other"
        return cls(metric.name, now, then, growth, "error" if metric.is_error else scale)

    @property
    def fall(self) -> Estimate:
        """How much worse it is. By default the earlier figure varies as this one would have."""
        value, low, high = self.now
        if self.earlier:  # Newcombe's interval for the difference of two rates
            fall = self.then - value
            below = math.hypot(self.then - self.earlier.low, high - value)
            above = math.hypot(self.earlier.high - self.then, value - low)
            return Estimate(fall, fall - below, fall + above)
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

    @property
    def has_halved(self) -> bool:
        """Whether a rate looks far worse, though chance might explain it."""
        is_large = self.fall.value > self.margins[0] and self.now.value <= self.then / 2
        return self.scale == "rate" and is_large

    def text(self, value: float) -> str:
        return percent_text(value) if self.scale in _MARGINS else score_text(value, 3)

    @property
    def words(self) -> str:
        return f"{self.text(self.now.value)}, was {self.text(self.then)}"


def recall_trends(
    now: Mapping[str, Mapping[str, float]], then: Mapping[str, Mapping[str, float]]
) -> Iterator[Trend]:
    """Yield the trend of each class's recall, from its `rows` and `recall` on both sides.

    The intervals widen with the number of classes, so that many raise no more false alarms.
    """
    names = [name for name in now if name in then and now[name]["rows"] and then[name]["rows"]]
    confidence = 1 - 0.05 / max(1, len(names) - 1)
    for name in names:
        new, old = (
            proportion(round(side["recall"] * side["rows"]), int(side["rows"]), confidence)
            for side in (now[name], then[name])
        )
        trend = Trend(name, new, old.value, 0, "rate", old)
        if now[name]["rows"] >= MIN_CLASS_ROWS or trend.outcome == "worse":
            yield trend


def deciding(trends: Iterable[Trend]) -> tuple[Trend, Outcome]:
    """Judge by the first figure, unless another is worse, or has halved and so leaves doubt."""
    first, *others = trends
    others.sort(key=lambda trend: -trend.fall.low)
    if worse := next((trend for trend in (first, *others) if trend.outcome == "worse"), None):
        return worse, "worse"
    if halved := next((trend for trend in others if trend.has_halved), None):
        return halved, "unknown"
    return first, first.outcome
