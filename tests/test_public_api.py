"""The public estimators keep scikit-learn's conventions, and document themselves."""

import inspect
import re

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

import evogrove
from evogrove import (
    AutoVoter,
    AutoVoterRegressor,
    EnsembleEvolver,
    EnsembleEvolverRegressor,
    SurrogateExplainer,
    TradeoffSearch,
)
from tests.samples import QUICK_REGRESSORS, QUICK_SPACE, customers_xy, houses_xy

PUBLIC = [getattr(evogrove, name) for name in evogrove.__all__]
ESTIMATORS = [kind for kind in PUBLIC if inspect.isclass(kind) and issubclass(kind, BaseEstimator)]
QUICK = {"generations": 1, "cv": 2, "random_state": 0, "scheduler": "synchronous"}


def documented(thing, section):
    """The names that a section of a NumPy-style docstring lists."""
    found = re.search(
        rf"^{section}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", inspect.getdoc(thing), re.M | re.S
    )
    entries = re.findall(r"^([\w*, ]+?)(?: : .*)?$", found[1] if found else "", re.MULTILINE)
    return {name.strip("* ") for entry in entries if entry[0] != " " for name in entry.split(",")}


def test_dir_shows_the_public_names():
    assert [name for name in dir(evogrove) if not name.startswith("_")] == sorted(evogrove.__all__)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_docstring_lists_exactly_the_parameters(kind):
    assert documented(kind, "Parameters") == set(kind().get_params(deep=False))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_each_method_documents_its_arguments(kind):
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if name.startswith(("_", "set_")) or not method.__module__.startswith("evogrove"):
            continue
        assert inspect.getdoc(method), name
        arguments = set(inspect.signature(method).parameters) - {"self"}
        assert documented(method, "Parameters") == arguments, name


@pytest.mark.parametrize(
    ("estimator", "rows"),
    [
        (AutoVoter(space=QUICK_SPACE, **QUICK), customers_xy),
        (EnsembleEvolver(space=QUICK_SPACE, **QUICK), customers_xy),
        (AutoVoterRegressor(space=QUICK_REGRESSORS, **QUICK), houses_xy),
        (EnsembleEvolverRegressor(space=QUICK_REGRESSORS, **QUICK), houses_xy),
        (SurrogateExplainer(generations=1, population=4, random_state=0), customers_xy),
        pytest.param(TradeoffSearch(seeds=1, **QUICK), customers_xy, marks=pytest.mark.slow),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_docstring_lists_exactly_the_fitted_attributes(estimator, rows):
    estimator.fit(*rows(rows=100))
    fitted = {name for name in dir(estimator) if re.fullmatch("[a-z].*_", name)}
    assert documented(estimator, "Attributes") == {n for n in fitted if hasattr(estimator, n)}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        AutoVoter(space=QUICK_SPACE, **QUICK),
        EnsembleEvolver(space=QUICK_SPACE, preset="thesis", population=6, **QUICK),
        SurrogateExplainer(generations=1, population=4, max_complexity=3, random_state=0),
        AutoVoterRegressor(space=QUICK_REGRESSORS[:2], **QUICK),
        EnsembleEvolverRegressor(space=QUICK_REGRESSORS[:2], population=10, **QUICK),
    ],
    # scikit-learn's own forests and calibrated classifiers fail these too.
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{kind}_data": "sampling"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
