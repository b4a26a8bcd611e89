"""Runs a search, scores its trees on validation rows, and keeps the Pareto front of the results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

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
from evogrove.components.surrogates.search.finishing import simplify
from evogrove.components.surrogates.search.front import Bars, FrontPoint, non_dominated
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
_LEAD_THAT_MATTERS = 0.005
"""A new tree replaces an earlier one only if it surely leads by this much merit."""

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
    memorised: tuple[int, ...] = ()
    """The codes of the classes that some leaves predicted only for memorised rows."""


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
        corrected = list(map(self._without_memorised, trees))
        pooled = self.rows.for_ranking(seed)
        models = map(self._surrogate, dict.fromkeys(corrected))
        points = [self._point(model, validation, pooled) for model in models]
        plain = [point for point in points if not has_formula(point.model.tree)]
        formulas = [point for point in points if has_formula(point.model.tree)]
        points = plain + [each for each in formulas if _beats_plain_trees(each, plain, validation)]
        front = _front(points, validation.strata[validation.real])
        if corrected == trees:
            return front
        return replace(front, memorised=tuple(self.rows.memorisation.suspects))

    def closest_to(self, earlier: Tree, rival: FrontPoint, bars: Bars, seed: int) -> FrontPoint:
        """Return the least edited form of an earlier tree that the `rival` does not surely beat.

        It must keep to the limits, and meet the `bars` if the rival does. Failing that, the rival
        is returned.
        """
        train, validation = self.rows.split(seed)
        pooled = self.rows.for_ranking(seed)
        limit = self.options.max_complexity
        limit = presets.DEFAULT_MAX_COMPLEXITY if limit is None else limit
        for model in self._forms_of(earlier, train, seed):
            point = self._point(model, validation, pooled)
            is_allowed = self.options.constructed or not has_formula(model.tree)
            if not is_allowed or point.complexity > limit:
                continue
            if bars.met_by(rival) and not bars.met_by(point):
                continue
            if _sure_lead(rival.model.tree, model.tree, validation) <= _LEAD_THAT_MATTERS:
                return point
        return rival

    def _forms_of(self, earlier: Tree, train: LabelledRows, seed: int) -> Iterator[Surrogate]:
        """Yield an earlier tree as it is, and then after more and more edits."""
        from evogrove.components.surrogates.search.editing import Editor  # Numba is slow to load

        target = self.rows.target
        has_its_classes = target.labels is None or all(x.says != -1 for x in leaves(earlier))
        if has_its_classes and self.rows.memorisation.corrected(earlier) == earlier:
            tree = with_leaf_statistics(earlier, self.rows.real)
            yield Surrogate(self.schema, target, tree, self.subject)
        seen: set[Tree] = set()
        for tree in Editor(train, self.options, seed).edits(earlier):
            if tree not in seen:
                seen.add(tree)
                yield self._surrogate(self._without_memorised(tree))

    def _without_memorised(self, tree: Tree) -> Tree:
        corrected = self.rows.memorisation.corrected(tree)
        if corrected == tree:
            return tree
        rows = self.rows.real.joined(self.rows.synthetic)
        return simplify(corrected, rows.X, rows.target)

    def _point(
        self, model: Surrogate, validation: LabelledRows, pooled: LabelledRows | None
    ) -> FrontPoint:
        fidelity = _fidelity(model.tree, validation)
        majority = of_majority(validation.target, validation.y, validation.weight)
        return FrontPoint(
            model,
            complexity(model.tree, self.options.costs),
            fidelity.overall,
            by_class=fidelity,
            beats_majority=len(np.unique(validation.y)) == 1 or fidelity.beats(majority),
            pooled=_fidelity(model.tree, pooled) if pooled else None,
        )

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


def _beats_plain_trees(formula: FrontPoint, plain: list[FrontPoint], rows: LabelledRows) -> bool:
    """Whether a tree with a formula beats its plain rival by enough, and in a paired bootstrap."""
    rivals = [each for each in plain if each.complexity < _RIVAL_SIZE_RATIO * formula.complexity]
    rival = max(rivals, key=lambda each: each.validation_merit)
    needed = max(_MIN_FORMULA_GAIN, _MIN_ERROR_REDUCTION * (1 - rival.validation_merit))
    gain = formula.validation_merit - rival.validation_merit
    return gain >= needed and _sure_lead(formula.model.tree, rival.model.tree, rows) > 0


def _sure_lead(tree: Tree, other: Tree, rows: LabelledRows) -> float:
    """Return the low end of a tree's lead in merit over another, by a paired bootstrap."""
    ours, theirs = (predict_encoded(each, rows.X, rows.target) for each in (tree, other))

    def lead(drawn: np.ndarray) -> float:
        y, weights = rows.y[drawn], rows.weight[drawn]
        first, second = (measure(rows.target, y, x[drawn], weights) for x in (ours, theirs))
        return first.merit - second.merit

    return bootstrap.interval(lead, len(rows.y))[0]


def _fidelity(tree: Tree, rows: LabelledRows) -> Fidelity:
    return measure(rows.target, rows.y, predict_encoded(tree, rows.X, rows.target), rows.weight)


def _front(points: list[FrontPoint], strata: np.ndarray) -> Front:
    _, class_sizes = np.unique(strata, return_counts=True)
    best = non_dominated(points, lambda point: (point.complexity, point.merit))
    return Front(best, (len(strata), min(class_sizes.tolist(), default=0)))
