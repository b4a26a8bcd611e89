"""AutoVoter against the published scores of Table 4.3."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import published
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import friedman, markdown, per_set, summary
from benchmarks.thesis import TEN_FOLDS

SUITE = "autovoter"
PUBLISHED_MEAN = 0.682


def add_flags(command) -> None:
    command.add_argument("--folds", type=int, default=10, help="of 10; published: 10")
    command.add_argument("--budget", type=float, default=10, help="seconds; published: 1800")


def presets(arguments) -> dict[str, str]:
    return {f"{preset}@{arguments.budget:g}s": preset for preset in ("default", "thesis")}


def cells(arguments) -> Iterator[Cell]:
    for fold in range(arguments.folds):
        for dataset in suite(arguments.data, SUITE):
            for name, preset in presets(arguments).items():
                options = {"budget": arguments.budget, "preset": preset}
                yield Cell(name, dataset, fold, "ours:autovoter", options, TEN_FOLDS)


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    ours = list(presets(arguments))
    scores, own, candidates = (per_set(results, ours, v) for v in ("f1", "cv", "candidates"))
    scores = scores.join(published(arguments, SUITE).add_prefix("published "))
    yield "# Chapter 4: AutoVoter"
    yield (
        f"Written by `python -m benchmarks.thesis 4`. Weighted F1 on {results.fold.nunique()} of "
        f"10 folds. The published mean is {PUBLISHED_MEAN}. The published figures are from other "
        "folds, with 30 minutes a fold for AutoVoter and 3 hours for the rest, so the tests only "
        "indicate."
    )
    yield markdown(
        summary(scores).assign(
            **{"search's own score": own.mean(), "candidates": candidates.mean()}
        )
    )
    yield "## Friedman and Nemenyi (Tables 4.4 and 4.5)"
    yield from (friedman(scores, name) for name in ours)
    yield "## By set (Table 4.3)"
    yield markdown(scores)
