"""What the cache, the kernels and the workers each save. These take the whole machine."""

import functools
import random
import timeit
from importlib import import_module
from statistics import mean, median
from unittest import mock

from benchmarks.harness.splits import Split
from benchmarks.methods.row_by_row import RowByRowFidelity
from benchmarks.methods.surrogates import forest
from evogrove import AutoVoter, EnsembleEvolver, SurrogateExplainer
from evogrove.components.ensembles.members import cache
from evogrove.components.ensembles.members.tasks import FitGroup, FoldFit
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.spaces import space
from evogrove.components.ensembles.tree import leaves
from evogrove.components.surrogates.search import presets
from evogrove.components.surrogates.search.bitsets import FoldFidelity
from evogrove.components.surrogates.search.thesis_breeding import ThesisBreeder

_WORKERS, _CANDIDATES = 2, 24
_SAMPLED = 40


def _seconds(function, repeats: int = 1) -> float:
    return median(timeit.repeat(function, number=1, repeat=repeats))


def thesis_evolver(split: Split) -> dict:
    """Against a cache that fits each member by itself, and against no cache (estimated)."""
    search = EnsembleEvolver(preset="thesis", n_jobs=_WORKERS, random_state=0)
    seconds = _seconds(lambda: search.fit(split.X_train, split.y_train))
    tree = search.tree_
    scored, score = [], Evaluator.score
    with (
        mock.patch.object(space.Space, "all_sizes", lambda self, member: [member]),
        mock.patch.object(
            cache,
            "group_by_fit",
            lambda members: [FitGroup(m, (0,)) for m in dict.fromkeys(members)],
        ),
        mock.patch.object(
            Evaluator,
            "score",
            lambda self, tree: (scored.append((self, tree)), score(self, tree))[1],
        ),
    ):
        unshared = _seconds(lambda: search.fit(split.X_train, split.y_train))
    data = scored[0][0].cache.data
    occurrences = [member for _, tree in scored[: search.n_evaluations_] for member in leaves(tree)]
    fit = mean(
        _seconds(lambda m=m: FoldFit(FitGroup(m, (0,)), 0).run(data))
        for m in random.Random(0).sample(occurrences, _SAMPLED)
    )
    uncached = fit * len(occurrences) * len(data.folds) / _WORKERS
    return {
        "seconds": seconds,
        "seconds without shared fits": unshared,
        "same tree without shared fits": tree == search.tree_,
        "seconds without a cache (estimated)": uncached,
        "speed-up from sharing": unshared / seconds,
        "speed-up in all": uncached / seconds,
    }


def thesis_explainer(split: Split) -> dict:
    """Against the same search with every tree evaluated row by row; and the evaluation alone."""
    answers = forest(split).predict(split.X_train)
    search = SurrogateExplainer(preset="thesis", random_state=0)
    seconds = _seconds(lambda: search.fit(split.X_train, answers), 5)
    trees, objectives = [], ThesisBreeder.objectives

    def forgetful(breeder, tree):
        trees.append(tree)
        breeder._objectives.clear()
        return objectives(breeder, tree)

    with (
        mock.patch.object(presets, "FoldFidelity", wraps=RowByRowFidelity) as scorer,
        mock.patch.object(ThesisBreeder, "objectives", forgetful),
    ):
        plain = _seconds(lambda: search.fit(split.X_train, answers))
    rows = scorer.call_args.args
    kernel = _seconds(lambda: list(map(functools.cache(FoldFidelity(*rows)), trees)), 5)
    reference = _seconds(lambda: list(map(RowByRowFidelity(*rows), trees)))
    return {
        "seconds": seconds,
        "seconds row by row": plain,
        "speed-up": plain / seconds,
        "speed-up of the evaluation alone": reference / kernel,
    }


def workers(split: Split) -> dict:
    """The same fits on one local worker, on two, and on a Dask cluster of two. Busy cores may
    slow each other's fits."""
    from distributed import Client, LocalCluster

    def fits_per_second(**where) -> float:
        search = AutoVoter(candidates=_CANDIDATES, random_state=0, **where)
        seconds = _seconds(functools.partial(search.fit, split.X_train, split.y_train))
        return search.n_fits_ / seconds

    def warm_up() -> None:
        for module in (
            "catboost",
            "lightgbm",
            "xgboost",
            "evogrove.components.ensembles.estimators.autovoter",
        ):
            import_module(module)

    warm_up()
    record = {f"fits per second, {n} local": fits_per_second(n_jobs=n) for n in (1, _WORKERS)}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=_WORKERS, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        client.run(warm_up)
        remote = fits_per_second(scheduler=cluster.scheduler_address)
    return record | {f"fits per second, {_WORKERS} on Dask": remote}
