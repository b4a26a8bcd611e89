"""With default flags, no job leaks a private value, loses a file or promotes a leak."""

import re
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evogrove
from evogrove import AutoVoter, InputError
from evogrove.mlproject import cli
from evogrove.mlproject.cli import run_job
from evogrove.mlproject.jobs import output_paths
from tests.jobs import QUICK_EXPLAIN, all_runs, artifact, search
from tests.samples import QUICK_SPACE, customers, rare_events


def stored_text(client, folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    contents = [
        pd.read_parquet(file).to_csv() if file.suffix == ".parquet" else str(file.read_bytes())
        for file in files
    ]
    return "".join([*contents, *(str(run.to_dictionary()) for run in all_runs(client))])


def with_private_values(rows=300):
    table = customers(rows)
    numbers = pd.Series(range(rows)).astype(str)
    table.insert(0, "passport", "PRIVATE-P" + numbers)
    table.insert(0, "diagnosis", "PRIVATE-D" + (np.arange(rows) % 3).astype(str).astype(object))
    table.insert(0, "household", "PRIVATE-H" + (np.arange(rows) // 3).astype(str).astype(object))
    table.insert(0, "referrer", ("PRIVATE-R" + numbers).where(np.arange(rows) % 3 == 0, "nobody"))
    return table


def test_the_store_gets_only_what_the_model_reads(client):
    with_private_values().to_csv("rows.csv", index=False)
    result = search("rows.csv", drop="diagnosis", group_column="household")
    kept = pd.read_parquet(artifact(result.run_id, "reference/train.parquet"))
    assert {"age", "spend", "plan", "active", "outcome"} <= set(kept)
    run_job("predict", model_uri=result.model_uri, data="rows.csv", keep="passport", output="o.csv")
    assert "PRIVATE-P7" in Path("o.csv").read_text()
    assert "PRIVATE" not in stored_text(client, "artifacts")


def test_log_model_keeps_only_what_the_model_reads(client):
    table = with_private_values()
    model = AutoVoter(space=QUICK_SPACE, candidates=1, cv=2, random_state=0)
    model.set_params(drop=["diagnosis", "household"])
    model.fit(table.drop(columns="outcome"), table.outcome)
    info = evogrove.log_model(model, reference_rows=table)
    kept = pd.read_parquet(artifact(info.run_id, "reference/train.parquet"))
    assert "PRIVATE" not in stored_text(client, "artifacts")
    expected = model.predict_proba(table.sample(len(table), random_state=0))
    assert model.predict_proba(kept) == pytest.approx(expected)


def test_predict_uploads_its_answers_if_they_have_nowhere_else_to_go(client, searched, data):
    result = run_job("predict", model_uri=searched.model_uri, data=data)
    assert len(pd.read_csv(artifact(result.run_id, "predictions.csv"))) == 300


@given(
    st.sampled_from(
        [
            "https://{}@files.example/rows.csv",
            "https://{}:x-oauth-basic@files.example/rows.csv",
            "https://files.example/rows?token={}",
            "https://files.example/rows.csv?{}",
            "s3://bucket/rows.csv?X-Amz-Date=1&X-Amz-Signature={}&b=2",
            "postgresql://user:{}@host/db",
            "with url: /rows.csv?sig={} (refused)",
        ]
    ),
    st.text("abcXYZ019%._-", min_size=1).map("SECRET{}".format),
)
def test_no_message_shows_a_secret_in_a_uri(uri, secret):
    assert "SECRET" not in str(InputError(f"Cannot read {uri.format(secret)!r}."))


@pytest.mark.parametrize("uri", ["models:/a@champion", "abfs://box@account/a.csv", "Is it? Yes."])
def test_what_is_no_secret_stays(uri):
    assert str(InputError(uri)) == uri


def test_a_token_is_in_no_name_or_setting(client, data, monkeypatch):
    monkeypatch.setattr(mlflow.artifacts, "download_artifacts", lambda *_, **__: data)
    search("https://SECRET1@127.0.0.1/export?format=csv&token=SECRET2/SECRET3")
    assert not re.findall(".{,80}SECRET", stored_text(client, "artifacts"))
    assert all_runs(client)[0].info.run_name == "autovoter export"


@pytest.mark.parametrize("name", ["settings.json", "report.html", "model/notes.txt"])
def test_a_users_file_stops_the_job_before_the_search(client, data, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        search(data, output=".")
    assert Path(name).read_text() == "mine" and not all_runs(client)


def test_a_job_replaces_its_own_files_until_someone_edits_one(client, data):
    flags = QUICK_EXPLAIN | {"data": data, "candidates": 1, "cv": 2, "n_jobs": 1, "output": "out"}
    for seed in (0, 1):
        result = run_job("main", seed=seed, **flags)
    assert Path("out/report.html").read_text() == result.page
    for folder, names in {
        "out": (*output_paths.SEARCH_FILES, "explanation"),
        "out/explanation": output_paths.EXPLANATION_FILES,
    }.items():
        assert {path.name for path in Path(folder).glob("[!.]*")} <= set(names)
    with pytest.raises(InputError, match="is an input"):
        search("out/reference/train.parquet", output="out")
    with Path("out/explanation/rules.txt").open("a") as file:
        file.write("Approved.")
    with pytest.raises(InputError, match=r"rules\.txt"):
        run_job("main", **flags)


@pytest.mark.parametrize(
    ("job", "flags", "name"),
    [
        ("export", {"format": "python", "output": "."}, "model.py"),
        ("export", {"format": "python", "output": "app.py"}, "app.py"),
        ("predict", {"output": "accounts.csv"}, "accounts.csv"),
        ("evaluate", {"output": "."}, "drift.csv"),
        ("explain", {"output": "."} | QUICK_EXPLAIN, "rules.txt"),
    ],
)
def test_each_job_spares_a_users_file(client, searched, data, job, flags, name):
    flags = flags | {"model_uri": searched.model_uri, "data": data}
    Path(name).write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        run_job(job, **flags)
    assert Path(name).read_text() == "mine"
    Path(name).unlink()
    run_job(job, **flags)
    assert Path(name).stat().st_size > len("mine")


@pytest.mark.parametrize(("odd", "misses"), [(3, False), (200, True)])
def test_predict_writes_and_counts_warnings(client, searched, odd, misses):
    rows = customers()
    rows.loc[: odd - 1, "age"] = 900
    rows.to_csv("new.csv", index=False)
    result = run_job("predict", model_uri=searched.model_uri, data="new.csv", output="out.csv")
    warnings = pd.read_csv("out.csv").warnings
    assert warnings[:odd].str.contains("age is 900").all() and warnings[odd:].isna().all()
    assert result.metrics["rows_with_warnings"] == odd
    assert bool(result.missed_gate) == misses


def leaking(kind):
    X, y = rare_events(1500)
    rng, is_fraud = np.random.default_rng(0), y == "fraud"
    words = [
        " ".join(rng.choice([a + b for a in "bcdfgklmnp" for b in ("an", "el", "ix", "or")], 6))
        for _ in y
    ]
    column = {
        "category": np.where(is_fraud, "refund", "none"),
        "often filled": np.where(is_fraud & (rng.random(len(y)) < 0.9), X.age, np.nan),
        "text": [
            f"{text} chargeback" if f else f"{text} ban"
            for text, f in zip(words, is_fraud, strict=True)
        ],
    }[kind]
    return X.assign(afterwards=column, y=y)


@pytest.mark.parametrize("kind", ["category", "often filled", "text"])
def test_a_leak_gets_no_alias(client, kind):
    leaking(kind).to_csv("rows.csv", index=False)
    result = search("rows.csv", model_name="m", promote="champion", candidates=1)
    assert "'afterwards' gives away the label" in result.promotion
    assert not client.get_registered_model("m").aliases


@pytest.mark.parametrize("remedy", ["drop", "vouch_for"])
def test_a_dropped_or_vouched_column_is_no_obstacle(client, remedy):
    leaking("category").to_csv("rows.csv", index=False)
    flags = {"model_name": "m", "promote": "champion", "candidates": 1, remedy: "afterwards"}
    assert search("rows.csv", **flags).details["promoted"]


def no_thread():
    raise pa.ArrowException("Unknown error: Failed to launch worker thread: Resource unavailable")


@pytest.mark.parametrize("job", [lambda: np.empty(2**58), no_thread], ids=["array", "thread"])
def test_lack_of_memory_gets_a_message(monkeypatch, capsys, job):
    monkeypatch.setattr(cli, "run_job", lambda *_, **__: job())
    assert cli.run_and_report("main", {}) == 1
    assert capsys.readouterr().err.startswith("Error: The job ran out of memory.")
