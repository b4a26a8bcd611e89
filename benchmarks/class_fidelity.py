"""The explainer beside CART and STreeD where classes are rare or many, at complexity 7."""

import argparse
from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import markdown, summary
from benchmarks.methods.class_fidelity import BLACK_BOXES

METHODS = {"evogrove": "ours", "CART": "cart", "STreeD": "streed"}
SUITES = ("rare", "many-classes")


def cells(arguments) -> Iterator[Cell]:
    for fold in range(arguments.folds):
        for dataset in (name for each in SUITES for name in suite(arguments.data, each)):
            for box in BLACK_BOXES:
                for method, function in METHODS.items():
                    if method == "STreeD" and fold >= arguments.streed_folds:
                        continue
                    function = f"class_fidelity:{function}"
                    yield Cell(f"{method}, {box}", dataset, fold, function, {"box": box})


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    results[["method", "box"]] = results.method.str.split(", ", expand=True)
    tuning = [name for each in SUITES for name in suite(arguments.data, each)[::2]]
    ours = results[results.method == "evogrove"]
    yield (
        "# Fidelity by class\n\nWritten by `python -m benchmarks.class_fidelity`. F1 against the "
        "black box, from 0 to 100. For each set and black box, a peer has the class weights with "
        "the best macro F1 on the test rows."
    )
    yield (
        f"Our picks: {ours.formula.mean():.1%} have a formula, and the mean complexity is "
        f"{ours.complexity.mean():.1f}. A search takes a median of {ours.seconds.median():.1f} s, "
        f"and at most {ours.seconds.max():.1f} s."
    )
    for peer in ("CART", "STreeD"):
        pair = results[results.method.isin(["evogrove", peer])]
        pair = pair[pair.groupby(["dataset", "box", "fold"]).method.transform("nunique") == 2]
        means = pair.groupby(["dataset", "box", "method"]).mean(numeric_only=True)
        weights = means.filter(regex="^macro").idxmax(axis="columns").str.removeprefix("macro")
        yield f"## Against {peer}, on {pair.fold.nunique()} fold(s)"
        for average in ("macro", "weighted"):
            scores = [row[average + weights[key]] for key, row in means.iterrows()]
            best = pd.Series(scores, means.index).unstack().rename_axis(columns=None)
            by_set = best.groupby("dataset").mean()
            yield f"### {average.capitalize()} F1"
            yield markdown(summary(by_set, tuning).join(best.groupby("box").mean().T), 2)
            yield markdown(by_set, 1)


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--folds", type=int, default=3)
    command.add_argument("--streed-folds", type=int, default=3)
    run_and_report("class_fidelity", [], command.parse_args(), cells, report)
