"""Foreign CatBoost models answer as they do natively."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature

from evogrove.mlproject.cli import run_job
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import open_black_box
from tests.jobs import explain, log_sklearn

catboost = pytest.importorskip("catboost")
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "amount": RNG.normal(size=200).round(2),
        "version": RNG.choice(["3.1", "3.10"], 200),
        "shop": RNG.integers(0, 3, 200),
        "active": RNG.random(200) < 0.5,
    }
)
RISK = X.amount + 2 * (X.version == "3.10") + 2 * (X.shop == 1) - 2 * X.active
QUICK = {"iterations": 20, "depth": 3, "verbose": 0, "allow_writing_files": False}
CODED = QUICK | {"cat_features": ["version", "shop", "active"], "thread_count": 1}


def log(model, **options):
    with mlflow.start_run():
        return mlflow.catboost.log_model(model, name="model", pip_requirements=[], **options)


def scored(logged, rows, **flags):
    rows.to_csv("rows.csv", index=False)
    run_job("predict", model_uri=logged.model_uri, data="rows.csv", output="out.parquet", **flags)
    return pd.read_parquet("out.parquet").drop(columns=["warnings", "model_uri", "scored_at"])


@pytest.mark.parametrize(
    ("y", "logger", "signature"),
    [
        (np.where(RISK > 0, "01", "02"), log, None),
        (RISK > 0, log, infer_signature(X)),
        (5 * np.digitize(RISK, [-1, 1]), log, None),
        (1 * (RISK > 0), log_sklearn, None),
    ],
    ids=["text", "booleans", "three classes", "as scikit-learn"],
)
def test_a_classifier_gives_its_labels_and_probabilities(client, y, logger, signature):
    model = catboost.CatBoostClassifier(**CODED).fit(X, y)
    found = scored(logger(model, signature=signature), X.iloc[:, ::-1], probabilities=True)
    assert found.pop("prediction").tolist() == model.predict(X).ravel().tolist()
    assert list(found) == [f"probability_{label}" for label in model.classes_]
    np.testing.assert_allclose(found, model.predict_proba(X))


def test_the_plain_class_is_a_classifier_by_its_loss_and_takes_an_arrays_columns(client):
    numbers = X[["amount", "shop"]]
    model = catboost.CatBoost(QUICK | {"loss_function": "Logloss"})
    model.fit(numbers.to_numpy(), 1 * (RISK > 0))
    found = scored(log(model), numbers.assign(label="a"), probabilities=True)
    np.testing.assert_allclose(found.iloc[:, 1:], model.predict(numbers.to_numpy(), "Probability"))


def test_a_regressor_of_shares_is_a_regression(client):
    model = catboost.CatBoostRegressor(loss_function="Poisson", **CODED).fit(X, 0.5 * (RISK > 0))
    np.testing.assert_allclose(scored(log(model), X).prediction, model.predict(X))


def test_a_gap_in_a_category_leaves_the_other_rows_alone_and_is_named(client):
    model = catboost.CatBoostClassifier(**CODED).fit(X, RISK > 0)
    with (
        open_black_box(versions.resolve(log(model).model_uri)) as box,
        pytest.warns(UserWarning, match="'shop'"),
    ):
        found = box.predict_proba(X.assign(shop=X.shop.where(X.index > 0)))
    np.testing.assert_allclose(found[1:], model.predict_proba(X)[1:])


@pytest.mark.filterwarnings("ignore:.*mostly numbers")
def test_its_probabilities_can_be_explained(client):
    X.to_csv("rows.csv", index=False)
    logged = log(catboost.CatBoostClassifier(**CODED).fit(X, RISK > 0))
    result = explain(logged.model_uri, data="rows.csv", imitate="probabilities")
    assert result.metrics["test_fidelity"] > 0.7
