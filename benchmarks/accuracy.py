"""AutoVoter beside AutoGluon and others on the main suites, by TabArena's errors."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.harness.command import add_shared_flags, peer_python, run_and_report
from benchmarks.harness.runner import CACHE, Cell, read_results, run_cells
from benchmarks.harness.splits import manifest, suite
from benchmarks.harness.statistics import markdown, ratios

SUITES = ("regression", "practical", "text")
METHODS = {
    "autovoter@20s": SUITES,
    "autovoter@120s": SUITES,
    "evolve@20s": SUITES,
    "autogluon@120s": SUITES,
    "autogluon@20s": ("regression",),
    "flaml@20s": ("regression",),
    "xgboost": SUITES,
    "skrub": ("text",),
}
OURS = ("autovoter", "evolve")
HALVES = {"untuned half": slice(1, None, 2), "tuning half": slice(0, None, 2)}
_UNTUNED_ONLY = ("autovoter@120s", "evolve@20s")
_DAILY = "autovoter@20s"
_SKEWED = 1.0


def sets(data: Path, folder: str, half: slice = slice(None)) -> list[str]:
    """Each of the manifest's suites is halved by itself, so that both halves have every kind."""
    kinds = dict.fromkeys(manifest(data / folder).suites)
    return [f"{folder}/{name}" for kind in kinds for name in suite(data / folder, kind)[half]]


def cells(arguments) -> Iterator[Cell]:
    for folder in SUITES:
        for method in (method for method, folders in METHODS.items() if folder in folders):
            tool, _, seconds = method.removesuffix("s").partition("@")
            options = {"budget": int(seconds)} if seconds else {}
            function = "accuracy:search" if tool in OURS else f"accuracy_peers:{tool}"
            here = tool in (*OURS, "xgboost")
            half = HALVES["untuned half"] if method in _UNTUNED_ONLY else slice(None)
            for dataset in sets(arguments.data, folder, half):
                yield Cell(
                    method,
                    dataset,
                    0,
                    function,
                    options | ({"name": tool} if tool in OURS else {}),
                    {"folds": 3},
                    sys.executable if here else peer_python(arguments, tool),
                    kill_after=400,
                )


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield "# Accuracy\n\nWritten by `python -m benchmarks.accuracy`. A ratio under 1 is our lead."
    for folder in SUITES:
        rows = results[results.dataset.str.startswith(f"{folder}/")]
        losses = rows.pivot(index="dataset", columns="method", values="loss").filter(METHODS)
        ours = [method for method in losses if method.startswith(OURS)]
        yield f"## {folder}"
        for title, part in _halves(losses, arguments.data, folder):
            pairs = {
                f"{own} / {other}": ratios(part[own], part[other])
                for position, own in enumerate(ours)
                for other in losses.columns.drop(ours[position:])
            }
            pairs = {name: pair for name, pair in pairs.items() if pair["won"] + pair["lost"]}
            part = part.dropna(axis="columns", how="all")
            yield f"### The {title}"
            yield markdown(pd.DataFrame.from_dict(pairs, orient="index").astype(object))
            yield markdown(part.rename_axis(columns=None).map(lambda v: f"{v:.5g}", "ignore"))
        yield "### Seconds"
        yield markdown(_seconds(rows), 2)
        if folder == "regression":
            yield "### Intervals of 90%"
            yield from _intervals(rows[rows.method == ours[0]].set_index("dataset"), arguments)


def _halves(by_set: pd.DataFrame, data: Path, folder: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """The title and rows of each half that has results."""
    for title, half in HALVES.items():
        part = by_set[by_set.index.isin(sets(data, folder, half))]
        if not part.empty:
            yield title, part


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


def _intervals(rows: pd.DataFrame, arguments) -> Iterator[str]:
    table = rows[["skew", "coverage", "constant_coverage"]].assign(
        width_ratio=rows.width / rows.constant_width
    )
    for title, part in _halves(table, arguments.data, "regression"):
        skewed = part.width_ratio[part["skew"].abs() >= _SKEWED]
        yield (
            f"On the {title}, they hold {part.coverage.mean():.1%} of the test rows on average. On "
            f"its {len(skewed)} targets with a skew of {_SKEWED:g} or more, they have a median of "
            f"{skewed.median():.2f} times the constant width, and are narrower on "
            f"{(skewed < 1).sum()}."
        )
    yield markdown(table)


def daily(arguments) -> None:
    """Today's AutoVoter on the tuning halves, beside its stored results."""
    tuning = {
        name for folder in SUITES for name in sets(arguments.data, folder, HALVES["tuning half"])
    }
    chosen = [c for c in cells(arguments) if c.method == _DAILY and c.dataset in tuning]
    (fresh := CACHE / "daily.jsonl").unlink(missing_ok=True)
    run_cells(chosen, arguments.data, fresh, arguments.cores)
    today, stored = (
        read_results(file).set_index(["method", "dataset"]).loss[_DAILY]
        for file in (fresh, arguments.results / "accuracy.jsonl")
    )
    print(markdown(pd.DataFrame([ratios(today, stored[today.index])], ["today over stored"])))


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--daily", action="store_true", help="five minutes; stores nothing")
    if (given := command.parse_args()).daily:
        daily(given)
    else:
        run_and_report("accuracy", [], given, cells, report)
