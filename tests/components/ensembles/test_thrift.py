import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

from evogrove import AutoVoterRegressor
from evogrove.components.ensembles.tree import members


def searched(interaction):
    """Only the forest can learn the interaction, and it is far larger than the line."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = X.sum(axis=1) + interaction * X[:, 0] * X[:, 1] + rng.normal(size=600)
    space = [Ridge(), ExtraTreesRegressor(20)]
    return AutoVoterRegressor(space=space, candidates=2, cv=2, random_state=0).fit(X, y)


def test_a_costly_member_goes_only_if_it_hardly_adds(monkeypatch):
    assert len(members(searched(1).tree_)) == 2
    thrifty = searched(0.25)
    monkeypatch.setattr("evogrove.components.ensembles.search.thrift._TOLERANCE", -1)
    whole = searched(0.25)
    assert [len(members(each.tree_)) for each in (thrifty, whole)] == [1, 2]
    assert thrifty.cv_score_ == pytest.approx(whole.cv_score_, rel=0.003)
