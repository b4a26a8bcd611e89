"""The experiments of the thesis's chapters 3, 4 and 5, with its preset and our default.

The defaults are cut down. The published protocol is --folds 10 --seeds 30 for chapter 3,
--folds 10 --budget 1800 for chapter 4, and --folds 10 for chapter 5.
"""

from collections.abc import Iterator

import pandas as pd
from scipy import stats

from benchmarks.harness.command import parse, parser, published, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import friedman, markdown, per_set, summary, wilcoxon
from benchmarks.methods.thesis import comparison_methods

TEN_FOLDS = {"folds": 10}
EXPLAINERS = {
    "default": "default",
    "thesis": "thesis",
    "brl": "rule list",
    "sdt": "simplified tree",
    "dt": "H2O tree",
    "lr": "L1 logistic",
}


def chapter_3_cells(arguments) -> Iterator[Cell]:
    for seed in range(arguments.seeds):
        thesis = {"budget": None, "preset": "thesis", "random_state": seed}
        methods = {
            "thesis": ("ours:evolve", thesis),
            "thesis, PFC": ("ours:evolve", thesis | {"crossover": "pfc"}),
            "default": ("ours:evolve", {"budget": arguments.budget, "random_state": seed}),
        } | {
            name: ("thesis:comparison", {"name": name, "seed": seed})
            for name in comparison_methods()
        }
        for fold in range(arguments.folds):
            for dataset in suite(arguments.data, "evolve"):
                for name, (function, options) in methods.items():
                    yield Cell(
                        f"{name}/{seed}",
                        dataset,
                        fold,
                        f"benchmarks.methods.{function}",
                        options,
                        TEN_FOLDS,
                    )


def chapter_3_report(results: pd.DataFrame, arguments) -> Iterator[str]:
    results = results.assign(method=results.method.str.rpartition("/")[0])
    names = {name: name for name in ("default", "thesis", "thesis, PFC", *comparison_methods())}
    scores, paper = (
        per_set(results, names, "f1"),
        published(arguments, "evolve").rename(columns={"proposed_method": "thesis"}),
    )
    yield markdown(
        summary(scores).assign(
            published=paper.mean(), seconds=per_set(results, names, "seconds").mean()
        )
    )
    yield from (
        friedman(scores.drop(columns="thesis, PFC"), ours) for ours in ("thesis", "default")
    )
    yield (
        "Uniform against PFC crossover: Wilcoxon p = "
        f"{wilcoxon(scores.thesis, scores['thesis, PFC']):.2g}."
    )
    runs = results.groupby(["method", "dataset"]).f1.agg(list)
    welch = {
        other: pd.Series(
            {
                name: stats.ttest_ind(
                    runs["thesis", name], runs[other, name], equal_var=False
                ).pvalue
                for name in scores.index
            }
        )
        < 0.05
        for other in scores.columns.drop("thesis")
    }
    better = scores.drop(columns="thesis").lt(scores.thesis, axis="index")
    yield "Sets on which Welch's test (5%) finds the thesis preset better or worse:"
    yield markdown(
        pd.DataFrame(
            {
                "better": (pd.DataFrame(welch) & better).sum(),
                "worse": (pd.DataFrame(welch) & ~better).sum(),
            }
        )
    )
    yield markdown(scores.assign(published=paper.get("thesis")))


def chapter_4_cells(arguments) -> Iterator[Cell]:
    for fold in range(arguments.folds):
        for dataset in suite(arguments.data, "autovoter"):
            for preset in ("thesis", "default"):
                options = {"budget": arguments.budget, "preset": preset}
                yield Cell(
                    preset, dataset, fold, "benchmarks.methods.ours:autovoter", options, TEN_FOLDS
                )


def chapter_4_report(results: pd.DataFrame, arguments) -> Iterator[str]:
    scores = per_set(results, {"default": "default", "thesis": "thesis"}, "f1").join(
        published(arguments, "autovoter").add_prefix("published ")
    )
    yield (
        "The published figures are from other folds and far longer budgets, so the "
        "tests only indicate."
    )
    yield markdown(summary(scores))
    yield from (friedman(scores, ours) for ours in ("thesis", "default"))
    yield markdown(scores)


def chapter_5_cells(arguments) -> Iterator[Cell]:
    for fold in range(arguments.folds):
        for black_box in ("rf", "gb", "dl"):
            for dataset in suite(arguments.data, "explain"):
                options = {"black_box": black_box, "trees": 500}
                yield Cell(
                    black_box,
                    dataset,
                    fold,
                    "benchmarks.methods.thesis:explanations",
                    options,
                    TEN_FOLDS,
                )


def chapter_5_report(results: pd.DataFrame, arguments) -> Iterator[str]:
    means, paper = (
        results.groupby("dataset").mean(numeric_only=True),
        published(arguments, "explain").mean(),
    )
    fidelity, complexity = (
        pd.DataFrame({title: means[f"{figure}_{key}"] for key, title in EXPLAINERS.items()})
        for figure in ("fidelity", "complexity")
    )
    dominated = {
        name: sum(
            (
                fidelity.ge(fidelity[name], axis=0)
                & complexity.le(complexity[name], axis=0)
                & (fidelity.gt(fidelity[name], axis=0) | complexity.lt(complexity[name], axis=0))
            ).any(axis=1)
        )
        for name in fidelity
    }
    table = pd.DataFrame(
        {"fidelity": fidelity.mean(), "complexity": complexity.mean(), "sets dominated": dominated}
    )
    for column, figure in (
        ("published fidelity", "reconstruction"),
        ("published complexity", "complexity"),
    ):
        table[column] = [paper.get(f"{figure}_{key.replace('thesis', 'gp')}") for key in EXPLAINERS]
    yield (
        f"Means over {len(means)} sets and {results.accuracy.count()} black boxes; "
        f"{results.error.count()} runs gave no result."
    )
    yield markdown(table, 1)
    yield from (
        "Fidelity:",
        friedman(fidelity, "default"),
        "Simplicity:",
        friedman(-complexity, "default"),
    )
    yield markdown(fidelity.round(1).astype(str) + " at " + complexity.round(1).astype(str))


CHAPTERS = {
    3: (chapter_3_cells, chapter_3_report, 3),
    4: (chapter_4_cells, chapter_4_report, 3),
    5: (chapter_5_cells, chapter_5_report, 1),
}

if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("chapter", type=int, choices=CHAPTERS)
    command.add_argument("--folds", type=int, help="how many of the 10 folds to run")
    command.add_argument("--seeds", type=int, default=1)
    command.add_argument("--budget", type=float, default=10, help="seconds for a budgeted search")
    arguments = parse(command)
    cells, report, folds = CHAPTERS[arguments.chapter]
    arguments.folds = arguments.folds or folds
    chapter = arguments.chapter
    heading = f"# Chapter {chapter}\n\nWritten by `python -m benchmarks.thesis {chapter}`."
    run_and_report(
        f"thesis_{arguments.chapter}",
        arguments,
        cells(arguments),
        lambda *given: [heading, *report(*given)],
    )
