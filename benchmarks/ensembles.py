"""Both ensemble searches beside other AutoML tools on the papers' sets, by weighted F1."""

import argparse
import sys
from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.harness.command import add_shared_flags, peer_python, run_and_report
from benchmarks.harness.runner import Cell
from benchmarks.harness.splits import suite
from benchmarks.harness.statistics import friedman, markdown, per_set, summary, wilcoxon

LARGE = [
    "adult",
    "eeg-eye-state",
    "gesture-phase",
    "madelon",
    "phoneme",
    "semeion",
    "shuttle",
    "spambase",
]
LARGE_TUNED = [*LARGE[::2], "madelon"]
PEER_ENVIRONMENTS = {
    "flaml": "flaml",
    "autogluon": "autogluon",
    "tpot": "tpot",
    "h2o_automl": "flaml",
}
OURS = ["evolve", "autovoter"]
EVERYONE = [*OURS, *PEER_ENVIRONMENTS, "random_forest", "xgboost"]


def small_sets(data, step: int = 1) -> list[str]:
    return sorted({*suite(data, "evolve")[::step], *suite(data, "autovoter")[::step]})


def cells(arguments) -> Iterator[Cell]:
    def tier(methods, sets, folds, budget, metric="f1") -> Iterator[Cell]:
        for method in methods:
            search, _, strategy = method.partition("-")
            module = "ours" if search in OURS else "automl_peers"
            environment = PEER_ENVIRONMENTS.get(method)
            options = {"budget": budget, "metric": metric}
            options |= {"strategy": strategy} if strategy else {}
            options |= {"greedy": True} if (method, budget) == ("evolve", 10) else {}
            for dataset in sets:
                for fold in range(folds):
                    yield Cell(
                        f"{method}@{budget}s" + ("/auc" if metric == "auc" else ""),
                        dataset,
                        fold,
                        f"{module}:{search}",
                        options,
                        python=peer_python(arguments, environment)
                        if environment
                        else sys.executable,
                        kill_after=2 * budget + 40,
                    )

    hard_sets = suite(arguments.data, "autovoter")
    yield from tier(EVERYONE, small_sets(arguments.data), 3, 10)
    yield from tier(EVERYONE, LARGE, 1, 60)
    yield from tier(["flaml", "tpot"], hard_sets, 1, 60)
    yield from tier(["flaml", "autogluon", *OURS], hard_sets, 1, 3)
    yield from tier(["autovoter-random", "autovoter-gp"], small_sets(arguments.data, 2), 1, 10)
    if arguments.auc:
        yield from tier([*OURS, "flaml", "autogluon", "tpot"], LARGE, 1, 60, "auc")


def report(results: pd.DataFrame, arguments) -> Iterator[str]:
    def table(sets, budget, value, methods=EVERYONE, suffix=""):
        names = {f"{method}@{budget}s{suffix}": method for method in methods}
        return per_set(results[results.dataset.isin(sets)], names, value).rename(columns=names)

    small = small_sets(arguments.data)
    yield "# Ensembles\n\nWritten by `python -m benchmarks.ensembles`."
    for title, sets, tuning, budget, value, suffix in (
        ("Small tier: weighted F1 in 10 s", small, small_sets(arguments.data, 2), 10, "f1", ""),
        ("Large tier: weighted F1 in 60 s", LARGE, LARGE_TUNED, 60, "f1", ""),
        ("Large tier: ROC AUC of the same models", LARGE, LARGE_TUNED, 60, "auc", ""),
        ("Large tier: searching for ROC AUC", LARGE, LARGE_TUNED, 60, "auc", "/auc"),
    ):
        if not (scores := table(sets, budget, value, suffix=suffix)).empty:
            seconds = table(sets, budget, "seconds", suffix=suffix)
            yield f"## {title}"
            yield markdown(
                summary(scores, tuning).assign(seconds=seconds.mean(), longest=seconds.max())
            )
            yield from (friedman(scores, method) for method in OURS if value == "f1")
            yield markdown(scores, 4 if value == "auc" else 3)

    yield "## Score over time\n\nThe `autovoter` suite, first fold."
    yield from _over_time(results, arguments)

    yield "## Strategies\n\nThe small tier's tuning half, first fold, 10 s."
    strategies = table(small, 10, "f1", ["autovoter", "autovoter-gp", "autovoter-random"]).rename(
        columns={"autovoter": "autovoter-tpe"}
    )
    yield markdown(summary(strategies))
    yield friedman(strategies, "autovoter-tpe")

    evolved, greedy = (table(small, 10, value, ["evolve"]).evolve for value in ("f1", "greedy_f1"))
    yield "## The evolver against greedy selection over its own cache"
    yield (
        f"Weighted F1 {evolved.mean():.4f} against {greedy.mean():.4f}; Wilcoxon p = "
        f"{wilcoxon(evolved, greedy):.2g}."
    )

    own = results[
        results.method.isin([f"{method}@{budget}s" for method in OURS for budget in (10, 60)])
    ]
    totals = own.groupby("method")[["seconds", "fit_seconds"]].sum()
    means = own.groupby("method")[["candidates", "members", "cv", "f1"]].mean()
    yield "## Inside our searches"
    yield markdown(
        means.assign(**{"share of time outside fits": 1 - totals.fit_seconds / totals.seconds})
    )


def _over_time(results: pd.DataFrame, arguments) -> Iterator[str]:
    rows = results[results.dataset.isin(suite(arguments.data, "autovoter")) & (results.fold == 0)]
    points = rows.groupby("method").agg(
        f1=("f1", "mean"), seconds=("seconds", "mean"), sets=("f1", "count")
    )
    points = points[points.sets == points.sets.max()]  # means over fewer sets would not compare
    axes = Figure(figsize=(7, 3.6), layout="constrained").subplots()
    for method, marker in zip(EVERYONE, "osv^<>xP", strict=True):
        curve = points[points.index.str.startswith(f"{method}@")].sort_values("seconds")
        axes.plot(
            curve.seconds,
            curve.f1,
            marker=marker,
            label=method,
            linewidth=2.5 if method in OURS else 1,
        )
    axes.set(xscale="log", xlabel="true seconds", ylabel="mean test weighted F1")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.figure.savefig(arguments.results / "score_over_time.png", dpi=110)
    yield "![Score against time](score_over_time.png)"
    yield markdown(points[~points.index.str.contains("-")])
    for peer in ("flaml@60s", "tpot@60s"):
        both = per_set(rows, ("evolve@10s", "autovoter@10s", peer), "f1")
        means = ", ".join(f"`{name}` {mean:.3f}" for name, mean in both.mean().items())
        yield f"On the {len(both)} sets that `{peer}` has run: {means}."


if __name__ == "__main__":
    command = add_shared_flags(argparse.ArgumentParser(description=__doc__))
    command.add_argument(
        "--auc", action="store_true", help="also search the large tier for ROC AUC"
    )
    run_and_report(
        "ensembles",
        ["evolve", "autovoter", "explain", "tradeoff"],
        command.parse_args(),
        cells,
        report,
    )
