import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.naive_bayes import GaussianNB

from evogrove import AutoVoter, EnsembleEvolver, InputError
from evogrove.components.ensembles.monotone import TOLERANCE, worst_reversals
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.goal import GoalWarning
from evogrove.components.targets.target import Classes
from tests.samples import Failing, Slow, chance_of_event, customers_xy, rare_events

TRAIN = rare_events(4000)
X_NEW, Y_NEW = rare_events(20_000, seed=1)
FRAUD = Y_NEW == "fraud"


def fitted(rows=TRAIN, kind=AutoVoter, **settings):
    space = [LogisticRegression(), GaussianNB(), RandomForestClassifier(10, max_depth=4)]
    quick = {"space": space, "generations": 2, "cv": 3, "n_jobs": 1, "random_state": 0}
    return kind(**quick | settings).fit(*rows)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"metric": "balanced_accuracy"},
        {"class_weight": "balanced"},
        {"costs": {"fraud": 20}},
        {"kind": EnsembleEvolver, "metric": "balanced_accuracy", "population": 6},
    ],
    ids=str,
)
def test_no_setting_biases_the_probabilities(settings):
    probabilities = fitted(**settings).predict_proba(X_NEW)[:, 0]
    assert probabilities.mean() == pytest.approx(FRAUD.mean(), rel=0.1)
    likely = probabilities > 0.25
    assert probabilities[likely].mean() == pytest.approx(FRAUD[likely].mean(), abs=0.05)


def test_the_decision_serves_the_metric():
    search = fitted(metric="balanced_accuracy", positive_class="fraud")
    assert search.threshold_ == pytest.approx(FRAUD.mean(), abs=0.03)
    best_possible = balanced_accuracy_score(FRAUD, chance_of_event(X_NEW) >= FRAUD.mean())
    assert balanced_accuracy_score(Y_NEW, search.predict(X_NEW)) > best_possible - 0.02


def test_the_decision_is_exactly_what_its_words_say():
    search = fitted(costs={"fraud": 5}, positive_class="fraud")
    assert search.decision_ == "says fraud from a probability of 0.17"
    probabilities = search.predict_proba(X_NEW)[:, 0]
    np.testing.assert_array_equal(search.predict(X_NEW) == "fraud", probabilities >= 0.17)
    np.testing.assert_array_equal(
        search.predict(X_NEW, threshold=0.6) == "fraud", probabilities >= 0.6
    )


@given(st.lists(st.sampled_from([0.5, 1, 2, 5, 20]), min_size=3, max_size=5))
def test_among_many_classes_costs_choose_the_least_expected_cost(costs):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(len(costs)), 200)
    goal = ClassGoal.of(Classes(np.arange(len(costs))), "accuracy", costs=dict(enumerate(costs)))
    predicted = goal.choose(probabilities, probabilities.argmax(axis=1), np.ones(200)).apply(
        probabilities
    )
    expected_costs = (probabilities @ costs)[:, None] - probabilities * costs
    np.testing.assert_array_equal(predicted, expected_costs.argmin(axis=1))


def test_the_positive_class_may_sort_either_way():
    scores = []
    for rare in ("fraud", "theft"):
        search = fitted(rare_events(4000, labels=("ok", rare)), metric="f1", positive_class=rare)
        scores.append(f1_score(FRAUD, search.predict(X_NEW) == rare))
    assert scores[0] == pytest.approx(scores[1], abs=0.01)
    best_possible = max(f1_score(FRAUD, chance_of_event(X_NEW) > cut) for cut in (0.15, 0.2, 0.25))
    assert min(scores) > best_possible - 0.03


def test_a_common_positive_class_brings_a_warning_only_where_it_matters():
    parent = fitted(positive_class="ok")
    with pytest.warns(GoalWarning, match="is 'ok', which is the commoner"):
        assert fitted(metric="f1", start_from=parent).positive_class_ == "ok"
    with warnings.catch_warnings(action="error", category=GoalWarning):
        fitted(metric="f1", positive_class="ok")
        fitted(metric="accuracy")


def test_hard_votes_say_that_they_give_shares():
    assert "vote share" in fitted(voting="hard", threshold=0.3, positive_class="fraud").decision_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"positive_class": "d"}, "'d'"),
        ({"costs": {"d": 2}}, "'d'"),
        ({"costs": {"a": 0}}, "cost of 'a'"),
        ({"costs": {"a": float("nan")}}, "cost of 'a'"),
        ({"threshold": 0.3}, "needs two classes"),
        ({"monotone": {"age": "up"}}, "two classes"),
    ],
    ids=str,
)
def test_settings_that_do_not_fit_the_classes_are_refused_before_any_fit(settings, message):
    with pytest.raises(InputError, match=message):
        fitted(customers_xy(classes=("a", "b", "c")), space=[Failing()], **settings)


@pytest.mark.parametrize(
    ("monotone", "message"),
    [({"aeg": "up"}, "'aeg'"), ({"plan": "up"}, "'plan'"), ({"age": "more"}, "'more'")],
    ids=str,
)
def test_a_monotone_column_needs_an_order_and_a_direction(monotone, message):
    with pytest.raises(InputError, match=message):
        fitted(customers_xy(), space=[Failing()], monotone=monotone)


@pytest.mark.parametrize("positive", ["leave", "stay"])
def test_a_monotone_model_obeys_even_against_the_data(positive):
    X, y = customers_xy()
    directions = {"age": "up", "spend": "up", "active": "down"}
    search = fitted((X, y), space=None, candidates=8, monotone=directions, positive_class=positive)
    column = search.classes_.tolist().index(positive)
    for name, values in {"age": range(15, 90, 5), "spend": range(0, 400, 25)}.items():
        swept = [search.predict_proba(X.assign(**{name: v}))[:, column] for v in values]
        assert np.diff(swept, axis=0).min() >= -TOLERANCE
    assert max(worst_reversals(search.model_, X).values()) <= TOLERANCE


def test_the_sweep_finds_a_model_that_disobeys():
    model = fitted(positive_class="fraud").model_
    assert worst_reversals(replace(model, monotone={"debt": "down"}), X_NEW)["debt"] > 0.1


def test_folds_that_repeat_rows_keep_rows_and_labels_together():
    X, _ = rare_events(400)
    draws = [np.random.default_rng(seed).integers(400, size=400) for seed in range(3)]
    folds = [(draw, np.setdiff1d(np.arange(400), draw)) for draw in draws]
    assert fitted((X, X.debt > 0), cv=folds).cv_score_ > 0.9


@pytest.mark.slow
def test_a_resumed_search_retries_a_time_out_under_a_higher_limit(tmp_path):
    settings = {"space": [GaussianNB(), Slow(seconds=1)], "cv": 2, "checkpoint": tmp_path}
    with pytest.warns(FitFailedWarning, match="Some members were skipped"):
        assert fitted(member_time_limit=0.5, **settings).failures_
    assert not fitted(member_time_limit=30, **settings).failures_
