"""Finding and registering versions, in registries that differ from the tracking store."""

import mlflow
import pytest
from mlflow import MlflowClient

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from evogrove.registry import lineage, versions
from tests.jobs import all_runs, log_function


@pytest.mark.parametrize("latest", ["@latest", "@Latest", "/latest"])
def test_latest_is_the_newest_version_however_it_is_spelt(client, searched, latest):
    assert lineage.earlier_ensemble(f"models:/churn{latest}").reference.uri == "models:/churn/1"
    client.create_registered_model("empty")
    assert versions.is_vacant(f"models:/empty{latest}") and versions.is_vacant(f"models:/x{latest}")


@pytest.mark.parametrize("name", ["a model", "50% é;x", "who?", "a@b", "no#1"])
def test_a_versions_files_are_fetched_by_its_uri_if_a_uri_can_hold_its_name(client, tmp_path, name):
    logged = log_function(len)
    uri = versions.version_uri(versions.register(logged.model_uri, name, logged.run_id, {}, ""))
    reference = versions.resolve(uri)
    assert (versions.files_uri(uri, reference.version) == uri) == set("?@#").isdisjoint(name)
    assert (versions.download(reference, tmp_path / "copy") / "MLmodel").is_file()


def test_a_retry_finds_its_version_although_the_registry_changed_the_source(client, monkeypatch):
    """Databricks' workspace registry does."""
    create = MlflowClient.create_model_version
    monkeypatch.setattr(
        MlflowClient,
        "create_model_version",
        lambda self, name, source, **more: create(self, name, "dbfs:/copy", **more),
    )
    with mlflow.start_run() as run:
        uris = [mlflow.create_external_model(name).model_uri for name in "ab"]
    numbers = [versions.register(uri, "m", run.info.run_id, {}, "").version for uri in uris * 2]
    assert numbers == [1, 2, 1, 2]


def test_another_server_is_refused_before_the_search_if_it_cannot_reach_the_files(
    client, data, server, monkeypatch
):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"http://127.0.0.1:{server}")
    with pytest.raises(InputError, match=r"on another server.*Set MLFLOW_TRACKING_URI"):
        run_job("autovoter", data=data, model_name="unreachable")
    assert not all_runs(client)


def test_another_server_gets_the_location_of_a_model_in_cloud_storage(client, server, monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"http://127.0.0.1:{server}")
    experiment = client.create_experiment("cloud", "s3://models")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    run_id = client.create_run(experiment).info.run_id
    logged = client.create_logged_model(experiment, source_run_id=run_id)
    versions.check_names("in-the-cloud", "live")
    for _ in range(2):
        version = versions.register(logged.model_uri, "in-the-cloud", run_id, {}, "")
    assert (version.version, version.source) == ("1", logged.artifact_location)


def test_another_address_of_the_tracking_server_is_no_other_store(client, server, monkeypatch):
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
    mlflow.set_tracking_uri(f"http://127.0.0.1:{server}")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"http://127.0.0.1:{server}/")
    versions.check_names("same-store")
    logged = log_function(len)
    version = versions.register(logged.model_uri, "same-store", logged.run_id, {}, "")
    assert version.source == logged.model_uri
