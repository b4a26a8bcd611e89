"""Learns the default portfolios, and their order, from members' results on the tuning halves."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.accuracy import HALVES, SUITES, sets
from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import CACHE, Cell
from benchmarks.harness.splits import manifest
from benchmarks.harness.statistics import markdown, ratios
from benchmarks.methods.stored_votes import StoredSet

BUDGET = 20
_REPEATS, _SMALL = {"folds once": 1, "folds twice": 2}, 2000
_OVERHEAD = 1.0
"""Seconds charged for any member, which also has to be stored and asked."""
_MOST_GAIN, _STACKED = 0.03, 6
_OPENINGS = {"regression": ["ridge", "lightgbm"], "classification": ["logistic", "lightgbm"]}
"""So that any budget gives a fair model, also with monotone columns."""
CANDIDATES = yaml.safe_load(Path(__file__).with_name("candidates.yaml").read_text())


def tuning_sets(data: Path) -> Iterator[tuple[str, str]]:
    """Each with its task."""
    for folder in SUITES:
        tasks = manifest(data / folder).get("task", {})
        usual = "regression" if folder == "regression" else "classification"
        for name in sets(data, folder, HALVES["tuning half"]):
            yield name, tasks.get(Path(name).name, usual)


def cells(arguments) -> Iterator[Cell]:
    for dataset, task in tuning_sets(arguments.data):
        for name, entry in (CANDIDATES["both"] | CANDIDATES[task]).items():
            file = arguments.predictions.absolute() / dataset / f"{name}.npz"
            options = {"entry": entry, "budget": BUDGET, "file": str(file)}
            yield Cell(name, dataset, 0, "members:stored", options, {"folds": 3}, kill_after=60)
    for dataset, _ in tuning_sets(arguments.data):
        path = arguments.data / dataset
        for method, repeats in (
            _REPEATS.items() if manifest(path.parent).rows[path.name] < _SMALL else ()
        ):
            options = {"name": "autovoter", "budget": 2 * BUDGET, "repeats": repeats}
            yield Cell(method, dataset, 0, "accuracy:search", options, {"folds": 3})


def learnt_order(
    stored: dict[str, StoredSet], seconds: pd.DataFrame, first: list[str]
) -> pd.DataFrame:
    """Each next is the one that lowers the vote's error most per second, on a typical set.

    A gain counts for at most 3%, so that no entry is there for one set.
    """

    def log_errors(names: list[str]) -> np.ndarray:
        return np.array([np.log(one.vote(names)).mean() for one in stored.values()])

    order, errors, steps = first, log_errors(first), []
    while left := seconds.columns.difference(order).tolist():
        tried = {name: log_errors([*order, name]) for name in left}
        gains = {
            name: np.clip(errors - own, -_MOST_GAIN, _MOST_GAIN) for name, own in tried.items()
        }
        best = max(left, key=lambda n: gains[n].mean() / (seconds[n].fillna(0).mean() + _OVERHEAD))
        steps.append(
            {
                "candidate": best,
                "error saved, %": 100 * (errors - tried[best]).mean(),
                "sets that gain": int((gains[best] > 1e-4).sum()),
                "seconds": seconds[best].mean(),
            }
        )
        order, errors = [*order, best], tried[best]
    return pd.DataFrame(steps).set_index("candidate")


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    yield "# Portfolio\n\nWritten by `python -m benchmarks.portfolio`, from the tuning halves."
    searches = results.pivot(index="dataset", columns="method", values="loss")
    results = results.dropna(subset="refitted_loss")
    seconds = results.seconds + results.refit_seconds * results.averaged_loss.isna() / 2
    seconds = results.assign(all=seconds).pivot(index="dataset", columns="method", values="all")
    for task, first in _OPENINGS.items():
        names = [name for name, own in tuning_sets(arguments.data) if own == task]
        stored = {name: StoredSet.of(arguments.predictions / name) for name in names}
        order = learnt_order(stored, seconds.loc[names].dropna(axis="columns", how="all"), first)
        yield f"## {task}\n\nAfter `{first[0]}` and `{first[1]}`, on {len(names)} sets:"
        yield markdown(order.astype(object), 2)
        chosen = [*first, *order.index[:_STACKED]]
        voted = pd.Series({name: one.vote(chosen)[1] for name, one in stored.items()})
        stacked = pd.DataFrame([one.stack(chosen) for one in stored.values()], names)
        ways = {"always": ratios(stacked[0], voted), "if validated": ratios(stacked[1], voted)}
        yield f"The error of stacking the first {len(chosen)}, over that of their vote:"
        yield markdown(pd.DataFrame.from_dict(ways, orient="index").astype(object))
    networks = results.dropna(subset="averaged_loss")
    yield "## Networks: the error of the folds' average, over that of a refit"
    both = ratios(networks.averaged_loss, networks.refitted_loss)
    yield markdown(pd.DataFrame([both], ["averaged"]).astype(object))
    yield f"## Small sets in {2 * BUDGET} s: the error with two rounds of folds, over that with one"
    both = ratios(searches["folds twice"], searches["folds once"])
    yield markdown(pd.DataFrame([both], ["repeated"]).astype(object))


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument(
        "--predictions", type=Path, default=CACHE / "members", help="where predictions are stored"
    )
    run_and_report("portfolio", [], command.parse_args(), cells, report)
