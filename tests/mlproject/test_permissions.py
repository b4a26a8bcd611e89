"""`watch` as a user with few rights, on a server with MLflow's own authentication."""

import secrets
from contextlib import nullcontext

import mlflow
import numpy as np
import pytest
from mlflow.server.auth.client import AuthServiceClient

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from tests.jobs import QUICK_EXPLAIN, artifact, explanation_tags, log_function
from tests.processes import tracking_server

SETTINGS = """[mlflow]
default_permission = READ
database_uri = sqlite:///{folder}/users.db
admin_username = admin
admin_password = {password}
auth_cache_ttl_seconds = 600
"""


@pytest.mark.usefixtures("forked_explanations")
def test_a_watcher_does_what_its_rights_allow(client, data, tmp_path, monkeypatch, capsys):
    password = secrets.token_hex(8)
    (tmp_path / "auth.ini").write_text(SETTINGS.format(folder=tmp_path, password=password))
    with tracking_server(
        client.tracking_uri,
        "--app-name=basic-auth",
        f"--artifacts-destination={tmp_path / 'served'}",
        MLFLOW_AUTH_CONFIG_PATH=str(tmp_path / "auth.ini"),
        MLFLOW_FLASK_SERVER_SECRET_KEY=secrets.token_hex(16),
    ) as port:
        mlflow.set_tracking_uri(uri := f"http://127.0.0.1:{port}")
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)

        def as_user(name, experiment="0"):
            monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", name)
            monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
            return nullcontext(mlflow.MlflowClient())

        with as_user("admin") as admin:
            theirs, own = (admin.create_experiment(name) for name in ("training", "explaining"))
        with as_user("admin", theirs) as admin:
            for name in ("closed", "open"):
                log_function(lambda rows: np.where(rows.age > 40, "old", "young"), name)
                admin.set_registered_model_tag(name, "evogrove.data", data)
            admin.create_registered_model("open-surrogate")
            (users := AuthServiceClient(uri)).create_user("watcher", password)
            users.grant_user_permission("watcher", "experiment", own, "EDIT")
            users.grant_user_permission("watcher", "registered_model", "open", "EDIT")
        with as_user("stranger"), pytest.raises(InputError, match="MLFLOW_TRACKING_PASSWORD"):
            run_job("watch", once=True)
        with as_user("watcher", theirs), pytest.raises(InputError, match="may write to"):
            run_job("watch", once=True, name_pattern="open", **QUICK_EXPLAIN)
        with as_user("watcher", own) as watcher:
            counts = run_job("watch", once=True, **QUICK_EXPLAIN).metrics
            assert (counts["failed"], counts["explained"]) == (1, 1)
            assert "models:/closed/1: failed: it cannot be tagged" in capsys.readouterr().err
            tags = explanation_tags(watcher, "open")
            assert tags["status"] == "done" and not tags["claim"] and not tags.get("attempts")
            assert "age" in artifact(tags["run_id"], "rules.txt").read_text()
            assert tags["run_id"] in watcher.get_model_version("open", 1).description
            assert not run_job("watch", once=True, name_pattern="open").metrics["explained"]
