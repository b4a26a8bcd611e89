"""A family promises monotony, ONNX or a shared fit only for parameters that it knows."""

import numpy as np
import pandas as pd
import pytest

from evogrove import AutoVoter, AutoVoterRegressor, InputError
from evogrove.components.ensembles.learners.lightgbm import LightGbm
from evogrove.registry.exports.catalogue import export

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=300).round(1), "b": RNG.integers(0, 4, 300)})
Z = np.sin(2 * X.a) + X.a / 2 + 0.3 * X.b + 0.2 * RNG.normal(size=300) + 3


def search(path, params, **settings):
    kind = AutoVoter if path.endswith(("Classifier", "SVC")) else AutoVoterRegressor
    space = {"classifiers": {"only": {"class": path, "params": params}}}
    estimator = kind(space=space, candidates=1, cv=2, random_state=0, **settings)
    return estimator.fit(X, Z > 3.5 if kind is AutoVoter else Z)


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("lightgbm.LGBMClassifier", {"n_estimators": 300, "num_leaves": 3, "metrics": "auc"}),
        ("xgboost.XGBClassifier", {"n_estimators": 300, "max_depth": 1, "eval_metric": "aucpr"}),
        ("catboost.CatBoostRegressor", {"iterations": 300, "depth": 1, "eval_metric": "R2"}),
    ],
)
def test_a_rising_metric_does_not_stop_a_booster(path, params):
    [member] = search(path, params | {"learning_rate": 0.01}).model_.fitted
    assert (member.classifier.get("n_estimators") or member.classifier.get("iterations")) > 100


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("lightgbm.LGBMRegressor", {"boosting": "rf", "subsample": 0.5, "n_estimators": 30}),
        ("lightgbm.LGBMRegressor", {"reg_sqrt": True, "n_estimators": 30}),
        ("lightgbm.LGBMRegressor", {"application": "fair", "n_estimators": 30}),
        ("catboost.CatBoostRegressor", {"loss_function": "Poisson", "iterations": 40}),
    ],
)
def test_an_unusual_booster_is_validated_as_it_will_predict(path, params):
    fitted = search(path, params)
    [member] = fitted.model_.fitted
    assert dict(member.classifier.params) == params
    assert fitted.cv_score_ < Z.std()


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("lightgbm.LGBMRegressor", {"linear_trees": True}),
        ("lightgbm.LGBMRegressor", {"objective": "quantile"}),
        ("xgboost.XGBRegressor", {"objective": "reg:absoluteerror"}),
        ("sklearn.ensemble.HistGradientBoostingRegressor", {"loss": "absolute_error"}),
    ],
)
def test_monotone_refuses_what_would_break_it(path, params):
    with pytest.raises(InputError, match="No member of the search space"):
        search(path, params, monotone={"a": "up"})


def test_an_estimator_checks_that_its_model_is_monotone(monkeypatch):
    monkeypatch.setattr(LightGbm, "monotone_params", lambda self, signs: {})
    with pytest.raises(InputError, match="wrong way along 'a'"):
        search("lightgbm.LGBMRegressor", {"n_estimators": 40}, monotone={"a": "up"})


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("lightgbm.LGBMClassifier", {"sigmoid": {"low": 1.0, "high": 3.0}}),
        ("lightgbm.LGBMRegressor", {"reg_sqrt": True}),
        ("lightgbm.LGBMClassifier", {"zero_as_missing": True}),
        ("xgboost.XGBClassifier", {"num_parallel_tree": 3}),
        ("xgboost.XGBRegressor", {"missing": 0}),
        ("catboost.CatBoostRegressor", {"objective": "Poisson"}),
        ("sklearn.svm.SVC", {"kernel": "sigmoid"}),
    ],
)
def test_onnx_refuses_what_it_has_not_checked(path, params):
    with pytest.raises(InputError, match="with ONNX"):
        search(path, params, onnx=True)


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("lightgbm.LGBMClassifier", {"n_estimators": 20, "is_unbalance": True, "metric": "auc"}),
        ("lightgbm.LGBMRegressor", {"n_estimators": 20, "objective": "quantile", "alpha": 0.7}),
        ("xgboost.XGBClassifier", {"n_estimators": 20, "scale_pos_weight": 3, "max_leaves": 5}),
        ("catboost.CatBoostClassifier", {"iterations": 20, "loss_function": "CrossEntropy"}),
    ],
)
def test_what_onnx_admits_converts(path, params, tmp_path):
    assert not export(search(path, params, onnx=True).model_, "onnx", tmp_path, X).miss


def test_a_plain_xgboost_instance_may_be_monotone_and_exported():
    from xgboost import XGBRegressor

    settings = {"monotone": {"b": "up"}, "onnx": True, "random_state": 0}
    fitted = AutoVoterRegressor(space=[XGBRegressor(n_estimators=9)], candidates=1, **settings)
    assert fitted.fit(X, Z).score(X, Z) > 0.5
