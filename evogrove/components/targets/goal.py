"""The goal of a search: the target, the metric, and how predictions become decisions."""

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
    """What the user wants of a model, as far as a search needs to know it.

    `given` is the decision that the settings alone imply, before any is tuned on data.
    """

    target: Target
    metric: Score
    given: Decision | AsPredicted

    @property
    def positive(self) -> int:
        """The position of the output that thresholds and monotone columns are about."""
        return self.given.positive

    @property
    def selection_metric(self) -> Score:
        """The score that tells the better of two models: the cost if any, or else the metric."""
        return self.metric

    @property
    def minimises_squared_error(self) -> bool:
        """Whether a search may choose votes by their squared error in place of the metric."""
        return True

    @property
    def announcement(self) -> str | None:
        """A sentence that a job prints about the goal, if one is needed."""
        return None

    @abstractmethod
    def unitless_metric(self, y: np.ndarray, weights: np.ndarray | None) -> Score:
        """Rescale the `selection_metric` on these encoded rows, so that it has no unit."""

    @abstractmethod
    def cautions(self, y: np.ndarray, constrained: bool = False) -> Iterator[str]:
        """Yield warnings about settings that are probably not meant, and refuse a failing metric.

        `constrained` says whether any column is to be monotone.
        """

    def choose(
        self, probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> Decision | AsPredicted:
        """Choose the decision that serves the goal best on out-of-fold probabilities."""
        return self.given


@dataclass(frozen=True, eq=False)
class NumberGoal(Goal):
    """A regressor's goal. `coverage` is the share of rows that its intervals are to hold."""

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
                "which will hold fewer rows than that. Give more, or lower `coverage`."
            )
