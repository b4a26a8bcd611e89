"""The score that `evaluate` estimates without labels, beside NannyML's CBPE and no change."""

import argparse
from collections.abc import Iterator

import pandas as pd

from benchmarks.accuracy import sets
from benchmarks.harness.command import add_shared_flags, peer_python, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import load
from benchmarks.harness.statistics import markdown

_GUESSES = ("evogrove", "CBPE", "no change")


def cells(arguments) -> Iterator[Cell]:
    for name in sets(arguments.data, "temporal"):
        if load(arguments.data, name)[1].dtype.kind != "f":
            options = {"nannyml": peer_python(arguments, "nannyml")}
            yield Cell("estimates", name, 0, "estimates:periods", options, {"origin": 0.999})


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield (
        "# Estimates without labels\n\nWritten by `python -m benchmarks.estimates`. Each figure is "
        "a mean absolute error over five periods, or the share of them inside our interval."
    )
    table = pd.concat({row.dataset: pd.DataFrame(row.periods) for row in results.itertuples()})
    for measure, rows in table.groupby("measure"):
        errors = rows[list(_GUESSES)].sub(rows.truth, axis="index").abs()
        errors["inside"] = rows.truth.between(rows.low, rows.high)
        by_set = errors.groupby(level=0).mean()
        yield f"## {measure}"
        yield markdown(pd.concat([by_set, by_set.mean().to_frame("all").T]))


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    run_and_report("estimates", [], command.parse_args(), cells, report)
