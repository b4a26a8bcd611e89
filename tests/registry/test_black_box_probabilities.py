"""Each flavor's labels and probabilities are the native model's, here and in isolation."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from mlflow.models import infer_signature
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from evogrove import AutoVoter
from evogrove.mlproject.cli import run_job
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.exports.onnx.models import to_onnx
from evogrove.registry.packaging.mlflow_model import pinned, write_model
from tests.registry.test_black_boxes import ARRAY, CATEGORIES, NUMBERS, TABLE, X, Y

THREE = X.age // 27
# The same for all, so that they share an environment.
SAVED = {
    "path": "model",
    "pip_requirements": [
        *pinned("mlflow", "scikit-learn", "onnxruntime", "onnx"),
        "xgboost-cpu",
        "lightgbm",
    ],
}


def native(model, rows):
    return model.predict(rows), pd.DataFrame(model.predict_proba(rows), columns=model.classes_)


def save_sklearn(model, **options):
    mlflow.sklearn.save_model(model, serialization_format="cloudpickle", **SAVED, **options)


def save_function(function, **params):
    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return function(model_input, **params or {})

    signature = infer_signature(NUMBERS, params=params or None)
    mlflow.pyfunc.save_model(python_model=Model(), signature=signature, **SAVED)


def save_onnx(model, **options):
    import skl2onnx

    graph = skl2onnx.to_onnx(model, ARRAY, options=options, target_opset={"": 18, "ai.onnx.ml": 3})
    mlflow.onnx.save_model(graph, **SAVED)


def thresholded():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.2)
    return model.fit(NUMBERS, TABLE.outcome)


def sklearn_pipeline():
    encoder = make_column_transformer((OneHotEncoder(), ["plan"]), remainder=StandardScaler())
    model = make_pipeline(encoder, LogisticRegression()).fit(X, Y == 1)
    save_sklearn(model)
    return X, *native(model, X)


def sklearn_serving_probabilities():
    save_sklearn(model := thresholded(), pyfunc_predict_fn="predict_proba")
    return NUMBERS, *native(model, NUMBERS)


def xgboost_classifier():
    model = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(CATEGORIES, THREE)
    mlflow.xgboost.save_model(model, **SAVED)
    return X, *native(model, CATEGORIES)


def xgboost_booster(objective="binary:logistic", y=Y):
    model = xgboost.XGBClassifier(n_estimators=5, objective=objective).fit(NUMBERS, y)
    mlflow.xgboost.save_model(model.get_booster(), **SAVED)
    return NUMBERS, *native(model, NUMBERS)


def xgboost_softprob():
    return xgboost_booster("multi:softprob", THREE)


def xgboost_softmax():
    return xgboost_booster("multi:softmax", THREE)


def lightgbm_fitted(rows, y):
    return pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=5, verbose=-1).fit(rows, y)


def lightgbm_classifier():
    model = lightgbm_fitted(CATEGORIES, np.where(Y, "01", "02"))
    mlflow.lightgbm.save_model(model, serialization_format="cloudpickle", **SAVED)
    return X, *native(model, CATEGORIES)


def lightgbm_booster(y=Y):
    model = lightgbm_fitted(ARRAY, y)
    mlflow.lightgbm.save_model(model.booster_, **SAVED)
    return NUMBERS, *native(model, NUMBERS.to_numpy())


def lightgbm_multiclass_booster():
    return lightgbm_booster(THREE)


def onnx_zipmap():
    save_onnx(model := LogisticRegression().fit(ARRAY, Y + 1))
    return NUMBERS, *native(model, ARRAY)


def onnx_matrix():
    model = RandomForestClassifier(3, max_depth=2, random_state=0)
    save_onnx(model.fit(ARRAY, np.array(["c", "a", "b"])[THREE]), zipmap=False)
    return NUMBERS, *native(model, ARRAY)


def onnx_matrix_with_gathered_labels():
    save_onnx(model := GaussianNB().fit(ARRAY, Y + 1), zipmap=False)
    return NUMBERS, *native(model, ARRAY)


def pyfunc_with_a_label():
    model = thresholded()
    save_function(
        lambda rows: (
            pd.DataFrame(model.predict_proba(rows), columns=model.classes_)
            .add_prefix("probability_")
            .assign(label=model.predict(rows))
        )
    )
    return NUMBERS, *native(model, NUMBERS)


def pyfunc_with_a_method():
    model = thresholded()
    save_function(
        lambda rows, predict_method: getattr(model, predict_method)(rows), predict_method="predict"
    )
    return NUMBERS, *native(model, NUMBERS)


def ours():
    return AutoVoter(candidates=2, cv=2, random_state=0).fit(X, Y == 1).model_


def own_model():
    write_model(model := ours(), SAVED["path"])
    return X, model.predict(X), pd.DataFrame(model.predict_proba(X), columns=model.classes)


def own_onnx_export():
    mlflow.onnx.save_model(to_onnx(model := ours()), **SAVED)
    return X, model.predict(X), pd.DataFrame(model.predict_proba(X), columns=model.classes)


@pytest.mark.parametrize(
    "env_manager", ["local", pytest.param("uv", marks=[pytest.mark.install, pytest.mark.slow])]
)
@pytest.mark.parametrize(
    "save",
    [
        sklearn_pipeline,
        sklearn_serving_probabilities,
        xgboost_classifier,
        xgboost_booster,
        xgboost_softprob,
        xgboost_softmax,
        lightgbm_classifier,
        lightgbm_booster,
        lightgbm_multiclass_booster,
        onnx_zipmap,
        onnx_matrix,
        onnx_matrix_with_gathered_labels,
        pyfunc_with_a_label,
        pyfunc_with_a_method,
        pytest.param(own_model, marks=pytest.mark.slow),
        pytest.param(own_onnx_export, marks=pytest.mark.slow),
    ],
)
def test_labels_and_probabilities_are_the_native_ones(client, save, env_manager):
    rows, labels, shares = save()
    with open_black_box(versions.resolve("model"), env_manager) as box:
        rows = rows[box.feature_columns(rows, None)]
        found_labels, found = box.predict(rows), box.predict_proba(rows)
    assert found_labels.tolist() == labels.tolist()
    assert list(map(repr, found.columns.tolist())) == list(map(repr, shares.columns.tolist()))
    np.testing.assert_allclose(found, shares, atol=1e-4)


@pytest.mark.parametrize("save", [onnx_zipmap, onnx_matrix, onnx_matrix_with_gathered_labels])
def test_an_onnx_graph_names_its_classes_for_a_single_row(client, save):
    rows, _, shares = save()
    with open_black_box(versions.resolve("model"), "local") as box:
        assert box.predict_proba(rows.head(1)).columns.tolist() == shares.columns.tolist()


def refusing(rows, predict_method):
    if predict_method != "predict":
        raise ValueError(predict_method)
    return rows.age > 40


def ignoring(answers):
    return lambda: save_function(lambda rows, **_: answers(rows.age), predict_method="predict")


WITHOUT = {
    "svm": lambda: save_sklearn(LinearSVC(random_state=0).fit(NUMBERS, Y)),
    "regressor": lambda: save_sklearn(LinearRegression().fit(NUMBERS, Y)),
    "hinge": lambda: mlflow.xgboost.save_model(
        xgboost.XGBClassifier(n_estimators=2, objective="binary:hinge").fit(NUMBERS, Y), **SAVED
    ),
    "onnx margins": lambda: save_onnx(LinearSVC(random_state=0).fit(ARRAY, Y)),
    "refuses the method": lambda: save_function(refusing, predict_method="predict"),
    "ignores it, text": ignoring(lambda age: np.where(age > 40, "a", "b")),
    "ignores it, 0.0 and 1.0": ignoring(lambda age: (age > 40) * 1.0),
    "ignores it, regression": ignoring(lambda age: age / 7),
}


@pytest.mark.parametrize("name", WITHOUT)
def test_a_model_without_probabilities_gives_none(client, name):
    WITHOUT[name]()
    with open_black_box(versions.resolve("model"), "local") as box:
        assert box.predict_proba(NUMBERS) is None


def test_a_classifier_keeps_its_labels_when_said_to_give_probabilities(client):
    model = LogisticRegression().fit(NUMBERS, Y + 1)
    save_sklearn(model, pyfunc_predict_fn="predict_proba")
    with open_black_box(versions.resolve("model"), "local", "probabilities") as box:
        assert box.predict(NUMBERS).tolist() == model.predict(NUMBERS).tolist()


def test_the_predict_job_writes_a_foreign_models_probabilities(client):
    rows, _, shares = lightgbm_classifier()
    rows.to_csv("rows.csv", index=False)
    run_job("predict", model_uri="model", data="rows.csv", probabilities=True, output="out.csv")
    written = pd.read_csv("out.csv")[["probability_01", "probability_02"]]
    np.testing.assert_allclose(written, shares)
