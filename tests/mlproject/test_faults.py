import json
import os
import random
import signal
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from evogrove import AutoVoter, InputError, SurrogateExplainer
from evogrove.components.base.errors import JobError
from evogrove.mlproject.cli import cli, run_job
from evogrove.tracking.run import open_run, stored_settings
from tests.jobs import all_runs, search
from tests.processes import EVOGROVE, forked, free_port, is_gone, wait_until
from tests.samples import QUICK_SPACE, customers_xy, slow_space


@contextmanager
def long_search(client, data, tmp_path):
    """A job that has sent part of its checkpoint; yields its process, its run and its fits' log."""
    log = tmp_path / "fits"
    (tmp_path / "space.yaml").write_text(yaml.dump(slow_space(log=str(log), seconds=0.15)))
    options = ["--space=space.yaml", "--candidates=24", "--cv=2", "--n-jobs=2", "--json"]
    command = [*EVOGROVE, "autovoter", "--data", data, *options]
    with (tmp_path / "stdout").open("w") as stdout, forked(command, stdout) as job:
        run_id = wait_until(lambda: all_runs(client))[0].info.run_id
        wait_until(lambda: len(client.list_artifacts(run_id, "checkpoint")) > 2)
        yield job, run_id, log


def workers_are_gone(log):
    return all(is_gone(int(line.split()[0])) for line in log.read_text().splitlines())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_best_model_so_far(client, data, tmp_path, number):
    with long_search(client, data, tmp_path) as (job, run_id, log):
        os.killpg(job.pid, number)
        assert job.wait() == 0 and workers_are_gone(log)
    result = json.loads((tmp_path / "stdout").read_text())
    assert (
        result["stopped_by"] == "interrupt"
        and result["metrics"]["test_f1_weighted"] > 0.7
        and result["model_uri"]
    )
    assert client.list_artifacts(run_id, "checkpoint")


def test_a_killed_search_resumes_without_its_finished_fits(client, data, tmp_path):
    with long_search(client, data, tmp_path) as (job, run_id, log):
        job.kill()
        wait_until(lambda: workers_are_gone(log))
    before = [line.partition(" ")[2] for line in log.read_text().splitlines()]
    result = run_job("autovoter", resume=run_id)
    after = [line.partition(" ")[2] for line in log.read_text().splitlines()[len(before) :]]
    assert (
        after and not set(before[:4]) & set(after) and result.details["stopped_by"] == "candidates"
    )
    assert client.get_run(run_id).info.status == "KILLED" and not client.list_artifacts(
        result.run_id, "checkpoint"
    )


@pytest.mark.parametrize("uri", ["http://127.0.0.1:{port}", "nonsense://store", "sqlite:///{data}"])
def test_a_wrong_tracking_uri_fails_before_the_search(client, data, uri):
    mlflow.set_tracking_uri(uri.format(port=free_port(), data=data))
    with pytest.raises(InputError, match="MLFLOW_TRACKING_URI"):
        search(data)


def test_failures_mark_the_run_and_register_nothing(client, data, tmp_path, monkeypatch):
    (tmp_path / "space.yaml").write_text("classifiers: {bad: {class: tests.samples.Failing}}")
    with pytest.raises(JobError, match="Every candidate failed"):
        search(data, space="space.yaml", model_name="m")
    monkeypatch.setenv(
        "MLFLOW_EXPERIMENT_ID", client.create_experiment("below a file", f"{data}/artifacts")
    )
    with pytest.raises(JobError, match="Cannot write artifacts"):
        search(data, model_name="m")
    assert [run.info.status for run in all_runs(client)] == [
        "FAILED"
    ] * 2 and not client.search_registered_models()


@pytest.mark.slow
def test_two_jobs_share_a_store_that_does_not_exist_yet(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uri = f"sqlite:///{tmp_path}/new.db"
    command = [*EVOGROVE, "autovoter", "--data", data, "--candidates=1", "--cv=2", "--model-name=m"]
    with (
        forked(command, MLFLOW_TRACKING_URI=uri) as first,
        forked(command, MLFLOW_TRACKING_URI=uri) as second,
    ):
        assert (first.wait(200), second.wait(200)) == (0, 0)
    assert sorted(
        int(version.version) for version in mlflow.MlflowClient(uri, uri).search_model_versions()
    ) == [1, 2]


def test_autologging_and_an_open_run_are_left_alone(client, data):
    X, y = customers_xy()
    mlflow.sklearn.autolog()
    try:
        model = AutoVoter(space=QUICK_SPACE, generations=1, random_state=0).fit(X, y)
        SurrogateExplainer(model, generations=1, query_budget=100, random_state=0).fit(X)
        assert not all_runs(client)
        with mlflow.start_run() as outer:
            mlflow.log_param("seed", "mine")
            state = random.getstate(), np.random.get_state()[1].tolist()
            result = search(data)
            assert mlflow.active_run() is outer and state == (
                random.getstate(),
                np.random.get_state()[1].tolist(),
            )
    finally:
        mlflow.sklearn.autolog(disable=True)
    assert len(all_runs(client)) == 2 and client.get_run(outer.info.run_id).data.params == {
        "seed": "mine"
    }
    assert client.get_run(result.run_id).data.tags["mlflow.parentRunId"] == outer.info.run_id


def test_a_later_job_clears_the_folders_of_a_killed_one(client, data, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with long_search(client, data, tmp_path) as (job, _, log):
        in_use = set(temporary.glob("evogrove-scratch-*"))
        run_job("watch", once=True)
        assert job.poll() is None and in_use and in_use <= set(temporary.iterdir())
        job.kill()
        wait_until(lambda: workers_are_gone(log))
    wait_until(lambda: run_job("watch", once=True) and not any(map(Path.exists, in_use)), 10)


@pytest.mark.parametrize(
    ("uri", "reason"),
    [
        ("http://127.0.0.1:{port}", "Cannot reach the model registry"),
        ("sqlite:///{data}/below-a-file.db", "Cannot reach the model registry"),
        ("nonsense://store", "Cannot reach the model registry"),
        ("uc:http://127.0.0.1:{port}", "Unity Catalog"),
    ],
)
def test_an_unusable_registry_is_refused_before_the_search(client, data, monkeypatch, uri, reason):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri.format(port=free_port(), data=data))
    for job, flags in (("autovoter", {"data": data, "model_name": "m"}), ("watch", {"once": True})):
        with pytest.raises(InputError, match=reason):
            run_job(job, **flags)
    assert not all_runs(client)


def test_a_server_without_logged_models_is_refused(client, data):
    class Version2(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            known = self.path.endswith("experiments/search")
            self.send_response(200 if known else 404)
            self.end_headers()
            self.wfile.write(b"{}" if known else b"<title>404 Not Found</title>")

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Version2) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mlflow.set_tracking_uri(f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(InputError, match="Upgrade it to MLflow 3"):
            search(data)
        server.shutdown()


@pytest.mark.parametrize("password", ["open-sesame", "se:same", "s%40me"])
@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg"])
def test_a_password_is_never_shown(client, monkeypatch, scheme, password):
    mlflow.set_tracking_uri(f"{scheme}://user:{password}@127.0.0.1:{free_port()}")
    done = CliRunner().invoke(cli, ["watch", "--once"])
    assert done.exit_code == 2 and "***@" in done.output and password not in done.output


def test_a_run_keeps_no_password(client):
    uri = "sftp://user:s3cret@127.0.0.1/rows.csv"
    with open_run("evaluate", f"evaluate on {uri}", {"data": uri}) as run:
        run.log_data("rows", uri, pd.DataFrame({"a": [1]}), "testing")
    stored = f"{client.get_run(run.id).to_dictionary()} {stored_settings(run.id)}"
    assert "s3cret" not in stored and stored.count("user:***@") >= 4
