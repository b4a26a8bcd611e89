"""Whatever goes away while a job runs, its model is not lost."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
import uuid
from contextlib import nullcontext
from pathlib import Path

import mlflow
import pytest
from click.testing import CliRunner

from evogrove.components.base.errors import JobError
from evogrove.mlproject.cli import cli, run_job
from evogrove.mlproject.jobs import training as search_job
from evogrove.mlproject.steps import delivery
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from evogrove.registry.explanations.reference_rows import has_reference_rows
from tests.jobs import explain, search
from tests.processes import EVOGROVE, forked, free_port, wait_until
from tests.relay import Relay
from tests.samples import customers_xy


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def relay(server, client, name, tmp_path, monkeypatch):
    with Relay(server) as relay:
        mlflow.set_tracking_uri(relay.uri)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", relay.uri)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        experiment = mlflow.create_experiment(name, str(tmp_path / "artifacts"))
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
        yield relay


def during_the_search(monkeypatch, action):
    def progress(label):
        return nullcontext(lambda event: event.index or action())

    monkeypatch.setattr(search_job, "progress", progress)


def once(pattern, action):
    seen = []

    def hook(chunk):
        if not seen and re.search(pattern, chunk, re.DOTALL):
            seen.append(action())

    return hook, seen


def rescued():
    return list(Path.home().glob("evogrove-rescued/*/model/MLmodel"))


def is_whole(folder):
    X, y = customers_xy()
    return (load_own(versions.resolve(str(folder))).predict(X) == y).mean() > 0.7


def run_the_remedy(message):
    done = CliRunner().invoke(cli, shlex.split(message.partition("with: evogrove ")[2]))
    assert done.exit_code == 0, done.output
    return done.stdout


def test_metrics_catch_up_after_an_outage_in_the_search(relay, data, name, monkeypatch):
    log_batch, refused = mlflow.MlflowClient.log_batch, []

    def mend_after_a_refusal(*arguments, **options):
        try:
            return log_batch(*arguments, **options)
        except mlflow.MlflowException:
            refused.append(options)
            relay.mend()
            raise

    monkeypatch.setattr(mlflow.MlflowClient, "log_batch", mend_after_a_refusal)
    during_the_search(monkeypatch, relay.cut)
    result = search(data, candidates=6, model_name=name)
    assert "best_fitness" in {metric.key for metric in refused[0]["metrics"]}
    client = mlflow.MlflowClient()
    assert {m.step for m in client.get_metric_history(result.run_id, "best_fitness")} == {0, 1}
    assert client.get_run(result.run_id).info.status == "FINISHED"
    assert result.model_uri == f"models:/{name}/1"
    assert not rescued()


@pytest.mark.parametrize(
    ("side", "moment"),
    [("on_request", rb"PATCH \S*logged-models"), ("on_reply", rb'"model_version"')],
    ids=["while the model is logged", "before the registry's answer arrives"],
)
def test_an_outage_in_the_delivery_is_waited_out(relay, data, name, side, moment):
    hook, seen = once(moment, lambda: relay.cut(0.5))
    setattr(relay, side, hook)
    result = search(data, model_name=name, promote="live")
    assert seen and result.details["promoted"]
    [version] = mlflow.MlflowClient().search_model_versions(f"name = '{name}'")
    assert is_whole(versions.version_uri(version))


def test_a_lasting_outage_leaves_the_model_and_a_command(relay, data, name, monkeypatch):
    during_the_search(monkeypatch, relay.cut)
    monkeypatch.setenv("EVOGROVE_STORE_PATIENCE", "0")
    with pytest.raises(JobError, match="saved in") as failure:
        search(data, model_name=name)
    relay.mend()
    assert f"models:/{name}/1" in run_the_remedy(str(failure.value))
    explained = explain(f"models:/{name}/1").metrics
    assert explained["test_fidelity"] > explained["baseline_majority_fidelity"]


def test_a_silent_server_is_announced_and_ctrl_c_ends_the_wait(relay, data, monkeypatch, capsys):
    during_the_search(monkeypatch, lambda: setattr(relay, "deaf", True))
    monkeypatch.setattr(delivery, "_SILENT_SECONDS", 0.5)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "100")
    say, pressed = delivery.say, []

    def pressing_ctrl_c(text):
        say(text)
        if text.startswith("Waiting for"):
            pressed.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(delivery, "say", pressing_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        search(data)
    assert time.monotonic() - pressed[0] < 10
    [saved] = rescued()
    assert is_whole(saved.parent) and f"--model-uri {saved.parent}" in capsys.readouterr().err


def test_a_job_that_is_killed_while_it_delivers_leaves_its_model(relay, data):
    relay.on_request, seen = once(rb"logged-models HTTP", lambda: setattr(relay, "deaf", True))
    with forked([*EVOGROVE, "autovoter", "--data", data, "--candidates", 2, "--cv", 2]):
        wait_until(lambda: seen)
    [saved] = rescued()
    assert is_whole(saved.parent) and (saved.parents[1] / "report.html").exists()


def test_an_s3_store_that_goes_away(client, data, monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    port = free_port()
    s3 = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    s3.start()
    with Relay(port) as relay:
        for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(variable, "testing")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", relay.uri)
        monkeypatch.setenv("EVOGROVE_STORE_PATIENCE", "0")
        boto3.client("s3", "us-east-1", endpoint_url=relay.uri).create_bucket(Bucket="models")
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment("s3", "s3://models"))
        during_the_search(monkeypatch, relay.cut)
        with pytest.raises(JobError, match="saved in") as failure:
            search(data, model_name="m")
        assert len(str(failure.value)) < 900
        with pytest.raises(JobError, match="Cannot write artifacts to s3://models"):
            search(data)
        relay.mend()
        assert "models:/m/1" in run_the_remedy(str(failure.value))
    s3.stop()


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16k", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield folder
    subprocess.run(["umount", folder], check=True)


def test_a_full_disk_gets_no_part_of_a_file_and_loses_nothing(client, data, small_disk):
    with pytest.raises(JobError, match=f"Cannot write {small_disk}: No space.* logged in run"):
        search(data, model_name="m", output=str(small_disk))
    assert is_whole("models:/m/1") and not list(small_disk.iterdir())
    earlier = small_disk / "scored.csv"
    customers_xy(rows=2)[0].to_csv("few.csv", index=False)
    run_job("predict", model_uri="models:/m/1", data="few.csv", output=str(earlier))
    before = {file: file.read_bytes() for file in small_disk.iterdir()}
    with pytest.raises(JobError, match=f"Cannot write {earlier}: No space"):
        run_job(
            "predict", model_uri="models:/m/1", data=data, output=str(earlier), probabilities=True
        )
    assert {file: file.read_bytes() for file in small_disk.iterdir()} == before


def test_a_crash_after_the_search_leaves_the_model(client, data, monkeypatch):
    monkeypatch.setattr(search_job, "assess", lambda *arguments: 1 / 0)
    done = CliRunner().invoke(
        cli, ["autovoter", "--data", data, "--candidates=2", "--model-name=m"]
    )
    assert done.exit_code == 1 and is_whole(rescued()[0].parent)
    assert "--model-uri" in done.stderr and "--model-name" not in done.stderr  # no gate was judged


def logged_by_hand(folder):
    return run_job("export", model_uri=f"{folder}/model", format="mlflow")


def test_a_saved_model_is_still_judged_as_it_was_searched(client, data):
    search(data, metric="balanced_accuracy", output="saved")
    judged = run_job("evaluate", model_uri=logged_by_hand("saved").model_uri, data=data)
    assert "test_balanced_accuracy_low" in judged.metrics


def test_an_earlier_jobs_rows_are_not_logged_with_a_saved_model(client, data):
    for rows, kept in ((50, True), (0, False)):
        search(data, reference_rows=rows, output="saved")
        assert has_reference_rows(logged_by_hand("saved").run_id) == kept


def test_a_saved_model_is_found_by_a_file_uri(client, data):
    search(data, output="my models")
    uri = Path("my models/model").absolute().as_uri()
    client.create_registered_model("by-file")
    client.create_model_version("by-file", uri)
    assert is_whole(uri) and is_whole("models:/by-file/1")
