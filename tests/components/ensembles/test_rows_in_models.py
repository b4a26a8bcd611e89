"""A default model holds no training row."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from evogrove import AutoVoter, KernelClassifier, KernelRegressor, TradeoffSearch
from evogrove.components.base.start_from import InheritanceWarning
from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space
from evogrove.components.ensembles.storage import from_files, to_files
from evogrove.mlproject.steps.model_facts import model_facts

QUICK = {"cv": 2, "scheduler": "synchronous", "random_state": 0}


def rings(rows=120):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=list("abc"))
    return X, np.where(np.hypot(X.a, X.b) > 1.15, "yes", "no")


def centres(X, **params):
    model = KernelRegressor(random_state=0, **params).fit(X, X[:, 0])
    return model.points_ / model.scales_


@pytest.mark.parametrize("rows", [1, 2, 4, 5, 9, 11, 200])
@pytest.mark.parametrize("most", [3, 1000])
def test_no_centre_shares_a_value_with_a_row(rows, most):
    X = np.random.default_rng(rows).normal(size=(rows, 3))
    X[:, 2] = X[:, 2] > 0
    points = centres(X, centres=most)
    assert 0 < len(points) <= most
    assert np.abs(points[:, None] - X).min() > 1e-7


def test_copies_of_a_row_do_not_make_it_a_centre():
    X = np.repeat(np.random.default_rng(0).normal(size=(4, 3)), 25, axis=0)
    assert cdist(centres(X), X).min() > 1e-3


def test_an_outlier_and_a_category_of_one_row_leave_no_trace():
    X = np.random.default_rng(0).normal(size=(100, 3))
    X[7, 1] = 19
    X[:, 2] = np.arange(100) == 8
    points = centres(X)
    assert points[:, 1].max() < 4 and np.abs(points[:, 2]).max() < 0.01


@pytest.mark.parametrize(("file", "classes"), [("default.yaml", 2), ("regression.yaml", 1)])
def test_no_family_of_a_default_space_holds_rows(file, classes):
    space = load_space(BUILT_IN / file, data_shape(200, np.array([0, 20]), classes))
    assert [f.name for f in space.families if learner_of(f.fixed).holds_rows] == []


def test_the_mean_of_a_tiny_class_is_not_stored():
    X, y = rings()
    y[:2] = "odd"
    form = yaml.safe_load((BUILT_IN / "default.yaml").read_text())
    families = {name: form["classifiers"][name] for name in ("qda", "bayes", "logistic")}
    search = AutoVoter(space={"classifiers": families}, candidates=3, **QUICK).fit(X, y)
    assert {member.classifier.title for member in search.model_.tried} == {"LogisticRegression"}


def test_a_stored_kernel_has_no_array_for_each_row_and_its_card_says_so():
    X, y = rings()
    search = AutoVoter(space=[KernelClassifier()], candidates=1, **QUICK).fit(X, y)
    arrays = np.load(io.BytesIO(to_files(search.model_)["arrays.npz"]))
    assert all(len(X) not in array.shape for array in arrays.values())
    assert search.score(X, y) > 0.9
    assert model_facts(search.model_, None, False)["Training rows inside it"] == "None."


def test_the_card_of_an_older_kernel_admits_its_rows():
    search = AutoVoter(space=[KernelClassifier()], candidates=1, **QUICK).fit(*rings())
    files = to_files(search.model_)
    document = json.loads(files["ensemble.json"])
    del document["members"][0][0]["predictor"]["made_up"]
    older = from_files(files | {"ensemble.json": json.dumps(document).encode()})
    assert "Yes, in the kernel" in model_facts(older, None, False)["Training rows inside it"]


def test_neighbours_are_inherited_only_into_a_space_that_names_them():
    X, y = rings()
    space = [KNeighborsClassifier(), LogisticRegression()]
    parent = AutoVoter(space=space, candidates=2, **QUICK).fit(X, y)
    asked = AutoVoter(space=space, start_from=parent, generations=0, **QUICK).fit(X, y)
    assert "KNeighbors" in str(list(asked.model_.fitted))
    with pytest.warns(InheritanceWarning, match="stores training rows"):
        default = AutoVoter(start_from=parent, candidates=2, **QUICK).fit(X, y)
    assert "KNeighbors" not in str([*default.model_.fitted, *default.model_.tried])


def test_tradeoff_tries_members_that_hold_rows_only_under_the_papers_preset(monkeypatch):
    offered = set()

    def note(evaluator, space, *settings):
        offered.update(family.name for family in space.families)
        raise NotImplementedError

    monkeypatch.setattr("evogrove.components.tradeoff.passes.BoxSearch", note)
    for preset, expected in [("default", set()), ("paper", {"nearest neighbours", "SVM"})]:
        with pytest.raises(NotImplementedError):
            TradeoffSearch(preset=preset, candidates=1, **QUICK).fit(*rings())
        assert "CART" in offered and offered & {"nearest neighbours", "SVM"} == expected
