"""Every copy of a model is judged as it was trained, or the job says why not."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from evogrove.mlproject.jobs import training
from tests.jobs import search
from tests.samples import customers, houses, rare_events


def evaluate(uri, data, **flags):
    return run_job("evaluate", model_uri=uri, data=data, **flags)


def test_a_bare_copy_reads_its_label_as_the_search_did(client):
    rows = houses(150)[["age", "town", "price"]]
    german = rows.price.map(lambda price: f"{round(price / 100):,} €".replace(",", "."))
    rows.assign(price=german).to_csv("rows.csv", index=False, sep=";", float_format="%.0f")
    trained = search("rows.csv", decimal=",", metric="mae", output="out", candidates=1)
    shutil.copytree("out/model", "alone/model")
    scores = evaluate("alone/model", "rows.csv", max_error=2 * trained.metrics["test_mae"])
    assert not scores.missed_gate and "test_mae_low" in scores.metrics
    Path("dollars.csv").write_text(Path("rows.csv").read_text().replace("€", "$"))
    with pytest.raises(InputError, match="€"):
        evaluate("alone/model", "dollars.csv")


def test_rows_without_the_weights_pass_no_gate(client, capsys):
    rows = customers(150).assign(w=lambda table: 1 + table.age % 3)
    rows.to_csv("weighted.csv", index=False)
    rows.drop(columns="w").to_csv("plain.csv", index=False)
    weighted = {"target": "outcome", "weight_column": "w", "candidates": 1}
    uri = search("weighted.csv", **weighted).model_uri
    with pytest.raises(InputError, match="lack the column 'w'"):
        evaluate(uri, "plain.csv", min_score=0.1)
    assert not evaluate(uri, "plain.csv", min_score=0.1, weight_column="none").missed_gate
    evaluate(uri, "plain.csv")
    assert "their scores are unweighted" in capsys.readouterr().err
    with pytest.raises(InputError, match="lacks the weight column 'w'"):
        search("weighted.csv", test_data="plain.csv", min_score=0.1, **weighted)


def test_the_majority_baseline_says_the_majority_whatever_the_costs(client):
    X, y = rare_events(500)
    X.assign(y=y).to_csv("rows.csv", index=False)
    metrics = search("rows.csv", costs="fraud=50", metric="accuracy", candidates=1).metrics
    common = metrics["baseline_majority_accuracy"]
    assert common == pytest.approx((y == "ok").mean(), abs=0.01)
    assert metrics["baseline_majority_cost"] == pytest.approx(50 * (1 - common))
    assert metrics["baseline_cheapest_cost"] == pytest.approx(common)


def test_no_export_registers_a_model_that_missed_its_gate(client, data):
    missed = search(data, min_score=1.0, output="out", candidates=1)
    copy = run_job("export", format="mlflow", model_uri="out/model")
    assert not copy.missed_gate and "did not pass its gates" in copy.lines[-1]
    for uri, kind in (
        ("out/model", "mlflow"),
        (missed.model_uri, "onnx"),
        (copy.model_uri, "mlflow"),
    ):
        assert run_job("export", format=kind, model_uri=uri, model_name="m").missed_gate
    assert not client.search_registered_models()
    search(data, min_score=0.1, output="out", candidates=1)
    assert not run_job("export", format="mlflow", model_uri="out/model", model_name="m").missed_gate


def test_a_model_whose_gates_were_never_checked_is_not_registered(client, data, monkeypatch):
    monkeypatch.setattr(training, "assess", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        search(data, min_score=0.1, output="out", candidates=1)
    result = run_job("export", format="mlflow", model_uri="out/model", model_name="m")
    assert "before the gates were checked" in result.missed_gate


def test_labels_keep_their_decimal_comma_in_a_file_that_does_not_show_it(client):
    rows = pd.DataFrame({"size": np.arange(120) % 60, "price": 1001.0 + np.arange(120) % 60 * 50})
    german = rows.assign(price=rows.price.map("{:,.0f}".format).str.replace(",", "."))
    german.to_csv("new.csv", index=False)
    german.assign(price=german.price + ",5").to_csv("rows.csv", index=False)
    trained = search("rows.csv", test_data="new.csv", task="regression", candidates=1)
    assert trained.metrics["test_rmse"] < 200
    assert evaluate(trained.model_uri, "new.csv").metrics["test_rmse"] < 200
    # A typed file holds the numbers themselves, so there 1.001 is about 1.
    small = rows.assign(price=rows.price / 1000)
    small.to_parquet("small.parquet")
    assert evaluate(trained.model_uri, "small.parquet").metrics["test_rmse"] > 2000


@pytest.mark.filterwarnings("error:The model has no signature")
def test_our_own_model_knows_the_types_of_its_codes(client):
    rows = customers(150).assign(code=[f"{n % 7:05}" for n in range(150)])
    rows.to_csv("rows.csv", index=False)
    uri = search("rows.csv", target="outcome", candidates=1).model_uri
    assert run_job("predict", model_uri=uri, data="rows.csv").metrics["rows"] == 150
