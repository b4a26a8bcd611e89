"""What a model is for: all that a search needs to know of it, and a regressor's goal."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evogrove.components.targets.decision import AsPredicted, Decision
from evogrove.components.targets.metrics import Score
from evogrove.components.targets.number_metrics import NumberMetric, Skill
from evogrove.components.targets.target import Standardised, Target


class GoalWarning(UserWarning):
    """The settings ask for something that is probably not meant."""


class Goal(ABC):
    """`given` is the decision that the settings alone imply. Columns are monotone in the output
    at the position `positive`."""

    target: Target
    metric: Score
    given: Decision | AsPredicted

    @property
    def positive(self) -> int:
        return self.given.positive

    @property
    def selection_metric(self) -> Score:
        """What tells the better of two models."""
        return self.metric

    @property
    def minimises_squared_error(self) -> bool:
        """Whether the vote with the least squared error is also the one to have."""
        return True

    @property
    def announcement(self) -> str | None:
        return None

    @abstractmethod
    def unitless_metric(self, y: np.ndarray, weights: np.ndarray | None) -> Score:
        """The judge as a search climbs it on these encoded rows, whatever the currency."""

    @abstractmethod
    def cautions(self, y: np.ndarray, constrained: bool = False) -> Iterator[str]:
        """Refuses a metric that fails on `y`. `constrained` says if columns are to be monotone."""

    def choose(
        self, probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> Decision | AsPredicted:
        return self.given


@dataclass(frozen=True, eq=False)
class NumberGoal(Goal):
    """`coverage` is the share of rows that the prediction intervals are to hold."""

    target: Standardised
    metric: NumberMetric
    coverage: float

    given = AsPredicted()

    @property
    def minimises_squared_error(self) -> bool:
        return self.metric.is_squared

    def unitless_metric(self, y: np.ndarray, weights: np.ndarray | None) -> Score:
        return Skill(self.metric, self.target, y, weights)

    def cautions(self, y: np.ndarray, constrained: bool = False) -> Iterator[str]:
        self.metric.check(self.target.decode(y), "this target")
        if "percentage" in self.metric.name and (zeros := (y == self.target.zero).sum()):
            yield (
                f"{self.metric.name} divides by the target, which is 0 in {zeros:,} rows, so "
                "those rows decide it. Choose mae or rmse."
            )
        if self.coverage > len(y) / (len(y) + 1):
            yield (
                f"{len(y):,} rows are too few to place intervals of {100 * self.coverage:g}%, "
                "which will hold fewer rows than that. Give more, or lower --coverage."
            )
