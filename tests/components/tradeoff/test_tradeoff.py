import signal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from evogrove import TradeoffSearch
from evogrove.components.base.budget import SearchInterruptedWarning
from evogrove.components.ensembles.learners.catalogue import box_type
from evogrove.components.ensembles.tree import Member, Step, Vote
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes
from evogrove.components.tradeoff import passes
from evogrove.components.tradeoff.verdict import compare
from tests.samples import customers_xy

QUICK = {"candidates": 2, "seeds": 1, "cv": 2, "random_state": 0}


def test_the_taxonomy():
    tree, forest, svm = (
        Step(f"sklearn.{name}")
        for name in ("tree.DecisionTreeClassifier", "ensemble.RandomForestClassifier", "svm.SVC")
    )
    bagged_svm = Step.of("sklearn.ensemble.BaggingClassifier", {"estimator": svm})
    assert [box_type(Member(step)) for step in (tree, forest, svm, bagged_svm)] == [
        "white",
        "grey",
        "black",
        "black",
    ]
    assert box_type(Vote("soft", (Member(tree), Member(tree, "standard")))) == "grey"
    assert (
        box_type(Vote("soft", (Member(tree), Member(forest))))
        == box_type(Member(tree, None, Step("pca")))
        == "black"
    )


def scores(y, predicted, probabilities, costs=None):
    goal = ClassGoal.of(Classes(np.arange(2)), "roc_auc", costs=costs)
    predictions = Predictions(predicted, probabilities=pd.DataFrame(probabilities))
    return Scorer.for_goal(goal, y, None).score(predictions)


@pytest.mark.parametrize(
    ("rows", "noise", "white", "conclusive"),
    [(5000, 1.0, True, True), (5000, 3.0, False, True), (20, 1.0, True, False)],
)
def test_the_verdict(rows, noise, white, conclusive):
    rng = np.random.default_rng(0)
    y, errors = np.arange(rows) % 2, rng.normal(size=rows)
    shares = [1 / (1 + np.exp(np.outer(y + scale * errors, [1, -1]))) for scale in (noise, 1.0)]
    verdict = compare(("a", "b"), *(scores(y, y, each) for each in shares), 0.01)
    assert verdict.recommend_white == white
    assert verdict.conclusive == conclusive == ("too few" not in verdict.sentence)


@pytest.mark.parametrize("currency", [0.001, 1, 1000])
def test_with_costs_the_verdict_goes_by_them_in_any_currency(currency):
    y = (np.arange(1000) < 100).astype(int)
    perfect_ranking, finds_half = np.eye(2)[y], y * (np.arange(1000) < 50)
    costs = {0: currency, 1: 5 * currency}
    white, other = (scores(y, predicted, perfect_ranking, costs) for predicted in (finds_half, y))
    verdict = compare(("a", "b"), white, other, 0.01)
    assert verdict.white_score == verdict.other_score == 1
    assert verdict.costs == pytest.approx((0.25 * currency, 0))
    assert verdict.loss == pytest.approx(0.5)
    assert not verdict.recommend_white


def rare(seed, rows=1500):
    return customers_xy(rows=rows, seed=seed, classes=("ok",) * 9 + ("risky",))


def test_both_sides_are_calibrated_and_judged_by_their_stored_decisions():
    search = TradeoffSearch(metric="balanced_accuracy", **QUICK).fit(*rare(0))
    X, y = rare(1)
    verdict = search.verdict(X, y)
    for side, score in ((search.white_, verdict.white_score), (search.other_, verdict.other_score)):
        assert side.model.predict_proba(X)[:, 1].mean() == pytest.approx(0.1, abs=0.015)
        assert side.model.decision.threshold < 0.3
        assert score == pytest.approx(balanced_accuracy_score(y, side.model.predict(X)))


@pytest.mark.slow
def test_an_interrupted_search_has_both_sides_and_resumes_to_the_same_end(tmp_path):
    X, y = customers_xy(rows=150)
    stop = [lambda generation: signal.raise_signal(signal.SIGINT)]
    with pytest.warns(SearchInterruptedWarning):
        first = TradeoffSearch(checkpoint=tmp_path, **QUICK)
        first.fit(X, y, callbacks_for=lambda name: stop)
    assert [result.search for result in first.results_] == ["white"]
    verdict = first.verdict(X, y)
    assert verdict.sentence.startswith("No verdict") and not verdict.conclusive
    resumed, unbroken = (TradeoffSearch(checkpoint=c, **QUICK).fit(X, y) for c in (tmp_path, None))
    assert [r.best for r in resumed.results_] == [r.best for r in unbroken.results_]
    assert resumed.n_fits_ <= unbroken.n_fits_ - first.n_fits_


@pytest.mark.filterwarnings("ignore")
def test_the_papers_joint_search_still_ends_with_both_sides():
    search = TradeoffSearch(preset="paper", candidates=4, seeds=2, cv=2, random_state=0).fit(
        *customers_xy(rows=150)
    )
    assert search.selections_.selected.sum() == 2 and set(search.selections_.search) == {"joint"}
    assert search.white_.best.box == "white" != search.other_.best.box


def test_a_side_whose_first_algorithm_fails_gets_the_next_as_its_stand_in(monkeypatch):
    def broken(*_, **__):
        raise ValueError("no boosting today")

    monkeypatch.setattr("xgboost.XGBClassifier.fit", broken)
    monkeypatch.setitem(passes._TIME_SHARES, "default", {"white": 1.0})
    search = TradeoffSearch(scheduler="synchronous", **QUICK).fit(*customers_xy())
    assert (search.other_.search, search.other_.best.algorithm) == ("unselected", "extra trees")
