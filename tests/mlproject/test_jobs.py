import json
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from evogrove import InputError
from evogrove.components.io import reading
from evogrove.mlproject.cli import cli, run_job
from evogrove.mlproject.generated import FILES
from tests.jobs import all_runs, artifact, explain, explanation_tags, log_function, search
from tests.processes import EVOGROVE, MLFLOW, ROOT, forked, run
from tests.samples import awkward_table, customers

GENERATION_METRICS = {"best_fitness", "mean_fitness", "best_size", "evaluations", "elapsed_seconds"}


def test_main_under_mlflow_run_from_a_git_url(client, tmp_path):
    project, data = tmp_path / "project", tmp_path / "it's my data.csv"
    run(
        [
            "cp",
            "-r",
            ROOT / "evogrove",
            ROOT / "MLproject",
            ROOT / "python_env.yaml",
            project.mkdir() or project,
        ]
    )
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "project"],
    ):
        run(["git", *command], cwd=project)
    awkward_table().to_csv(data, index=False)
    parameters = {
        "data": data,
        "model_name": "it's <b>",
        "search": "evolve",
        "candidates": 6,
        "cv": 2,
        "query_budget": 300,
        "max_complexity": 4,
        "stability_runs": 0,
    }
    options = [part for name, value in parameters.items() for part in ("-P", f"{name}={value}")]
    done = run(
        [*MLFLOW, "run", f"file://{project}", "--env-manager", "local", *options], PYTHONPATH=""
    )
    assert (
        "mlflow ui" in done.stdout
        and "mlflow models serve" in done.stdout
        and "evolve: generation 0" in done.stderr
    )

    runs = {run.data.tags["evogrove.job"]: run for run in all_runs(client)}
    assert {job: run.info.status for job, run in runs.items()} == dict.fromkeys(
        ("main", "evolve", "explain"), "FINISHED"
    )
    for job in ("evolve", "explain"):
        assert (
            runs[job].data.tags["mlflow.parentRunId"] == runs["main"].info.run_id
            and runs[job].inputs.dataset_inputs
        )
        assert {"tree.json", "tree.svg", "report.html"} <= {
            item.path for item in client.list_artifacts(runs[job].info.run_id)
        }
    assert GENERATION_METRICS | {
        "cv_f1_macro",
        "baseline_majority_f1_macro",
        "baseline_random_forest_f1_macro",
    } <= set(runs["evolve"].data.metrics)
    assert {
        metric.step
        for metric in client.get_metric_history(runs["explain"].info.run_id, "hypervolume")
    } == set(range(23))
    assert (
        runs["main"].data.metrics["test_f1_weighted"] > 0.7
        and runs["main"].data.metrics["test_fidelity"] > 0.6
    )
    tags = explanation_tags(client, "it's <b>")
    assert (tags["status"], tags["run_id"], tags["may_have_trained_on_rows"]) == (
        "done",
        runs["explain"].info.run_id,
        "false",
    )
    assert client.get_model_version("it's <b>-surrogate", 1).tags["evogrove.box_type"] == "white"


@pytest.mark.parametrize("name", FILES)
def test_generated_files_are_in_step_with_the_flags(name):
    assert (ROOT / name).read_text() == FILES[name](), "run: python -m evogrove.mlproject.generated"


def test_help_imports_no_heavy_library():
    script = "import sys, evogrove.mlproject.cli\n"
    script += "print({'numpy', 'pandas', 'mlflow'} & set(sys.modules))"
    assert run([sys.executable, "-c", script]).stdout.strip() == "set()"


def test_a_missed_gate_exits_with_3_and_prints_only_json(client, data, tmp_path):
    options = ["--candidates=1", "--cv=2", "--min-score=0.999", "--model-name=m", "--json"]
    command = [*EVOGROVE, "autovoter", "--data", data, *options]
    with (tmp_path / "stdout").open("w") as stdout, forked(command, stdout) as job:
        assert job.wait() == 3
    result = json.loads((tmp_path / "stdout").read_text())
    assert (
        client.get_run(result["run_id"]).data.tags["evogrove.gate"] == "failed"
        and not client.search_registered_models()
    )
    assert mlflow.models.get_model_info(result["model_uri"]).signature is not None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--data", "absent.csv"], "does not exist"),
        (["--target", "outcom"], "Did you mean 'outcome'"),
        (["--target", "spend", "--task", "classification"], "continuous"),
        (["--target", "shop"], "only one class"),
        (["--metric", "acuracy"], "Did you mean 'accuracy'"),
        (["--model-name", "a/b"], "cannot be a model name"),
        (["--promote", "v1"], "cannot be an alias"),
        (["--generations", "0"], "at least 1"),
        (["--seed", "-1"], "seed"),
        (["--generations", "abc"], "not a valid integer"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_nothing(client, data, flags, message):
    customers().assign(shop="one").iloc[:, [5, 0, 1, 2, 3, 4]].to_csv(data, index=False)
    done = CliRunner().invoke(cli, ["evolve", "--data", data, "--model-name", "m", *flags])
    assert done.exit_code == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert not all_runs(client) and not client.search_registered_models()


def test_random_labels_score_at_chance_however_well_the_search_does(client, tmp_path):
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(1100, 6))).add_prefix("x").assign(
        y=rng.integers(2, size=1100)
    ).to_parquet(tmp_path / "noise.parquet")
    metrics = search(
        "noise.parquet",
        "evolve",
        preset="thesis",
        candidates=None,
        generations=15,
        population=40,
        test_size=0.9,
    ).metrics
    assert metrics["cv_f1_weighted"] > 0.57 and abs(metrics["test_accuracy"] - 0.5) < 0.05


def test_held_out_rows_follow_groups_and_time(client, data, capsys):
    table = customers().assign(
        shop=np.arange(300) % 20, day=pd.date_range("2024-01-01", periods=300)[::-1], weight=2.0
    )
    table["spend"] = np.random.default_rng(0).permutation(300) + 0.5  # it identifies a row
    table.loc[:4, "outcome"] = None
    table.assign(refund=table.outcome == "leave").to_csv(data, index=False)
    for flag, column in (("group_column", "shop"), ("time_column", "day")):
        result = search(data, target="outcome", weight_column="weight", **{flag: column})
        train, test = (
            table.set_index("spend")[column][
                pd.read_parquet(artifact(result.run_id, f"reference/{part}.parquet")).spend
            ]
            for part in ("train", "test")
        )
        assert not set(train) & set(test) and (column == "shop" or train.max() < test.min())
        inputs = mlflow.models.get_model_info(result.model_uri).signature.inputs.input_names()
        assert (column in inputs) == (column == "day")
    stderr = capsys.readouterr().err
    assert (
        "5 rows of --data have no label" in stderr
        and "'refund' alone gives away the label" in stderr
    )


def test_reference_rows_can_be_bounded_or_declined_and_refitting_is_disclosed(client, data):
    result = search(data, model_name="m", reference_rows=50, refit_all=True)
    assert len(pd.read_parquet(artifact(result.run_id, "reference/train.parquet"))) == 50
    assert json.loads(artifact(explain("models:/m/1").run_id, "explanation.json").read_text())[
        "may_have_trained_on_rows"
    ]
    result = run_job(
        "main",
        data=data,
        candidates=2,
        cv=2,
        n_jobs=1,
        reference_rows=0,
        query_budget=0,
        stability_runs=0,
        max_complexity=2,
    )
    assert result.metrics["test_fidelity"] > 0.6
    assert not any(
        client.list_artifacts(result.details[key], "reference")
        for key in ("search_run_id", "explanation_run_id")
    )


def test_an_alias_moves_only_to_a_better_version(client, data, capsys):
    log_function(lambda rows: np.where(rows.age > 50, "leave", "stay"), "m")
    client.set_registered_model_alias("m", "champion", 1)
    assert (
        search(data, model_name="m", promote="champion").details["promoted"]
        and "It is unknown which rows" in capsys.readouterr().err
    )
    assert (
        not search(data, model_name="m", promote="champion", drop="age").details["promoted"]
        and "It is unknown which rows" not in capsys.readouterr().err
    )
    assert str(client.get_model_version_by_alias("m", "champion").version) == "2"


def test_a_missed_fidelity_gate_registers_and_attaches_nothing(client, data):
    log_function(lambda rows: rows.age % 2, "m")
    result = explain("models:/m/1", data=data, min_fidelity=0.99, max_complexity=2)
    assert (
        result.missed_gate and client.get_run(result.run_id).data.tags["evogrove.gate"] == "failed"
    )
    assert (
        explanation_tags(client, "m")["status"] == "failed"
        and len(client.search_registered_models()) == 1
    )


def test_predict_scores_in_chunks_as_it_would_at_once(searched, data, monkeypatch):
    model = searched.model_uri
    surrogate = explain(model).model_uri
    customers(2500, seed=1).assign(id=[f"{n:04}" for n in range(2500)]).to_csv(
        "new.csv", index=False, sep=";", decimal=","
    )
    run_job(
        "predict",
        model_uri=model,
        data="new.csv",
        output="whole.parquet",
        probabilities=True,
        keep="id",
    )
    monkeypatch.setattr(reading, "_CHUNK_CELLS", 100)
    result = run_job(
        "predict",
        model_uri=model,
        data="new.csv",
        output="chunks.parquet",
        probabilities=True,
        keep="id",
    )
    scored = pd.read_parquet("chunks.parquet")
    pd.testing.assert_frame_equal(
        scored.iloc[:, :-1], pd.read_parquet("whole.parquet").iloc[:, :-1]
    )
    assert (
        result.metrics["rows"] == 2500
        and scored.id[7] == "0007"
        and (scored.prediction == customers(2500, seed=1).outcome).mean() > 0.8
    )
    result = run_job(
        "predict",
        model_uri=surrogate,
        data=f"runs:/{searched.run_id}/reference/test.parquet",
        rules=True,
    )
    assert list(pd.read_csv(artifact(result.run_id, "predictions.csv"))) == [
        "prediction",
        "rule",
        "condition",
        "agreement",
        "warnings",
        "model_uri",
        "scored_at",
    ]
    with pytest.raises(InputError, match="Only a surrogate"):
        run_job("predict", model_uri=model, data=data, rules=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict --model-uri models:/churn/1 --output {data}", "would be lost"),
        ("predict --model-uri models:/churn/1 --output scored.xlsx", ".csv or .parquet"),
        ("export --model-uri models:/churn/1 --output tree.sql", "--format sql"),
        ("explain --model-uri models:/chrun", "is models:/churn/1"),
        ("explain --model-uri saved", "Did you mean saved/model"),
        ("evolve --min-score 80", "at most 1"),
        ("evolve --voting sof", "--voting must be"),
    ],
)
def test_a_typical_slip_is_caught_before_any_run(client, data, tmp_path, arguments, message):
    log_function(len, "churn")
    (tmp_path / "saved" / "model").mkdir(parents=True)
    (tmp_path / "saved" / "model" / "MLmodel").touch()
    before = Path(data).read_bytes()
    done = CliRunner().invoke(cli, [*arguments.format(data=data).split(), "--data", data])
    assert done.exit_code == 2 and message in done.stderr
    assert Path(data).read_bytes() == before and len(all_runs(client)) == 1


def test_mains_output_folder_gets_its_whole_report(client, data, tmp_path):
    result = run_job("main", data=data, candidates=1, stability_runs=0, output="all")
    assert (tmp_path / "all" / "report.html").read_text() == result.page
    assert "Who gets which answer" in result.page


def test_the_output_folder_gets_every_artifact(client, data, tmp_path):
    model = search(data, onnx=True, output="search")
    for folder, result in (("search", model), ("tree", explain(model.model_uri, output="tree"))):
        logged = {item.path for item in client.list_artifacts(result.run_id)}
        assert len(logged) > 6 and logged <= {path.name for path in (tmp_path / folder).iterdir()}


def test_codes_for_a_model_without_a_signature_bring_a_warning(client):
    customers().assign(zip="02139").to_csv("rows.csv", index=False)
    uri = log_function(lambda rows: np.where(rows.age > 40, "old", "young")).model_uri
    with pytest.warns(UserWarning, match="digits in 'zip'"):
        run_job("predict", model_uri=uri, data="rows.csv", target="outcome")
