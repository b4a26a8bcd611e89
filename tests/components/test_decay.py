"""Verdicts on a figure over time, and how a column's distribution moved."""

import numpy as np
import pandas as pd
import pytest

from evogrove.components.evaluation.degradation import Trend, deciding, recall_trends
from evogrove.components.evaluation.drift import column_movement
from evogrove.components.evaluation.scores import Estimate
from evogrove.components.tables.schema import Column


@pytest.mark.parametrize(
    ("now", "reach", "then", "scale", "outcome"),
    [
        (0.674, 0.03, 0.936, "score", "worse"),
        (0.93, 0.02, 0.936, "score", "holds"),
        (0.931, 0.001, 0.936, "score", "holds"),  # a sure fall, but a trifling one
        (0.85, 0.12, 0.936, "score", "unknown"),
        (130, 5, 100, "error", "worse"),
        (70, 5, 100, "error", "holds"),
        (110, 40, 100, "error", "unknown"),
    ],
)
def test_a_figure_is_judged_by_its_interval_and_a_margin(now, reach, then, scale, outcome):
    assert Trend("x", Estimate(now, now - reach, now + reach), then, 1, scale).outcome == outcome


@pytest.mark.parametrize(
    ("then", "now", "outcome"),
    [
        ((7, 8), (0, 18), "worse"),
        ((3, 15), (0, 14), "unknown"),  # none is found, but few ever were
        ((1, 1), (250, 500), "unknown"),  # one row says nothing of how it was
        ((7, 8), (15, 18), "holds"),
    ],
)
def test_any_class_that_is_lost_decides(then, now, outcome):
    steady = {name: {"rows": rows, "recall": 1.0} for name, rows in (("a", 500), ("rarest", 6))}
    sides = [steady | {"b": {"rows": rows, "recall": hits / rows}} for hits, rows in (now, then)]
    main = Trend("main", Estimate(0.9, 0.89, 0.91), 0.9, 1)
    trend, found = deciding([main, *recall_trends(*sides)])
    assert (trend.name, found) == ("main" if outcome == "holds" else "b", outcome)


def test_many_steady_classes_raise_few_alarms():
    rng = np.random.default_rng(0)

    def month():
        return {n: {"rows": 30, "recall": rng.binomial(30, 0.7) / 30} for n in range(20)}

    months = (recall_trends(month(), month()) for _ in range(40))
    assert sum(any(trend.outcome == "worse" for trend in trends) for trends in months) <= 3


def test_the_stability_index_is_the_textbooks():
    then, now = pd.Series(list("aaaaabbbbb")), pd.Series(list("aaaaaaaabb"))
    moved = column_movement(Column("x", "category", categories=("a", "b")), then, now)
    assert moved.psi == pytest.approx(0.3 * np.log(0.8 / 0.5) - 0.3 * np.log(0.2 / 0.5))
    numbers = pd.Series(np.arange(1000) / 10)
    shifted = column_movement(Column("x", "number"), numbers, numbers.clip(lower=15))
    assert shifted.psi == pytest.approx((1e-4 - 0.1) * np.log(1e-3) + 0.1 * np.log(2))
    assert column_movement(Column("x", "number"), numbers, numbers.astype("float32")).psi == 0
