"""Runs a search, scores its trees on validation rows, and keeps the Pareto front of the results."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evogrove.components.base import bootstrap
from evogrove.components.base.budget import Budget
from evogrove.components.base.events import Callback
from evogrove.components.surrogates.assessment.fidelity import Fidelity, measure, of_majority
from evogrove.components.surrogates.labelled_rows import (
    LabelledRows,
    predict_encoded,
    with_leaf_statistics,
)
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.sampling.queried_rows import AnsweredRows
from evogrove.components.surrogates.search import presets
from evogrove.components.surrogates.search.front import FrontPoint, non_dominated
from evogrove.components.surrogates.subject import Subject
from evogrove.components.surrogates.tree import (
    Split,
    Tree,
    complexity,
    has_formula,
    leaves,
    refilled,
)
from evogrove.components.tables.schema import Schema

_MIN_ROWS_FOR_MEAN = 5

# A formula is harder to read than its complexity says. So its rival is the best plain tree of under
# twice that complexity, and it must gain 0.025 in merit and remove a third of the rival's error.
_RIVAL_SIZE_RATIO = 2
_MIN_FORMULA_GAIN = 0.025
_MIN_ERROR_REDUCTION = 1 / 3


@dataclass(frozen=True)
class Front:
    """A Pareto front, simplest tree first.

    `validation_rows` is the number of real rows that scored it: in all, and of the rarest class.
    """

    points: list[FrontPoint]
    validation_rows: tuple[int, int]


class _Validated(NamedTuple):
    """A tree with its predictions and its fidelity on the validation rows."""

    tree: Tree
    complexity: float
    predictions: np.ndarray
    fidelity: Fidelity


@dataclass(frozen=True)
class FrontSearch:
    """Searches a front of surrogates, with one method for each preset."""

    rows: AnsweredRows
    schema: Schema
    subject: Subject
    options: presets.SearchOptions

    def default(self, budget: Budget, seed: int, callbacks: Iterable[Callback]) -> Front:
        train, validation = self.rows.split(seed)
        trees = presets.default_search(train, self.options, budget, seed, callbacks)
        majority = of_majority(validation.target, validation.y, validation.weight)
        model_is_constant = len(np.unique(validation.y)) == 1
        points = [
            FrontPoint(
                self._surrogate(each.tree),
                each.complexity,
                each.fidelity.overall,
                by_class=each.fidelity,
                beats_majority=model_is_constant or each.fidelity.beats(majority),
            )
            for each in self._validate(trees, validation)
        ]
        return _front(points, validation.strata[validation.real])

    def thesis(self, budget: Budget, seed: int, callbacks: Iterable[Callback]) -> Front:
        rows = self.rows.sample(seed)
        majority = of_majority(rows.target, rows.y).overall
        points = [
            FrontPoint(
                self._surrogate(tree),
                complexity(tree, self.options.costs),
                score,
                beats_majority=isinstance(tree, Split) and score > majority,
            )
            for tree, score in presets.thesis_search(rows, self.options, budget, seed, callbacks)
        ]
        return _front(points, rows.strata)

    def _validate(self, trees: list[Tree], rows: LabelledRows) -> list[_Validated]:
        """Score the trees on `rows`, and drop those whose formulas gain too little."""
        plain: list[_Validated] = []
        formulas: list[_Validated] = []
        for tree in dict.fromkeys(trees):
            predictions = predict_encoded(tree, rows.X, rows.target)
            fidelity = measure(rows.target, rows.y, predictions, rows.weight)
            size = complexity(tree, self.options.costs)
            group = formulas if has_formula(tree) else plain
            group.append(_Validated(tree, size, predictions, fidelity))
        return plain + [each for each in formulas if _beats_plain_trees(each, plain, rows)]

    def _surrogate(self, tree: Tree) -> Surrogate:
        """Make a model of a tree, with the statistics of all real rows in its leaves."""
        target = self.rows.target
        tree = with_leaf_statistics(tree, self.rows.real)
        if target.labels is None:
            # A leaf with enough real rows predicts their mean, in place of the search's value.
            new_leaves = (
                leaf._replace(says=None) if leaf.rows >= _MIN_ROWS_FOR_MEAN else leaf
                for leaf in leaves(tree)
            )
            tree = with_leaf_statistics(refilled(tree, new_leaves), self.rows.real)
        return Surrogate(self.schema, target, tree, self.subject)


def _beats_plain_trees(formula: _Validated, plain: list[_Validated], rows: LabelledRows) -> bool:
    """Whether a tree with a formula beats its plain rival by enough, and in a paired bootstrap."""
    rivals = [each for each in plain if each.complexity < _RIVAL_SIZE_RATIO * formula.complexity]
    rival = max(rivals, key=lambda each: each.fidelity.merit)
    needed = max(_MIN_FORMULA_GAIN, _MIN_ERROR_REDUCTION * (1 - rival.fidelity.merit))
    if formula.fidelity.merit - rival.fidelity.merit < needed:
        return False

    def merit(tree: _Validated, drawn: np.ndarray) -> float:
        y_model, y_tree = rows.y[drawn], tree.predictions[drawn]
        return measure(rows.target, y_model, y_tree, rows.weight[drawn]).merit

    def gain(drawn: np.ndarray) -> float:
        return merit(formula, drawn) - merit(rival, drawn)

    lowest_gain, _ = bootstrap.interval(gain, len(rows.y))
    return lowest_gain > 0


def _front(points: list[FrontPoint], strata: np.ndarray) -> Front:
    _, class_sizes = np.unique(strata, return_counts=True)
    best = non_dominated(points, lambda point: (point.complexity, point.merit))
    return Front(best, (len(strata), min(class_sizes.tolist(), default=0)))
