from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from evogrove import TradeoffSearch
from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.estimators.base import EnsembleClassifier
from evogrove.components.ensembles.learners.catalogue import box_type, model_size
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.final_model import finish
from evogrove.components.ensembles.tree import Member, Step
from evogrove.components.runtime.neighbours import stored_rows
from evogrove.components.targets.decision import in_prose
from evogrove.components.tradeoff.displays import display
from evogrove.registry.packaging.storage import load_model, save_model
from tests.components.tradeoff import by_hand
from tests.samples import customers_xy

OURS = "evogrove.components.tradeoff"
WHITE_BOXES = {
    "sklearn.tree.DecisionTreeClassifier": {"max_leaf_nodes": 24, "min_samples_leaf": 10},
    f"{OURS}.evolved_tree.EvolvedTree": {"constructed": False},
    f"{OURS}.rule_list.RuleList": {},
    f"{OURS}.decision_table.DecisionTable": {},
    f"{OURS}.bayes_network.BayesNetwork": {"augmented": True},
    f"{OURS}.model_tree.LogisticModelTree": {},
    "sklearn.linear_model.LogisticRegression": {},
}
NEIGHBOURS = "sklearn.neighbors.KNeighborsClassifier"
each_box = pytest.mark.parametrize("name", WHITE_BOXES, ids=lambda name: name.rpartition(".")[2])


class Lone(EnsembleClassifier):
    """One member, finished as the trade-off's winners are."""

    def fit(self, member, X, y, sample_weight):
        data = replace(self._training_data(X, y, sample_weight, None), readable=True)
        with self._fitting(data, budget := Budget()) as scheduler:
            evaluator = Evaluator(MemberCache(scheduler), self._set_goal(data), calibrates=True)
            evaluator.cache.fill([member], budget)
            self._keep(finish(member, evaluator, budget, self.schema_))
        return self


def lone(name, X, y, sample_weight=None, costs=None, **params):
    member = Member(Step.of(name, params), None if "Decision" in name else "standard")
    return Lone(cv=2, costs=costs, n_jobs=1, random_state=0).fit(member, X, y, sample_weight)


@each_box
@pytest.mark.parametrize("classes", [("ok", "ok", "ok", "risky"), ("a", "b", "c")], ids=len)
def test_a_reader_gets_the_stored_models_answers_from_its_display(name, classes, tmp_path):
    X, y = customers_xy(rows=600, classes=classes)
    search = lone(
        name, X.assign(age=X.age // 2 * 2), y, costs={classes[-1]: 3}, **WHITE_BOXES[name]
    )
    save_model(search.model_, tmp_path)
    model = load_model(tmp_path)
    # Odd ages lie exactly on the cuts, and no age was missing in training.
    new, truth = customers_xy(rows=120, seed=1, classes=classes)
    assert search.score(new, truth) > 0.5
    assert box_type(model.tree) == "white"
    assert model_size(search.model_.originals[model.tree].classifier) > 1
    new = new.assign(age=new.age.mask(new.index % 10 == 0))
    shown, probabilities = display(search.model_, new), model.predict_proba(new)
    assert in_prose(model.decision_words) in shown.caption
    rows = [row for _, row in new.iterrows()]
    if "prediction" not in shown.table:
        read = np.array([by_hand.summed(shown.table, row) for row in rows])
        np.testing.assert_allclose(read, probabilities[:, -read.shape[1] :], atol=0.004)
        return
    read = pd.DataFrame(by_hand.matching_rule(shown.table, row) for row in rows)
    assert read.prediction.tolist() == search.predict(new).tolist()
    about = 1 if len(search.classes_) == 2 else search.classes_.searchsorted(read.prediction)
    np.testing.assert_allclose(
        read.filter(like="probability").squeeze(), probabilities[range(len(new)), about], atol=0.001
    )


def test_neighbours_are_shown_with_the_models_own_decision():
    X, y = customers_xy()
    search = lone(NEIGHBOURS, X, y, costs={"leave": 20})
    shown = display(search.model_, X).table
    assert shown["class"][shown.row != "neighbour"].tolist() == [
        f"predicted {label}" for label in search.predict(X.head(3))
    ]


def test_scikit_learn_still_keeps_the_neighbours_rows_where_we_read_them():
    X = np.array([[3.0], [1.0], [2.0]])
    rows, codes = stored_rows(KNeighborsClassifier(1).fit(X, ["b", "a", "b"]))
    np.testing.assert_array_equal(rows, X)
    assert codes.tolist() == [1, 0, 1]


@each_box
def test_a_white_box_follows_the_heavy_rows(name):
    x = np.random.default_rng(0).normal(size=(900, 1))
    heavy = np.arange(900) < 300
    search = lone(name, x, (x[:, 0] > 0) == heavy, np.where(heavy, 30, 1), **WHITE_BOXES[name])
    assert search.predict([[-1.0], [1.0]]).tolist() == [False, True]


def test_augmenting_naive_bayes_captures_an_interaction():
    X = np.random.default_rng(0).choice(["p", "q"], (400, 3))
    naive, augmented = (
        lone(f"{OURS}.bayes_network.BayesNetwork", X, X[:, 0] == X[:, 1], augmented=flag)
        for flag in (False, True)
    )
    assert naive.score(X, X[:, 0] == X[:, 1]) < 0.8
    assert augmented.score(X, X[:, 0] == X[:, 1]) == 1


@pytest.mark.slow
def test_the_default_white_box_is_small_and_the_larger_ones_are_on_the_curve():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 60))).add_prefix("x")
    y = X.sum(axis=1) > 0
    X["ticket"] = [f"T{n}" for n in rng.integers(0, 400, 1500)]
    search = TradeoffSearch(candidates=2, seeds=1, cv=2, random_state=0).fit(X[:1000], y[:1000])
    assert search.white_.best.size <= 25
    assert "ticket" not in display(search.white_.model, X).table.to_csv()
    assert search.curve_[-1].size >= 60
    assert "raise `max_complexity`" in search.verdict(X[1000:], y[1000:]).sentence


@pytest.mark.slow
def test_with_weights_a_white_box_that_cannot_use_them_is_named():
    X, y = customers_xy()
    with pytest.warns(match="sample weights: nearest neighbours"):
        TradeoffSearch(preset="paper", candidates=1, seeds=1, cv=2, random_state=0).fit(
            X, y, 1 + X.index % 2
        )
