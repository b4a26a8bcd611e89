"""From labelled rows to finished trees, by either preset."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from threadpoolctl import threadpool_limits

from evogrove.components.base.budget import Budget
from evogrove.components.base.events import Callback
from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.search.bitsets import FoldFidelity
from evogrove.components.surrogates.search.finishing import simplify, tidy_tests
from evogrove.components.surrogates.search.pareto import evolve_front
from evogrove.components.surrogates.search.shortening import shorten_formulas
from evogrove.components.surrogates.search.thesis_breeding import ThesisBreeder
from evogrove.components.surrogates.tree import Tree
from evogrove.components.tables.splitting import make_folds

DEFAULT_MAX_COMPLEXITY = 15
COMPLEXITY_LIMIT = 200


@dataclass(frozen=True)
class SearchOptions:
    """What trees may be made of. `plain` features are never part of a constructed one."""

    categories: Sequence[Sequence[str]]
    costs: Sequence[float]
    plain: Sequence[int]
    constructed: bool
    max_complexity: float | None
    population: int

    @property
    def category_counts(self) -> np.ndarray:
        return np.array([len(categories) for categories in self.categories])


def thesis_search(
    rows: LabelledRows,
    options: SearchOptions,
    budget: Budget,
    seed: int,
    callbacks: Iterable[Callback],
) -> list[tuple[Tree, float]]:
    """The front's trees, each with its 3-fold fidelity."""
    folds = [validation for _, validation in make_folds(3, rows.y, None, seed)]
    scorer = FoldFidelity(rows.X, rows.y, rows.target.width, folds)
    most = math.inf if options.max_complexity is None else options.max_complexity
    breeder = ThesisBreeder(
        rows.X,
        options.category_counts,
        scorer,
        options.costs,
        options.constructed,
        most,
        random.Random(seed),
    )
    return [
        (individual.tree, individual.score)
        for individual in evolve_front(breeder, options.population, budget, callbacks)
    ]


def default_search(
    rows: LabelledRows,
    options: SearchOptions,
    budget: Budget,
    seed: int,
    callbacks: Iterable[Callback],
) -> list[Tree]:
    """The best plain trees and the best with formulas, simplified and labelled; the best last."""
    # Imported here because Numba is slow to load and the thesis preset does without it.
    from evogrove.components.surrogates.search.construction import Constructor
    from evogrove.components.surrogates.search.local_search import LocalSearch
    from evogrove.components.surrogates.search.rows import SearchRows

    rng = random.Random(seed)
    rows = rows.take(np.random.default_rng(seed).permutation(len(rows.y)))
    data = SearchRows(rows, options.category_counts, options.costs)
    constructor = (
        Constructor(data, options.categories, options.plain, rng) if options.constructed else None
    )
    most = DEFAULT_MAX_COMPLEXITY if options.max_complexity is None else options.max_complexity
    with threadpool_limits(1), np.errstate(all="ignore"):
        front = evolve_front(
            LocalSearch(data, constructor, most, budget, rng), options.population, budget, callbacks
        )
    trees = [individual.tree for individual in sorted(front, key=attrgetter("score"))]
    tidied = (data.labelled(tidy_tests(shorten_formulas(tree, rows.X), rows)) for tree in trees)
    return [data.labelled(simplify(tree, rows.X, rows.target)) for tree in tidied]
