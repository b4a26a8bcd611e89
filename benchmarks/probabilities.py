"""Calibration and decisions on the `rare` suite, under each metric and with class weights."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell, read_results
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import markdown, per_set

FOLDS = 3
METHODS = {
    "f1_weighted": {},
    "neg_log_loss": {"metric": "neg_log_loss"},
    "balanced_accuracy": {"metric": "balanced_accuracy"},
    "balanced weights": {"class_weight": "balanced"},
}


def cells(arguments) -> Iterator[Cell]:
    for method, settings in METHODS.items():
        weighted = "class_weight" in settings
        for dataset in suite(arguments.data, "rare"):
            for fold in range(1 if weighted else FOLDS):
                name = f"{dataset}-{fold}" + ("-weighted" if weighted else "")
                fits = arguments.fits and str(arguments.fits.absolute() / name)
                yield Cell(
                    method, dataset, fold, "probabilities:autovoter", settings | {"fits": fits}
                )


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    def table(value: str, source: pd.DataFrame = results) -> pd.DataFrame:
        methods = [method for method in METHODS if method in set(source.method)]
        return pd.concat([per_set(source, [method], value) for method in methods], axis="columns")

    yield "# Probabilities\n\nWritten by `python -m benchmarks.probabilities`."
    ratios = table("mean_probability") / table("base_rate")
    yield "## The rare class's mean probability over its base rate"
    yield f"From {ratios.min(axis=None):.3f} to {ratios.max(axis=None):.3f}."
    yield markdown(ratios.assign(**{"base rate": table("base_rate").iloc[:, 0]}))
    for title, value, digits in (
        ("Brier score", "brier", 5),
        ("Weighted F1", "f1", 4),
        ("Balanced accuracy", "balanced_accuracy", 4),
    ):
        scores = table(value)
        yield f"## {title}"
        yield markdown(pd.concat([scores, scores.mean().to_frame("mean").T]), digits)
    if arguments.against:
        yield from _against(table, read_results(arguments.against), arguments)


def _against(table, earlier: pd.DataFrame, arguments) -> Iterator[str]:
    """Our default beside the other results' best setting for each measure."""
    comparison = pd.DataFrame(
        {
            "Brier over theirs under neg_log_loss": table("brier").f1_weighted
            / table("brier", earlier).neg_log_loss,
            "weighted F1 less theirs": table("f1").f1_weighted - table("f1", earlier).f1_weighted,
        }
    )
    tuned = comparison.index.isin(suite(arguments.data, "rare")[::2])
    yield f"## Against {arguments.against.name}"
    for title, half in (("Tuning half", comparison[tuned]), ("Other half", comparison[~tuned])):
        ratio, gain = np.exp(np.log(half.iloc[:, 0]).mean()), half.iloc[:, 1].mean()
        yield f"{title}: a Brier ratio of {ratio:.4f} (geometric mean), weighted F1 {gain:+.4f}."
    yield markdown(comparison, 4)


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--fits", type=Path, help="keep the fits here, to reuse in later runs")
    command.add_argument("--against", type=Path, help="another release's probabilities.jsonl")
    run_and_report("probabilities", [], command.parse_args(), cells, report)
