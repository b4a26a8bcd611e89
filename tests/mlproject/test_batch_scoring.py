"""`predict` gives the same output wherever its rows are scored."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evogrove import InputError, load_model, save_model
from evogrove.mlproject.cli import run_job
from evogrove.mlproject.steps.scoring import RowScorer
from tests.samples import customers


@pytest.fixture
def parts(searched, monkeypatch):
    monkeypatch.setattr("evogrove.mlproject.steps.batch_scoring._SLICE_ROWS", 150)
    monkeypatch.setattr("evogrove.components.io.spans._SPAN_ROWS", 400)
    rows = customers(1200, seed=3).assign(number=range(1200))
    for month, part in rows.groupby(rows.number // 400):
        Path(f"rows/month={month}").mkdir(parents=True)
        part.to_parquet(f"rows/month={month}/part.parquet", row_group_size=200, index=False)
    return rows


def scored(output, **flags):
    flags |= {"model_uri": "models:/churn/1", "data": "rows", "keep": "number,month"}
    run_job("predict", output=output, probabilities=True, **flags)
    return pd.read_parquet(output).drop(columns="scored_at")


@pytest.mark.parametrize("spans_each", [1, 9], ids=["the workers read", "the job reads"])
def test_workers_give_the_same_output_even_if_one_is_lost(parts, monkeypatch, spans_each):
    monkeypatch.setattr("evogrove.mlproject.steps.batch_scoring._SPANS_EACH", spans_each)
    alone = scored("alone.parquet", n_jobs=1)
    assert alone.number.tolist() == list(range(1200)) and alone.month.tolist()[-1] == "2"
    score, parent = RowScorer.score, os.getpid()

    def dying_once(self, chunk, copies):
        if os.getpid() != parent and 550 in set(copies.number) and not Path("died").exists():
            Path("died").touch()
            os._exit(1)
        return score(self, chunk, copies)

    monkeypatch.setattr(RowScorer, "score", dying_once)
    assert scored("two.parquet", n_jobs=2).equals(alone)
    assert Path("died").exists() or sys.platform != "linux"


def test_a_cluster_gives_the_same_output(parts):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=2, protocol="tcp", **options) as cluster:
        spread = scored("spread.parquet", scheduler=cluster.scheduler_address)
    assert spread.equals(scored("alone.parquet", n_jobs=1))


def test_only_the_rows_of_one_class_get_reasons(searched):
    customers(40, seed=3).to_csv("rows.csv", index=False)
    flags = {"model_uri": "models:/churn/1", "data": "rows.csv"}
    run_job("predict", output="all.csv", reasons=3, **flags)
    every = pd.read_csv("all.csv").drop(columns="scored_at")
    wanted = every.prediction.value_counts().idxmin()
    run_job("predict", output="some.csv", reasons_for=str(wanted), **flags)
    some, chosen = pd.read_csv("some.csv").drop(columns="scored_at"), every.prediction == wanted
    assert 0 < chosen.sum() < 40 and some.reason_1[~chosen].isna().all()
    pd.testing.assert_frame_equal(some[chosen], every[chosen], check_dtype=False)
    with pytest.raises(InputError, match="class"):
        run_job("predict", output="none.csv", reasons_for="nonsense", **flags)


def test_a_saved_model_loads_without_mlflow_or_a_search_library(searched):
    model, rows = load_model("models:/churn/1"), customers(5, seed=3)
    save_model(model, "saved")
    rows.to_pickle("rows.pickle")
    script = (
        "import sys, evogrove, pandas\n"
        "rows = pandas.read_pickle('rows.pickle')\n"
        "print(evogrove.load_model('saved').predict_proba(rows)[0, 0])\n"
        "print(*sorted({name.partition('.')[0] for name in sys.modules}))"
    )
    first, *loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert np.isclose(float(first), model.predict_proba(rows)[0, 0])
    assert not {"mlflow", "sklearn", "numba", "lightgbm", "xgboost", "optuna", "deap"} & set(loaded)
