import runpy
import shlex
import signal
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from mlflow.exceptions import MlflowException
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from evogrove.components.base.errors import JobError
from evogrove.mlproject.cli import cli, run_job
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from evogrove.registry.exports import catalogue
from evogrove.registry.exports.onnx.models import onnx_inputs, open_session, to_onnx
from evogrove.tracking.run import JobRun, stored_settings
from evogrove.tracking.stream import GenerationStream
from tests.jobs import log_function, log_sklearn, search
from tests.processes import model_server
from tests.samples import rare_events

pytestmark = pytest.mark.slow
(X, Y), (X_TEST, Y_TEST) = rare_events(2000), rare_events(1500, seed=1)
FRAUD = Y_TEST == "fraud"
STUMP = "classifiers: {a: {class: sklearn.tree.DecisionTreeClassifier, params: {max_depth: 1}}}"


@pytest.fixture
def train(client, tmp_path):
    X.assign(y=Y).to_csv("train.csv", index=False)
    X_TEST.assign(y=Y_TEST).to_csv("test.csv", index=False)
    (tmp_path / "stump.yaml").write_text(STUMP)
    usual = {"test_data": "test.csv", "model_name": "risk", "positive_class": "fraud"}
    return lambda **flags: search("train.csv", **usual | flags)


def test_every_way_of_asking_gives_one_probability_and_one_decision(train, tmp_path):
    result = train(costs="fraud=9", monotone="debt=up", onnx=True)
    model = load_own(versions.resolve(result.model_uri))
    chances = model.predict_proba(X_TEST)[:, 0]
    predictions, cautious = (np.where(chances >= cut, "fraud", "ok").tolist() for cut in (0.1, 0.4))
    assert "= fraud if its probability is 0.1 or more" in " ".join(result.lines)
    assert result.metrics["test_brier"] == pytest.approx(brier_score_loss(FRAUD, chances))
    assert result.metrics["test_log_loss"] == pytest.approx(log_loss(FRAUD, chances))
    assert result.metrics["test_cost"] == pytest.approx(
        np.mean((predictions != Y_TEST) * (1 + 8 * FRAUD))
    )

    with model_server(result.model_uri) as post:

        def ask(**params):
            request = {"dataframe_records": X_TEST.to_dict("records"), "params": params}
            return post(json=request).json()["predictions"]

        assert ask() == predictions
        assert ask(threshold=0.4) == cautious
        np.testing.assert_allclose(pd.DataFrame(ask(predict_method="predict_proba")).fraud, chances)

    for threshold, expected in ((None, predictions), (0.4, cautious)):
        run_job(
            "predict",
            model_uri=result.model_uri,
            data="test.csv",
            threshold=threshold,
            output="out.csv",
        )
        assert pd.read_csv("out.csv").prediction.tolist() == expected

    labels, fraud, _ = open_session(to_onnx(model)).run(None, onnx_inputs(model.schema, X_TEST))
    assert labels.tolist() == predictions
    np.testing.assert_allclose(fraud, chances, atol=1e-4)

    catalogue.export(model, "python", tmp_path, X_TEST)
    script = runpy.run_path("model.py")["build"]().fit(X, Y)
    for cut, labels in (
        (0.1, script.predict(X_TEST)),
        (0.4, script.predict(X_TEST, threshold=0.4)),
    ):
        np.testing.assert_array_equal(labels == "fraud", script.predict_proba(X_TEST)[:, 0] >= cut)
    assert script.predict_proba(X_TEST)[:, 0].mean() == pytest.approx(chances.mean(), rel=0.05)


def test_an_export_with_the_right_labels_and_wrong_probabilities_fails(
    train, tmp_path, monkeypatch
):
    model, real = load_own(versions.resolve(train().model_uri)), catalogue.FORMATS["onnx"]

    def tilted(*arguments):
        labels, shares = real.run(*arguments)
        return labels, shares**0.9

    monkeypatch.setitem(catalogue.FORMATS, "onnx", replace(real, run=tilted))
    exported = catalogue.export(model, "onnx", tmp_path, X_TEST)
    assert exported.agreement == 1
    assert "probabilities" in exported.miss


def test_a_foreign_champion_is_judged_on_its_probabilities(client, train):
    champion = LogisticRegression().fit(X, Y)
    log_sklearn(champion, "risk")
    client.set_registered_model_alias("risk", "champion", 1)
    result = train(space="stump.yaml", metric="roc_auc", promote="champion")
    true_auc = roc_auc_score(FRAUD, champion.predict_proba(X_TEST)[:, 0])
    assert result.metrics["holder_test_roc_auc"] == pytest.approx(true_auc)
    assert result.metrics["lead_over_holder_high"] < 0
    assert "(95%: " in " ".join(result.lines)
    assert not result.details["promoted"]


def test_a_champion_without_probabilities_keeps_its_alias_unless_costs_judge(client, train):
    log_function(lambda rows: np.full(len(rows), "ok"), "risk", input_example=X.head())
    client.set_registered_model_alias("risk", "champion", 1)
    kept = train(metric="roc_auc", promote="champion")
    assert "gives no probabilities" in " ".join(kept.lines)
    assert not kept.details["promoted"]
    moved = train(metric="roc_auc", promote="champion", costs="fraud=9")
    assert moved.metrics["holder_test_cost"] == pytest.approx(9 * FRAUD.mean())
    assert moved.details["promoted"]


def test_after_an_outage_the_command_registers_no_model_that_missed_a_gate(
    client, train, monkeypatch
):
    def refuse(*arguments):
        raise MlflowException("the store is away")

    with monkeypatch.context() as patch, pytest.raises(JobError, match="not pass its") as failure:
        patch.setenv("EVOGROVE_STORE_PATIENCE", "0")
        patch.setattr(JobRun, "log_metrics", refuse)
        train(costs="fraud=9", max_cost=0.001, output="saved")
    command = shlex.split(str(failure.value).partition("with: evogrove ")[2])
    assert CliRunner().invoke(cli, command).exit_code == 0
    assert not client.search_model_versions()


def test_sigterm_moves_no_alias_and_resuming_takes_a_flag_at_its_default(
    client, train, monkeypatch
):
    send = GenerationStream.__call__

    def terminating(stream, generation):
        send(stream, generation)
        signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(GenerationStream, "__call__", terminating)
        stopped = train(metric="roc_auc", promote="champion", candidates=6)
    assert mlflow.pyfunc.load_model(stopped.model_uri).predict(X_TEST)[0] in ("ok", "fraud")
    assert not client.get_registered_model("risk").aliases
    arguments = ["autovoter", "--resume", stopped.run_id, "--metric", "f1_weighted"]
    assert CliRunner().invoke(cli, arguments).exit_code == 0
    champion = client.get_model_version_by_alias("risk", "champion")
    assert stored_settings(champion.run_id)[1]["metric"] == "f1_weighted"
