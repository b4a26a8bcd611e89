"""AutoVoter beside AutoGluon and others on the main suites, by TabArena's errors."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.harness.command import add_shared_flags, peer_python, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import manifest, suite

SUITES = ("regression", "practical", "text")
PEERS = {
    "autogluon@120s": SUITES,
    "autogluon@20s": ("regression",),
    "flaml@20s": ("regression",),
    "xgboost": SUITES,
    "skrub": ("text",),
}


def sets(data: Path, folder: str, half: slice = slice(None)) -> list[str]:
    """Each of the manifest's suites is halved by itself, so that both halves have every kind."""
    kinds = dict.fromkeys(manifest(data / folder).suites)
    return [f"{folder}/{name}" for kind in kinds for name in suite(data / folder, kind)[half]]


def cells(arguments) -> Iterator[Cell]:
    for folder in SUITES:
        for method, folders in PEERS.items():
            tool, _, seconds = method.removesuffix("s").partition("@")
            for dataset in sets(arguments.data, folder) if folder in folders else ():
                yield Cell(
                    method,
                    dataset,
                    0,
                    f"accuracy_peers:{tool}",
                    {"budget": int(seconds)} if seconds else {},
                    {"folds": 3},
                    sys.executable if tool == "xgboost" else peer_python(arguments, tool),
                    kill_after=400,
                )


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield "# Accuracy"


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    run_and_report("accuracy", [], command.parse_args(), cells, report)
