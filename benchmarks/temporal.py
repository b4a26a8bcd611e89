"""The error on the rows that come next, with default flags, on tables in time order."""

import argparse
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.accuracy import HALVES, sets
from benchmarks.harness.command import add_shared_flags, peer_python, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.statistics import markdown

MONTHS = "months@5s"
ORIGINS = (0.7, 0.8, 0.9)
OURS, EVOLVE, PEER = "autovoter@15s", "evolve@15s", "autogluon@60s"


def cells(arguments) -> Iterator[Cell]:
    for dataset in sets(arguments.data, "temporal", HALVES[f"{arguments.half} half"]):
        yield Cell(MONTHS, dataset, 0, "temporal:months", {"budget": 5}, {"origin": ORIGINS[-1]})
        for fold, origin in enumerate(ORIGINS):
            for method in (OURS, EVOLVE, PEER):
                tool, _, seconds = method.removesuffix("s").partition("@")
                function, options, python = "temporal:job", {"name": tool}, sys.executable
                if method == PEER:
                    function, options = f"accuracy_peers:{tool}", {}
                    python = peer_python(arguments, tool)
                options["budget"] = int(seconds)
                yield Cell(
                    method, dataset, fold, function, options, {"origin": origin}, python, 400
                )


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield (
        "# Rows in time\n\nWritten by `python -m benchmarks.temporal`. Each ratio is a geometric "
        "mean over three origins."
    )
    loss = results.pivot(index=["dataset", "fold"], columns="method", values="loss")
    loss = loss.reindex(columns=[OURS, EVOLVE, PEER])
    ours = results[results.method == OURS].set_index(["dataset", "fold"])
    ratios = {
        "AutoVoter over AutoGluon": loss[OURS] / loss[PEER],
        "real over reported": ours.loss / ours.reported,
        "evolve over AutoVoter": loss[EVOLVE] / loss[OURS],
    }
    table = np.exp(np.log(pd.DataFrame(ratios)).groupby("dataset").mean())
    means = ours.reindex(columns=["coverage", "seconds"]).groupby("dataset").mean()
    whole = pd.concat([np.exp(np.log(table).mean()), means.mean()]).to_frame("all").T
    yield markdown(pd.concat([table.join(means), whole]))
    if len(months := results[results.method == MONTHS].set_index("dataset")):
        yield "## Six months of promotions, and then one with shuffled labels"
        counts = months[["promoted", "spoilt_promoted"]].astype(int)
        yield markdown(counts.assign(champion_over_newest=months.loss / months.newest))


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--half", choices=["untuned", "tuning"], default="untuned")
    run_and_report("temporal", [], command.parse_args(), cells, report)
