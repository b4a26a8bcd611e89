import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from tests.jobs import artifact, explain, log_function, log_sklearn, search
from tests.processes import model_server
from tests.samples import rare_events

pytestmark = pytest.mark.slow
X, Y = rare_events(3000)


@pytest.fixture
def foreign(client):
    X.assign(status=Y).to_csv("rows.csv", index=False)
    X.head(5).to_csv("few.csv", index=False)
    model = LogisticRegression().fit(X, Y)
    log_sklearn(model, "risk", input_example=X.head())
    return model


def predicted(uri, **flags):
    run_job("predict", model_uri=uri, output="out.csv", **{"data": "few.csv"} | flags)
    return pd.read_csv("out.csv")


def test_the_weakest_class_gates_and_the_description_carries_the_verdict(client, foreign):
    flags = {"data": "rows.csv", "target": "status", "no_constructed": True}
    missed = explain("models:/risk/1", max_complexity=1, min_class_fidelity=0.9, **flags)
    assert missed.metrics["test_fidelity"] > 0.95
    assert "test_class_fidelity" in missed.missed_gate
    assert (
        "no better"
        in explain("models:/risk/1", max_complexity=0, min_fidelity=0.9, **flags).missed_gate
    )

    result = explain("models:/risk/1", **flags | {"query_budget": None})
    assert result.metrics["test_balanced_fidelity"] < result.metrics["test_fidelity"]
    assert "rows where the model predicts" in client.get_model_version("risk", 1).description
    assert pd.read_csv(artifact(result.run_id, "importance.csv")).column[0] == "debt"
    ruled = predicted(result.model_uri, data="rows.csv", rules=True)
    agreeing = (ruled.prediction == foreign.predict(X)).mean()
    assert ruled.agreement.mean() == pytest.approx(agreeing, abs=0.01)


def test_a_foreign_models_probabilities_are_imitated_but_its_labels_are_not_averaged(foreign):
    flags = {"data": "rows.csv", "target": "status"}
    result = explain("models:/risk/1", imitate="probabilities", for_class="fraud", **flags)
    scores = predicted(result.model_uri, data="rows.csv").prediction
    assert scores.mean() == pytest.approx(foreign.predict_proba(X)[:, 0].mean(), rel=0.05)
    numbered = log_sklearn(LogisticRegression().fit(X, (Y == "fraud") * 1), input_example=X.head())
    with pytest.raises(InputError, match="not a score"):
        explain(numbered.model_uri, model_output="regression", **flags)


def test_any_black_box_gives_reasons_against_typical_rows(foreign):
    with pytest.raises(InputError, match="--background"):
        predicted("models:/risk/1", reasons=2)
    flags = {"reasons": 2, "background": "rows.csv", "positive_class": "fraud"}
    table = predicted("models:/risk/1", **flags)
    np.testing.assert_allclose(table.score, foreign.predict_proba(X.head(5))[:, 0])
    labels_only = log_function(
        lambda rows: np.where(rows.age > 0, "fraud", "ok"), input_example=X.head()
    )
    table = predicted(labels_only.model_uri, **flags)
    assert set(table.reason_1_column) == {"age"}
    assert table.reason_2.isna().all()


def test_our_model_gives_the_same_reasons_served_and_in_a_file(foreign):
    result = search("rows.csv", positive_class="fraud")
    in_file = predicted(result.model_uri, reasons=2)
    params = {"predict_method": "predict_reasons", "reasons": 2}
    with model_server(result.model_uri) as post:
        answer = post(json={"dataframe_records": X.head(5).to_dict("records"), "params": params})
    pd.testing.assert_frame_equal(
        pd.DataFrame(answer.json()["predictions"]),
        in_file.drop(columns=["warnings", "model_uri", "scored_at"]),
    )
    assert "What the model goes by" in artifact(result.run_id, "report.html").read_text()
    surrogate = mlflow.pyfunc.load_model(explain(result.model_uri).model_uri)
    with pytest.raises(mlflow.MlflowException, match="Ask that model"):
        surrogate.predict(X.head(), params=params)


def test_background_columns_are_matched_by_name_for_a_model_that_names_none(foreign):
    X[["noise", "age", "debt"]].assign(noise=1000).to_csv("turned.csv", index=False)
    uri = log_function(lambda rows: 10 * rows.debt + 0 * rows.age + 0 * rows.noise).model_uri
    X.head(5).assign(y=0).to_csv("few.csv", index=False)
    pd.read_csv("turned.csv").assign(y=0).to_csv("turned.csv", index=False)
    table = predicted(uri, reasons=1, background="turned.csv", target="y")
    assert abs(table.baseline[0]) < 2
