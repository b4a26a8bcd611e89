import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

from evogrove import AutoVoterRegressor
from evogrove.components.ensembles.tree import members


def kept(X, y):
    forests = [ExtraTreesRegressor(200, min_samples_split=rows) for rows in (2, 3)]
    search = AutoVoterRegressor(space=[Ridge(), *forests], candidates=3, cv=2, random_state=0)
    return len(members(search.fit(X, y).tree_)), search.cv_score_


def test_a_costly_member_goes_only_if_it_hardly_adds(monkeypatch):
    X, y = make_friedman1(200, noise=1, random_state=0)
    thrifty = kept(X, y)
    monkeypatch.setattr("evogrove.components.ensembles.search.thrift._TOLERANCE", -1)
    every = kept(X, y)
    assert 1 < thrifty[0] < every[0]
    assert thrifty[1] == pytest.approx(every[1], rel=0.003)
