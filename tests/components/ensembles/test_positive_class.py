"""The default positive class and the default metric serve a rare class."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from evogrove import AutoVoter, InputError
from tests.samples import rare_events


def search(**settings):
    quick = {"candidates": 1, "cv": 2, "random_state": 0, "scheduler": "synchronous"}
    return AutoVoter(space=[LogisticRegression()], **quick | settings)


def balanced(labels):
    X, _ = rare_events(400)
    return X, np.array(labels)[(X.debt > X.debt.median()).to_numpy(int)]


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(("ok", "fraud"), "fraud"), (("Yes", "no"), "Yes"), ((1, 0), 1), ((True, False), True)],
)
def test_yes_comes_before_the_rarer_class(labels, positive):
    assert search().fit(*rare_events(400, labels=labels)).positive_class_ == positive


def test_the_parents_class_comes_first():
    X, y = rare_events(400, labels=("no", "yes"))
    parent = search(positive_class="no").fit(X, y)
    assert search(start_from=parent).fit(X, y).positive_class_ == "no"


@pytest.mark.parametrize(
    "setting", [{"metric": "f1"}, {"threshold": 0.3}, {"monotone": {"debt": "up"}}], ids=str
)
def test_a_setting_about_an_unclear_class_asks(setting):
    with pytest.raises(InputError, match="'left' or 'right'"):
        search(**setting).fit(*balanced(("left", "right")))
    search(positive_class="right", **setting).fit(*balanced(("left", "right")))


def test_nothing_is_asked_if_no_setting_depends_on_the_class():
    X, y = balanced(("left", "right"))
    assert search(costs={"left": 2}).fit(X, y).score(X, y) > 0.9


def test_the_default_decision_finds_a_weakly_ranked_rare_class():
    (X, y), (new, truth) = rare_events(3000), rare_events(5000, seed=1)
    weak = ["age", "noise"]
    model = search().fit(X[weak], y)
    assert model.metric_.name == "f1_macro"
    assert (model.predict(new[weak])[truth == "fraud"] == "fraud").mean() > 0.05


def test_the_published_preset_keeps_its_metric():
    model = search(preset="thesis", population=1).fit(*rare_events(200))
    assert model.metric_.name == "f1_weighted"
