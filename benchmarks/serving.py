"""The whole way from a record to its answer, beside LightGBM, AutoGluon and ONNX Runtime."""

import argparse
from collections.abc import Iterator

import pandas as pd

from benchmarks.accuracy import SUITES, sets
from benchmarks.harness.command import add_shared_flags, peer_python, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.statistics import markdown

_EVERY_EIGHTH = slice(1, None, 8)
_TITLES = {
    "median": "One client: the median, in ms",
    "p99": "Four clients over HTTP: the 99th percentile, in ms",
    "start": "From starting Python to the first answer, in s",
    "memory": "Resident memory, in MB",
}


def cells(arguments) -> Iterator[Cell]:
    for folder in SUITES:
        for dataset in sets(arguments.data, folder, _EVERY_EIGHTH):
            for tool in ("evogrove", "onnx", "lightgbm"):
                yield Cell(tool, dataset, 0, f"serving:{tool}")
            python = peer_python(arguments, "autogluon")
            yield Cell("autogluon", dataset, 0, "serving:autogluon", python=python)


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield "# Serving\n\nWritten by `python -m benchmarks.serving`."
    figures = results.drop(columns=["method", "fold", "commit", "error"]).groupby("dataset").first()
    for measure, title in _TITLES.items():
        part = figures.filter(regex=f", {measure}$")
        part.columns = part.columns.str.removesuffix(f", {measure}")
        if measure == "median":
            part["pyfunc over empty model"] = part["pyfunc"] / part["empty model"]
        yield f"## {title}"
        yield _with_medians(part, 0 if measure == "memory" else 2)
    yield "## Our models"
    yield _with_medians(figures.filter(regex="^[^,]*$"), 2)


def _with_medians(table: pd.DataFrame, digits: int) -> str:
    return markdown(pd.concat([table, table.median().to_frame("median").T]), digits)


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    run_and_report("serving", [], command.parse_args(), cells, report)
