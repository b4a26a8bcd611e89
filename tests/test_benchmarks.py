"""The benchmarks' harness, on sets that the tests make."""

import json
import sys
from argparse import Namespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from benchmarks import accuracy
from benchmarks.harness import openml
from benchmarks.harness.splits import make_split, suite
from benchmarks.harness.statistics import friedman, times_dominated, welch
from benchmarks.methods.extraction import simplified_tree
from tests.processes import forked


@pytest.fixture
def folder(tmp_path):
    X, y = load_iris(return_X_y=True, as_frame=True)
    X.assign(**{"class": y}).to_csv(tmp_path / "flowers.csv.gz", index=False)
    (tmp_path / "manifest.csv").write_text("name,suites,categorical\nflowers,autovoter,\n")
    return tmp_path


def test_a_chapter_resumes_and_logs_its_report(client, folder):
    command = [sys.executable, "-m", "benchmarks.thesis", 4, "--data", folder, "--results", folder]
    command += ["--folds", 1, "--budget", 2]
    with forked([*command, "--methods", "default.*", "--no-report"]) as chapter:
        assert chapter.wait() == 0
    [first] = (folder / "thesis_4.jsonl").read_text().splitlines()
    client.create_experiment("evogrove benchmarks", str(folder / "artifacts"))
    with forked(command) as chapter:
        assert chapter.wait() == 0
    kept, _ = (folder / "thesis_4.jsonl").read_text().splitlines()
    assert kept == first and "| flowers" in (folder / "thesis_4.md").read_text()
    [logged] = client.search_runs(
        client.get_experiment_by_name("evogrove benchmarks").experiment_id
    )
    assert logged.data.metrics["default_2s/f1"] == json.loads(first)["f1"] > 0.8


def test_the_accuracy_report_averages_the_rivals_over_their_splits(folder):
    figures = dict.fromkeys(["seconds", "fit_seconds", "scoring_seconds", "features"], 1.0)
    (folder / "practical").symlink_to(folder)
    results = [
        {"method": method, "dataset": "practical/flowers", "fold": fold, "loss": loss, **figures}
        for method, losses in (("evolve@30s", [1, 4]), ("autovoter@30s", [5, 5]), ("xgboost", [8]))
        for fold, loss in enumerate(losses)
    ]
    page = "\n".join(accuracy.report(pd.DataFrame(results), Namespace(data=folder)))
    over_splits, first_split = page.split("## All suites")
    assert "0.400" in over_splits and "0.125" in first_split and "## regression" not in page


@pytest.mark.filterwarnings("ignore:Invalid cache")  # scikit-learn, of the sets that are absent
def test_openml_sets_become_a_data_folder(tmp_path, openml_titanic, capsys):
    openml.fetch_folder(tmp_path, ["autovoter"], "titanic|vote|iris")
    assert suite(tmp_path, "autovoter") == ["titanic"]
    assert "Left out vote" in capsys.readouterr().err
    split = make_split(tmp_path, "titanic", 0)
    assert split.X_train.shape == (1047, 9) and len(split.categorical) == 4


def test_times_dominated_needs_a_gain_and_no_loss():
    fidelity = pd.DataFrame({"a": [90, 90, 90], "b": [80, 90, 95]})
    complexity = pd.DataFrame({"a": [3, 3, 3], "b": [3, 3, 9]})
    assert times_dominated(fidelity, complexity).to_dict() == {"a": 0, "b": 1}


def test_the_statistics_tell_a_lead_from_noise():
    noise = np.random.default_rng(0).normal(0, 0.01, (10, 3))
    scores = pd.DataFrame(noise + np.array([0.8, 0.7, 0.9]), columns=["ours", "worse", "better"])
    scores["alike"] = scores.ours.to_numpy()[::-1]
    results = scores.melt(var_name="method", value_name="f1").assign(dataset="set")
    assert welch(results, "ours").loc["set"].to_dict() == {"alike": 0, "better": -1, "worse": 1}
    assert float(friedman(scores, "ours").split()[3].rstrip(".")) < 0.001


def test_the_simplified_tree_drops_the_splits_that_fit_single_rows(folder):
    split = make_split(folder, "flowers", 0)
    codes = (split.y_train > 0).astype(int)
    codes[-1] = 0
    predicted, splits = simplified_tree.__wrapped__(split, codes)
    assert splits == 1 and (predicted == (split.y_test > 0)).all()
