"""No stage after the search may leave the model worse, and a late model beats none."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB

from evogrove import AutoVoter
from evogrove.components.base.budget import OvertimeWarning
from evogrove.components.ensembles.calibration import (
    fit_calibration,
    fit_final_calibration,
    fit_line,
)
from evogrove.components.ensembles.members import refit
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.target import Classes
from tests.samples import Slow, customers_xy


def true_probabilities(classes, rows, sharpness, seed, prior_power=0.0):
    rng = np.random.default_rng(seed)
    prior = prior_power * np.log(np.arange(1, classes + 1))
    probabilities = softmax(sharpness * rng.normal(size=(rows, classes)) - prior, axis=1)
    return probabilities, (probabilities.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)


def log_loss(probabilities, y):
    return -np.log(probabilities[np.arange(len(y)), y] + 1e-12).mean()


@given(
    classes=st.integers(2, 200),
    rows=st.sampled_from([60, 400, 1100]),
    sharpness=st.sampled_from([0.1, 2, 8, 30]),
    power=st.sampled_from([0.3, 1, 4]),
    prior_power=st.sampled_from([0, 2]),
    stage=st.sampled_from(["member", "vote", "lone member"]),
)
def test_calibration_never_raises_the_log_loss(classes, rows, sharpness, power, prior_power, stage):
    truth, y = true_probabilities(classes, rows, sharpness, classes, prior_power)
    scores = truth**power / (truth**power).sum(axis=1, keepdims=True)
    if stage == "member":
        calibration = fit_calibration(scores, y, np.ones(rows))
    else:
        calibration = fit_final_calibration(scores, y, np.ones(rows), averaged=stage == "vote")
    # Platt's targets hold back one row's worth of certainty.
    assert log_loss(calibration.apply(scores), y) <= log_loss(scores, y) + 8 / rows


@pytest.mark.parametrize("classes", [2, 10, 100, 200])
def test_calibration_recovers_the_truth_on_new_rows(classes):
    truth, y = true_probabilities(classes, 6000, 4, seed=0, prior_power=1.5)
    distorted = softmax(1.8 * np.log(truth) + 2 * np.log(np.arange(1, classes + 1)), axis=1)
    calibration = fit_final_calibration(distorted[:1000], y[:1000], np.ones(1000), averaged=False)
    best = log_loss(truth[1000:], y[1000:])
    assert log_loss(distorted[1000:], y[1000:]) > 1.15 * best
    assert log_loss(calibration.apply(distorted[1000:]), y[1000:]) < 1.05 * best


def test_a_class_with_few_rows_keeps_a_small_offset():
    truth, y = true_probabilities(200, 600, 3, seed=0)
    offsets = fit_final_calibration(truth, y, np.ones(600), averaged=True).offsets
    assert np.ptp(offsets) < 2.5


@given(seed=st.integers(0, 1000), rows=st.sampled_from([30, 300]), slope=st.floats(-1, 3))
def test_a_line_never_raises_the_squared_error(seed, rows, slope):
    predictions, noise = np.random.default_rng(seed).normal(size=(2, rows))
    y = slope * predictions + noise + 0.3
    line = fit_line(predictions, y, np.ones(rows), None)
    assert np.mean((line.apply(predictions) - y) ** 2) <= np.mean((predictions - y) ** 2) + 1e-12


@given(seed=st.integers(0, 1000), classes=st.sampled_from([2, 5, 40]))
def test_a_tuned_decision_never_lowers_the_metric(seed, classes):
    probabilities, y = true_probabilities(classes, 150, 1.5, seed, prior_power=2)
    goal = ClassGoal.of(Classes(np.arange(classes)), "f1_macro")
    tuned = goal.choose(probabilities, y, np.ones(150)).apply(probabilities)
    before, after = (f1_score(y, p, average="macro") for p in (probabilities.argmax(1), tuned))
    assert after >= before - 1e-12


@pytest.mark.filterwarnings("ignore:Some members were skipped")
def test_a_budget_that_no_member_meets_is_overrun():
    X, y = customers_xy()
    search = AutoVoter(space=[Slow(seconds=0.7)], time_budget=0.3, cv=2, random_state=0)
    with pytest.warns(OvertimeWarning, match="Raise the budget"):
        search.fit(X, y)
    assert search.hit_time_limit_ and search.score(X, y) > 0.8


def test_a_refit_that_starts_late_still_gives_the_best_member(monkeypatch):
    X, y = customers_xy()
    refit_in_time = refit._refit

    def refit_late(tree, cache, budget):
        budget.charge(1000)
        return refit_in_time(tree, cache, budget)

    monkeypatch.setattr(refit, "_refit", refit_late)
    search = AutoVoter(space=[GaussianNB(), Slow()], time_budget=60, generations=1, random_state=0)
    with pytest.warns(OvertimeWarning):
        search.fit(X, y)
    assert search.tree_.classifier.title == "Slow"
