import shlex
import signal

import mlflow
import pytest
from click.testing import CliRunner
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import JobError
from evogrove.mlproject.cli import cli, run_job
from evogrove.tracking.child_runs import ChildRuns
from evogrove.tracking.run import JobRun
from tests.jobs import all_runs, artifact

pytestmark = pytest.mark.slow


def tradeoff(data, **flags):
    quick = {"candidates": 2, "seeds": 1, "cv": 2, "n_jobs": 1, "model_name": "churn"}
    return run_job("tradeoff", data=data, **quick | flags)


def tagged(client):
    versions = client.search_model_versions()
    return [int(v.version) for v in versions if "evogrove.recommended" in v.tags]


def test_each_version_has_its_own_metrics_and_one_is_recommended(client, data):
    result = tradeoff(data, candidates=3, max_complexity=6, tolerance=0.2)
    metrics, aliases = result.metrics, client.get_registered_model("churn").aliases
    assert aliases["recommended"] == aliases[result.details["recommended"].replace("_", "-")]
    assert tagged(client) == [int(aliases["recommended"])]
    assert metrics["white_box_size"] <= 6 < metrics["non_white_box_size"]
    assert metrics["loss_low"] < metrics["loss"] < metrics["loss_high"]
    for side in ("white_box", "non_white_box"):
        version = client.get_model_version_by_alias("churn", side.replace("_", "-"))
        assert (version.tags["evogrove.box_type"] == "white") == (side == "white_box")
        shown = client.get_logged_model(version.source.removeprefix("models:/")).metrics
        own = {
            key.removeprefix(f"{side}_"): v for key, v in metrics.items() if key.startswith(side)
        }
        assert sorted((metric.key, metric.value) for metric in shown) == sorted(own.items())
        model = mlflow.pyfunc.load_model(result.details[f"{side}_uri"])
        assert model.predict(model.input_example)[0] in ("stay", "leave")
    children = {
        run.info.run_name.partition(" search")[0]: run.info
        for run in all_runs(client)
        if run.data.tags.get("mlflow.parentRunId") == result.run_id
    }
    assert set(children) >= {"white", "grey", "black", "autovoter"}
    assert {child.status for child in children.values()} == {"FINISHED"}
    assert len(client.get_metric_history(children["grey"].run_id, "trial_roc_auc")) >= 3
    assert "Ship the white box" in artifact(result.run_id, "report.html").read_text()


def test_too_few_rows_to_tell_recommend_nothing(client, data):
    result = tradeoff(data, candidates=3, max_complexity=6)
    assert "too few to tell which to ship" in result.page
    assert result.details["recommended"] is None and not tagged(client)
    assert "recommended" not in client.get_registered_model("churn").aliases


def test_an_interrupted_job_recommends_nothing_until_it_is_resumed(client, data, monkeypatch):
    tradeoff(data, candidates=1)
    before = client.get_registered_model("churn").aliases, tagged(client)
    with monkeypatch.context() as patch:
        stop = [lambda generation: signal.raise_signal(signal.SIGTERM)]
        patch.setattr(ChildRuns, "start", lambda self, name: stop)
        stopped = tradeoff(data, costs="leave=3", tolerance=0.9)
    assert stopped.details["recommended"] is None
    assert len(client.search_model_versions()) == 4
    assert (client.get_registered_model("churn").aliases, tagged(client)) == before

    resumed = run_job("tradeoff", resume=stopped.run_id)
    assert resumed.model_uri == f"models:/churn/{tagged(client)[0]}"
    assert tagged(client) in ([5], [6])
    assert "a row against" in resumed.details["verdict"]
    assert not client.list_artifacts(resumed.run_id, "checkpoint")


def test_after_an_outage_the_command_registers_no_rejected_white_box(client, data, monkeypatch):
    def refuse(*arguments):
        raise MlflowException("the store is away")

    with monkeypatch.context() as patch, pytest.raises(JobError, match="saved in") as failure:
        patch.setenv("EVOGROVE_STORE_PATIENCE", "0")
        patch.setattr(JobRun, "log_metrics", refuse)
        tradeoff(data, max_complexity=1, output="saved")
    command = shlex.split(str(failure.value).partition("with: evogrove ")[2])
    assert CliRunner().invoke(cli, command).exit_code == 0
    [version] = client.search_model_versions()
    assert version.tags["evogrove.box_type"] != "white"
