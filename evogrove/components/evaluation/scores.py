"""Scores any model's predictions against the true labels, with bootstrap intervals.

A `Scorer` holds labelled rows and what to measure on them. Searches, `promote`, `tradeoff` and
`evaluate` all judge models through it, so they agree on every figure.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from evogrove.components.base.bootstrap import allowing_for_groups, interval, interval_of_labels
from evogrove.components.base.judge import Estimate
from evogrove.components.base.number_text import percent_text
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.confusion import confusion
from evogrove.components.targets.goal import Goal, NumberGoal
from evogrove.components.targets.label import ScoreSummary
from evogrove.components.targets.metrics import Cost, Metric, ProbabilityLoss, Score
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, Numbers, Target

Rows = np.ndarray | slice

_ALL = slice(None)
_MAX_BOOTSTRAP_ROWS = 50_000
_MAX_DRAWN_ROWS = 20_000
_DRAWS_FOR_A_MEAN = 20
_CLASSES_NAMED = 12
_USUAL_CLASS_METRICS = ("f1_macro", "f1_weighted", "accuracy", "roc_auc")
_USUAL_NUMBER_METRICS = ("rmse", "mae", "r2")


@dataclass(frozen=True, eq=False)
class Scorer:
    """Labelled rows, and the metrics to judge a model by on them.

    `y` holds the true labels as the `target` encodes them. Rates and curves are about the class
    with the code `positive`. If there is a `cost`, it decides between models, not the `metric`.
    Rows with the same code in `groups` belong together, so intervals resample them together.
    """

    target: Target
    y: np.ndarray
    weights: np.ndarray | None
    metric: Score
    cost: Cost | None = None
    positive: int = 0
    groups: np.ndarray | None = None

    @classmethod
    def for_goal(
        cls,
        goal: Goal,
        labels: np.ndarray,
        weights: np.ndarray | None,
        groups: ArrayLike | None = None,
    ) -> "Scorer":
        """Make the scorer of a search's held-out rows.

        A class that only these rows have is added after the model's, and counts as missed. Of
        more than two classes, the positive one is by default the rarest.
        """
        groups = None if groups is None else pd.factorize(groups, use_na_sentinel=False)[0]
        if isinstance(goal, NumberGoal):
            y = Numbers().encode(labels)
            if np.ptp(y):
                goal.metric.check(y, "the test rows' target", weights)
            return cls(Numbers(), y, weights, goal.metric, groups=groups)
        assert isinstance(goal, ClassGoal)
        target = goal.target.extended(pd.unique(labels))
        y, positive = target.encode(labels), goal.positive
        if goal.target.width > 2 and not goal.why_positive:
            positive = target.rarest(y, among=goal.target.width)
        cost = goal.cost.over(target.labels) if goal.cost else None
        return cls(target, y, weights, goal.metric.over(target.labels), cost, positive, groups)

    @property
    def selection_metric(self) -> Score:
        """The score that tells the better of two models."""
        return self.cost or self.metric

    def score(self, predictions: Predictions) -> "Scores":
        """Set a model's predictions beside the true labels. An unknown label counts as wrong."""
        target, predicted = self.target, self.target.encode(predictions.values)
        if not isinstance(target, Classes):
            usual: list[Score] = [NumberMetric(name) for name in _USUAL_NUMBER_METRICS]
            return Scores(self, predicted, None, predictions.intervals, self._by_name(usual))
        predicted = np.where(predicted < 0, (self.y + 1) % target.width, predicted)
        usual = [Metric(name, target.labels) for name in _USUAL_CLASS_METRICS]
        binary = len(predictions.classes) == 2  # even if these rows have a third class
        usual += [ProbabilityLoss.log_loss(), ProbabilityLoss.brier(binary)]
        probabilities = None
        if (table := predictions.probabilities) is not None:
            probabilities = table.to_numpy(float) @ target.truth(target.encode(table.columns))
        measures = {
            name: metric
            for name, metric in self._by_name(usual).items()
            if (probabilities is not None or not metric.needs_probabilities)
            and (np.ptp(self.y) or not metric.needs_two_classes)
        }
        return Scores(self, predicted, probabilities, None, measures)

    def _by_name(self, usual: list[Score]) -> dict[str, Score]:
        metrics: dict[str, Score] = {}
        for metric in (self.selection_metric, self.metric, *usual):
            metrics.setdefault(metric.name, metric)
        return metrics


@dataclass(frozen=True, eq=False)
class Scores:
    """One model's encoded predictions for a `scorer`'s rows, and all that follows from them.

    `measures` are the metrics that these predictions allow, by name, with the main one first.
    """

    scorer: Scorer
    predicted: np.ndarray
    probabilities: np.ndarray | None
    intervals: np.ndarray | None
    measures: dict[str, Score]

    @property
    def y(self) -> np.ndarray:
        return self.scorer.y

    @property
    def target(self) -> Target:
        return self.scorer.target

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.scorer.weights is None else self.scorer.weights

    @property
    def main(self) -> Score:
        return next(iter(self.measures.values()))

    def signed(self, metric: Score, rows: Rows = _ALL) -> float:
        """Compute a metric with scikit-learn's sign, so that higher is always better."""
        weights = None if self.scorer.weights is None else self.scorer.weights[rows]
        if weights is not None and not weights.any():
            return np.nan
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return metric(self.y[rows], self.predicted[rows], probabilities, weights)

    def value(self, metric: Score, rows: Rows = _ALL) -> float:
        """Compute a metric as users read it, so that an error is a positive number."""
        return metric.shown(self.signed(metric, rows))

    def estimate(self, metric: Score, rows: np.ndarray) -> Estimate:
        """Compute a metric's `value` on some rows, with its interval."""
        groups = None if self.scorer.groups is None else self.scorer.groups[rows]
        estimate = self._bootstrapped(metric, rows)
        value, low, high = allowing_for_groups(
            estimate, lambda left: self.value(metric, rows[left]), groups
        )
        if groups is not None and metric.is_error and value > 0 and high > estimate.high:
            # An error is skewed: a few groups often lack the large ones, and then vary too little.
            with np.errstate(over="ignore"):
                low, high = max(low, 0.0), float(value * np.exp(high / value - 1))
        return Estimate(value, low, high if metric.is_error else min(high, metric.best_possible))

    def _bootstrapped(self, metric: Score, rows: np.ndarray) -> Estimate:
        value = self.value(metric, rows)
        if _is_on_labels(metric):
            ends = self.take(rows)._interval_of_labels(metric)
            return Estimate(value, *sorted(map(metric.shown, ends)))
        # Draws from a compact sample are many times faster than from all over a million rows.
        kept = rows
        if len(rows) > _MAX_BOOTSTRAP_ROWS:
            kept = np.random.default_rng(0).permutation(rows)[:_MAX_BOOTSTRAP_ROWS]
        sample = self.take(kept)._with_unseen_error()
        ends = interval(lambda drawn: sample.value(metric, drawn), len(kept), n_unseen=1)
        margins = np.array(ends) - sample.value(metric, slice(len(kept)))
        low, high = value + margins * np.sqrt(len(kept) / len(rows))
        return Estimate(value, float(low), float(high))

    def lead_over(self, other: "Scores", metric: Score) -> Estimate:
        """Measure how much better these predictions are than the other's, paired by row."""

        def lead(rows: Rows) -> float:
            return self.signed(metric, rows) - other.signed(metric, rows)

        if _is_on_labels(metric):
            ends = self._interval_of_labels(metric, other)
        else:
            ends = interval(lead, len(self.y))
        return allowing_for_groups(Estimate(lead(_ALL), *ends), lead, self.scorer.groups)

    @property
    def main_figures(self) -> dict[str, float]:
        """The values of the user's metric and of the cost, by their logged names."""
        return {
            metric.name: self.value(metric)
            for metric in (self.scorer.selection_metric, self.scorer.metric)
            if self.probabilities is not None or not metric.needs_probabilities
        }

    @property
    def figures(self) -> dict[str, float]:
        """The values of all measures, by their logged names."""
        values = {name: self.value(metric) for name, metric in self.measures.items()}
        return values | self.interval_figures | self.main_figures

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each measure, with its score and the ends of its interval."""
        rows = np.arange(len(self.y))
        records = [(name, *self.estimate(metric, rows)) for name, metric in self.measures.items()]
        return pd.DataFrame(records, columns=["measure", "score", "low", "high"])

    @property
    def row_errors(self) -> np.ndarray:
        """For each row, 1 for a wrong class, or the distance from the true number."""
        return self.target.distances(self.y, self.predicted)

    @property
    def covered(self) -> np.ndarray:
        """For each row, whether its prediction interval holds the true number."""
        assert self.intervals is not None
        return np.logical_and(self.intervals[:, 0] <= self.y, self.y <= self.intervals[:, 1])

    @property
    def coverage(self) -> Estimate:
        """The share of rows that their prediction intervals hold."""
        value = self.interval_figures["coverage"]
        _, low, high = self.share(self.covered)
        return Estimate(value, min(low, value), max(high, value))

    @property
    def interval_figures(self) -> dict[str, float]:
        """The coverage and the mean width of the prediction intervals, if there are any."""
        if self.intervals is None:
            return {}
        widths = np.ptp(self.intervals, axis=1)
        return {
            "coverage": float(np.average(self.covered, weights=self.weights)),
            "interval_width": float(np.average(widths, weights=self.weights)),
        }

    @property
    def confusion(self) -> pd.DataFrame:
        """The confusion matrix, with true classes as rows. It counts rows, not their weights."""
        assert isinstance(self.target, Classes)
        names = self.target.names
        return pd.DataFrame(confusion(self.y, self.predicted, len(names)), names, names)

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """Each class's rows, recall and precision, with their intervals."""
        assert isinstance(self.target, Classes)
        is_right = self.y == self.predicted
        return pd.DataFrame(
            {"class": name, "rows": int((self.y == code).sum())}
            | _columns("recall", self.share(is_right, self.y == code))
            | _columns("precision", self.share(is_right, self.predicted == code))
            for code, name in enumerate(self.target.names)
        )

    def share(self, holds: np.ndarray, among: Rows = _ALL) -> Estimate:
        """Estimate the share of some rows for which something `holds`. It counts no weights."""
        return share_of(holds, among, self.scorer.groups)

    def drawn(self, draws: int) -> dict[str, np.ndarray]:
        """Compute the main measure and ROC AUC on labels that are drawn from the probabilities."""
        if self.probabilities is None:
            return {}
        rng = np.random.default_rng(0)
        sample = self.take(rng.permutation(len(self.y))[:_MAX_DRAWN_ROWS])
        assert sample.probabilities is not None
        below = sample.probabilities.cumsum(axis=1)[:, :-1]
        names, values = [name for name in self.measures if name in (self.main.name, "roc_auc")], []
        for _ in range(draws):
            sample.y[:] = (rng.random((len(below), 1)) >= below).sum(axis=1)
            values.append([sample.value(self.measures[name]) for name in names])
        defined = (each[np.isfinite(each)] for each in np.transpose(values))
        return {name: each for name, each in zip(names, defined, strict=True) if len(each)}

    @property
    def expected(self) -> dict[str, float]:
        """The scores that the probabilities foretold for these rows."""
        return {name: float(each.mean()) for name, each in self.drawn(_DRAWS_FOR_A_MEAN).items()}

    @property
    def summary(self) -> ScoreSummary:
        """What a later verdict needs to know of these scores."""
        measures = self.table.set_index("measure").T.to_dict("list")
        classes = {}
        if isinstance(self.target, Classes):
            classes = self.per_class.query("rows > 0").set_index("class").to_dict("index")
        return ScoreSummary(len(self.y), measures, classes, self.expected)

    @property
    def recall_sentence(self) -> str:
        """Each class's recall in words, lowest first."""
        classes = self.per_class.query("rows > 0").sort_values("recall", kind="stable")
        found = [
            f"{name} {percent_text(recall)} ({round(recall * rows):,} of {rows:,})"
            for name, rows, recall in classes[["class", "rows", "recall"]].itertuples(index=False)
        ]
        if len(found) > _CLASSES_NAMED:
            least = percent_text(classes.recall.iloc[_CLASSES_NAMED - 1])
            found[_CLASSES_NAMED - 1 :] = [f"each other class at least {least}"]
        return f"Recall: {', '.join(found)}."

    def found_sentence(self, named: Callable[[object], str]) -> str:
        """Say how many rows are found of the positive class, or of the weakest among many."""
        classes = self.per_class
        shown = classes.iloc[self.scorer.positive]
        if len(classes) > 2 or not shown.rows:
            shown = classes.loc[classes.recall.idxmin()]
        hits = round(shown.recall * shown.rows)
        return f"It finds {hits:,} of the {shown.rows:,} with {named(shown['class'])}."

    def _interval_of_labels(
        self, metric: Metric, rival: "Scores | None" = None
    ) -> tuple[float, float]:
        """Give the interval of a signed metric on labels, or of its lead over a `rival`."""
        width, positive = max(2, self.target.width), self.scorer.positive
        counts = np.bincount(self.y, minlength=width)
        counts[positive] = -1
        codes = np.array([self.y, self.predicted, *([rival.predicted] if rival else [])])

        def score(cells: np.ndarray, totals: np.ndarray) -> float:
            ours, *theirs = (
                metric.of_confusion(confusion(cells[0], predicted, width, totals))
                for predicted in cells[1:]
            )
            return ours - sum(theirs)

        return interval_of_labels(
            score, codes, self.scorer.weights, (positive, int(counts.argmax()))
        )

    def _with_unseen_error(self) -> "Scores":
        """Append a made-up row that the model gets wrong.

        For numbers it is the worst row again. For classes it is a positive row that gets the
        probabilities of a typical other row.
        """
        rows = np.arange(len(self.y))
        if self.probabilities is None:
            return self.take(np.r_[rows, self.row_errors.argmax()])
        positive = self.scorer.positive
        others = rows[self.y != positive] if (self.y != positive).any() else rows
        typical = others[self.probabilities[others, positive].argsort()[len(others) // 2]]
        extended = self.take(np.r_[rows, typical])
        extended.y[-1] = positive
        return extended

    def within(self, rows: np.ndarray, groups: np.ndarray | None) -> "Scores":
        """Take the rows of one period, which fall into `groups` of their own."""
        taken = self.take(rows)
        return replace(taken, scorer=replace(taken.scorer, groups=groups))

    def take(self, rows: np.ndarray) -> "Scores":
        weights, groups = (
            None if each is None else each[rows]
            for each in (self.scorer.weights, self.scorer.groups)
        )
        return replace(
            self,
            scorer=replace(self.scorer, y=self.y[rows], weights=weights, groups=groups),
            predicted=self.predicted[rows],
            probabilities=None if self.probabilities is None else self.probabilities[rows],
            intervals=None,
        )


def _is_on_labels(metric: Score) -> TypeGuard[Metric]:
    return isinstance(metric, Metric) and not metric.needs_probabilities


def proportion(count: int, total: int) -> Estimate:
    """Give a proportion with Wilson's interval; NaN of no rows."""
    if not total:
        return Estimate(np.nan, np.nan, np.nan)
    share, pseudo_rows = count / total, stats.norm.isf(0.025) ** 2
    centre = (count + pseudo_rows / 2) / (total + pseudo_rows)
    reach = (pseudo_rows * (count * (1 - share) + pseudo_rows / 4)) ** 0.5 / (total + pseudo_rows)
    return Estimate(
        share, *np.clip([centre - reach, centre + reach], [0, share], [share, 1]).tolist()
    )


def share_of(holds: np.ndarray, among: Rows, groups: np.ndarray | None) -> Estimate:
    """Estimate the share of some rows for which something `holds`, allowing for their groups."""
    holds = holds[among]
    estimate = proportion(int(holds.sum()), len(holds))
    if groups is None or not len(holds):
        return estimate
    widened = allowing_for_groups(estimate, lambda left: holds[left].mean(), groups[among])
    return Estimate(*np.clip(widened, 0, 1).tolist())


def rate(name: str, count: int, total: int) -> dict[str, float]:
    """Give a proportion and the ends of its 95% interval as columns."""
    return _columns(name, proportion(count, total))


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
