"""The Python functions, config files and summary.md."""

import html
from collections import Counter
from pathlib import Path

import mlflow
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.ensemble import RandomForestClassifier

import evogrove
from evogrove import AutoVoter, InputError
from evogrove.components.tables import inference
from evogrove.mlproject.cli import cli, run_job
from evogrove.tracking.reports.report import Report
from tests.jobs import QUICK_EXPLAIN, artifact, search
from tests.samples import QUICK_SPACE, awkward_table, customers, customers_xy

QUICK = {"candidates": 1, "cv": 2, "scheduler": "synchronous", "space": QUICK_SPACE[:1]}


def test_a_frame_goes_from_training_to_a_verdict(client):
    trained = evogrove.train(
        customers(2000), costs={"leave": 2}, drop=["active"], stability_runs=0, **QUICK
    )
    assert trained.model_uri == "models:/frame/1"
    assert html.escape(trained.page) in trained._repr_html_()
    assert trained.model.predict(customers(5, seed=1)).shape == (5,)
    new = customers(2000, seed=1)
    by_result, by_model = (evogrove.evaluate(each, new) for each in (trained, trained.model))
    assert by_result.metrics["test_cost"] == by_model.metrics["test_cost"]
    assert by_result.details["verdict"] == by_model.details["verdict"] != "worse"
    assert by_result.metrics["drifted_columns"] == 0


def test_main_does_each_thing_once(client, monkeypatch):
    calls = Counter()

    def count(owner, name, key=lambda *arguments, **options: None):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            calls[name, key(*arguments, **options)] += 1
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    count(Report, "html")
    count(inference, "_Rules")  # it is made once for each schema
    count(mlflow.MlflowClient, "log_artifact", lambda client, run, file, *_: (run, file))
    count(mlflow.artifacts, "download_artifacts", lambda uri=None, **_: str(uri)[:7])
    evogrove.train(customers(), promote="champion", **QUICK_EXPLAIN | QUICK)
    assert calls["html", None] == calls["_Rules", None] == 1
    assert not calls["download_artifacts", "models:"]
    uploads = {key: n for (name, key), n in calls.items() if name == "log_artifact"}
    assert {Path(file).name for (_, file), n in uploads.items() if n > 1} <= {"settings.json"}


def test_any_model_in_memory_is_explained_and_evaluated(client):
    X, y = customers_xy()
    X = X[["age", "active"]]
    forest = RandomForestClassifier(10, max_depth=3, random_state=0).fit(X, y)
    explained = evogrove.explain(forest, pl.from_pandas(X), **QUICK_EXPLAIN)
    assert (explained.model.predict(X) == forest.predict(X)).mean() > 0.9
    judged = evogrove.evaluate(forest, X.assign(y=y), target="y", against=explained)
    assert judged.metrics["test_accuracy"] == pytest.approx(forest.score(X, y))
    assert judged.metrics["agreement"] > 0.9


def test_a_message_names_a_setting_as_its_caller_does(client):
    with pytest.raises(InputError, match=r"Pass `max_error`.*`metric='r2'`"):
        evogrove.train("sklearn:diabetes", min_score=0.5)
    with pytest.raises(InputError, match=r"Pass --max-error.*--metric r2"):
        run_job("main", data="sklearn:diabetes", min_score=0.5)
    with pytest.raises(InputError, match="Did you mean 'time_budget'"):
        evogrove.train(customers(), timebudget=1)


def test_a_search_has_feature_importances():
    X, y = customers_xy()
    X = X.assign(constant=1, noise=X.age.sample(frac=1, random_state=0).to_numpy())
    model = AutoVoter(random_state=0, **QUICK).fit(X, y)
    importances = dict(zip(X, model.feature_importances_, strict=True))
    assert sum(importances.values()) == pytest.approx(1) and importances["constant"] == 0
    assert max(importances, key=importances.get) == "age" and importances["noise"] < 0.1


CONFIG = """
target: outcome
model-name: churn
positive_class: yes
drop: [active]
seed: 3
main:
  candidates: 1
  cv: 2
  stability_runs: 0
  costs: {yes: 3}
  seed: 4
predict:
  probabilities: true
"""


def test_one_config_file_serves_every_job(client):
    customers(classes=("no", "yes")).to_csv("rows.csv", index=False)
    Path("churn.yaml").write_text(CONFIG)
    shared = {"config": "churn.yaml", "data": "rows.csv"}
    trained = run_job("main", cv=3, **shared)
    params = client.get_run(trained.run_id).data.params
    assert (params["seed"], params["cv"], params["positive_class"]) == ("4", "3", "yes")
    assert "test_cost" in trained.metrics
    shared["model_uri"] = "models:/churn/1"
    assert (
        "probability_yes"
        in artifact(run_job("predict", **shared).run_id, "predictions.csv").read_text()
    )
    assert run_job("explain", **QUICK_EXPLAIN, **shared).model_uri == "models:/churn-surrogate/2"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time-budgt: 5", "Did you mean 'time_budget'"),
        ("evaluate: {min_scor: 1}", "Did you mean 'min_score'"),
        ("mian: {cv: 2}", "Did you mean 'main'"),
        ("cv: many", "cv: 'many' is not a valid integer"),
        ("- cv", "Give YAML lines"),
    ],
)
def test_a_bad_config_file_is_refused(client, text, message):
    Path("bad.yaml").write_text(text)
    done = CliRunner().invoke(cli, ["main", "--config", "bad.yaml"])
    assert done.exit_code == 2 and message in done.output


def test_the_summary_reaches_the_run_the_output_and_github(client, monkeypatch):
    Path("step.md").write_text("Earlier step\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    result = search(awkward_table(), output="out", model_name="m", candidates=1)
    summary = Path("out/summary.md").read_text()
    assert summary == artifact(result.run_id, "summary.md").read_text()
    assert Path("step.md").read_text() == f"Earlier step\n{summary}\n"
    assert "<b>x</b>" in html.unescape(summary) and "<" not in summary
    assert "Trained, on 20" in summary


@pytest.mark.parametrize(
    ("text", "message"),
    [("seed: 1\nseed: 2", "twice"), ("- seed", "a list"), ("output: out", "under a job's name")],
)
def test_a_config_that_could_mislead_is_refused(client, data, tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        run_job("autovoter", data=data, config=str(tmp_path / "config.yaml"))
