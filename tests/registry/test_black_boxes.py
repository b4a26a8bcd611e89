import shutil
from contextlib import contextmanager

import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest
import xgboost
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import Schema, TensorSpec
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from evogrove import InputError
from evogrove.registry import versions
from evogrove.registry.black_boxes import h2o_models
from evogrove.registry.black_boxes.h2o_server import running_h2o
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.black_boxes.outputs import normalise
from evogrove.registry.explanations.data_sources import find_rows
from evogrove.registry.explanations.errors import NeedsDataError, NotTabularError
from tests.jobs import artifact, explain, explanation_tags, log_function, log_sklearn
from tests.samples import customers

TABLE = (
    customers()
    .dropna()
    .reset_index(drop=True)
    .astype({"active": int})
    .rename(columns={"spend": "total spend"})
)
X = TABLE.drop(columns="outcome")
Y = (TABLE.outcome == "leave").astype(int)
NUMBERS = X.drop(columns="plan")
CATEGORIES = X.astype({"plan": "category"})
ARRAY = NUMBERS.to_numpy(np.float32)
OPTIONS = {"name": "model", "pip_requirements": []}


def bare_sklearn():
    model = LogisticRegression().fit(ARRAY, Y)
    return log_sklearn(model), NUMBERS, model.predict(ARRAY)


def sklearn_pipeline():
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough"),
        LogisticRegression(max_iter=999),
    )
    return (
        log_sklearn(model.fit(X, TABLE.outcome), signature=infer_signature(X)),
        X.iloc[:, ::-1],
        model.predict(X),
    )


def sklearn_regressor():
    model = LinearRegression().fit(NUMBERS, X.age / 100)
    return log_sklearn(model), X, model.predict(NUMBERS)


def xgboost_classifier():
    model = xgboost.XGBClassifier(n_estimators=5, max_depth=2, enable_categorical=True).fit(
        CATEGORIES, Y
    )
    return mlflow.xgboost.log_model(model, **OPTIONS), X, model.predict(CATEGORIES)


def xgboost_booster():
    model = xgboost.train(
        {"objective": "binary:logistic", "max_depth": 2}, xgboost.DMatrix(ARRAY, Y), 5
    )
    return (
        mlflow.xgboost.log_model(model, **OPTIONS),
        NUMBERS,
        model.predict(xgboost.DMatrix(ARRAY)).round(),
    )


def lightgbm_classifier():
    model = (
        pytest.importorskip("lightgbm")
        .LGBMClassifier(n_estimators=5, num_leaves=4, verbose=-1)
        .fit(CATEGORIES, TABLE.outcome)
    )
    return (
        mlflow.lightgbm.log_model(model, serialization_format="cloudpickle", **OPTIONS),
        X,
        model.predict(CATEGORIES),
    )


def lightgbm_booster():
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.train(
        {"objective": "multiclass", "num_class": 3, "verbose": -1},
        lightgbm.Dataset(ARRAY, X.age // 27),
        5,
    )
    return mlflow.lightgbm.log_model(model, **OPTIONS), NUMBERS, model.predict(ARRAY).argmax(axis=1)


def onnx_model(zipmap=True):
    from skl2onnx import to_onnx

    model = LogisticRegression().fit(ARRAY, TABLE.outcome)
    return (
        mlflow.onnx.log_model(
            to_onnx(model, ARRAY, options={"zipmap": zipmap}, target_opset=18), **OPTIONS
        ),
        NUMBERS,
        model.predict(ARRAY),
    )


def onnx_without_zipmap():
    return onnx_model(zipmap=False)


def strict_pyfunc():
    typed = X.astype({"age": "int32", "total spend": "float32", "active": bool})
    logged = log_function(
        lambda rows: {
            "label": np.where(rows.active & (rows.age > 40), "yes", "no"),
            "score": rows.age / 100,
        },
        signature=infer_signature(typed),
    )
    return logged, X, np.where(typed.active & (X.age > 40), "yes", "no")


def tensor_pyfunc():
    logged = log_function(
        lambda rows: np.c_[rows[:, 0] < 40, rows[:, 0] >= 40] * 0.8 + 0.1,
        signature=infer_signature(ARRAY),
    )
    return logged, NUMBERS, (X.age >= 40).astype(int)


@pytest.mark.parametrize(
    "log",
    [
        bare_sklearn,
        sklearn_pipeline,
        sklearn_regressor,
        xgboost_classifier,
        xgboost_booster,
        lightgbm_classifier,
        lightgbm_booster,
        onnx_model,
        onnx_without_zipmap,
        strict_pyfunc,
        tensor_pyfunc,
    ],
)
def test_each_flavor_answers_as_it_does_natively_and_is_explained(client, log):
    with (
        mlflow.start_run()
        if log.__name__.startswith(("xg", "light", "onnx"))
        else pytest.MonkeyPatch.context()
    ):
        logged, rows, native = log()
    rows = rows.assign(outcome=TABLE.outcome)
    rows.to_csv("rows.csv", index=False)
    with open_black_box(versions.resolve(logged.model_uri)) as box:
        assert (
            box.predict(rows[box.feature_columns(rows, None)]).tolist()
            == np.asarray(native).tolist()
        )
    result = explain(logged.model_uri, data="rows.csv")
    assert (
        result.metrics["test_fidelity"] > 0.8
        and "outcome" not in artifact(result.run_id, "columns.csv").read_text()
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="H2O needs Java")
def test_an_h2o_model_keeps_its_labels_and_java_is_shut_down(client, monkeypatch):
    pytest.importorskip("h2o")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")  # for speed
    table = X.assign(outcome=np.where(Y, "01", "02"))
    table.loc[:5, ["plan", "total spend"]] = None
    with running_h2o() as h2o:
        [java] = [child for child in psutil.Process().children() if child.name() == "java"]
        assert {link.laddr.ip.removeprefix("::ffff:") for link in java.net_connections()} == {
            "127.0.0.1"
        }
        model = h2o.estimators.H2OGradientBoostingEstimator(ntrees=5, max_depth=2, seed=0)
        model.train(
            y="outcome",
            training_frame=h2o.H2OFrame(table.dropna(), column_types={"outcome": "enum"}),
        )
        with mlflow.start_run():
            logged = mlflow.h2o.log_model(model, **OPTIONS)
        native = model.predict(h2o.H2OFrame(X)).as_data_frame().drop(columns="predict")

        # Java takes many seconds to start, so the jobs share this server. Each must let go of it.
        holders = []

        @contextmanager
        def held_h2o():
            holders.append("holds")
            with running_h2o() as shared:
                yield shared
            holders[-1] = "let go"

        monkeypatch.setattr(h2o_models, "running_h2o", held_h2o)
        reference = versions.resolve(logged.model_uri)
        with open_black_box(reference) as box:
            shares = box.predict_proba(X)
        table.to_csv("rows.csv", index=False)
        result = explain(logged.model_uri, data="rows.csv")
        assert holders == ["let go"] * 2
    reference.metadata.flavors["h2o"]["h2o_version"] = "3.44.0.3"
    with (
        pytest.raises(InputError, match=r"pip install h2o==3\.44\.0\.3"),
        open_black_box(reference),
    ):
        pass
    assert shares.columns.tolist() == ["01", "02"]
    np.testing.assert_allclose(shares, native, atol=1e-6)
    assert (
        result.metrics["test_fidelity"] > 0.85
        and "THEN 01" in artifact(result.run_id, "rules.txt").read_text()
    )
    assert "java" not in [child.name() for child in psutil.Process().children()]


@pytest.mark.install
def test_a_model_of_another_scikit_learn_is_asked_in_its_own_environment(client, tmp_path):
    loads = tmp_path / "loads"

    class Old:
        """Its threshold is 0.4, so its labels are not the likelier class."""

        def __setstate__(self, state):
            import sklearn

            self.classes_ = np.array(["young", sklearn.__version__])
            with loads.open("a") as file:
                file.write(".")

        def __getstate__(self):
            return {"fitted": True}

        def predict(self, rows):
            return self.classes_[(rows.age > 40).astype(int)]

        def predict_proba(self, rows):
            return np.c_[1 - rows.age / 100, rows.age / 100]

    mlflow.sklearn.save_model(
        Old(),
        "old",
        serialization_format="cloudpickle",
        pip_requirements=["scikit-learn==1.5.2"],
        signature=infer_signature(X),
    )
    with open_black_box(versions.resolve("old")) as box:
        loads.write_text("")
        labels, shares = box.predict(X), box.predict_proba(X)
    assert labels.tolist() == np.where(X.age > 40, "1.5.2", "young").tolist()
    assert shares.columns.tolist() == ["young", "1.5.2"]
    assert shares["1.5.2"].tolist() == (X.age / 100).tolist()
    assert loads.read_text() == "."
    TABLE.to_csv("rows.csv", index=False)
    assert "Rule 2: IF age ≥ 41 THEN 1.5.2" in explain("old", data="rows.csv").lines


@pytest.mark.parametrize(
    ("output", "kind", "values"),
    [
        (["a", "b"], "auto", ["a", "b"]),
        (np.array([[0.0], [2.0]]), "auto", [0, 2]),
        (np.array([0.2, 0.9]), "probabilities", [0, 1]),
        (np.array([0.2, 0.9]), "regression", [0.2, 0.9]),
        (np.array([-0.5, 7.25]), "auto", [-0.5, 7.25]),
        (pd.DataFrame({"no": [0.7, 0.1], "yes": [0.3, 0.9]}), "auto", ["no", "yes"]),
        ([{"no": 0.7, "yes": 0.3}, {"no": 0.1, "yes": 0.9}], "auto", ["no", "yes"]),
        (pd.DataFrame({"predict": [1, 0], "p0": [0.6, 0.9], "p1": [0.4, 0.1]}), "auto", [1, 0]),
        ({"scores": np.array([[0.7, 0.3], [0.1, 0.9]])}, "auto", [0, 1]),
    ],
)
def test_outputs_are_normalised(output, kind, values):
    assert normalise(output, 2, kind).values.tolist() == values


def test_what_cannot_be_explained_says_why_on_the_version(client, data):
    log_function(lambda rows: rows.age / 100, "unclear")
    with pytest.raises(NeedsDataError, match="--model-output"):
        explain("models:/unclear/1", data=data)
    client.set_registered_model_tag("unclear", "evogrove.model_output", "probabilities")
    assert explain("models:/unclear/1", data=data).metrics[
        "complexity"
    ] == 1 and "reason" not in explanation_tags(client, "unclear")
    log_function(
        len, "images", signature=ModelSignature(Schema([TensorSpec(np.dtype("uint8"), (-1, 8, 8))]))
    )
    with pytest.raises(NotTabularError):
        explain("models:/images/1", data=data)
    assert (
        explanation_tags(client, "images")["status"] == "skipped"
        and "shape" in explanation_tags(client, "images")["reason"]
    )


def test_rows_are_found_in_the_documented_order(client, data, tmp_path):
    logged = log_sklearn(LogisticRegression().fit(NUMBERS, Y), "m", input_example=NUMBERS.head(60))
    (tmp_path / "map.yaml").write_text("'m*': customers.csv")

    def kind(given=None, data_map=None):
        return find_rows(versions.resolve("models:/m/1"), given, data_map).kind

    assert kind() == "input_example" and explain("models:/m/1").metrics["test_fidelity"] > 0.6
    with mlflow.start_run(logged.run_id):
        mlflow.log_input(mlflow.data.from_pandas(TABLE))
        assert kind() == "input_example"
        mlflow.log_input(mlflow.data.from_pandas(X, source=data))
    assert kind() == "logged_dataset" and kind(data_map="map.yaml") == "data_map"
    client.set_registered_model_tag("m", "evogrove.data", data)
    assert kind(data_map="map.yaml") == "tag" and kind(data, "map.yaml") == "data"


def test_every_form_of_uri_is_found(client, tmp_path):
    logged = log_sklearn(LogisticRegression().fit(NUMBERS, Y), "m")
    client.set_registered_model_alias("m", "live", 1)
    folder = mlflow.artifacts.download_artifacts(logged.model_uri, dst_path=str(tmp_path / "copy"))
    for uri in (
        "models:/m/1",
        "models:/m@live",
        "models:/m/latest",
        logged.model_uri,
        f"runs:/{logged.run_id}/model",
        folder,
    ):
        with open_black_box(reference := versions.resolve(uri)) as box:
            assert len(box.predict(NUMBERS)) == len(X) and (
                reference.uri == "models:/m/1"
            ) == uri.startswith(("models:/m/", "models:/m@"))
    with pytest.raises(InputError, match="Cannot find the model"):
        versions.resolve("models:/m/9")
