"""An estimator that is its own `start_from` is still an ordinary scikit-learn estimator."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from evogrove import AutoVoter, SurrogateExplainer

X = np.random.default_rng(0).normal(size=(100, 2))
Y = np.where(X[:, 0] > 0, "yes", "no")


@pytest.mark.parametrize(
    "estimator",
    [
        AutoVoter(space=[LogisticRegression()], candidates=1, cv=2, scheduler="synchronous"),
        SurrogateExplainer(generations=1, population=6),
    ],
    ids=["search", "explainer"],
)
def test_it_can_be_cloned_pickled_and_shown(estimator):
    estimator = clone(estimator).set_params(random_state=0).fit(X, Y)
    estimator.set_params(start_from=estimator).set_params(random_state=1).fit(X, Y)
    assert estimator.get_params()["start_from"] is estimator

    twin = clone(estimator)
    assert twin.start_from.model_ is estimator.model_ and not hasattr(twin, "model_")
    for shown in (estimator, twin, make_pipeline(twin)):
        assert type(estimator).__name__ in repr(shown)
        assert type(estimator).__name__ in shown._repr_mimebundle_()["text/plain"]
    assert (twin.fit(X, Y).predict(X) == Y).mean() > 0.9

    for again in (pickle.loads(pickle.dumps(estimator)), copy.deepcopy(estimator)):
        assert again.start_from is again
        assert (again.predict(X) == estimator.predict(X)).all()
