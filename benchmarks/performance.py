"""Speed-ups, serving latency and large tables: one measurement at a time, on the whole machine."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import parse, parser, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import GENERATED
from benchmarks.harness.statistics import markdown

SIZES = (10_000, 100_000, 1_000_000)


def cells(arguments) -> Iterator[Cell]:
    def cell(method, dataset, function, **options) -> Cell:
        return Cell(
            method, dataset, 0, f"benchmarks.methods.{function}", options, fresh_process=True
        )

    yield cell("thesis evolver", "credit-g", "speed:thesis_evolver")
    yield cell("thesis explainer", "diabetes", "speed:thesis_explainer")
    yield cell("workers", "credit-g", "speed:workers")
    yield cell("serving", "credit-g", "speed:serving")
    for rows in SIZES:
        yield cell("explainer at scale", f"{GENERATED} {rows}", "scale:explainer", rows=rows)
    for rows in SIZES[::-1]:
        yield cell(
            "AutoVoter at scale", f"{GENERATED} {rows}", "scale:search", rows=rows, budget=120
        )
    yield cell("AutoVoter at scale", "dexter", "scale:search", rows=None, budget=120)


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
    arguments = parse(parser(__doc__))
    arguments.cores = [arguments.cores]
    run_and_report("performance", arguments, cells(arguments), report)
