import json
import os
import shutil
import sys
import time
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.data.delta_dataset_source import DeltaDatasetSource
from mlflow.data.spark_dataset_source import SparkDatasetSource

from evogrove.components.base.setting_names import flag_name
from evogrove.mlproject import watch_worker
from evogrove.mlproject.cli import run_job
from evogrove.mlproject.jobs import watch as watch_job
from evogrove.registry import versions
from evogrove.registry.explanations import attachment
from tests.jobs import (
    QUICK_EXPLAIN,
    all_runs,
    artifact,
    explain,
    explanation_tags,
    log_function,
    use_pages_of_one,
)
from tests.processes import EVOGROVE, Forked, forked, is_gone, replace_popen, wait_until

pytestmark = pytest.mark.usefixtures("forked_explanations")
WATCH = [
    *EVOGROVE,
    "watch",
    *(f"{flag_name(name)}={value}" for name, value in QUICK_EXPLAIN.items()),
]


def watch(**flags):
    return {
        name: count
        for name, count in run_job("watch", once=True, **QUICK_EXPLAIN | flags).metrics.items()
        if count
    }


def older_than(age):
    return lambda rows: np.where(rows.age > age, "old", "young")


def register(client, name, function, data):
    log_function(function, name)
    client.set_registered_model_tag(name, "evogrove.data", data)


def model_files(name):
    folder = Path(mlflow.artifacts.download_artifacts(f"models:/{name}/1"))
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def assert_consistent(client, name):
    tags, files = explanation_tags(client, name), model_files(name)
    summary = json.loads(files["explanation/explanation.json"])
    assert (tags["status"], tags["run_id"], float(tags["fidelity"])) == (
        "done",
        summary["run_id"],
        summary["fidelity"],
    )
    assert (
        files["explanation/tree.json"] == artifact(tags["run_id"], "tree.json").read_bytes()
        and "claim" not in tags
    )


def test_a_pass_explains_what_it_can_and_the_next_does_nothing(client, data, monkeypatch):
    use_pages_of_one(monkeypatch)
    register(client, "crashes", lambda rows: os._exit(7), data)
    log_function(older_than(40), "good")
    client.update_model_version("good", 1, "Our model.\n")
    client.set_model_version_tag("good", 1, "team", "risk")
    before = model_files("good")
    assert (
        watch(name_pattern="g*", max_attempts=1)
        == watch(name_pattern="g*", max_attempts=1)
        == {"needs_data": 1}
    )
    assert "evogrove.data" in explanation_tags(client, "good")[
        "reason"
    ] and "attempts" not in explanation_tags(client, "good")

    client.set_model_version_tag("good", 1, "evogrove.data", data)
    assert watch(alias="nobody") == {} and watch(max_attempts=1) == {"explained": 1, "failed": 1}
    assert "exit code 7" in explanation_tags(client, "crashes")[
        "reason"
    ] and "reason" not in explanation_tags(client, "good")
    assert_consistent(client, "good")
    version = client.get_model_version("good", 1)
    assert (
        before.items() <= model_files("good").items()
        and version.tags["team"] == "risk"
        and version.description.startswith("Our model.\n")
    )

    runs = len(all_runs(client))
    assert watch(max_attempts=1) == {} and len(all_runs(client)) == runs
    client.set_registered_model_alias("good", "live", 1)
    assert (
        watch(force=True, alias="live") == {"explained": 1}
        and client.get_model_version("good", 1).description.count("Explanation") == 1
    )


def test_a_model_that_hangs_is_killed(client, data, tmp_path, monkeypatch):
    marker = tmp_path / "hanging"

    def hang(rows):
        marker.write_text(str(os.getpid()))
        time.sleep(600)

    def start_and_await_the_hang(command, **options):
        """However slow the machine is, the watcher looks at its clock only once the model hangs."""
        child = Forked.like_popen(command, **options)
        wait_until(lambda: marker.exists() and marker.read_text())
        return child

    replace_popen(monkeypatch, watch_worker, start_and_await_the_hang)
    register(client, "hangs", hang, data)
    assert watch(model_time_limit=1) == {"failed": 1}
    assert is_gone(int(marker.read_text()))
    assert (
        "time limit" in explanation_tags(client, "hangs")["reason"]
        and explanation_tags(client, "hangs")["attempts"] == "1"
    )


def test_after_a_kill_two_watchers_finish_the_work_once(client, data, tmp_path):
    marker = tmp_path / "stuck"

    def stuck_once(rows):
        if len(rows) == 500 and not marker.exists():
            marker.write_text(str(os.getpid()))
            time.sleep(600)
        return np.where(rows.age > 40, "old", "young")

    register(client, "m", stuck_once, data)
    with forked(WATCH) as watcher:
        child = int(wait_until(lambda: marker.exists() and marker.read_text()))
        watcher.kill()
        wait_until(lambda: is_gone(child))
    assert explanation_tags(client, "m")["status"] == "running"
    with forked([*WATCH, "--once"]) as first, forked([*WATCH, "--once", "true"]) as second:
        assert (first.wait(200), second.wait(200)) == (0, 0)
    assert_consistent(client, "m")
    assert sorted(
        run.info.status for run in all_runs(client) if "evogrove.job" in run.data.tags
    ) == ["FINISHED", "KILLED"]


def test_overlapping_writers_end_up_agreeing(client, data, monkeypatch):
    register(client, "m", lambda rows: rows.age // 10, data)
    first, second = (explain("models:/m/1", max_complexity=size).run_id for size in (1, 3))
    reference = versions.resolve("models:/m/1")
    copy = attachment._copy_files

    def overtaken(reference, run_id):
        monkeypatch.setattr(attachment, "_copy_files", copy)
        attachment.attach(reference, second)
        copy(reference, run_id)

    monkeypatch.setattr(attachment, "_copy_files", overtaken)
    attachment.attach(reference, first)
    assert_consistent(client, "m")


def test_a_new_version_is_compared_with_the_last_explained_one(client, data):
    register(client, "m", older_than(40), data)
    register(client, "m", older_than(60), data)
    assert "previous_version_agreement" not in explain("models:/m/1").metrics
    result = explain("models:/m/2")
    young, old = pd.read_csv(artifact(result.run_id, "agreement.csv")).agreement
    assert young < result.metrics["previous_version_agreement"] < old == 1


@pytest.mark.parametrize(
    ("leave", "reason"),
    [(sys.exit, "sys.exit(0)"), (os._exit, "exit code 0")],
    ids=["sys.exit", "os._exit"],
)
def test_a_model_that_ends_its_process_with_0_has_failed(client, data, leave, reason):
    register(client, "quits", lambda rows: leave(0), data)
    assert watch(max_attempts=1) == {"failed": 1}
    assert reason in explanation_tags(client, "quits")["reason"] and watch(max_attempts=1) == {}


def test_versions_that_need_data_are_looked_at_again_only_after_a_change(
    client, data, tmp_path, monkeypatch
):
    rows = pd.read_csv(data)
    for name, source in (
        ("delta", DeltaDatasetSource(delta_table_name="db.rows")),
        ("spark", SparkDatasetSource(table_name="db.rows")),
    ):
        run_id = log_function(older_than(40), name).run_id
        with mlflow.start_run(run_id):
            mlflow.log_input(mlflow.data.from_pandas(rows, source=source), "training")
    register(client, "waits", older_than(40), str(late := tmp_path / "late.csv"))
    visited, resolve = [], versions.resolve
    monkeypatch.setattr(versions, "resolve", lambda uri: visited.append(uri) or resolve(uri))
    assert watch() == watch() == {"needs_data": 3} and len(visited) == 3

    monkeypatch.setattr(watch_job, "_explain", lambda *arguments: "done")
    shutil.copy(data, late)
    assert watch() == {"needs_data": 2, "explained": 1}
    with mlflow.start_run(run_id):
        mlflow.log_input(mlflow.data.from_pandas(rows.head(50), source=data), "training")
    assert watch(name_pattern="spark") == {"explained": 1}
    (tmp_path / "map.yaml").write_text(f"del*: {data}")
    assert watch(name_pattern="delta", data_map="map.yaml") == {"explained": 1}
