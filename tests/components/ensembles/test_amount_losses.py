"""Members with a Poisson, gamma or Tweedie loss, from the fit to the exports."""

import runpy

import numpy as np
import pandas as pd
import pytest

from evogrove import AutoVoterRegressor, InputError
from evogrove.components.ensembles.storage import from_files, to_files
from evogrove.components.runtime.predictors import Library
from evogrove.registry.exports import python
from evogrove.registry.exports.onnx import export as onnx

TREES = {"n_estimators": 40, "learning_rate": 0.2, "max_depth": 2}
CATS = {"iterations": 60, "learning_rate": 0.1, "depth": 2}
MEMBERS = [
    ("sklearn.linear_model.PoissonRegressor", {"alpha": 0.001}),
    ("sklearn.linear_model.GammaRegressor", {"alpha": 0.001}),
    ("sklearn.linear_model.TweedieRegressor", {"alpha": 0.001, "power": 1.5}),
    ("sklearn.linear_model.TweedieRegressor", {"alpha": 0.001, "link": "log"}),
    ("sklearn.linear_model.TweedieRegressor", {"alpha": 0.001}),
    ("sklearn.ensemble.HistGradientBoostingRegressor", {"loss": "gamma", "max_iter": 30}),
    ("sklearn.ensemble.HistGradientBoostingRegressor", {"loss": "poisson", "max_iter": 30}),
    ("sklearn.tree.DecisionTreeRegressor", {"criterion": "poisson", "max_depth": 4}),
    ("sklearn.ensemble.RandomForestRegressor", {"criterion": "poisson", "n_estimators": 5}),
    ("lightgbm.LGBMRegressor", {"objective": "poisson", **TREES}),
    ("lightgbm.LGBMRegressor", {"objective": "gamma", **TREES}),
    ("lightgbm.LGBMRegressor", {"objective": "tweedie", "tweedie_variance_power": 1.2, **TREES}),
    ("xgboost.XGBRegressor", {"objective": "count:poisson", **TREES}),
    ("xgboost.XGBRegressor", {"objective": "reg:gamma", **TREES}),
    ("xgboost.XGBRegressor", {"objective": "reg:tweedie", "tweedie_variance_power": 1.2, **TREES}),
    ("catboost.CatBoostRegressor", {"loss_function": "Poisson", **CATS}),
    ("catboost.CatBoostRegressor", {"loss_function": "Tweedie:variance_power=1.5", **CATS}),
]
LEFT_TO_THEIR_LIBRARY = [
    (
        "sklearn.ensemble.BaggingRegressor",
        {"estimator": {"class": MEMBERS[0][0], "params": {"alpha": 0.001}}},
    ),
    ("catboost.CatBoostRegressor", {"objective": "Poisson", "grow_policy": "Depthwise", **CATS}),
    ("xgboost.XGBRegressor", {"objective": "reg:tweedie", "booster": "dart", **TREES}),
]


def claims(with_zeros):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["risk", "other"])
    return X, 200.0 * (rng.poisson(6 * np.exp(0.6 * X.risk)) + (not with_zeros))


def search(path, params, **settings):
    pytest.importorskip(path.partition(".")[0])
    space = {"regressors": {"only": {"class": path, "params": params}}}
    return AutoVoterRegressor(
        space=space, candidates=1, cv=2, scheduler="synchronous", random_state=0, **settings
    )


@pytest.mark.parametrize(("path", "params"), MEMBERS + LEFT_TO_THEIR_LIBRARY, ids=str)
def test_it_fits_and_is_stored_and_exported(path, params, tmp_path):
    X, y = claims(with_zeros="gamma" not in f"{path}{params}".lower())
    compiles = (path, params) in MEMBERS
    fitted = search(path, params, onnx=compiles).fit(X, y)
    expected = fitted.predict(X)
    assert fitted.score(X, y) > 0.55 and fitted.cv_score_ < 0.7 * y.std()
    [[fit]] = fitted.model_.fitted.values()
    assert isinstance(fit.predictor, Library) != compiles

    model = from_files(to_files(fitted.model_))
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-6)
    for export in (python, onnx) if compiles else (python,):
        export.write(model, tmp_path / "exported")
        np.testing.assert_allclose(export.run(model, tmp_path / "exported", X)[0], expected, 1e-4)
    python.write(model, tmp_path / "script.py")
    refitted = runpy.run_path(str(tmp_path / "script.py"))["build"]().fit(X, y)
    assert np.abs(refitted.predict(X) - expected).mean() < 0.2 * y.std()


def test_a_target_that_can_be_negative_is_refused_with_the_cause():
    X, y = claims(with_zeros=True)
    with pytest.raises(InputError, match="never negative"):
        search(*MEMBERS[0]).fit(X, y - 1)


def test_a_generalised_linear_model_obeys_a_monotone_column():
    X, y = claims(with_zeros=True)
    fitted = search(*MEMBERS[0], monotone={"risk": "up"}).fit(X, y)
    assert (np.diff(fitted.predict(X.assign(other=0).sort_values("risk"))) >= 0).all()
