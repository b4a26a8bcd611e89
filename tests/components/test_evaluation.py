import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from evogrove.components.evaluation.comparison import compare
from evogrove.components.evaluation.curves import curves
from evogrove.components.evaluation.drift import drift_table
from evogrove.components.evaluation.error_rules import find_error_rules
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.evaluation.slices import slice_table
from evogrove.components.tables.inference import infer_schema
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, Numbers
from tests.samples import chance_of_event, customers_xy, rare_events

X, LABELS = rare_events(4000)
TARGET, Y = Classes.of(LABELS)
CHANCES = chance_of_event(X).to_numpy()
PREDICTED = np.where(CHANCES >= 0.2, 0, 1)
PEOPLE = customers_xy(rows=4000)[0]
SCHEMA = infer_schema(PEOPLE)


def scored(weights=None):
    goal = ClassGoal.of(TARGET, "f1", "fraud", {"fraud": 4})
    probabilities = pd.DataFrame(np.c_[CHANCES, 1 - CHANCES], columns=TARGET.labels)
    predictions = Predictions(TARGET.decode(PREDICTED), probabilities=probabilities)
    return Scorer.for_goal(goal, LABELS, weights).score(predictions)


def test_scores_are_scikit_learns_and_lie_in_their_intervals():
    weights = 1.0 + np.arange(4000) % 3
    table = scored(weights).table.set_index("measure")
    expected = {
        "cost": np.average((Y != PREDICTED) * np.where(Y, 1, 4), weights=weights),
        "f1": metrics.f1_score(Y, PREDICTED, pos_label=0, sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(Y == 0, CHANCES, sample_weight=weights),
        "brier": metrics.brier_score_loss(Y == 0, CHANCES, sample_weight=weights),
    }
    assert table.score[list(expected)].to_dict() == pytest.approx(expected)
    assert ((table.low < table.score) & (table.score < table.high)).all()


def test_each_point_of_the_curves_is_what_its_threshold_gives():
    cuts, bins = curves(scored())
    for cut in cuts.iloc[::20].itertuples():
        predictions = cut.threshold <= CHANCES
        assert cut.recall == pytest.approx(metrics.recall_score(Y == 0, predictions))
        assert cut.precision == pytest.approx(metrics.precision_score(Y == 0, predictions))
        assert cut.cost == pytest.approx(np.mean(((Y == 0) != predictions) * np.where(Y, 1, 4)))
    assert cuts.recall.iloc[-1] == cuts.false_positive_rate.iloc[-1] == 1
    assert bins.predicted.between(bins.observed_low, bins.observed_high).mean() >= 0.8


def test_slices_cover_every_row_with_their_own_rates():
    table = slice_table(PEOPLE, ["plan", "spend"], scored(), PREDICTED == 0)
    assert table.groupby("column").rows.sum().tolist() == [4000, 4000]
    gaps, rows = table[table.group == "(missing)"].iloc[0], PEOPLE.plan.isna().to_numpy()
    assert gaps.positive_rate == pytest.approx((PREDICTED[rows] == 0).mean())
    recall = metrics.recall_score(Y[rows], PREDICTED[rows], pos_label=0)
    assert gaps.false_negative_rate == pytest.approx(1 - recall)


def test_a_subgroup_of_errors_is_found_and_noise_is_not():
    noise = np.random.default_rng(0).random(4000)
    assert find_error_rules(SCHEMA, PEOPLE, 1.0 * (noise < 0.1)) == []
    hard = (PEOPLE.plan == "plus") & (PEOPLE.age >= 60)
    [found] = find_error_rules(SCHEMA, PEOPLE, 1.0 * (noise < np.where(hard, 0.6, 0.1)))
    assert set(found.condition.split(" and ")) == {"plan is plus", "age ≥ 60"}
    assert found.inside == pytest.approx(0.6, abs=0.1)


def test_a_difference_has_its_direction_and_says_who_is_right():
    changed = ((PEOPLE.plan == "plus") & (PEOPLE.age >= 70)).to_numpy()
    old, new = np.ones(4000, int), np.where(changed, 0, 1)
    found = compare(SCHEMA, PEOPLE, TARGET, ("B", "A"), (new, old), y=old)
    [rule] = found.rules
    assert f"B predicts fraud and A predicts ok for {changed.sum()} of them" in rule
    assert "B is right in 0 and" in rule
    assert found.changes.to_numpy().tolist() == [["fraud", "ok", changed.sum(), 0, changed.sum()]]
    base = PEOPLE.age.to_numpy() * 0.1
    [rule] = compare(SCHEMA, PEOPLE, Numbers(), ("B", "A"), (base + 5 * changed, base)).rules
    assert "age ≥ 70" in rule


def test_drift_goes_by_effect_size():
    many = customers_xy(rows=200_000, seed=1)[0]
    nudged = drift_table(SCHEMA, many[:100_000], many[100_000:].assign(age=many.age + 1))
    assert nudged.drift.max() > 0
    assert not nudged.drifted.any()
    assert not drift_table(SCHEMA, PEOPLE, many[:12]).drifted.any()


def test_shifts_new_categories_and_new_gaps_are_ranked_with_importance():
    new = customers_xy(rows=2000, seed=1)[0]
    new = new.assign(plan=new.plan.replace("plus", "PRO"), age=new.age.mask(new.index % 3 == 0))
    table = drift_table(SCHEMA, PEOPLE, new).set_index("column")
    assert table.index[table.drifted].tolist() == ["age", "plan"]
    assert table.unseen["plan"] == pytest.approx(0.24, abs=0.03)
    assert table.missing_now["age"] == pytest.approx(1 / 3, abs=0.01)
    assert drift_table(SCHEMA, PEOPLE, new, pd.Series({"age": 0.1, "plan": 1})).column[0] == "plan"


def label_scores(y, predicted, metric="accuracy"):
    goal = ClassGoal.of(Classes(np.arange(2)), metric)
    probabilities = pd.DataFrame(np.eye(2)[predicted] * 0.8 + 0.1)
    return Scorer.for_goal(goal, y, None).score(Predictions(predicted, probabilities=probabilities))


@pytest.mark.parametrize("rows", [50, 300, 100_000])
@pytest.mark.parametrize("expected_errors", [0.3, 1, 3, 8])
def test_an_interval_holds_the_truth_when_errors_are_few(rows, expected_errors):
    y, rate, covered = np.arange(rows) % 2, expected_errors / rows, 0
    for errors in range(20):
        scores = label_scores(y, np.where(np.arange(rows) < errors, 1 - y, y))
        _, low, high = scores.estimate(scores.main, np.arange(rows))
        covered += stats.binom.pmf(errors, rows, rate) * (low <= 1 - rate <= high)
    assert covered > 0.93


@pytest.mark.parametrize("metric", ["f1", "recall", "f1_weighted", "roc_auc", "average_precision"])
def test_no_error_among_few_positives_is_no_certainty(metric):
    y = (np.arange(300) < 8).astype(int)
    scores = label_scores(y, y, metric)
    value, low, high = scores.estimate(scores.main, np.arange(300))
    assert value == high == 1 and low < 0.995


@pytest.mark.parametrize(("better_on", "sure"), [(0, False), (3, False), (9, True)])
def test_a_lead_on_a_few_rows_is_not_sure(better_on, sure):
    y = np.arange(200) % 2
    ours, theirs = (label_scores(y, np.where(np.arange(200) < n, 1 - y, y)) for n in (0, better_on))
    assert (ours.lead_over(theirs, ours.main).low > 0) == sure


@pytest.mark.parametrize(
    "cells",
    [
        1_700_000_000 + np.arange(4000),
        1 + np.arange(4000) * 1e-12,
        np.r_[np.zeros(3900), np.arange(99), np.inf],
        pd.date_range("2026-01-01", periods=4000, freq="ms"),
        ["(missing)", None, "(all others)", *range(37)] * 100,
    ],
)
def test_slices_hold_every_row_once(cells):
    table = slice_table(pd.DataFrame({"x": cells}), ["x"], None, PREDICTED == 0)
    assert table.rows.sum() == 4000
    assert isinstance(cells, list) or table.group.is_unique


def test_an_average_over_many_small_classes_has_its_full_spread():
    y = np.r_[np.zeros(100, int), np.repeat(np.arange(1, 31), 3)]
    predicted = np.where((y > 0) & (np.arange(len(y)) % 3 == 0), 0, y)
    goal = ClassGoal.of(Classes(np.arange(31)), "balanced_accuracy")
    scores = Scorer.for_goal(goal, y, None).score(Predictions(predicted))
    _, low, high = scores.estimate(scores.main, np.arange(len(y)))
    error = np.sqrt(30 * np.var([0, 1, 1], ddof=1) / 3) / 31
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_the_error_of_one_row_has_no_interval():
    scorer = Scorer(Numbers(), np.arange(6.0), None, NumberMetric("mae"))
    scores = scorer.score(Predictions(np.arange(1.0, 12, 2), "regression"))
    table = slice_table(pd.DataFrame({"x": list("aaaaab")}), ["x"], scores, None)
    assert table.score.tolist() == [3, 6] and table.score_low.isna().tolist() == [False, True]
