"""Calibration and decisions on the `rare` suite, under each metric and with class weights."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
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
    def table(value: str) -> pd.DataFrame:
        methods = [method for method in METHODS if method in set(results.method)]
        return pd.concat([per_set(results, [method], value) for method in methods], axis="columns")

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


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--fits", type=Path, help="keep the fits here, to reuse in later runs")
    run_and_report("probabilities", [], command.parse_args(), cells, report)
