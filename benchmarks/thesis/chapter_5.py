"""Explanations of three H2O models, against four other kinds of simple model."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import published
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import friedman, markdown, per_set, times_dominated
from benchmarks.methods.h2o_black_boxes import BLACK_BOXES
from benchmarks.thesis import TEN_FOLDS

SUITE = "explain"
PUBLISHED_AS = {
    "thesis": "gp",
    "Bayesian rule list": "brl",
    "simplified tree": "sdt",
    "H2O tree": "dt",
    "L1 logistic": "lr",
}


def add_flags(command) -> None:
    command.add_argument("--folds", type=int, default=1, help="of 10; published: 10")
    command.add_argument("--chains", type=int, default=3, help="of a rule list's sampler; full: 30")


def methods(arguments) -> dict[str, tuple[str, dict]]:
    """What follows an @ in a name keeps results of other settings apart, and is not shown."""
    return {
        "black box": ("h2o_black_boxes:train", {}),  # first, since the others read what it stores
        "default": ("extraction:ours", {}),
        "default, no queries": ("extraction:ours", {"query_budget": 0}),
        "thesis": ("extraction:ours", {"preset": "thesis"}),
        f"Bayesian rule list@{arguments.chains}": (
            "extraction:rule_list",
            {"chains": arguments.chains},
        ),
        "simplified tree": ("extraction:simplified_tree", {}),
        "H2O tree": ("extraction:h2o_tree", {}),
        "L1 logistic": ("extraction:sparse_logistic", {}),
    }


def cells(arguments) -> Iterator[Cell]:
    for fold in range(arguments.folds):
        for name, (function, options) in methods(arguments).items():
            for dataset in suite(arguments.data, SUITE):
                for kind in BLACK_BOXES:
                    given = options | {"kind": kind}
                    yield Cell(f"{name}/{kind}", dataset, fold, function, given, TEN_FOLDS)


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    parts = results.method.str.rpartition("/")
    shown = {name: name.partition("@")[0] for name in methods(arguments)}
    results = results.assign(method=parts[0].map(shown), black_box=parts[2])
    names = list(shown.values())
    fidelity, complexity = (per_set(results, names[1:], v) for v in ("fidelity", "complexity"))
    paper = published(arguments, SUITE).mean()
    yield "# Chapter 5: explanations"
    yield (
        "Written by `python -m benchmarks.thesis 5`. Fidelity is weighted F1 against the black "
        f"box, from 0 to 100, on {results.fold.nunique()} of 10 folds. A set's figure is the mean "
        f"over the three black boxes. {results.error.count()} runs gave no result."
    )
    table = {"fidelity": fidelity.mean(), "complexity": complexity.mean()}
    for figure, column in (("fidelity", "reconstruction"), ("complexity", "complexity")):
        table[f"published {figure}"] = {
            name: paper.get(f"{column}_{key}") for name, key in PUBLISHED_AS.items()
        }
    yield markdown(pd.DataFrame(table).reindex(list(fidelity)), 1)
    tuning = fidelity.index.isin(suite(arguments.data, SUITE)[::2])
    yield " ".join(
        f"On the {half} half, `default` has {fidelity.default[sets].mean():.1f} at "
        f"{complexity.default[sets].mean():.1f}."
        for half, sets in (("tuning", tuning), ("other", ~tuning))
    )
    yield "## Sets on which another method dominates (Figure 5.4)"
    line_ups = {
        "among the thesis's five": list(PUBLISHED_AS),
        "with our default": ["default", *PUBLISHED_AS],
    }
    dominated = {
        title: times_dominated(fidelity.filter(some), complexity.filter(some))
        for title, some in line_ups.items()
    }
    yield markdown(pd.DataFrame(dominated).reindex(line_ups["with our default"]), 0)
    yield "## Friedman and Nemenyi (Figure 5.5)"
    for title, scores in (("Fidelity", fidelity), ("Simplicity", -complexity)):
        yield f"### {title}"
        compared = scores.filter(line_ups["with our default"])
        yield from (friedman(compared, ours) for ours in ("default", "thesis"))
    yield "## By black box\n\nThe first row is the black box's own weighted F1 on the true labels."
    scores = results.assign(score=results.fidelity.fillna(results.f1))
    by_kind = scores.pivot_table("score", "method", "black_box")
    yield markdown(by_kind.reindex(names).rename(columns=BLACK_BOXES), 1)
    yield "## By set (Table 5.2)\n\nFidelity, then complexity."
    yield markdown(fidelity.round(1).astype(str) + " at " + complexity.round(1).astype(str))
