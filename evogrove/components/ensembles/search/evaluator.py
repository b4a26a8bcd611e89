"""Scores vote trees on a cache's predictions."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.tree import Tree, leaves, without
from evogrove.components.ensembles.voting import Combiner
from evogrove.components.targets.decision import AsPredicted, Decision
from evogrove.components.targets.goal import Goal


class Evaluator:
    """If it `calibrates`, trees are judged on calibrated probabilities, and else on vote shares."""

    def __init__(self, cache: MemberCache, goal: Goal, calibrates: bool) -> None:
        self.cache, self.goal, self.calibrates = cache, goal, calibrates
        self.rows, self.combiner = cache.rows, Combiner.of(cache, cache.data.baseline)
        self.metric = goal.unitless_metric(self.rows.y, self.rows.weights)
        self.scores: dict[Tree, float] = {}

    def on(self, folds: Sequence[int] = ()) -> "Evaluator":
        """A like evaluator with an empty cache, of these folds or of the same."""
        return Evaluator(self.cache.sibling(folds), self.goal, self.calibrates)

    @cached_property
    def decision(self) -> Decision | AsPredicted:
        """Chosen once, for the strongest of the first members, so that scores stay comparable."""
        if not self.calibrates:
            return self.goal.given
        [member] = self.cache.strongest(1)
        return self.goal.choose(self.cache[member].calibrated, self.rows.y, self.rows.loss_weights)

    @property
    def needs_shares(self) -> bool:
        """Whether a vote's score depends on more than which class wins it."""
        return self.calibrates or self.metric.needs_probabilities or not self.goal.given.plain

    def present(self, tree: Tree) -> Tree | None:
        """The tree without members that the cache lacks."""
        absent = {member for member in leaves(tree) if member not in self.cache}
        return without(tree, absent) if absent else tree

    def probabilities(self, tree: Tree) -> np.ndarray:
        return self.combiner.opinion(tree) if self.calibrates else self.combiner.probabilities(tree)

    def score(self, tree: Tree) -> float:
        """The goal's judge without its unit, over all folds' predictions together."""
        if (score := self.scores.get(tree)) is None:
            if self.needs_shares:
                score = self.score_probabilities(self.probabilities(tree))
            else:
                score = self.metric(
                    self.rows.y, self.combiner.labels(tree), None, self.rows.weights
                )
            self.scores[tree] = score
        return score

    def shown_score(self, outputs: np.ndarray, decision: Decision | AsPredicted) -> float:
        """The metric as users read it: in its unit, and an error as a positive number."""
        metric, rows, said = self.goal.metric, self.rows, decision.apply(outputs)
        y, said = (rows.target.for_metrics(values) for values in (rows.y, said))
        return metric.shown(metric(y, said, outputs, rows.weights))

    def score_probabilities(self, probabilities: np.ndarray) -> float:
        labels = None if self.metric.needs_probabilities else self.decision.apply(probabilities)
        return self.metric(self.rows.y, labels, probabilities, self.rows.weights)
