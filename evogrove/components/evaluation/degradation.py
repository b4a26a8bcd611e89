"""Sets a model's figures on new rows beside earlier ones, with the margins to judge them by."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from evogrove.components.base.judge import Estimate, Outcome, judge
from evogrove.components.base.number_text import percent_text, score_text
from evogrove.components.targets.metrics import Score

MIN_ROWS = 50
MIN_CLASS_ROWS = 10
RATE_MARGIN = 0.1
COVERAGE_MARGIN = 0.04
ClassRates = Mapping[str, Mapping[str, float]]
"""Each class's row of `Scores.per_class`, by the class's name."""


def margin_of(metric: Score, value: float) -> float:
    """Give the least loss that matters, for a metric that had this value."""
    return score_margin(value) if metric.best_possible == 1 else 0.1 * abs(value)


def score_margin(value: float) -> float:
    """Give the margin of a score whose best is 1: a quarter of its error, within bounds."""
    return float(np.clip((1 - value) / 4, 0.01, 0.05))


def like(then: float, now: Estimate, growth: float) -> Estimate:
    """Give an earlier figure the spread of a new one, which has `growth` times as many rows."""
    reach = (now.high - now.low) / 2 * math.sqrt(growth)
    return Estimate(then, then - reach, then + reach)


class Trend(NamedTuple):
    """A figure `now` beside the same figure `then`, on other rows."""

    name: str
    now: Estimate
    then: Estimate
    margin: float
    is_error: bool = False
    is_rate: bool = False

    @property
    def loss(self) -> Estimate:
        return self.now.minus(self.then) if self.is_error else self.then.minus(self.now)

    @property
    def outcome(self) -> Outcome:
        return judge(self.loss, self.margin)

    @property
    def has_halved(self) -> bool:
        """Whether a rate looks far worse, though chance might explain it."""
        is_large = self.loss.value > self.margin and self.now.value <= self.then.value / 2
        return self.is_rate and is_large

    @property
    def words(self) -> str:
        now, then = (
            percent_text(each.value) if self.is_rate else score_text(each.value, 3)
            for each in (self.now, self.then)
        )
        return f"{now}, and was {then}"


def recall_trends(now: ClassRates, then: ClassRates) -> Iterator[Trend]:
    """Yield the trend of each class's recall.

    The intervals widen with the number of classes, so that many raise no more false alarms.
    """
    names = [name for name in now if name in then and now[name]["rows"] and then[name]["rows"]]
    factor = stats.norm.isf(0.025 / max(1, len(names))) / stats.norm.isf(0.025)
    for name in names:
        new, old = (
            Estimate(side["recall"], side["recall_low"], side["recall_high"]).widened(factor)
            for side in (now[name], then[name])
        )
        trend = Trend(name, new, old, RATE_MARGIN, is_rate=True)
        if now[name]["rows"] >= MIN_CLASS_ROWS or trend.outcome == "worse":
            yield trend


def deciding(trends: Iterable[Trend]) -> tuple[Trend, Outcome]:
    """Judge by the first figure, unless another is worse, or has halved and so leaves doubt."""
    first, *others = trends
    others.sort(key=lambda trend: -trend.loss.low)
    if worse := next((trend for trend in (first, *others) if trend.outcome == "worse"), None):
        return worse, "worse"
    if halved := next((trend for trend in others if trend.has_halved), None):
        return halved, "unknown"
    return first, first.outcome
