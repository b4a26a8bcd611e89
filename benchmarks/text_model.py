"""The error on tables with text, with a sentence encoder and without, in the same time."""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.accuracy import sets
from benchmarks.harness.command import add_shared_flags, peer_python, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import load
from benchmarks.harness.statistics import markdown

WITHOUT, WITH, PEER = "without", "with", "skrub"
MODELS = {WITHOUT: None, WITH: "Xenova/all-MiniLM-L6-v2"}
PEER_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FOLDS = 2
SECONDS, SECONDS_FOR_MUCH_TEXT, MUCH_TEXT = 20, 90, 500_000
"""A set whose distinct texts have more characters than that gets time to encode them,
and only its first fold."""


def _budget(arguments, dataset: str) -> int:
    texts = load(arguments.data, dataset)[0].select_dtypes(exclude=["number", "category"])
    characters = sum(len(text) for name in texts for text in texts[name].dropna().unique())
    return SECONDS_FOR_MUCH_TEXT if characters > MUCH_TEXT else SECONDS


def cells(arguments) -> Iterator[Cell]:
    cell = partial(Cell, split={"folds": FOLDS}, whole_machine=True)  # each still has one thread
    python = peer_python(arguments, "skrub-text")
    for dataset in sets(arguments.data, "text"):
        budget = _budget(arguments, dataset)
        for fold in range(FOLDS if budget == SECONDS else 1):
            for method, name in MODELS.items():
                options = {"budget": budget, "text_model": name}
                yield cell(method, dataset, fold, "text_model:autovoter", options)
            options = {"text_model": PEER_MODEL}
            yield cell(PEER, dataset, fold, "text_model:skrub", options, python=python)


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield (
        "# A text model\n\nWritten by `python -m benchmarks.text_model`. Each ratio of errors is "
        "a geometric mean over a set's folds."
    )
    loss = results.pivot(index=["dataset", "fold"], columns="method", values="loss")
    loss = loss.reindex(columns=[WITHOUT, WITH, PEER])
    ratios = {
        "with over without": loss[WITH] / loss[WITHOUT],
        "with over skrub": loss[WITH] / loss[PEER],
        "without over skrub": loss[WITHOUT] / loss[PEER],
    }
    table = np.log(pd.DataFrame(ratios)).groupby("dataset").mean()
    table.loc["all"] = table.mean()
    kept = results[results.method == WITH].groupby("dataset").kept
    counts = kept.agg(lambda folds: f"{sum(folds)} of {len(folds)}").rename("folds that kept it")
    yield markdown(np.exp(table).join(counts))
    yield "## Errors and costs\n\nEach is a mean over the folds."
    figures = ["loss", "seconds", "scoring_seconds", "row_ms", "model_mb"]
    yield markdown(results.groupby(["dataset", "method"])[figures].mean().reset_index("method"))


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    run_and_report("text_model", [], command.parse_args(), cells, report)
