"""What `start_from` gains for a search, and how steady explanations are."""

import argparse
from collections.abc import Iterator

import pandas as pd

from benchmarks.accuracy import HALVES, sets
from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.statistics import markdown, ratios
from benchmarks.methods.class_fidelity import BLACK_BOXES

_FIGURES = [
    "shared_columns", "one_verdict", "kept", "caught",
    "fidelity", "by_tolerance", "following", "fresh",
]  # fmt: skip


def cells(arguments) -> Iterator[Cell]:
    untuned = sets(arguments.data, "practical", HALVES["untuned half"])
    for dataset in untuned:
        for box in BLACK_BOXES:
            yield Cell(f"explain {box}", dataset, 0, "lineage:explanations", {"box": box})
    for dataset in untuned:
        options = {"budget": arguments.budget}
        yield Cell("search", dataset, 0, "lineage:searches", options, {"folds": 3})


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield "# Lineage\n\nWritten by `python -m benchmarks.lineage`."
    searches = results[results.method == "search"].set_index("dataset")
    if not searches.empty:
        errors = searches[["fresh", "quarter", "line"]]
        pairs = {
            f"{name} / fresh": ratios(errors[name], errors.fresh) for name in errors.columns[1:]
        }
        yield "## Searches"
        yield markdown(pd.DataFrame.from_dict(pairs, orient="index").astype(object))
        yield markdown(errors, 4)
    trials = results[results.method != "search"].set_index(["dataset", "method"])[_FIGURES]
    yield (
        "## Explanations\n\n`fidelity` is that of the default pick, and `by_tolerance` that of the "
        "smallest tree within 0.0075 of the best. For the retrained model, `following` is that of "
        "the tree that starts from the earlier one, and `fresh` that of the default pick."
    )
    yield markdown(trials.astype(float).mean().to_frame("mean"), 4)
    yield markdown(trials.astype(float).set_axis(trials.index.map(", ".join)))


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--budget", type=float, default=12, help="seconds for a whole search")
    run_and_report("lineage", [], command.parse_args(), cells, report)
