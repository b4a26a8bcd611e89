"""Reasons and counterfactuals in files and requests, for our models and for others."""

import json

import mlflow
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from tests.jobs import artifact, explain, log_function, log_sklearn, search
from tests.samples import customers_xy, rare_events


def predict(uri, rows, **flags):
    rows.to_csv("rows.csv", index=False)
    run_job("predict", model_uri=uri, data="rows.csv", output="out.csv", **flags)
    return pd.read_csv("out.csv", keep_default_na=False, dtype={"reason_1_code": str})


def test_our_model_answers_alike_in_a_file_and_a_request(client, data, tmp_path):
    (tmp_path / "words.yaml").write_text("age: {name: <b>Age</b>, code: 007}\noutcome: Left")
    result = search(data, glossary="words.yaml", model_name="churn")
    rows, options = (
        customers_xy(rows=6)[0],
        {"changeable": "age=20..75,plan=basic|plus", "counterfactuals": 2},
    )
    in_file = predict(result.model_uri, rows, reasons=2, supporting=True, **options)
    served = mlflow.pyfunc.load_model(result.model_uri)
    asked = served.predict(rows, params={"predict_method": "predict_counterfactuals"} | options)
    assert list(asked.counterfactual_1) == list(in_file.counterfactual_1)
    assert "007" in set(in_file.reason_1_code) and (in_file.reason_2_contribution >= 0).all()
    changes = json.loads(asked.counterfactual_1_changes[0])
    assert served.predict(rows.head(1).assign(**changes))[0] != asked.prediction[0]
    explained = explain(result.model_uri)
    assert "<b>Age</b>" in artifact(explained.run_id, "rules.txt").read_text("utf-8")
    for page in (result.page, explained.page):
        assert "<figcaption>&lt;b&gt;Age" in page and "<b>Age" not in page
    with pytest.raises(InputError, match="--changeable"):
        predict(result.model_uri, rows, counterfactuals=1)


def test_skipped_spaces_are_pointed_out_for_a_model_that_may_need_them(client, capsys):
    uri = log_function(lambda rows: rows.job == " Self").model_uri
    predict(uri, pd.DataFrame({"age": [30, 40], "job": [" Self", " State"]}))
    assert "spaces before the cells" in capsys.readouterr().err


def test_a_foreign_model_uses_the_rows_and_the_glossary_of_its_explanation(
    client, tmp_path, capsys
):
    X, y = rare_events(800)
    box = LogisticRegression().fit(X, y)
    log_sklearn(box, "risk")
    X.to_csv("all.csv", index=False)
    (tmp_path / "words.yaml").write_text("debt: Debt ratio")
    explain("models:/risk/1", data="all.csv", glossary="words.yaml")
    rows = X.nlargest(3, "debt")
    flags = {"threshold": 0.1, "positive_class": "fraud", "changeable": "debt=down"}
    found = predict("models:/risk/1", rows, reasons=1, counterfactuals=1, **flags)
    assert found.reason_1.str.startswith("Debt ratio is high").all()
    assert "speaks for 'fraud'" in capsys.readouterr().err
    lower = rows.assign(debt=[json.loads(text)["debt"] for text in found.counterfactual_1_changes])
    assert box.predict_proba(lower)[:, 0] == pytest.approx(0.095, abs=0.005)
