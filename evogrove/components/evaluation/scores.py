"""A model's answers beside the truth, and their scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from evogrove.components.base.bootstrap import interval
from evogrove.components.targets.metrics import Cost, Metric, Score, confusion
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.target import Classes, Numbers, Target

Rows = np.ndarray | slice
_COMPACT_ROWS = 50_000
_ALWAYS = ("f1_weighted", "accuracy", "roc_auc")
_ALWAYS_OF_NUMBERS = ("rmse", "mae", "r2")


class Measure(NamedTuple):
    """`of` gets the truth, the answers, the probabilities and the weights."""

    of: Callable[[Any, Any, Any, Any], float]
    higher_is_better: bool = True

    @classmethod
    def showing(cls, score: Score) -> "Measure":
        return cls(lambda *given: score.shown(score(*given)), not score.is_error)


@dataclass(frozen=True, eq=False)
class Scored:
    """`y` and `said` are encoded by the `target`. The first of the `measures` tells the better of
    two models. Rates and curves are about the `positive` class; `costs` are those of missing each.
    `bounds` are a regressor's prediction intervals, of shape (rows, 2).
    """

    target: Target
    y: np.ndarray
    said: np.ndarray
    probabilities: np.ndarray | None
    weights: np.ndarray
    measures: Mapping[str, Measure]
    positive: int = 0
    costs: np.ndarray | None = None
    bounds: np.ndarray | None = None

    @classmethod
    def of_classes(
        cls,
        target: Classes,
        y: np.ndarray,
        answers: tuple[np.ndarray, np.ndarray | None],
        weights: np.ndarray | None,
        metric: Metric,
        cost: Cost | None,
        positive: int,
        binary: bool,
    ) -> "Scored":
        """Measures that need probabilities are left out if there are none, and ROC AUC if the rows
        are of one class. A model stays `binary` although the rows have a third class."""
        said, shares = answers
        metrics = [metric, *(Metric(name, target.labels) for name in _ALWAYS)]
        measures = {"cost": Measure.showing(cost)} if cost else {}
        for each in metrics:
            undefined = "roc_auc" in each.name and not np.ptp(y)
            if not undefined and (shares is not None or not each.needs_probabilities):
                measures.setdefault(each.name, Measure(each))
        if shares is not None:
            likelihood, halved = (
                Metric("neg_log_loss", target.labels),
                2 if binary else 1,
            )
            measures["log_loss"] = Measure(lambda *given: -likelihood(*given), False)
            measures["brier"] = Measure(lambda y, _, p, w: target.loss(p, y, w) / halved, False)
        weights = np.ones(len(y)) if weights is None else weights
        return cls(
            target, y, said, shares, weights, measures, positive, cost.per_class if cost else None
        )

    @classmethod
    def of_numbers(
        cls,
        y: np.ndarray,
        said: np.ndarray,
        weights: np.ndarray | None,
        metric: NumberMetric,
        bounds: np.ndarray | None = None,
    ) -> "Scored":
        measures: dict[str, Measure] = {}
        for each in (metric, *map(NumberMetric, _ALWAYS_OF_NUMBERS)):
            measures.setdefault(each.name, Measure.showing(each))
        weights = np.ones(len(y)) if weights is None else weights
        return cls(Numbers(), y, said, None, weights, measures, bounds=bounds)

    @property
    def covered(self) -> np.ndarray:
        """Per row, whether its interval holds the true number."""
        assert self.bounds is not None
        inside: np.ndarray = (self.bounds[:, 0] <= self.y) & (self.y <= self.bounds[:, 1])
        return inside

    @property
    def interval_figures(self) -> dict[str, float]:
        if self.bounds is None:
            return {}
        by_row = {"coverage": self.covered, "interval_width": np.ptp(self.bounds, axis=1)}
        return {name: float(np.average(v, weights=self.weights)) for name, v in by_row.items()}

    @property
    def main(self) -> str:
        return next(iter(self.measures))

    @property
    def misses(self) -> np.ndarray:
        """Per row: 1 for a wrong class, or the distance from the true number."""
        return self.target.distances(self.y, self.said)

    def score(self, name: str, rows: Rows = slice(None)) -> float:
        shares = None if self.probabilities is None else self.probabilities[rows]
        if not (weights := self.weights[rows]).any():
            return np.nan
        return self.measures[name].of(self.y[rows], self.said[rows], shares, weights)

    def bounded(self, name: str, rows: np.ndarray) -> tuple[float, float, float]:
        """The score on those rows, and its 95% interval."""
        # Draws from a compact sample are many times faster than from all over a million rows.
        some = (
            np.random.default_rng(0).permutation(rows)[:_COMPACT_ROWS]
            if len(rows) > _COMPACT_ROWS
            else rows
        )
        shares = None if self.probabilities is None else self.probabilities[some]
        part = replace(
            self,
            y=self.y[some],
            said=self.said[some],
            probabilities=shares,
            weights=self.weights[some],
        )
        score, bounds = (
            self.score(name, rows),
            np.array(interval(partial(part.score, name), len(some))),
        )
        low, high = score + (bounds - part.score(name)) * np.sqrt(len(some) / len(rows))
        return score, float(low), float(high)

    @cached_property
    def scores(self) -> pd.DataFrame:
        rows = np.arange(len(self.y))
        found = [(name, *self.bounded(name, rows)) for name in self.measures]
        return pd.DataFrame(found, columns=["measure", "score", "low", "high"])

    @property
    def confusion(self) -> pd.DataFrame:
        assert isinstance(self.target, Classes)
        names = self.target.names
        return pd.DataFrame(confusion(self.y, self.said, len(names)), names, names)

    @property
    def per_class(self) -> pd.DataFrame:
        """Of rows, whatever their weights."""
        table = self.confusion
        hits, rows, claimed = np.diag(table), table.sum(axis=1), table.sum(axis=0)
        return pd.DataFrame(
            {"class": name, "rows": rows.iloc[n]}
            | rate("recall", hits[n], rows.iloc[n])
            | rate("precision", hits[n], claimed.iloc[n])
            for n, name in enumerate(table.index)
        )


def rate(name: str, count: int, among: int) -> dict[str, float]:
    """A share with Wilson's 95% interval; NaN among no rows."""
    figures: tuple[float, ...] = (np.nan,) * 3
    if among:
        bounds = stats.binomtest(int(count), int(among), count / among).proportion_ci(
            method="wilson"
        )
        figures = (count / among, *bounds)
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))
