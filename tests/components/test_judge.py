"""The judge, verdicts on a figure over time, and how a column's distribution moved."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.judge import World
from evogrove.components.base.judge import Estimate, judge
from evogrove.components.evaluation.degradation import Trend, deciding, recall_trends
from evogrove.components.evaluation.drift import column_movement
from evogrove.components.evaluation.scores import rate
from evogrove.components.tables.schema import Column
from evogrove.components.tables.seen_rows import SeenRows, row_hashes


@pytest.mark.parametrize(
    ("loss", "reach", "outcome"),
    [
        (0.26, 0.03, "worse"),
        (0.006, 0.02, "holds"),
        (0.005, 0.001, "holds"),  # a sure loss, but a trifling one
        (0.08, 0.12, "unknown"),
        (-0.01, 0.3, "unknown"),
        (np.nan, np.nan, "unknown"),
    ],
)
def test_a_loss_is_judged_by_its_interval_and_a_margin(loss, reach, outcome):
    assert judge(Estimate(loss, loss - reach, loss + reach), margin=0.02) == outcome


@given(st.floats(-1, 1), st.floats(0, 1), st.floats(1, 10), st.floats(0, 0.5))
def test_less_evidence_never_makes_a_pass(loss, reach, factor, margin):
    estimate = Estimate(loss, loss - reach, loss + reach)
    assert judge(estimate, margin) == "holds" or judge(estimate.widened(factor), margin) != "holds"


@pytest.mark.parametrize("grouped", [False, True])
def test_the_judge_is_seldom_wrong(grouped):
    rates = World(None, grouped).rates(trials=30)
    assert max(share for name, share in rates.items() if name.startswith("false")) <= 0.1
    assert grouped or rates["rightly holds"] > 0.7


def recall(hits, rows):
    return {"rows": rows} | rate("recall", hits, rows)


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
    steady = {"a": recall(500, 500), "rarest": recall(6, 6)}
    sides = [steady | {"b": recall(*counts)} for counts in (now, then)]
    main = Trend("main", Estimate(0.9, 0.89, 0.91), Estimate(0.9, 0.89, 0.91), margin=0.025)
    trend, found = deciding([main, *recall_trends(*sides)])
    assert (trend.name, found) == ("main" if outcome == "holds" else "b", outcome)


def test_many_steady_classes_raise_few_alarms():
    rng = np.random.default_rng(0)

    def month():
        return {n: recall(rng.binomial(30, 0.7), 30) for n in range(20)}

    months = (recall_trends(month(), month()) for _ in range(40))
    assert sum(any(trend.outcome == "worse" for trend in trends) for trends in months) <= 3


def test_training_rows_are_recognised_and_new_ones_are_not():
    X = np.random.default_rng(0).normal(size=(3000, 3)).astype(np.float32)
    X[::7, 0] = np.nan
    seen = SeenRows.of(X[:2000])
    assert not seen.among([X[2000:]]).any()
    marked = seen.among([X[1500:]])
    assert marked[:500].all() and marked[500:].mean() < 0.04
    assert len(seen.gaps) < 2 * 2000


def test_rows_that_recur_by_nature_do_not_count_as_seen():
    X = np.random.default_rng(0).integers(0, 9, size=(1500, 3)).astype(np.float32)
    assert not SeenRows.of(X[:1000]).among([X[1000:]]).any()


def test_the_hash_of_a_row_never_changes():
    assert row_hashes(np.array([[1.5, np.nan, -0.0]], np.float32)).tolist() == [3094404133063067717]


def test_the_stability_index_is_the_textbooks():
    then, now = pd.Series(list("aaaaabbbbb")), pd.Series(list("aaaaaaaabb"))
    moved = column_movement(Column("x", "category", categories=("a", "b")), then, now)
    assert moved.psi == pytest.approx(0.3 * np.log(0.8 / 0.5) - 0.3 * np.log(0.2 / 0.5))
    numbers = pd.Series(np.arange(1000) / 10)
    shifted = column_movement(Column("x", "number"), numbers, numbers.clip(lower=15))
    assert shifted.psi == pytest.approx((1e-4 - 0.1) * np.log(1e-3) + 0.1 * np.log(2))
    assert column_movement(Column("x", "number"), numbers, numbers.astype("float32")).psi == 0
