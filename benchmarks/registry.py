"""How many models of a registry `watch` explains unaided, and what drawn rows cost a tree."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import GENERATED, manifest
from benchmarks.harness.statistics import markdown
from benchmarks.methods.drawn_rows import MODELS
from benchmarks.methods.tutorial_registry import RECIPES

_PER_PASS = 5
_WRONG = 10
"""A tree is wrong if it is this many points below both its own claim and a tree from real rows."""


def _sets(data: Path) -> list[str]:
    """The first sets of each manifest.

    In `practical` all sets of many classes fall in the tuning half, so the papers add three.
    """
    papers = manifest(data).query("classes > 2 and rows >= 800")
    return [
        *("practical/" + manifest(data / "practical").index[:10]),
        *("regression/" + manifest(data / "regression").index[:3]),
        *papers.index[:3],
    ]


def cells(arguments) -> Iterator[Cell]:
    names = list(RECIPES)
    for part, start in enumerate(range(0, len(names), _PER_PASS)):
        options = {"names": names[start : start + _PER_PASS]}
        function = "tutorial_registry:one_pass"
        yield Cell("watch", f"{GENERATED} {part + 1}", 0, function, options, fresh_process=True)
    for dataset in _sets(arguments.data):
        for box in MODELS:
            yield Cell(box, dataset, 0, "drawn_rows:loss", {"box": box})
            yield Cell(f"check {box}", dataset, 0, "drawn_rows:check", {"box": box})


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield "# Registry\n\nWritten by `python -m benchmarks.registry`. Fidelities are in points."
    if len(passes := results[results.method == "watch"].sort_values("dataset")):
        found = {name: each for text in passes.models for name, each in json.loads(text).items()}
        models = pd.DataFrame.from_dict(found, orient="index")
        bar = models[["claimed", "tree from real rows"]].min(axis="columns") - _WRONG
        yield (
            f"## One pass of `watch`\n\n{(models.status == 'done').sum()} of {len(models)} models "
            f"are explained, in {passes.seconds.sum():.0f} s on one core. On real rows, "
            f"{(models['on real rows'] < bar).sum()} of the trees are more than {_WRONG} points "
            "below both their own claim and a tree from real rows, and "
            f"{(models['tree from real rows'] - models['on real rows'] > _WRONG).sum()} that far "
            "below the latter alone."
        )
        yield markdown(models, 1)
    trials = results[results.method.isin(MODELS)].sort_values(["dataset", "method"])
    checks = results[results.method.str.startswith("check")]
    if trials.empty:
        return
    tuned = "practical/" + manifest(arguments.data / "practical").index[::2]
    trials = trials.assign(
        loss=trials.from_real - trials.from_drawn,
        half=trials.dataset.isin(tuned).map({True: "tuning sets", False: "other sets"}),
        task=pd.cut(trials.classes, [-1, 0, 2, 1000], labels=["numbers", "two classes", "more"]),
        all="all",
    )
    groups = (trials.groupby(key).loss for key in ("all", "half", "task", "method", "standing"))
    yield (
        "## Trees from drawn rows\n\nThe loss of fidelity on real test rows, against a tree from "
        "the real training rows. The last lines group the trees by their verdict on drawn rows."
    )
    table = pd.concat(group.agg(["count", "median", "mean", "max"]) for group in groups)
    yield markdown(table.rename_axis(None).astype(object), 1)
    yield (
        f"The check of rows rejects the real test rows for {checks.real_rejected.sum():.0f} of "
        f"{len(checks)} models, and those rows standardised for {checks.scaled_rejected.sum():.0f} "
        f"of the {checks.scaled_rejected.count()} that have numbers. Drawing 5,000 rows takes a "
        f"median of {trials.seconds.median():.1f} CPU seconds."
    )
    shown = ["from_real", "from_drawn", "loss", "balanced_loss", "on_drawn", "standing"]
    yield markdown(trials.set_index(trials.dataset + ", " + trials.method)[shown], 1)


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    run_and_report("registry", [], command.parse_args(), cells, report)
