"""The time of whole jobs: on public tables, on tables of each shape, and on very large ones."""

import argparse
from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import GENERATED
from benchmarks.harness.statistics import markdown

PUBLIC = (
    "practical/credit-card-default",
    "practical/cardiotocography",
    "regression/california-housing",
)
_TITLES = {
    "public": "One core, and a model from 15 s of search; in seconds unless stated",
    "shapes": "Every job on one core, in seconds",
    "large": "Large tables on two cores",
    "status": "`status` through a server",
}


def cells(arguments) -> Iterator[Cell]:
    def cell(method: str, name: str, function: str, alone: bool = False, **options) -> Cell:
        return Cell(
            method, name, 0, f"jobs:{function}", options, fresh_process=True, whole_machine=alone
        )

    yield cell("status", f"{GENERATED} 500 models", "registry_status", True, models=500)
    for rows in (1_000_000, 10_000_000):
        yield cell("large", f"{GENERATED} {rows:,}", "large", True, rows=rows)
    for rows in (300_000, 1000):
        for shape in ("wide", "text", "narrow"):
            yield cell(
                "shapes", f"{GENERATED} {shape} {rows:,}", "every_job", shape=shape, rows=rows
            )
    for name in PUBLIC:
        yield cell("public", name, "public")


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield "# The time of whole jobs\n\nWritten by `python -m benchmarks.jobs`."
    for method, title in _TITLES.items():
        rows = results[results.method == method].sort_values("dataset").set_index("dataset")
        table = rows.drop(columns=["method", "fold", "commit"]).dropna(axis="columns", how="all")
        if method == "public" and len(table):
            table["predict over LightGBM"] = table["predict"] / table["LightGBM"]
            table["the same in Python"] = table["predict in Python"] / table["LightGBM"]
            table["reasons over TreeSHAP"] = table["reasons ms"] / table["TreeSHAP ms"]
        yield f"## {title}"
        yield markdown(table.T.rename(columns=lambda name: name.removeprefix(GENERATED)), 2)


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    run_and_report("jobs", [], command.parse_args(), cells, report)
