import json
import os
import random
import shlex
import signal
import socket
import threading
import time
from contextlib import contextmanager, nullcontext, suppress

import mlflow
import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from evogrove import AutoVoter, InputError, SurrogateExplainer
from evogrove.components.errors import JobError
from evogrove.mlproject.cli import cli, run_job
from evogrove.mlproject.steps import search_job
from tests.jobs import QUICK_EXPLAIN, all_runs, search
from tests.processes import EVOGROVE, free_port, is_gone, started, tracking_server, wait_until
from tests.samples import QUICK_SPACE, customers_xy, slow_space


@contextmanager
def long_search(client, data, tmp_path):
    """A job that has sent part of its checkpoint; yields its process, its run and its fits' log."""
    log = tmp_path / "fits"
    (tmp_path / "space.yaml").write_text(yaml.dump(slow_space(log=str(log), seconds=0.1)))
    with started(
        [
            *EVOGROVE,
            "autovoter",
            "--data",
            data,
            "--space",
            "space.yaml",
            "--candidates",
            24,
            "--n-jobs",
            2,
            "--json",
        ]
    ) as job:
        run_id = wait_until(lambda: all_runs(client))[0].info.run_id
        wait_until(lambda: len(client.list_artifacts(run_id, "checkpoint")) > 2)
        yield job, run_id, log


def workers_are_gone(log):
    return all(is_gone(int(line.split()[0])) for line in log.read_text().splitlines())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_best_model_so_far(client, data, tmp_path, number):
    with long_search(client, data, tmp_path) as (job, run_id, log):
        os.killpg(job.pid, number)
        result = json.loads(job.communicate(timeout=120)[0])
        assert job.returncode == 0 and workers_are_gone(log)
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
        after and not set(before[:6]) & set(after) and result.details["stopped_by"] == "candidates"
    )
    assert client.get_run(run_id).info.status == "KILLED" and not client.list_artifacts(
        result.run_id, "checkpoint"
    )


class Relay:
    """A loopback port in front of the tracking server, which a test can cut and mend."""

    def __init__(self, target):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.target = target
        self.up = True
        self.links = []
        self.uri = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.up = False
        for link in self.links:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                if not self.up:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self.target))
                self.links += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    @staticmethod
    def _pass_on(source, sink):
        with suppress(OSError):
            while chunk := source.recv(65536):
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_RDWR)


def test_the_tracking_server_goes_away(client, data, tmp_path, monkeypatch):
    with tracking_server(client.tracking_uri) as port:
        relay = Relay(port)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", relay.uri)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        monkeypatch.setenv(
            "MLFLOW_EXPERIMENT_ID",
            mlflow.MlflowClient(relay.uri).create_experiment("through the server"),
        )
        monkeypatch.setenv("HOME", str(tmp_path))
        mlflow.set_tracking_uri(relay.uri)
        monkeypatch.setattr(
            search_job,
            "progress",
            lambda label: nullcontext(lambda event: event.index or relay.cut()),
        )

        mender = threading.Thread(
            target=lambda: (
                wait_until(lambda: not relay.up),
                time.sleep(4),
                setattr(relay, "up", True),
            )
        )
        mender.start()
        result = search(data, candidates=6, model_name="m")
        mender.join()
        assert {
            metric.step for metric in client.get_metric_history(result.run_id, "best_fitness")
        } == {0, 1}
        assert (
            client.get_run(result.run_id).info.status == "FINISHED"
            and result.model_uri == "models:/m/1"
        )

        monkeypatch.setenv("EVOGROVE_STORE_PATIENCE", "0")
        with pytest.raises(JobError, match="saved in") as failure:
            search(data, model_name="m")
        relay.up = True
        assert len(client.search_model_versions()) == 1
        done = CliRunner().invoke(
            cli, shlex.split(str(failure.value).partition("with: evogrove ")[2])
        )
        assert done.exit_code == 0 and "models:/m/2" in done.stdout
        explained = run_job("explain", model_uri="models:/m/2", **QUICK_EXPLAIN).metrics
        assert explained["test_fidelity"] > explained["baseline_majority_fidelity"]
        relay.listener.close()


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
    command = [*EVOGROVE, "autovoter", "--data", data, "--candidates", 1, "--model-name", "m"]
    with (
        started(command, MLFLOW_TRACKING_URI=uri) as first,
        started(command, MLFLOW_TRACKING_URI=uri) as second,
    ):
        assert (first.wait(200), second.wait(200)) == (0, 0)
    assert sorted(
        int(version.version) for version in mlflow.MlflowClient(uri, uri).search_model_versions()
    ) == [1, 2]


def test_autologging_and_an_open_run_are_left_alone(client, data):
    X, y = customers_xy()
    mlflow.sklearn.autolog()
    try:
        model = AutoVoter(space=QUICK_SPACE, generations=1).fit(X, y)
        SurrogateExplainer(model, generations=1, query_budget=100).fit(X)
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
