"""Speed-ups and large tables."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import GENERATED
from benchmarks.harness.statistics import markdown

SIZES = (10_000, 100_000, 1_000_000)


def cells(arguments) -> Iterator[Cell]:
    def cell(method, dataset, function, **options) -> Cell:
        return Cell(method, dataset, 0, function, options, fresh_process=True, whole_machine=True)

    yield cell("thesis evolver", "credit-g", "speed:thesis_evolver")
    yield cell("thesis explainer", "diabetes", "speed:thesis_explainer")
    yield cell("workers", "credit-g", "speed:workers")
    scale = partial(cell, "AutoVoter at scale", function="scale:search", budget=120)
    regression = cell("regression at scale", f"{GENERATED} {SIZES[-1]}", "scale:regression")
    yield replace(regression, options={"rows": SIZES[-1], "budget": 120}, whole_machine=False)
    for rows in SIZES[::-1]:
        yield replace(scale(f"{GENERATED} {rows}", rows=rows, workers=1), whole_machine=False)
    yield replace(scale("dexter", rows=None, workers=1), whole_machine=False)
    for rows in SIZES:
        explainer = cell("explainer at scale", f"{GENERATED} {rows}", "scale:explainer", rows=rows)
        yield replace(explainer, whole_machine=False)


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield "# Performance\n\nWritten by `python -m benchmarks.performance`."
    for method, rows in results.groupby("method", sort=False):
        figures = (
            rows.set_index("dataset")
            .drop(columns=["method", "fold"])
            .dropna(axis="columns", how="all")
            .T
        )
        yield f"## {method}"
        yield markdown(
            figures.map(
                lambda v: (
                    f"{v:,.0f}" if isinstance(v, float) and (v >= 100 or v.is_integer()) else v
                )
            )
        )


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    run_and_report("performance", ["evolve", "explain"], command.parse_args(), cells, report)
