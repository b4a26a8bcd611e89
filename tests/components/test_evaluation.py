import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from evogrove.components.evaluation.comparison import compare
from evogrove.components.evaluation.curves import curves
from evogrove.components.evaluation.drift import drift_table
from evogrove.components.evaluation.error_rules import find_error_rules
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.evaluation.slices import slice_table
from evogrove.components.tables.inference import infer_schema
from evogrove.components.targets.class_goal import ClassGoal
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
    assert "B says fraud and A says ok for 100% of them" in rule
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
