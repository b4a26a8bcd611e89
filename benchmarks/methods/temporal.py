"""A search job with default flags, scored on the rows that come next."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import pairwise

import mlflow
import numpy as np

from benchmarks.harness.splits import Split
from benchmarks.methods.accuracy_peers import answers, by_task
from evogrove import load_model
from evogrove.mlproject.cli import run_job

_CHAMPION = "models:/m@champion"


@contextmanager
def fresh_store() -> Iterator[None]:
    for library in ("catboost", "lightgbm", "xgboost"):  # imports are outside everyone's budget
        import_module(library)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        mlflow.set_experiment("temporal")
        yield


def months(split: Split, budget: float) -> dict:
    """The README's monthly command, where a month is 4% of the rows. Then one is spoilt."""
    rows = split.X_train.assign(label=split.y_train)
    ends = rows.x0.searchsorted(rows.x0.quantile(1 - 0.04 * np.arange(7, -1, -1)), "right")
    flags = {"task": "regression" if split.numeric else "classification", "time_budget": budget}
    flags |= {"model_name": "m", "start_from": _CHAMPION, "n_jobs": 1}
    flags |= {"promote": "champion", "promote_if": "not-worse"}
    losses, promoted = [], []
    with fresh_store():
        for end, next_end in pairwise(ends):
            result = run_job("autovoter", data=rows[:end], **flags)
            promoted.append(result.details["promoted"])
            later = replace(split, X_test=rows[end:next_end], y_test=split.y_train[end:next_end])
            models = map(load_model, (_CHAMPION, result.model_uri))
            losses.append([later.loss(answers(split, model, later.X_test)) for model in models])
        rows.loc[ends[-2] :, "label"] = np.random.default_rng(0).permutation(rows.label[ends[-2] :])
        spoilt = run_job("autovoter", data=rows, **flags)
    champion, newest = np.nanmean(losses[1:], axis=0)
    return {
        "loss": champion,
        "newest": newest,
        "promoted": sum(promoted[1:]),
        "spoilt_promoted": int(spoilt.details["promoted"]),
    }


def job(split: Split, name: str, budget: float) -> dict:
    metric = by_task(split, "rmse", "roc_auc", "neg_log_loss")
    task = "regression" if split.numeric else "classification"
    with fresh_store():
        rows = split.X_train.assign(label=split.y_train)
        started = time.perf_counter()
        result = run_job(name, data=rows, task=task, metric=metric, time_budget=budget, n_jobs=1)
        seconds = time.perf_counter() - started
        model = load_model(result.model_uri)
    scores = {
        key: result.metrics.get(f"test_{key}", np.nan) for key in ("rmse", "roc_auc", "log_loss")
    }
    record = {
        "seconds": seconds,
        "loss": split.loss(answers(split, model, split.X_test)),
        "reported": by_task(split, scores["rmse"], 1 - scores["roc_auc"], scores["log_loss"]),
    }
    if split.numeric:
        low, high = model.predict_interval(split.X_test).T
        record["coverage"] = float(np.mean((low <= split.y_test) & (split.y_test <= high)))
    return record
