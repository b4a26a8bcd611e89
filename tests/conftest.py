import gc
import os
import shutil
import sqlite3

os.environ.update(ORT_DISABLE_TELEMETRY="1", MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1")
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import subprocess
import tempfile
from pathlib import Path

import mlflow
import pytest
import sqlalchemy
from hypothesis import settings

from evogrove.components.base import validation
from evogrove.mlproject import watch_worker
from tests.jobs import search
from tests.processes import Forked, free_port, replace_popen, tracking_server
from tests.samples import customers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = set(getattr(item, "fixturenames", ()))
        if fixtures & {"empty_database", "browser"}:
            item.add_marker("slow")
        if fixtures & {"server", "browser"}:  # one worker runs these, so each starts only once
            item.add_marker(pytest.mark.xdist_group("server and browser"))


def pytest_collection_finish():
    # The garbage collector need not walk the imported libraries again and again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Fails a search without a seed, in a test, its fixtures or a doctest."""
    draw_seed = validation.draw_seed

    def draw_given_seed(random_state):
        if random_state is None:
            pytest.fail("This search has no seed. Pass random_state, or mark the test `unseeded`.")
        return draw_seed(random_state)

    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("unseeded"):
            patch.setattr(validation, "draw_seed", draw_given_seed)
        return (yield)


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
def do_not_wait_for_the_disk(connection, record):
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


def use_store(database, patch):
    """Makes this process and its children track in a SQLite file. Returns a client of it."""
    patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    mlflow.set_tracking_uri(f"sqlite:///{database}")
    return mlflow.MlflowClient()


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Creating MLflow's tables takes seconds, so each test copies these."""
    path = tmp_path_factory.mktemp("template") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_registered_models()
    return path


@pytest.fixture(scope="session")
def searched_store(empty_database, tmp_path_factory):
    """A store after one search of `customers()`: its folder, and the search's result."""
    folder = tmp_path_factory.mktemp("searched")
    customers().to_csv(folder / "customers.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        client = use_store(shutil.copy(empty_database, folder), patch)
        patch.chdir(folder)
        experiment = client.create_experiment("searched", str(folder / "artifacts"))
        patch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
        result = search(str(folder / "customers.csv"), model_name="churn")
        mlflow.set_tracking_uri(None)
    return folder, result


@pytest.fixture
def searched(searched_store, client):
    """The result of a search of `customers()`, which is in `client`'s store as churn version 1."""
    folder, result = searched_store
    files = set(folder.rglob("*"))
    yield result
    # The tests share the artifacts, so what this one has attached must go.
    for added in sorted(set(folder.rglob("*")) - files, reverse=True):
        added.rmdir() if added.is_dir() else added.unlink()


@pytest.fixture
def client(empty_database, tmp_path, monkeypatch, request):
    """A fresh SQLite store, which this process and its children use.

    Rendering is a third of a small job, so charts are built but saved as blank pictures, unless
    the test uses `browser` or is marked `charts`.
    """
    database = empty_database
    if "searched" in request.fixturenames:
        database = request.getfixturevalue("searched_store")[0] / "mlflow.db"
    if "browser" not in request.fixturenames and not request.node.get_closest_marker("charts"):
        monkeypatch.setattr(
            "matplotlib.figure.Figure.savefig", lambda self, file, **_: file.write("<svg></svg>")
        )
    monkeypatch.chdir(tmp_path)
    client = use_store(shutil.copy(database, tmp_path), monkeypatch)
    experiment = client.create_experiment("test", str(tmp_path / "artifacts"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    yield client
    mlflow.set_tracking_uri(None)


@pytest.fixture(scope="session")
def server(empty_database, tmp_path_factory):
    """The port of a real tracking server. Tests share its store, so they need unique names."""
    folder = tmp_path_factory.mktemp("server")
    with tracking_server(f"sqlite:///{shutil.copy(empty_database, folder)}") as port:
        yield port


@pytest.fixture
def forked_explanations(monkeypatch):
    """`watch` forks its child processes, which then have no libraries to import."""
    replace_popen(monkeypatch, watch_worker, Forked.like_popen)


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


@pytest.fixture(scope="session")
def postgres():
    """The URL of a server on loopback."""
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not initdb:
        pytest.skip("needs PostgreSQL")
    owner = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # it refuses root

    def call(program, *arguments):
        command = [Path(initdb).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=120, **owner)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        call("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8")
        call("pg_ctl", "start", "-o", f"-h 127.0.0.1 -p {(port := free_port())} -k '' -F")
        yield f"postgresql+psycopg://test@127.0.0.1:{port}/postgres"
        call("pg_ctl", "stop", "--mode=immediate")
