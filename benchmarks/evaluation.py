"""Whether `evaluate` finds planted differences and shifts, and how it copes with a million rows."""

import argparse
from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import GENERATED, manifest
from benchmarks.harness.statistics import markdown


def cells(arguments) -> Iterator[Cell]:
    for dataset in manifest(arguments.data).index:
        yield Cell("planted", dataset, 0, "evaluation:planted")
    yield Cell("million", f"{GENERATED} 1000000", 0, "evaluation:million", fresh_process=True)


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    planted = results[results.method == "planted"].set_index("dataset").sort_index()
    table = planted[["rows", "difference_found", "shift_on_top", "false_alarm"]]
    yield "# Evaluation\n\nWritten by `python -m benchmarks.evaluation`. Five trials a set."
    yield markdown(pd.concat([table, table.mean().to_frame("mean").T]), 2)
    for run in results[results.method == "million"].itertuples():
        yield (
            f"A million rows, with both models' predictions: {run.cpu_seconds:.0f} CPU seconds and "
            f"{run.megabytes:,.0f} MB."
        )


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    run_and_report("evaluation", [], command.parse_args(), cells, report)
