"""Scores vote trees on a cache's predictions."""

from collections.abc import Sequence

import numpy as np

from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.tree import Tree, leaves, without
from evogrove.components.ensembles.voting import Ballot
from evogrove.components.metrics import Metric


class Evaluator:
    def __init__(self, cache: MemberCache, metric: Metric) -> None:
        self.cache, self.metric, self.rows = cache, metric, cache.rows
        self.ballot = Ballot(cache, cache.data.class_shares)
        self.scores: dict[Tree, float] = {}

    def on(self, folds: Sequence[int] = ()) -> "Evaluator":
        """A like evaluator with an empty cache, of these folds or of the same."""
        return Evaluator(self.cache.sibling(folds), self.metric)

    def present(self, tree: Tree) -> Tree | None:
        """The tree without members that the cache lacks."""
        absent = {member for member in leaves(tree) if member not in self.cache}
        return without(tree, absent) if absent else tree

    def score(self, tree: Tree) -> float:
        """The metric over the out-of-fold predictions of all folds together."""
        if (score := self.scores.get(tree)) is None:
            if self.metric.needs_probabilities:
                score = self.score_probabilities(self.ballot.probabilities(tree))
            else:
                score = self.metric(self.rows.y, self.ballot.labels(tree), None, self.rows.weights)
            self.scores[tree] = score
        return score

    def score_probabilities(self, probabilities: np.ndarray) -> float:
        return self.metric(
            self.rows.y, probabilities.argmax(axis=1), probabilities, self.rows.weights
        )
