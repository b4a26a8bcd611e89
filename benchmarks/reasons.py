"""How often a row's top reason is shap's."""

import argparse
from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import manifest, suite
from benchmarks.harness.statistics import markdown

MOST_COLUMNS, MOST_ROWS = 35, 10_000


def cells(arguments) -> Iterator[Cell]:
    for dataset in suite(arguments.data, "rare"):
        about = manifest(arguments.data).loc[dataset]
        if about.features <= MOST_COLUMNS and about.rows <= MOST_ROWS:
            yield Cell("evogrove", dataset, 0, "reasons:reasons")


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    table = results.set_index("dataset").sort_values("columns")
    table = table[["columns", "same_top_reason"]]
    yield "# Reasons\n\nWritten by `python -m benchmarks.reasons`."
    yield markdown(pd.concat([table, table.mean().to_frame("mean").T]), 2)


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    run_and_report("reasons", [], command.parse_args(), cells, report)
