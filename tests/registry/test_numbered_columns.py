"""Foreign models whose columns are named by numbers."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import ColSpec, Schema
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from tests.jobs import log_function, log_sklearn

VALUES = np.random.default_rng(0).normal(size=(60, 3)).round(2)
Y = (VALUES[:, 1] > 0).astype(int)


def predicted(logged, rows, data="rows.csv", **flags):
    rows.to_csv(data, index=False) if data.endswith("csv") else rows.to_parquet(data)
    run_job("predict", model_uri=logged.model_uri, data=data, output="out.csv", **flags)
    return pd.read_csv("out.csv").prediction.tolist()


def pyfunc(X):
    name = X.columns[1]
    return log_function(lambda rows: 1 * (rows[name] > 0), signature=infer_signature(X))


def pipeline_that_picks_by_name(X):
    names = [X.columns[1]]
    picker = FunctionTransformer(lambda rows: np.sign(rows.loc[:, names] - 1e-9).to_numpy())
    model = make_pipeline(picker, LogisticRegression()).fit(X, Y)
    return log_sklearn(model, signature=infer_signature(X))


def booster(X):
    model = xgboost.XGBClassifier(n_estimators=2).fit(X, Y)
    with mlflow.start_run():
        return mlflow.xgboost.log_model(model, name="model", pip_requirements=[])


@pytest.mark.parametrize(
    ("log", "names"),
    [
        (pyfunc, [2021, 2020, 2022]),
        (pyfunc, [0, 1, 2]),
        (pipeline_that_picks_by_name, [2, 0, 1]),
        (booster, [0, 1, 2]),
    ],
)
def test_columns_are_matched_by_their_numbers(client, log, names):
    X = pd.DataFrame(VALUES, columns=names)
    logged, moved = log(X), X.iloc[:, [1, 2, 0]]
    assert predicted(logged, moved) == Y.tolist()
    assert predicted(logged, moved.assign(id="a"), "rows.parquet") == Y.tolist()
    with pytest.raises(InputError, match=f"lack the model's column.s. '{names[1]}'"):
        predicted(logged, X.rename(columns={names[1]: "other"}))


def test_only_an_arrays_numbers_may_stand_for_positions(client):
    named = pd.DataFrame(VALUES, columns=["a", "b", "c"]).assign(label=Y)
    for log in (pyfunc, booster):
        assert predicted(log(pd.DataFrame(VALUES)), named) == Y.tolist()
    with pytest.raises(InputError, match="lack the model's column"):
        predicted(pyfunc(pd.DataFrame(VALUES, columns=[5, 6, 7])), named)


def test_a_numbered_column_may_be_text_or_optional(client):
    inputs = Schema([ColSpec("string", 0), ColSpec("double", 5, required=False)])
    logged = log_function(lambda rows: 1 * (rows[0] == "1.10"), signature=ModelSignature(inputs))
    assert predicted(logged, pd.DataFrame({"id": "a", 0: ["1.10", "1.1"]})) == [1, 0]


def test_a_first_row_that_could_be_data_or_the_models_names_needs_a_flag(client):
    X = pd.DataFrame({0: [1, 0, 1], 1: [1, 0, 1]})
    logged = pyfunc(X)
    with pytest.raises(InputError, match="--header"):
        predicted(logged, X[[1, 0]])
    assert predicted(logged, X[[1, 0]], header=True) == [1, 0, 1]


def test_a_rounded_float_is_not_given_to_a_model_as_a_code(client):
    signature = ModelSignature(Schema([ColSpec("string", "code")]))
    logged = log_function(lambda rows: rows.code.str.len(), signature=signature)
    assert predicted(logged, pd.DataFrame({"code": [12.0, 2.0**52]}), "rows.parquet") == [2, 16]
    for codes in (np.float64([2**53 + 1]), np.float32([2**24 + 1])):
        with pytest.raises(InputError, match="may have lost the last digits"):
            predicted(logged, pd.DataFrame({"code": codes}), "rows.parquet")
