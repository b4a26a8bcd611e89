"""Time and peak memory on large tables."""

import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import psutil
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.harness.splits import Split
from benchmarks.methods.ours import measure
from benchmarks.methods.surrogates import Stopwatch, warm_up
from evogrove import AutoVoter, AutoVoterRegressor, SurrogateExplainer

_TEST_ROWS = 20_000
_NOISE = 0.5


def generated(rows: int, numeric: bool = False) -> Split:
    """50 columns, of which 8 decide the label through products and steps, with noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows + _TEST_ROWS, 50))
    signal = (
        X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + (X[:, 3] > 0.5) + X[:, 4:8] @ [0.8, 0.6, 0.4, 0.2]
    )
    y = signal + _NOISE * rng.standard_normal(len(X))
    y = y if numeric else (y > 0.3).astype(int)
    train, test = (pd.DataFrame(part, copy=False).add_prefix("x") for part in (X[:rows], X[rows:]))
    return Split(train, y[:rows], test, y[rows:])


@contextmanager
def peak_memory(record: dict, own: bool = True):
    """Of this process's children, with its `own`, counting shared pages once (PSS)."""
    stop, peak = threading.Event(), [0]

    def watch():
        while not stop.wait(0.25):
            with suppress(psutil.NoSuchProcess):
                family = [*[psutil.Process()] * own, *psutil.Process().children(recursive=True)]
                peak.append(sum(process.memory_full_info().pss for process in family))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        record["peak GB"] = max(peak) / 1e9


def search(split: Split | None, rows: int | None, budget: float, workers: int) -> dict:
    split, record = generated(rows) if rows else split, {"workers": workers}
    model = AutoVoter(time_budget=budget, n_jobs=workers, random_state=0)
    with peak_memory(record):
        record |= measure(model, split)
    linear = LogisticRegression().fit(split.X_train[:50_000], split.y_train[:50_000])
    record |= {
        "rows refitted": model.model_.training_rows,
        "logistic regression's f1": split.scores(linear.predict(split.X_test))["f1"],
    }
    return {key: value for key, value in record.items() if key not in ("auc", "cv", "fit_seconds")}


def regression(split: None, rows: int, budget: float) -> dict:
    split, record = generated(rows, numeric=True), {"workers": 1}
    model = AutoVoterRegressor(time_budget=budget, random_state=0)
    with peak_memory(record):
        started = time.perf_counter()
        model.fit(split.X_train, split.y_train)
        record["seconds"] = time.perf_counter() - started
    lower, upper = model.predict_interval(split.X_test).T
    return record | {
        "members": len(model.model_.fitted),
        "rows refitted": model.model_.training_rows,
        "rmse": split.loss(model.predict(split.X_test)),
        "rmse of the noise": _NOISE,
        "coverage": float(np.mean((lower <= split.y_test) & (split.y_test <= upper))),
    }


def explainer(split: None, rows: int) -> dict:
    split, record = generated(rows), {}
    warm_up()
    box = Stopwatch(
        HistGradientBoostingClassifier(max_iter=40).fit(
            split.X_train[:10_000], split.y_train[:10_000]
        )
    )
    with peak_memory(record):
        started = time.perf_counter()
        fitted = SurrogateExplainer(box, random_state=0).fit(split.X_train)
        record |= {
            "seconds": time.perf_counter() - started - box.seconds,
            "seconds of queries": box.seconds,
        }
    return record | {"fidelity": fitted.score(split.X_test), "complexity": fitted.complexity_}
