"""A classifier's goal, and the tuning of its decision threshold or class weights.

Candidate decisions are scored on the expected confusion matrix of calibrated out-of-fold
probabilities. One replaces the default only if it gains enough, and is no worse on the true labels.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_positive
from evogrove.components.targets.confusion import confusion
from evogrove.components.targets.decision import Decision
from evogrove.components.targets.goal import Goal
from evogrove.components.targets.metrics import Cost, Metric
from evogrove.components.targets.number_metrics import is_regression_metric
from evogrove.components.targets.positive_class import NAMED, positive_class, unknown_positive_class
from evogrove.components.targets.sklearn_scorers import SklearnScorer
from evogrove.components.targets.target import Classes

_LOG_ODDS = np.arange(-92, 93) / 10
_PRIOR_POWERS = np.arange(11) / 10
"""Probabilities are divided by the class shares to these powers; 1 removes the prior."""
_EVENTS_TO_TRUST = 1000
"""With so many rows of the rarest class, labels and probabilities count equally."""
_MIN_GAIN = 0.005
"""A tuned decision must close this share of the gap between the default and a perfect model."""


@dataclass(frozen=True, eq=False)
class ClassGoal(Goal):
    """A classifier's goal.

    If the user gave a threshold, the decision is `fixed` and never tuned. `class_weights` make
    some classes count for more in the tuning. `why_positive` is the reason for the positive
    class, or None if nothing speaks for one.
    """

    target: Classes
    metric: Metric
    cost: Cost | None
    class_weights: np.ndarray
    given: Decision
    fixed: bool
    why_positive: str | None

    @classmethod
    def of(
        cls,
        target: Classes,
        metric: str | SklearnScorer,
        named: object = None,
        costs: Mapping[Any, float] | None = None,
        threshold: float | None = None,
        class_weights: np.ndarray | None = None,
        y: np.ndarray | None = None,
        inherited: object = None,
    ) -> "ClassGoal":
        """Build the goal from an estimator's settings, and refuse those that do not fit.

        `named`, `y` and `inherited` decide the `positive_class`.
        """
        if isinstance(metric, str) and metric in ("rmse", "mae", "mse"):
            raise InputError(
                f"{metric} scores numbers, and the target is taken as {target.width} classes. "
                "Pass `task='regression'`, or choose a metric such as f1_macro."
            )
        positive = positive_class(target, y, named, inherited)
        cost = Cost(_per_class(costs, target)) if costs else None
        given = _decision(cost.per_class, positive.code) if cost else Decision(positive.code)
        return cls(
            target,
            Metric(metric, target.labels, positive.code if positive.reason else None),
            cost,
            np.ones(target.width) if class_weights is None or cost else class_weights,
            given.at(threshold, target.names),
            fixed=threshold is not None,
            why_positive=positive.reason,
        )

    @property
    def selection_metric(self) -> Metric:
        return self.cost or self.metric

    @property
    def minimises_squared_error(self) -> bool:
        # Among many classes, the Brier score hardly sees the small probabilities.
        return self.selection_metric.name != "neg_log_loss" or self.target.width == 2

    @property
    def announcement(self) -> str | None:
        name = self.target.names[self.positive]
        return self.why_positive and f"The positive class is {name!r}, {self.why_positive}."

    def unitless_metric(self, y: np.ndarray, weights: np.ndarray | None) -> Metric:
        return self.cost.as_share(y) if self.cost else self.metric

    def cautions(self, y: np.ndarray, constrained: bool = False) -> Iterator[str]:
        shares, names = self.target.baseline(y), self.target.names
        if is_regression_metric(self.metric.name):
            yield (
                f"{self.metric.name} scores numbers, and here it gets the classes' positions in "
                "sort order. To predict the numbers themselves, pass `task='regression'`."
            )
        about_positive = {
            self.metric.name: self.metric.one_class,
            "the threshold": self.fixed,
            "the monotone columns": constrained,
        }
        uses = " and ".join(use for use, matters in about_positive.items() if matters)
        if uses and not self.why_positive:
            raise unknown_positive_class(self.target, uses)
        if uses and self.why_positive != NAMED and shares[self.positive] > 0.5:
            yield (
                f"The positive class, for {uses}, is {names[self.positive]!r}, which is the "
                f"commoner ({shares[self.positive]:.0%} of the rows). If you mean another, name "
                "it with `positive_class`."
            )
        if self.selection_metric.one_sided and not self.fixed:
            yield (
                f"{self.metric.name} ignores one kind of error, so an extreme threshold would "
                "maximise it. The threshold is kept between the base rate and 0.5; `threshold`, "
                "`costs` or f1 state the balance that you want."
            )

    def choose(self, probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Decision:
        """Choose the best decision for calibrated, out-of-fold `probabilities`.

        A rare class has too few rows to place a threshold by its labels alone. So each row counts
        towards every class by its probability, and by its label only as far as there are many.
        """
        if self.fixed:
            return self.given
        metric = self.selection_metric
        default = _decision(self.cost.per_class if self.cost else self.class_weights, self.positive)
        if metric.needs_probabilities:
            return default
        events = np.bincount(y, minlength=self.target.width).min()
        trust = events / (events + _EVENTS_TO_TRUST)
        soft_labels = (1 - trust) * probabilities + trust * self.target.truth(y)
        soft_labels *= weights[:, None] * self.class_weights
        totals, rows = soft_labels.sum(axis=0), np.arange(len(y))

        def score(decision: Decision) -> float:
            cells = (np.ones(len(y)), (decision.apply(probabilities), rows))
            predicted = sparse.coo_array(cells, soft_labels.T.shape)
            return metric.of_confusion((predicted @ soft_labels).T)

        priors = np.maximum(totals / self.class_weights / weights.sum(), 1e-9)
        best = max(dict.fromkeys([default, *self._candidates(probabilities, priors)]), key=score)
        gap = abs(metric.of_confusion(np.diag(totals)) - score(default))
        least_gain = _MIN_GAIN * gap if np.isfinite(gap) else 0.0
        if score(best) <= score(default) + least_gain:
            return default

        def true_score(decision: Decision) -> float:
            predicted, row_weights = decision.apply(probabilities), weights * self.class_weights[y]
            return metric.of_confusion(confusion(y, predicted, self.target.width, row_weights))

        return best if true_score(best) >= true_score(default) else default

    def _candidates(self, probabilities: np.ndarray, priors: np.ndarray) -> Iterator[Decision]:
        """Yield the decisions to try, the mildest first, since the first of equals is taken."""
        metric, positive, classes = self.selection_metric, self.positive, self.target.width
        if classes > 2 and self.cost:
            return
        if metric.one_sided or (classes > 2 and not metric.one_class):
            for power in _PRIOR_POWERS:
                yield _decision(priors**-power * self.class_weights ** (1 - power), positive)
            return
        of_positive = probabilities[:, positive]
        low, high = special.logit(np.clip([of_positive.min(), of_positive.max()], 1e-9, 1 - 1e-9))
        margin = 0.1 if classes == 2 else np.log(classes)
        for log_odds in sorted(_LOG_ODDS, key=abs):
            if low - margin <= log_odds <= high + margin:
                weights = np.where(np.arange(classes) == positive, np.exp(-log_odds), 1)
                yield _decision(weights, positive)


def _decision(weights: np.ndarray, positive: int) -> Decision:
    """Turn class weights into a decision, rounded so that its description is exact."""
    if len(weights) == 2:
        cut = weights[1 - positive] / weights.sum()
        margin = float(f"{min(cut, 1 - cut):.2g}")
        return Decision(positive, margin if cut <= 0.5 else round(1 - margin, 12))
    least = weights[weights > 0].min()
    rounded = tuple(float(f"{weight / least:.3g}") for weight in weights)
    return Decision(positive, None, rounded if len(set(rounded)) > 1 else ())


def _per_class(costs: object, target: Classes) -> np.ndarray:
    """List the cost of missing each class; one that is not named costs 1."""
    if not isinstance(costs, Mapping):
        raise InputError(f"costs must map labels to numbers, as in {{'fraud': 5}}, not {costs!r}.")
    per_class = np.ones(target.width)
    for label, cost in costs.items():
        check_positive(f"The cost of {label!r}", np.nan if cost is None else cost)
        per_class[target.code_of(label, "class in the costs")] = cost
    return per_class
