"""Our searches beside AutoGluon and others on the main suites, by TabArena's errors."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import generated
from benchmarks.harness.command import add_shared_flags, peer_python, run_and_report
from benchmarks.harness.runner import CACHE, Cell, read_results, run_cells
from benchmarks.harness.splits import GENERATED, load, manifest, suite
from benchmarks.harness.statistics import markdown, ratios

SUITES = ("regression", "practical", "text")
METHODS = {
    "evolve@30s": SUITES,
    "autovoter@30s": SUITES,
    "evolve@20s": (GENERATED,),
    "autovoter@20s": (GENERATED,),
    "autovoter@5s": (*SUITES, GENERATED),
    "autogluon@120s": (*SUITES, GENERATED),
    "autogluon@20s": ("regression",),
    "flaml@20s": ("regression",),
    "xgboost": SUITES,
    "skrub": ("text",),
}
OURS = ("autovoter", "evolve")
HALVES = {"untuned half": slice(1, None, 2), "tuning half": slice(0, None, 2)}
_RIVALS = ("evolve@30s", "autovoter@30s")
"""These two run on two splits of each set, and all others on one."""
_SMALL_ROWS = 1000
_SKEWED = 1.0


def sets(data: Path, folder: str, half: slice = slice(None)) -> list[str]:
    """Each of the manifest's suites is halved by itself, so that both halves have every kind."""
    if folder == GENERATED:
        return list(generated.NAMES)
    kinds = dict.fromkeys(manifest(data / folder).suites)
    return [f"{folder}/{name}" for kind in kinds for name in suite(data / folder, kind)[half]]


def _cell(arguments, method: str, dataset: str, fold: int = 0) -> Cell:
    tool, _, seconds = method.removesuffix("s").partition("@")
    options = {"budget": int(seconds)} if seconds else {}
    return Cell(
        method,
        dataset,
        fold,
        "accuracy:search" if tool in OURS else f"accuracy_peers:{tool}",
        options | ({"name": tool} if tool in OURS else {}),
        {"folds": 3},
        sys.executable if tool in (*OURS, "xgboost") else peer_python(arguments, tool),
        kill_after=400,
        fresh_process=method.endswith("@5s"),
    )


def cells(arguments) -> Iterator[Cell]:
    for folder in (*SUITES, GENERATED):
        for dataset in sets(arguments.data, folder, HALVES["untuned half"]):
            for method in (method for method, folders in METHODS.items() if folder in folders):
                for fold in range(2 if method in _RIVALS else 1):
                    yield _cell(arguments, method, dataset, fold)


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield "# Accuracy\n\nWritten by `python -m benchmarks.accuracy`. A ratio under 1 is our lead."
    yield "## `evolve` over AutoVoter"
    yield from _rivals(results[results.method.isin(_RIVALS)], arguments.data)
    first = results[results.fold == 0]
    yield "## All suites, on the first split"
    yield _pairs(_losses(first[~first.dataset.str.startswith(GENERATED)]))
    for folder in (*SUITES, GENERATED):
        if (rows := first[first.dataset.str.startswith(f"{folder}/")]).empty:
            continue
        losses = _losses(rows)
        yield f"## {folder}"
        yield _pairs(losses)
        yield markdown(losses.rename_axis(columns=None).map(lambda v: f"{v:.5g}", "ignore"))
        yield "### Seconds"
        yield markdown(_seconds(rows), 2)
        if folder == "regression":
            yield "### Intervals of 90%"
            yield from _intervals(rows[rows.method == _RIVALS[0]].set_index("dataset"))


def _losses(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.pivot(index="dataset", columns="method", values="loss").filter(METHODS)


def _pairs(losses: pd.DataFrame) -> str:
    """Each of our methods over each method after it."""
    pairs = {
        f"{own} / {other}": ratios(losses[own], losses[other])
        for position, own in enumerate(losses)
        if own.startswith(OURS)
        for other in losses.columns[position + 1 :]
    }
    return markdown(pd.DataFrame.from_dict(pairs, orient="index").astype(object))


def _rivals(rows: pd.DataFrame, data: Path) -> Iterator[str]:
    """A set's error is the geometric mean over its splits."""
    logs = rows.assign(loss=np.log(rows.loss))
    losses = np.exp(logs.pivot_table("loss", "dataset", "method")).reindex(columns=_RIVALS)
    training_rows = np.array([len(load(data, name)[1]) * 2 // 3 for name in losses.index])
    large = training_rows > _SMALL_ROWS
    parts = {f"over {_SMALL_ROWS} rows": losses[large], "smaller": losses[~large]}
    summary = {name: ratios(*(part[each] for each in _RIVALS)) for name, part in parts.items()}
    yield markdown(pd.DataFrame.from_dict(summary, orient="index").astype(object))
    features = rows[rows.method == _RIVALS[0]].groupby("dataset").features.mean()
    ratio = losses[_RIVALS[0]] / losses[_RIVALS[1]]
    yield markdown(pd.DataFrame({"rows": training_rows, "ratio": ratio, "features": features}))


def _seconds(rows: pd.DataFrame) -> pd.DataFrame:
    by_method = rows.groupby("method")
    return pd.DataFrame(
        {
            "median fit": by_method.seconds.median(),
            "longest fit": by_method.seconds.max(),
            "share outside fits": 1
            - by_method.fit_seconds.sum(min_count=1) / by_method.seconds.sum(),
            "median scoring": by_method.scoring_seconds.median(),
        }
    )


def _intervals(rows: pd.DataFrame) -> Iterator[str]:
    table = rows[["skew", "coverage", "constant_coverage"]].assign(
        width_ratio=rows.width / rows.constant_width
    )
    skewed = table.width_ratio[table["skew"].abs() >= _SKEWED]
    yield (
        f"They hold {table.coverage.mean():.1%} of the test rows on average. On the "
        f"{len(skewed)} targets with a skew of {_SKEWED:g} or more, they have a median of "
        f"{skewed.median():.2f} times the constant width, and are narrower on {(skewed < 1).sum()}."
    )
    yield markdown(table)


def daily(arguments) -> None:
    """Run `evolve` on the tuning halves, and compare it with the last such run on this machine."""
    tuning = [name for each in SUITES for name in sets(arguments.data, each, HALVES["tuning half"])]
    last, fresh = CACHE / "daily.jsonl", CACHE / "daily_unfinished.jsonl"
    chosen = [_cell(arguments, "evolve@20s", name) for name in tuning]
    run_cells(chosen, arguments.data, fresh, arguments.cores)
    today = read_results(fresh).set_index("dataset").loss
    print(markdown(today.to_frame()))
    if last.exists():
        before = read_results(last).set_index("dataset").loss.reindex(today.index)
        print(markdown(pd.DataFrame([ratios(today, before)], ["today over the last run"])))
    fresh.replace(last)


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--daily", action="store_true", help="five minutes; stores nothing")
    if (given := command.parse_args()).daily:
        daily(given)
    else:
        run_and_report("accuracy", [], given, cells, report)
