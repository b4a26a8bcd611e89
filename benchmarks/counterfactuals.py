"""Our counterfactuals beside those of DiCE's random and genetic methods."""

import argparse
from collections.abc import Iterator

import pandas as pd

from benchmarks.accuracy import HALVES
from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import markdown

_FINDERS = ("evogrove", "dice_random", "dice_genetic")
_SIZES = ["best_changed", "best_distance", "changed", "distance"]


def cells(arguments) -> Iterator[Cell]:
    for name in suite(arguments.data / "practical", "rare")[HALVES[f"{arguments.half} half"]]:
        for box in ("ensemble", "boosted"):
            yield Cell(box, f"practical/{name}", 0, "counterfactuals:compare", {"box": box})


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    rows = pd.DataFrame(
        {"box": cell.method, "finder": finder, "dataset": cell.dataset, "row": row} | record
        for cell in results[results.error.isna()].itertuples()
        for finder in _FINDERS
        for row, record in enumerate(getattr(cell, finder))
    ).assign(found=lambda table: table.valid > 0)
    yield "# Counterfactuals\n\nWritten by `python -m benchmarks.counterfactuals`."
    for box, table in rows.groupby("box"):
        by_finder = table.groupby("finder", sort=False)
        totals = by_finder[["found", "results", "valid"]].sum()
        totals.insert(0, "rows", by_finder.size())
        yield f"## {box.capitalize()}"
        yield markdown(totals.assign(median_ms=1000 * by_finder.seconds.median()), 0)
        yield "Means over the rows for which both found one. `best_` is each row's smallest result."
        found = table[table.found].set_index(["finder", "dataset", "row"])[_SIZES]
        means = {}
        for peer in _FINDERS[1:]:
            ours, theirs = found.loc["evogrove"].align(found.loc[peer], join="inner")
            means |= {f"evogrove, beside {peer}": ours.mean(), peer: theirs.mean()}
        yield markdown(pd.DataFrame(means).T, 2)
        yield "Median milliseconds a row:"
        yield markdown(1000 * table.pivot_table("seconds", "dataset", "finder", "median"), 0)


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--half", choices=["untuned", "tuning"], default="untuned")
    run_and_report("counterfactuals", [], command.parse_args(), cells, report)
