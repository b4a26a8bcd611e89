"""Times whole jobs as users start them, beside plain scripts with LightGBM."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import generated
from benchmarks.harness.runner import ROOT
from benchmarks.harness.splits import Split
from benchmarks.methods.scale import peak_memory

_BIN = Path(sys.executable).parent
_PREDICTED_ROWS, _EXPLAINED_ROWS = 500_000, 300
_LOAD = """
import json, sys, evogrove, psutil
evogrove.load_model("out/model").predict_row(json.loads(sys.argv[1]))
print(psutil.Process().memory_info().rss / 1e6)
"""
_LIGHTGBM = """
import sys, joblib, lightgbm, pandas as pd
rows = pd.read_parquet(sys.argv[2])
y = rows.pop("label")
rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
if sys.argv[1] == "fit":
    joblib.dump(lightgbm.LGBMClassifier(n_estimators=300, n_jobs=1, verbose=-1).fit(rows, y), "l")
else:
    pd.DataFrame(joblib.load("l").predict_proba(rows)).to_csv("l.csv")
"""


@contextmanager
def _store() -> Iterator[None]:
    """Work in a new folder, with a store that has its tables already."""
    import mlflow

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        os.environ["PATH"] = f"{_BIN}{os.pathsep}{os.environ['PATH']}"
        mlflow.MlflowClient().search_registered_models()
        yield


def _seconds(call, *arguments, **options) -> float:
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


def _run(*command: object) -> float:
    return _seconds(subprocess.run, list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


def _job(name: str, **flags: object) -> float:
    typed = (part for key, value in flags.items() for part in (f"--{key}", value))
    return _run(sys.executable, "-m", "evogrove", name, *typed)


def public(split: Split) -> dict:
    """`main` with 15 s on a public table, and then that model at work."""
    import lightgbm

    from evogrove import load_model

    many = split.X_test.sample(_PREDICTED_ROWS, replace=True, random_state=0)
    kind = lightgbm.LGBMRegressor if split.numeric else lightgbm.LGBMClassifier
    peer = kind(n_estimators=300, n_jobs=1, verbose=-1).fit(split.X_train, split.y_train)
    few, task = split.X_test.head(_EXPLAINED_ROWS), "regression" if split.numeric else "auto"
    with _store():
        split.X_train.assign(label=split.y_train).to_parquet("train.parquet")
        many.to_parquet("many.parquet", index=False)
        few.head(10).to_csv("ten.csv", index=False)
        record = {
            "main": _job("main", data="train.parquet", task=task, time_budget=15, output="out")
        }
        flags = {"model_uri": "models:/train/1", "probabilities": not split.numeric}
        record["ten rows"] = _job("predict", data="ten.csv", output="ten-out.csv", **flags)
        record["predict"] = _job("predict", data="many.parquet", output="out.parquet", **flags)
        first = json.dumps(json.loads(few.head(1).to_json(orient="records"))[0])
        started = time.perf_counter()
        record["load MB"] = float(subprocess.check_output([sys.executable, "-c", _LOAD, first]))
        record["load"] = time.perf_counter() - started
        model = load_model("out/model")
    part = many.head(_PREDICTED_ROWS // 5)
    ours, theirs = (m.predict if split.numeric else m.predict_proba for m in (model, peer))
    record["predict in Python"] = _seconds(ours, many)
    record["LightGBM"] = 5 * _seconds(theirs, part)
    record["reasons ms"] = 1000 * _seconds(model.predict_reasons, few) / len(few)
    record["TreeSHAP ms"] = 1000 * _seconds(peer.predict, few, pred_contrib=True) / len(few)
    return record


def every_job(split: None, shape: str, rows: int) -> dict:
    """Each job with a budget of 5 s, or `tradeoff` with 10, and each Python call."""
    import evogrove

    table, new = (generated.shaped(shape, rows, seed) for seed in (0, 1))
    with _store():
        table.to_parquet("t.parquet")
        new.to_parquet("new.parquet")
        search, uri = {"data": "t.parquet", "time_budget": 5}, {"model_uri": "models:/t/1"}
        scoring = uri | {"data": "new.parquet"}
        record = {
            "main": _job("main", **search),
            "evolve": _job("evolve", **search, model_name="t"),
            "tradeoff": _job("tradeoff", data="t.parquet", time_budget=10, seeds=1),
            "explain": _job("explain", **uri),
            "evaluate": _job("evaluate", **scoring),
            "predict": _job("predict", **scoring, probabilities=True, output="p.csv"),
            "export": _job("export", model_uri="models:/t-surrogate/1", format="python"),
            "status": _job("status"),
            "LightGBM: a script that fits": _run(
                sys.executable, "-c", _LIGHTGBM, "fit", "t.parquet"
            ),
            "LightGBM: a script that predicts": _run(
                sys.executable, "-c", _LIGHTGBM, "", "new.parquet"
            ),
        }
        given = ("-P", "model_uri=models:/t/1", "-P", f"data={Path('new.parquet').absolute()}")
        command = (_BIN / "mlflow", "run", ROOT, "--env-manager", "local", "-e", "predict", *given)
        record["mlflow run: predict"] = _run(*command)
        model = evogrove.load_model("models:/t/1")
        return record | {
            "Python: read_table": _seconds(evogrove.read_table, "new.parquet"),
            "Python: predict_all": _seconds(model.predict_all, new),
            "Python: 100 rows' reasons": _seconds(model.predict_reasons, new.head(100)),
            "Python: evaluate": _seconds(evogrove.evaluate, model, new),
        }


def large(split: None, rows: int) -> dict:
    """A folder of Parquet parts with 50 columns. `main` has its default budget."""
    record: dict = {}
    with _store():
        for seed, folder in enumerate(("train", "new")):
            Path(folder).mkdir()
            for part in range(rows // 500_000):
                table = generated.shaped("large", 500_000, 1000 * seed + part)
                table.to_parquet(f"{folder}/{part}.parquet", row_group_size=125_000)
        del table
        scoring = {"model_uri": "models:/train/1", "data": "new"}
        answers = scoring | {"probabilities": True}
        for title, name, flags in [
            ("main", "main", {"data": "train"}),
            ("evaluate", "evaluate", scoring),
            ("predict", "predict", answers | {"output": "two.parquet"}),
            ("predict on one core", "predict", answers | {"output": "one.parquet", "n_jobs": 1}),
        ]:
            if flags.get("n_jobs") == 1:
                os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            with peak_memory(memory := {}, own=False):
                record[f"{title}, s"] = _job(name, **flags)
            record[f"{title}, GB"] = memory["peak GB"]
        import mlflow

        runs = mlflow.search_runs(search_all_experiments=True).set_index("tags.evogrove.job")
        return record | {
            "rows refitted": float(runs["metrics.training_rows"].max()),
            "ROC AUC on new rows": float(runs.loc["evaluate", "metrics.test_roc_auc"]),
        }


def registry_status(split: None, models: int) -> dict:
    """`status` through a tracking server. Each model has three versions, and the second serves."""
    import mlflow

    from evogrove.registry import record
    from tests.processes import tracking_server

    with _store():
        client, rng = mlflow.MlflowClient(), np.random.default_rng(0)
        for name in map("model-{}".format, range(models)):
            client.create_registered_model(name)
            facts = {"verdict": rng.choice(["holds", "worse"]), "largest_drift": rng.random() / 5}
            tags = record.as_tag(record.LABELLED, record.Entry.now("0" * 32, "Made up.", facts))
            for _ in range(3):
                client.create_model_version(name, "s3://made/up", tags=tags)
            client.set_registered_model_alias(name, "champion", "2")
        with tracking_server(os.environ["MLFLOW_TRACKING_URI"]) as port:
            os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
            seconds = _job("status", output="out")
        listed = pd.Series(Path("out/summary.md").read_text().splitlines()).str.contains("model-")
        return {"seconds": seconds, "lines": int(listed.sum())}
