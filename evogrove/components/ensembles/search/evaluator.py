"""Scores vote trees on their members' cached out-of-fold predictions, without fitting anything."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.search.limits import ServingLimits
from evogrove.components.ensembles.tree import Member, Tree, leaves, without
from evogrove.components.ensembles.voting import Combiner
from evogrove.components.targets.decision import AsPredicted, Decision
from evogrove.components.targets.goal import Goal


class Evaluator:
    """Scores trees for a goal, and remembers the `scores`.

    If `calibrates` is true, it scores calibrated probabilities, and otherwise raw vote shares.
    """

    def __init__(self, cache: MemberCache, goal: Goal, calibrates: bool) -> None:
        self.cache, self.goal, self.calibrates = cache, goal, calibrates
        self.rows = cache.rows
        self.combiner = Combiner.of(cache, cache.data.baseline)
        self.metric = goal.unitless_metric(self.rows.y, self.rows.weights)
        self.scores: dict[Tree, float] = {}
        self.limits: ServingLimits | None = None

    def with_empty_cache(self, folds: Sequence[int] = ()) -> "Evaluator":
        """Return a fresh evaluator for the given folds, or by default for the same ones."""
        other = Evaluator(self.cache.sibling(folds), self.goal, self.calibrates)
        other.limits = self.limits
        return other

    def keeps_limits(self, members: Iterable[Member]) -> bool:
        """Tell whether a vote of these cached members is expected to keep the serving limits."""
        if self.limits is None:
            return True
        distinct = set(members)
        return self.limits.holds(self.limits.estimate(distinct, self.cache), len(distinct))

    @cached_property
    def decision(self) -> Decision | AsPredicted:
        """The decision for all trees. It is chosen only once, so that scores stay comparable."""
        if not self.calibrates:
            return self.goal.given
        [member] = self.cache.strongest(1)
        return self.goal.choose(self.cache[member].calibrated, self.rows.y, self.rows.loss_weights)

    @property
    def needs_probabilities(self) -> bool:
        """Whether a vote's score depends on more than which class wins it."""
        return self.calibrates or self.metric.needs_probabilities or not self.goal.given.plain

    def cached_part(self, tree: Tree) -> Tree | None:
        """Return the tree without its uncached members, or None if it has no other."""
        absent = {member for member in leaves(tree) if member not in self.cache}
        return without(tree, absent) if absent else tree

    def is_cached(self, tree: Tree) -> bool:
        return all(member in self.cache for member in leaves(tree))

    def probabilities(self, tree: Tree) -> np.ndarray:
        if self.calibrates:
            return self.combiner.calibrated(tree)
        return self.combiner.probabilities(tree)

    def score(self, tree: Tree) -> float:
        """Return the unitless score that searches raise, on the pooled predictions of all folds."""
        if (score := self.scores.get(tree)) is None:
            if self.needs_probabilities:
                score = self.score_probabilities(self.probabilities(tree))
            else:
                labels = self.combiner.labels(tree)
                score = self.metric(self.rows.y, labels, None, self.rows.weights)
            self.scores[tree] = score
        return score

    def shown_score(self, outputs: np.ndarray, decision: Decision | AsPredicted) -> float:
        """Return the metric as users read it: in its unit, and positive if it is an error."""
        metric, target = self.goal.metric, self.rows.target
        y = target.for_metrics(self.rows.y)
        predicted = target.for_metrics(decision.apply(outputs))
        return metric.shown(metric(y, predicted, outputs, self.rows.weights))

    def score_probabilities(self, probabilities: np.ndarray) -> float:
        labels = None if self.metric.needs_probabilities else self.decision.apply(probabilities)
        return self.metric(self.rows.y, labels, probabilities, self.rows.weights)
