"""Evolved votes against eleven classifiers, and uniform against diversity-preserving crossover."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import published
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import friedman, markdown, per_set, summary, welch, wilcoxon
from benchmarks.methods.classifiers import comparison_methods
from benchmarks.thesis import TEN_FOLDS

SUITE = "evolve"
PFC = "thesis, PFC"


def add_flags(command) -> None:
    command.add_argument("--folds", type=int, default=10, help="of 10; published: 10")
    command.add_argument("--seeds", type=int, default=1, help="published: 30")
    command.add_argument("--budget", type=float, default=10, help="seconds for our default")


def methods(arguments, seed: int = 0) -> dict[str, tuple[str, dict]]:
    thesis = {"budget": None, "preset": "thesis", "random_state": seed}
    return {
        _default(arguments): ("ours:evolve", {"budget": arguments.budget, "random_state": seed}),
        "thesis": ("ours:evolve", thesis),
        PFC: ("ours:evolve", thesis | {"crossover": "pfc"}),
    } | {name: ("classifiers:fit", {"name": name, "seed": seed}) for name in comparison_methods()}


def cells(arguments) -> Iterator[Cell]:
    for seed in range(arguments.seeds):
        for fold in range(arguments.folds):
            for dataset in suite(arguments.data, SUITE):
                for name, (function, options) in methods(arguments, seed).items():
                    yield Cell(f"{name}/{seed}", dataset, fold, function, options, TEN_FOLDS)


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    parts = results.method.str.rpartition("/")
    results = results.assign(method=parts[0])
    names = methods(arguments)
    default = _default(arguments)
    scores, seconds, own = (per_set(results, names, value) for value in ("f1", "seconds", "cv"))
    paper = published(arguments, SUITE).rename(columns={"proposed_method": "thesis"})
    yield "# Chapter 3: evolved votes"
    yield (
        f"Written by `python -m benchmarks.thesis 3`. Weighted F1 on {results.fold.nunique()} of "
        f"10 folds, for {parts[2].nunique()} of 30 seeds."
    )
    yield markdown(
        summary(scores).assign(
            **{
                "search's own score": own.mean(),
                "published": paper.mean(),
                "seconds": seconds.mean(),
            }
        )
    )
    yield "## Friedman and Holm (Table 3.7)"
    yield from (friedman(scores.drop(columns=PFC), ours) for ours in ("thesis", default))
    yield "## Welch's test on each set (Table 3.6)"
    yield "The number of sets on which the difference over the folds is significant at 5%."
    signs = {ours: welch(results[results.method.isin(names)], ours) for ours in ("thesis", default)}
    counts = {
        f"`{ours}` is {word}": table.eq(sign).sum()
        for ours, table in signs.items()
        for word, sign in (("better", 1), ("worse", -1))
    }
    yield markdown(pd.DataFrame(counts).reindex(list(names)), 0)
    yield "## Uniform against diversity-preserving crossover (3.2.7)"
    crossovers = {
        f"{title}, {figure}": table[name]
        for figure, table in (("F1", scores), ("seconds", seconds))
        for title, name in (("uniform", "thesis"), ("PFC", PFC))
    }
    yield markdown(pd.DataFrame(crossovers))
    yield f"Over the sets, Wilcoxon p = {wilcoxon(scores.thesis, scores[PFC]):.2g}."
    yield "## By set"
    yield markdown(scores.assign(**{"published, proposed": paper.get("thesis")}).T)


def _default(arguments) -> str:
    return f"default@{arguments.budget:g}s"
