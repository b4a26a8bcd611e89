"""What a classifier's decisions are for, and the choice of the decision that serves it best."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_positive
from evogrove.components.targets.decision import Decision
from evogrove.components.targets.goal import Goal
from evogrove.components.targets.metrics import Cost, Metric
from evogrove.components.targets.number_metrics import names_an_error
from evogrove.components.targets.target import Classes

_LOG_ODDS = np.arange(-92, 93) / 10
_TILTS = np.arange(11) / 10
_EVENTS_TO_TRUST = 1000
_WORTHWHILE = 0.005
"""The share of what a perfect model would add that another decision must gain."""


@dataclass(frozen=True, eq=False)
class ClassGoal(Goal):
    """The `given` decision is `fixed` by a threshold.
    `class_weights` make some classes count for more when a decision is chosen."""

    target: Classes
    metric: Metric
    cost: Cost | None
    class_weights: np.ndarray
    given: Decision
    fixed: bool
    named_positive: bool

    @classmethod
    def of(
        cls,
        target: Classes,
        metric: Any,
        positive_class: Any = None,
        costs: Mapping[Any, float] | None = None,
        threshold: float | None = None,
        class_weights: np.ndarray | None = None,
    ) -> "ClassGoal":
        """Refuses settings that do not fit the classes."""
        if isinstance(metric, str) and metric in ("rmse", "mae", "mse"):
            raise InputError(
                f"{metric} scores numbers, and the target is taken as {target.width} classes. "
                "Pass --task regression, or choose a metric such as f1_weighted."
            )
        named = None if positive_class is None else target.code_of(positive_class, "positive class")
        positive = 1 if named is None else named
        cost = Cost(_per_class(costs, target)) if costs else None
        given = _weighing(cost.per_class, positive) if cost else Decision(positive)
        return cls(
            target,
            Metric(metric, target.labels, named),
            cost,
            np.ones(target.width) if class_weights is None or cost else class_weights,
            given.at(threshold, target.names),
            fixed=threshold is not None,
            named_positive=named is not None,
        )

    @property
    def selection_metric(self) -> Metric:
        return self.cost or self.metric

    @property
    def minimises_squared_error(self) -> bool:
        """Among many classes, the Brier score hardly sees the small probabilities."""
        return self.selection_metric.name != "neg_log_loss" or self.target.width == 2

    @property
    def announcement(self) -> str | None:
        if self.target.width != 2 and not self.named_positive:
            return None
        chosen = "" if self.named_positive else ", the second in sort order"
        return f"The positive class is {self.target.names[self.positive]!r}{chosen}."

    def unitless_metric(self, y: np.ndarray, weights: np.ndarray | None) -> Metric:
        return self.cost.as_share(y) if self.cost else self.metric

    def cautions(self, y: np.ndarray, constrained: bool = False) -> Iterator[str]:
        shares, names = self.target.baseline(y), self.target.names
        if names_an_error(self.metric.name):
            yield (
                f"{self.metric.name} scores numbers, and here it gets the classes' positions in "
                "sort order. To predict the numbers themselves, pass --task regression."
            )
        about_it = {
            self.metric.name: self.metric.one_class,
            "the threshold": self.fixed,
            "the monotone columns": constrained,
        }
        uses = [use for use, matters in about_it.items() if matters]
        if uses and not self.named_positive and shares[1] > shares[0]:
            yield (
                f"The positive class, for {' and '.join(uses)}, is {names[1]!r}: the second in "
                f"sort order, but the commoner ({shares[1]:.0%} of the rows). If you mean "
                f"{names[0]!r}, name it with --positive-class."
            )
        if self.selection_metric.one_sided and not self.fixed:
            yield (
                f"{self.metric.name} ignores one kind of error, so an extreme threshold would "
                "maximise it. The threshold is kept between the base rate and 0.5; --threshold, "
                "--costs or f1 state the balance that you want."
            )

    def choose(self, probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Decision:
        """The best decision for calibrated, out-of-fold `probabilities`.

        A rare class has too few rows to place a threshold by its labels alone. So each row counts
        towards every class by its probability, and by its label only as far as there are many.
        """
        if self.fixed:
            return self.given
        selection_metric = self.selection_metric
        usual = _weighing(self.cost.per_class if self.cost else self.class_weights, self.positive)
        if selection_metric.needs_probabilities:
            return usual
        events = np.bincount(y, minlength=self.target.width).min()
        trust = events / (events + _EVENTS_TO_TRUST)
        counted = (1 - trust) * probabilities + trust * self.target.truth(y)
        counted *= weights[:, None] * self.class_weights
        totals, rows = counted.sum(axis=0), np.arange(len(y))

        def score(decision: Decision) -> float:
            cells = (np.ones(len(y)), (decision.apply(probabilities), rows))
            return selection_metric.of_table((sparse.coo_array(cells, counted.T.shape) @ counted).T)

        shares = np.maximum(totals / self.class_weights / weights.sum(), 1e-9)
        best = max(dict.fromkeys([usual, *self._candidates(probabilities, shares)]), key=score)
        room = abs(selection_metric.of_table(np.diag(totals)) - score(usual))
        least_gain = _WORTHWHILE * room if np.isfinite(room) else 0.0
        return best if score(best) > score(usual) + least_gain else usual

    def _candidates(self, probabilities: np.ndarray, shares: np.ndarray) -> Iterator[Decision]:
        """The mildest first, since of equally good ones the first is taken."""
        selection_metric, positive = self.selection_metric, self.positive
        if self.target.width > 2 and self.cost:
            return
        if selection_metric.one_sided or (self.target.width > 2 and not selection_metric.one_class):
            for tilt in _TILTS:
                yield _weighing(shares**-tilt * self.class_weights ** (1 - tilt), positive)
            return
        own = probabilities[:, positive]
        low, high = special.logit(np.clip([own.min(), own.max()], 1e-9, 1 - 1e-9))
        reach = 0.1 if self.target.width == 2 else np.log(self.target.width)
        for log_odds in sorted(_LOG_ODDS, key=abs):
            if low - reach <= log_odds <= high + reach:
                favour = np.where(np.arange(self.target.width) == positive, np.exp(-log_odds), 1)
                yield _weighing(favour, positive)


def _weighing(weights: np.ndarray, positive: int) -> Decision:
    """Rounded, so that the decision is exactly what its words say."""
    if len(weights) == 2:
        cut = weights[1 - positive] / weights.sum()
        margin = float(f"{min(cut, 1 - cut):.2g}")
        return Decision(positive, margin if cut <= 0.5 else round(1 - margin, 12))
    least = weights[weights > 0].min()
    rounded = tuple(float(f"{weight / least:.3g}") for weight in weights)
    return Decision(positive, None, rounded if len(set(rounded)) > 1 else ())


def _per_class(costs: Any, target: Classes) -> np.ndarray:
    """A class that is not named costs 1."""
    if not isinstance(costs, Mapping):
        raise InputError(f"costs must map labels to numbers, as in {{'fraud': 5}}, not {costs!r}.")
    per_class = np.ones(target.width)
    for label, cost in costs.items():
        check_positive(f"The cost of {label!r}", np.nan if cost is None else cost)
        per_class[target.code_of(label, "class in the costs")] = cost
    return per_class
