"""Stores and registries that page their answers, refuse, or lack a feature."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from evogrove.registry import versions
from evogrove.registry.watcher import leases
from evogrove.tracking import history
from evogrove.tracking.store import patiently, store_errors
from tests.jobs import all_runs, log_function, use_pages_of_one


@contextmanager
def replying(reply):
    """Yields the address of a server whose `reply` gives a status and a body for a path."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = reply(self.path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST = do_PUT = answer

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def links(client, uri):
    model = client.get_logged_model(versions.resolve(uri).model_id)
    return json.loads(model.tags["mlflow.modelVersions"])


def test_a_logged_model_lists_its_versions_as_if_mlflow_had_registered_them(client, searched):
    assert links(client, "models:/churn/1") == [{"name": "churn", "version": 1}]
    logged = log_function(len, "by-mlflow")
    for _ in range(2):  # as after an outage
        versions.register(logged.model_uri, "by-us", logged.run_id, {}, "")
    theirs, ours = links(client, "models:/by-us/1")
    assert ours == theirs | {"name": "by-us"}


def test_searches_read_every_page(client, monkeypatch):
    tags = {history.KEY_TAG: history.key_of("m"), history.DATA_TAG: "rows", "evogrove.claim": "t"}
    unfinished = []
    for name in "abc":
        experiment = client.create_experiment(name)
        client.set_terminated(client.create_run(experiment, tags=tags).info.run_id)
        unfinished.append(client.create_run(experiment, tags=tags).info.run_id)
    for name in ("a", "zebra"):
        log_function(len, name)
    use_pages_of_one(monkeypatch)
    assert len(client.search_experiments()) == 1
    assert len(history.earlier_evaluations("m")) == 3
    leases.end_runs("t", "KILLED")
    assert {client.get_run(run).info.status for run in unfinished} == {"KILLED"}
    with pytest.raises(InputError, match="models:/zebra/1"):
        versions.resolve("models:/zebras/1")


@pytest.mark.parametrize("action", ["log_artifact", "list_artifacts"])
@pytest.mark.parametrize(
    ("status", "code", "retried"),
    [
        (403, "AccessDenied", False),
        (400, "ExpiredToken", False),
        (404, "NoSuchBucket", False),
        (400, "RequestTimeout", True),
        (503, "SlowDown", True),
    ],
)
def test_only_s3s_passing_troubles_are_retried(
    client, data, monkeypatch, action, status, code, retried
):
    pytest.importorskip("boto3")
    error = f"<Error><Code>{code}</Code><Message>No.</Message></Error>"
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(variable, "testing")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("EVOGROVE_STORE_PATIENCE", "60")
    monkeypatch.setattr("evogrove.tracking.store.time.sleep", lambda seconds: None)
    run_id = client.create_run(client.create_experiment("s3", "s3://models")).info.run_id
    attempts = []

    def attempt():
        attempts.append(action)
        if len(attempts) == 1:
            getattr(client, action)(run_id, data if action == "log_artifact" else "folder")

    with replying(lambda path: (status, error)) as address:
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", address)
        try:
            patiently(attempt, run_id)
        except store_errors():
            assert not retried
    assert len(attempts) == 1 + retried


@pytest.mark.parametrize("registry", ["databricks", "without the endpoint"])
def test_a_registry_without_aliases_is_refused_before_the_search(
    client, data, monkeypatch, registry
):
    with replying(lambda path: (404, "Not Found") if "alias" in path else (200, "{}")) as address:
        monkeypatch.setenv("DATABRICKS_HOST", address)
        monkeypatch.setenv("DATABRICKS_TOKEN", "testing")
        monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry if registry == "databricks" else address)
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment("cloud", "s3://models"))
        promoting = {"data": data, "model_name": "m", "promote": "live"}
        for job, flags, flag in (
            ("autovoter", promoting, "--promote"),
            ("evolve", promoting, "--promote"),
            ("main", promoting, "--promote"),
            ("tradeoff", {"data": data, "model_name": "m"}, "--model-name"),
            ("watch", {"once": True, "alias": "live"}, "--alias"),
        ):
            with pytest.raises(InputError, match=f"has no aliases.* Leave out {flag}"):
                run_job(job, **flags)
        versions.check_names("m")
    assert not all_runs(client)
