"""The two searches for trees on labelled rows: the default one and the thesis's."""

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
from evogrove.components.surrogates.search.finishing import shorten_formulas, simplify, tidy_tests
from evogrove.components.surrogates.search.pareto import evolve_front
from evogrove.components.surrogates.search.thesis_breeding import ThesisBreeder
from evogrove.components.surrogates.tree import Tree
from evogrove.components.tables.splitting import make_folds

DEFAULT_MAX_COMPLEXITY = 15
COMPLEXITY_LIMIT = 200
"""The highest `max_complexity` that a user may ask for."""


@dataclass(frozen=True)
class SearchOptions:
    """The settings of a search.

    Attributes
    ----------
    categories : the categories of each feature; empty for a numeric one
    costs : what each use of each feature adds to the complexity
    plain : the features that are never part of a formula
    constructed : whether splits may use formulas
    max_complexity : the limit for a tree, or None for the preset's own
    population : the number of trees in a generation
    """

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
    """Search as the thesis does. Return the Pareto front's trees, each with its 3-fold fidelity."""
    folds = [validation for _, validation in make_folds(3, rows.y, None, seed)]
    scorer = FoldFidelity(rows.X, rows.y, rows.target.width, folds)
    limit = math.inf if options.max_complexity is None else options.max_complexity
    breeder = ThesisBreeder(
        rows.X,
        options.category_counts,
        scorer,
        options.costs,
        options.constructed,
        limit,
        random.Random(seed),
    )
    front = evolve_front(breeder, options.population, budget, callbacks)
    return [(individual.tree, individual.score) for individual in front]


def default_search(
    rows: LabelledRows,
    options: SearchOptions,
    budget: Budget,
    seed: int,
    callbacks: Iterable[Callback],
) -> list[Tree]:
    """Search with local optimisation. Return simplified trees with labelled leaves, the best last.

    They are those of two Pareto fronts: that of plain trees, and that of trees with formulas.
    """
    # Imported here because Numba is slow to load and the thesis preset does without it.
    from evogrove.components.surrogates.search.construction import Constructor
    from evogrove.components.surrogates.search.local_search import LocalSearch
    from evogrove.components.surrogates.search.rows import SearchRows

    rng = random.Random(seed)
    rows = rows.take(np.random.default_rng(seed).permutation(len(rows.y)))
    data = SearchRows(rows, options.category_counts, options.costs)
    constructor = None
    if options.constructed:
        constructor = Constructor(data, options.categories, options.plain, rng)
    limit = DEFAULT_MAX_COMPLEXITY if options.max_complexity is None else options.max_complexity
    breeder = LocalSearch(data, constructor, limit, budget, rng)
    with threadpool_limits(1), np.errstate(all="ignore"):
        front = evolve_front(breeder, options.population, budget, callbacks)
    trees = []
    for individual in sorted(front, key=attrgetter("score")):
        tree = tidy_tests(shorten_formulas(individual.tree, rows.X), rows)
        tree = simplify(data.labelled(tree), rows.X, rows.target)
        trees.append(data.labelled(tree))
    return trees
