"""The checks behind a tree's verdict: each is a fidelity that must reach a minimum."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import pandas as pd
from scipy import stats

from evogrove.components.base.judge import Estimate, Outcome, reaches
from evogrove.components.surrogates.assessment.fidelity import RELIABLE

Standing = Literal["faithful", "close", "unfaithful", "unchecked"]
_Z_SCORE = 1.96


class Check(NamedTuple):
    """A fidelity with its 95% interval, beside its `bar`. It is overall, or `of_class`."""

    value: float
    low: float
    high: float
    bar: float
    of_class: str | None = None
    rows: int = 0

    @property
    def outcome(self) -> Outcome:
        return reaches(Estimate(self.value, self.low, self.high), self.bar)

    @property
    def growth_to_settle(self) -> float:
        """By what factor the rows must grow for the interval to clear the bar, at this value."""
        distance = abs(self.value - self.bar)
        if distance < 1e-9:
            return math.inf
        reach = self.value - self.low if self.value > self.bar else self.high - self.value
        by_interval = (reach / distance) ** 2
        if not self.rows:
            return by_interval
        by_formula = self.bar * (1 - self.bar) * (_Z_SCORE / distance) ** 2 / self.rows
        return max(by_formula, by_interval)


def class_checks(per_class: pd.DataFrame) -> list[Check]:
    """Check the lower of each class's recall and precision, by Clopper and Pearson's interval."""
    checks = []
    for _, row in per_class.iterrows():
        trials = int(max(row.rows, row.claimed))
        low, high = stats.binomtest(int(row.found), trials).proportion_ci()
        checks.append(Check(row.found / trials, low, high, RELIABLE, row["class"], trials))
    return checks


def deciding_check(checks: Sequence[Check]) -> Check | None:
    """Of the checks with an unknown outcome, return the one that would settle the verdict.

    One failure is enough to be unfaithful, but to be faithful, all must pass.
    """
    unsettled = [check for check in checks if check.outcome == "unknown"]
    if failing := [check for check in unsettled if check.value < check.bar]:
        return min(failing, key=lambda check: check.growth_to_settle)
    return max(unsettled, key=lambda check: check.growth_to_settle, default=None)
