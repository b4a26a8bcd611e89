import os
import shutil

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"
)

import mlflow
import pytest
from hypothesis import settings

from tests.samples import customers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"empty_database", "browser"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Creating MLflow's tables takes seconds, so each test copies these."""
    path = tmp_path_factory.mktemp("template") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_registered_models()
    return path


@pytest.fixture
def client(empty_database, tmp_path, monkeypatch):
    """A fresh SQLite store, which this process and its children use."""
    uri = f"sqlite:///{shutil.copy(empty_database, tmp_path)}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    mlflow.set_tracking_uri(uri)
    client = mlflow.MlflowClient()
    experiment = client.create_experiment("test", str(tmp_path / "artifacts"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    yield client
    mlflow.set_tracking_uri(None)


@pytest.fixture
def data(tmp_path):
    customers().to_csv(tmp_path / "customers.csv", index=False)
    return str(tmp_path / "customers.csv")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def openml_titanic(monkeypatch, tmp_path):
    """OpenML answers as scikit-learn recorded it for its own tests, and has only this set."""
    from sklearn.datasets.tests.test_openml import _monkey_patch_webbased_functions

    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "downloads"))
    _monkey_patch_webbased_functions(monkeypatch, data_id := 40945, gzip_response=True)
    return data_id
