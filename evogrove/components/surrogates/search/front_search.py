"""From a black box's answers to a front of finished trees, by either preset."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evogrove.components.base.budget import Budget
from evogrove.components.base.events import Callback
from evogrove.components.surrogates.assessment.fidelity import of_majority
from evogrove.components.surrogates.labelled_rows import with_leaves
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.sampling.queried_rows import AnsweredRows
from evogrove.components.surrogates.search import presets
from evogrove.components.surrogates.search.front import FrontPoint, non_dominated
from evogrove.components.surrogates.search.validation import validate
from evogrove.components.surrogates.subject import Subject
from evogrove.components.surrogates.tree import Split, Tree, complexity, leaves, refilled
from evogrove.components.tables.schema import Schema

_ROWS_FOR_A_MEAN = 5


@dataclass(frozen=True)
class Front:
    """`validation_rows` counts the real rows that scored the points, and their rarest class."""

    points: list[FrontPoint]
    validation_rows: tuple[int, int]


@dataclass(frozen=True)
class FrontSearch:
    answered: AnsweredRows
    schema: Schema
    subject: Subject
    options: presets.SearchOptions

    def default(self, budget: Budget, seed: int, callbacks: Iterable[Callback]) -> Front:
        searched, validation = self.answered.split(seed)
        trees = presets.default_search(searched, self.options, budget, seed, callbacks)
        points = [
            FrontPoint(self._model(tree), size, fidelity.overall, fidelity, beats_majority)
            for tree, size, _, fidelity, beats_majority in validate(
                trees, validation, self.options.costs
            )
        ]
        return _front(points, validation.strata[validation.real])

    def thesis(self, budget: Budget, seed: int, callbacks: Iterable[Callback]) -> Front:
        rows = self.answered.sample(seed)
        majority = of_majority(rows.target, rows.y).overall
        points = [
            FrontPoint(
                self._model(tree),
                complexity(tree, self.options.costs),
                score,
                beats_majority=isinstance(tree, Split) and score > majority,
            )
            for tree, score in presets.thesis_search(rows, self.options, budget, seed, callbacks)
        ]
        return _front(points, rows.strata)

    def _model(self, tree: Tree) -> Surrogate:
        target = self.answered.target
        tree = with_leaves(tree, self.answered.real)
        if target.labels is None:
            means = (
                leaf._replace(says=None) if leaf.rows >= _ROWS_FOR_A_MEAN else leaf
                for leaf in leaves(tree)
            )
            tree = with_leaves(refilled(tree, means), self.answered.real)
        return Surrogate(self.schema, target, tree, self.subject)


def _front(points: list[FrontPoint], strata: np.ndarray) -> Front:
    rarest = min(np.unique(strata, return_counts=True)[1].tolist(), default=0)
    best = non_dominated(points, lambda point: (point.complexity, point.merit))
    return Front(best, (len(strata), rarest))
