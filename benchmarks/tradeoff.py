"""Freitas's Tables 2 to 5 and Wilcoxon tests, on the `tradeoff` suite."""

import argparse
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import add_shared_flags, published, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import markdown, wilcoxon

TRAINING_ROWS = {
    "adult": 32561,
    "car": 1209,
    "credit-g": 700,
    "dexter": 420,
    "kr-vs-kp": 2237,
    "madelon": 1820,
    "semeion": 1115,
    "shuttle": 43500,
    "waveform-5000": 3500,
    "yeast": 1038,
}
MARGIN = 0.02


def cells(arguments) -> Iterator[Cell]:
    for budget in sorted(arguments.budgets, reverse=True):
        for split in range(arguments.splits if budget == max(arguments.budgets) else 1):
            for dataset in suite(arguments.data, "tradeoff"):
                options = {"budget": budget, "preset": arguments.preset, "seed": split}
                function = "tradeoff:tradeoff"
                rows = {"train_rows": TRAINING_ROWS[dataset]}
                yield Cell(
                    f"{arguments.preset}@{budget}s",
                    dataset,
                    split,
                    function,
                    options,
                    rows,
                    kill_after=3 * budget + 120,
                )


def tally(names: pd.Series) -> str:
    return ", ".join(f"{name} ({count})" for name, count in Counter(names.dropna()).most_common())


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    budgets = {
        f"{arguments.preset}@{budget}s": f"{budget} s" for budget in sorted(arguments.budgets)
    }
    budgets = {method: title for method, title in budgets.items() if method in set(results.method)}
    results = results[results.method.isin(budgets)].replace({"method": budgets})
    runs = results.groupby(["dataset", "method"])
    longest = list(budgets.values())[-1]
    means = runs.best_auc.mean().unstack()
    paper = (
        published(arguments, "tradeoff")
        .reindex(means.index)
        .reindex(
            columns=["mean_auroc_20h", "best_white_box_auroc_20h", "best_non_white_box_auroc_20h"]
        )
    )
    paper.columns = ["paper, 20 h", "paper's white box", "paper's other model"]
    yield "# Trade-off\n\nWritten by `python -m benchmarks.tradeoff`. All scores are test AUROC."
    yield "## Table 2: the model chosen on validation rows, mean over splits"
    seconds = runs.seconds.mean().unstack()[longest]
    yield markdown(
        means.assign(deviation=runs.best_auc.std().unstack()[longest], seconds=seconds).join(
            paper.iloc[:, 0]
        )
    )
    near = means[longest] >= paper.iloc[:, 0] - MARGIN
    yield (
        f"Within {MARGIN} of the paper's mean, or above: {near.sum()} of {len(near)} "
        f"sets. Runs without a result: {results.error.count()}."
    )
    if len(budgets) > 1:
        by_split = results.pivot(index=["dataset", "fold"], columns="method", values="best_auc")
        both = by_split.dropna().groupby("dataset").mean()
        yield (
            "Shortest against longest budget: Wilcoxon p = "
            f"{wilcoxon(both[next(iter(budgets.values()))], both[longest]):.2g}."
        )
    yield "## Table 3: the algorithms chosen"
    yield markdown(runs.best_algorithm.agg(tally).unstack())
    yield "## Table 4: how often each was chosen"
    yield markdown(
        pd.crosstab([results.best_box + ": " + results.best_algorithm], results.method).rename_axis(
            "box type: algorithm"
        )
    )
    for budget in budgets.values():
        sides = results[results.method == budget].groupby("dataset")
        table = sides.agg(
            white=("white_auc", "mean"),
            size=("white_size", "max"),
            algorithms=("white_algorithm", tally),
            other=("other_auc", "mean"),
        )
        yield (
            f"## Table 5: the best white box and the best other model in {budget}, mean over splits"
        )
        yield markdown(table.astype({"size": "Int64"}).join(paper.iloc[:, 1:]))
        known = paper.iloc[:, 1].dropna()
        near = table.white.reindex(known.index) >= known - MARGIN
        yield (
            f"White box within {MARGIN} of the paper's, or above: {near.sum()} of {len(known)} "
            "sets. White against other: Wilcoxon p = "
            f"{wilcoxon(*table[['white', 'other']].dropna().T.to_numpy()):.2g}."
        )


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--budgets", type=int, nargs="+", default=[10, 30], help="seconds a split")
    command.add_argument("--splits", type=int, default=3, help="for the longest budget")
    command.add_argument("--preset", default="default", choices=["default", "paper"])
    run_and_report("tradeoff", ["tradeoff"], command.parse_args(), cells, report)
