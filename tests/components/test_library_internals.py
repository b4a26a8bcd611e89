"""Each test fails if a library changes a private attribute that the algorithms rely on."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, f1_score, log_loss, make_scorer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from evogrove.components.ensembles.learners import histogram, neighbours
from evogrove.components.targets import sklearn_scorers

X = np.random.default_rng(0).normal(size=(60, 2))
Y = (X[:, 0] > 0).astype(int)


def test_a_scorer_shows_its_function_and_its_sign():
    loss, score = make_scorer(log_loss, greater_is_better=False), make_scorer(f1_score)
    assert sklearn_scorers.function_name(loss) == "log_loss"
    assert sklearn_scorers.is_negated(loss) and not sklearn_scorers.is_negated(score)


def test_a_scorer_can_be_given_its_positive_label():
    assert not sklearn_scorers.needs_positive_label(make_scorer(accuracy_score))
    assert not sklearn_scorers.needs_positive_label(make_scorer(f1_score, average="macro"))
    assert sklearn_scorers.needs_positive_label(make_scorer(f1_score))
    scorer = sklearn_scorers.with_positive_label(make_scorer(f1_score), "a")
    model = sklearn_scorers.ReplayedClassifier(np.array(["a", "b"]), np.array([0, 0, 1]), None)
    score = sklearn_scorers.run_scorer(scorer, model, np.array(["a", "b", "b"]), None)
    assert score == pytest.approx(2 / 3)


def test_neighbours_keep_their_training_rows():
    rows, codes = neighbours.stored_rows(KNeighborsClassifier().fit(X, Y))
    assert (rows == X).all() and (codes == Y).all()


def test_an_svm_keeps_the_gamma_that_it_worked_out():
    assert SVC().fit(X, Y)._gamma == pytest.approx(1 / (2 * X.var()))


def test_a_histogram_booster_keeps_its_trees_and_its_baseline():
    trees, baseline, _ = histogram._read_trees(HistGradientBoostingRegressor(max_iter=3).fit(X, Y))
    assert len(trees) == 3 and baseline == pytest.approx([Y.mean()])


def test_lightgbm_keeps_its_history_of_losses_where_we_clear_it():
    model = LGBMRegressor(n_estimators=2, verbose=-1).fit(X, Y, eval_X=X, eval_y=Y)
    assert model.evals_result_ is model._evals_result


def test_catboost_reads_its_parameters_from_where_we_restore_them():
    model = pytest.importorskip("catboost").CatBoostClassifier()
    model._init_params = {"depth": 3}
    assert model.get_params() == {"depth": 3}
