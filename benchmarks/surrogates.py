"""The explainer beside CART, STreeD and FIGS, on the `explain` suite, and its ablation."""

import argparse
from collections.abc import Iterator

import pandas as pd

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import friedman, markdown, per_set, summary
from benchmarks.methods.surrogates import SIZES

METHODS = {
    "evogrove": ("ours", {}),
    "evogrove, thesis preset": ("ours", {"preset": "thesis"}),
    "CART": ("cart", {"synthetic": False}),
    "CART + synthetic": ("cart", {"synthetic": True}),
    "STreeD": ("streed", {"synthetic": False}),
    "STreeD + synthetic": ("streed", {"synthetic": True}),
    "FIGS": ("figs", {"synthetic": False}),
}
ABLATIONS = {
    "without local search": {"without": "local search"},
    "without category groups": {"without": "category groups"},
    "without constructed features": {"constructed": False},
    "without synthetic rows": {"query_budget": 0},
}


def cells(arguments) -> Iterator[Cell]:
    sets = suite(arguments.data, "explain")
    plan = [(name, *METHODS[name], sets, 3) for name in METHODS]
    plan += [
        (name, "ours", options, sets[::2], arguments.ablation_folds)
        for name, options in ABLATIONS.items()
    ]
    for name, function, options, chosen, folds in plan:
        for dataset in chosen:
            for fold in range(folds):
                yield Cell(
                    name,
                    dataset,
                    fold,
                    f"surrogates:{function}",
                    options,
                    kill_after=300,
                )


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    def by_size(methods) -> dict[int, pd.DataFrame]:
        return {size: per_set(results, methods, f"fidelity_{size}") for size in SIZES}

    tables, tuning = by_size(METHODS), suite(arguments.data, "explain")[::2]
    seconds = results.groupby("method").seconds
    yield (
        "# Surrogates\n\nWritten by `python -m benchmarks.surrogates`. Fidelity is "
        "weighted F1 against the black box, from 0 to 100."
    )
    yield "## Mean fidelity by complexity limit"
    means = pd.DataFrame({size: table.mean() for size, table in tables.items()})
    yield markdown(
        means.assign(**{"median seconds": seconds.median(), "longest": seconds.max()}), 1
    )
    ours = results[results.method == "evogrove"]
    sizes = ", ".join(
        f"{ours[f'complexity_{n}'].mean():.1f} ({ours[f'leaves_{n}'].mean():.1f} leaves)"
        for n in SIZES
    )
    yield (
        f"Unpruned CART: {results[results.method == 'CART'].fidelity_unpruned.mean():.1f}. Our "
        f"picks' mean complexity: {sizes}."
    )
    yield "## At complexity 7 or less"
    yield markdown(summary(tables[7], tuning), 1)
    behind = tables[7].index[tables[7].evogrove < tables[7].CART - 1.5]
    yield f"More than 1.5 points behind CART on: {', '.join(behind) or 'none'}."
    yield friedman(tables[7], "evogrove")
    yield markdown(tables[7], 1)
    yield "## Ablation, on the tuning half"
    yield markdown(
        pd.DataFrame(
            {size: table.mean() for size, table in by_size(["evogrove", *ABLATIONS]).items()}
        ),
        1,
    )


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument("--ablation-folds", type=int, default=1)
    run_and_report("surrogates", ["explain"], command.parse_args(), cells, report)
