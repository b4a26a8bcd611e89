"""The one rule behind every verdict: of `evaluate`, a promotion, `tradeoff` and an explanation."""

import math
from typing import Literal, NamedTuple

Outcome = Literal["holds", "worse", "unknown"]


class Estimate(NamedTuple):
    """A figure with the ends of its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> "Estimate":
        return cls(value, value, value)

    def minus(self, other: "Estimate") -> "Estimate":
        """Subtract an estimate that was made on other rows, by Newcombe's method."""
        value = self.value - other.value
        below = math.hypot(self.value - self.low, other.high - other.value)
        above = math.hypot(self.high - self.value, other.value - other.low)
        return Estimate(value, value - below, value + above)

    def widened(self, factor: float) -> "Estimate":
        value = self.value
        return Estimate(value, *(value + factor * (end - value) for end in (self.low, self.high)))


def judge(loss: Estimate, margin: float) -> Outcome:
    """Say whether something is worse than what it is compared with, by its `loss` against that.

    It is worse if the loss exceeds the margin, and chance cannot explain a loss. It holds if the
    interval rules out a loss of twice the margin. So lack of evidence is never a pass, and either
    answer is wrong in about 2.5% of cases at most.
    """
    if loss.value > margin and loss.low > 0:
        return "worse"
    return "holds" if loss.high <= 2 * margin else "unknown"


def reaches(figure: Estimate, bar: float) -> Outcome:
    """Judge a figure against a fixed bar. It holds only if its whole interval reaches that."""
    return judge(Estimate.exactly(bar).minus(figure), margin=0)
