"""The guard in conftest.py, which keeps the suite's searches seeded."""

import pytest

from evogrove import AutoVoter, EnsembleEvolver, SurrogateExplainer, TradeoffSearch
from tests.samples import QUICK_SPACE, customers_xy


@pytest.mark.parametrize("kind", [AutoVoter, EnsembleEvolver, SurrogateExplainer, TradeoffSearch])
def test_an_unseeded_search_fails_its_test(kind):
    with pytest.raises(pytest.fail.Exception, match="no seed"):
        kind().fit(*customers_xy())


@pytest.mark.unseeded
def test_a_marked_test_may_search_without_a_seed():
    X, y = customers_xy()
    assert len(AutoVoter(space=QUICK_SPACE, candidates=1, cv=2).fit(X, y).predict(X)) == len(y)
