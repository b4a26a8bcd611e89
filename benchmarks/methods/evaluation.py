"""Plants a difference or a shift in real rows, and sees whether `evaluate`'s parts find it."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness.splits import Split
from evogrove.components.evaluation.drift import drift_table
from evogrove.components.evaluation.error_rules import find_error_rules, first_rules
from evogrove.components.tables.inference import infer_schema

TRIALS, SHARE, NOISE, SHIFTED, REFERENCE_ROWS = 5, 0.03, 0.01, 0.3, 5000


def planted(split: Split) -> dict:
    rows = pd.concat([split.X_train, split.X_test], ignore_index=True)
    schema, rng = infer_schema(rows), np.random.default_rng(0)
    names = [column.name for column in schema.used]
    found, top, alarms = [], [], []
    for _ in range(TRIALS):
        if (region := _region(rows[names], rng)) is not None:
            first = find_error_rules(
                schema, rows, 1.0 * (region | (rng.random(len(rows)) < NOISE))
            )[:1]
            found.append(bool(first) and _matches(first_rules(first, schema, rows) == 0, region))
        order = rng.permutation(len(rows))
        then, now = rows.iloc[order[::2][:REFERENCE_ROWS]], rows.iloc[order[1::2]]
        alarms.append(drift_table(schema, then, now).drifted.any())
        name = rng.choice(names)
        table = drift_table(schema, then, now.assign(**{name: _shifted(now[name], rng)}))
        top.append(table.column[0] == name and table.drifted[0])
    means = {"difference_found": found, "shift_on_top": top, "false_alarm": alarms}
    return {"rows": len(rows)} | {name: float(np.mean(hits)) for name, hits in means.items()}


def _region(rows: pd.DataFrame, rng: np.random.Generator) -> np.ndarray | None:
    """Two conditions that together cover about 3% of the rows, and each at least twice that."""

    def condition(cells: pd.Series) -> np.ndarray:
        if cells.dtype == "category":
            return (cells == cells.iloc[rng.integers(len(cells))]).to_numpy()
        share = rng.uniform(0.06, 0.5)
        low = rng.random() < 0.5
        return (
            cells < cells.quantile(share) if low else cells > cells.quantile(1 - share)
        ).to_numpy()

    for _ in range(2000):
        first, second = (condition(rows[name]) for name in rng.choice(rows.columns, 2, False))
        both = first & second
        if abs(both.mean() / SHARE - 1) < 0.15 and min(first.mean(), second.mean()) > 2 * SHARE:
            return both
    return None


def _matches(covered: np.ndarray, region: np.ndarray) -> bool:
    """At least 80% of the rule's rows are planted ones, and it covers 80% of those."""
    return bool(region[covered].mean() >= 0.8 and covered[region].mean() >= 0.8)


def _shifted(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    """Numbers move by half a standard deviation; 30% of categories become the rarest."""
    if cells.dtype == "category":
        return cells.mask(rng.random(len(cells)) < SHIFTED, cells.value_counts().index[-1])
    return cells + cells.std() / 2


def million(split: None) -> dict:
    """The whole job in a process of its own, on 20 columns of CSV, with all sections."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(10**6, 18)).round(3)).add_prefix("x")
    rows["plan"], rows["town"] = (rng.choice(list("abcdefgh"), len(rows)) for _ in range(2))
    rows["y"] = np.where(rows.x0 + rows.x1 + rng.normal(size=len(rows)) > 2.5, "fraud", "ok")
    with tempfile.TemporaryDirectory() as scratch:
        rows.to_csv(Path(scratch, "new.csv"), index=False)
        rows.head(5000).to_csv(Path(scratch, "train.csv"), index=False)
        del rows

        def job(line: str) -> None:
            store = {"MLFLOW_TRACKING_URI": f"sqlite:///{scratch}/mlflow.db"}
            command = [sys.executable, "-m", "evogrove", *line.split()]
            subprocess.run(
                command, cwd=scratch, env=os.environ | store, check=True, stdout=sys.stderr
            )

        job("main --data train.csv --candidates 1 --model-name m --stability-runs 0")
        job("autovoter --data train.csv --candidates 1 --model-name m --threshold 0.7")
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        job("evaluate --model-uri models:/m/1 --against models:/m/2 --data new.csv --slice-by plan")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": sum(after[:2]) - sum(before[:2]),
        "megabytes": after.ru_maxrss / 1024,
    }
