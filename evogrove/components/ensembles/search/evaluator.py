"""Scores vote trees on a cache's predictions."""

import numpy as np

from evogrove.components.ensembles.members.cache import MemberCache, brier
from evogrove.components.ensembles.tree import Member, Tree, leaves, without
from evogrove.components.ensembles.voting import Ballot
from evogrove.components.metrics import Metric


class Evaluator:
    def __init__(self, cache: MemberCache, metric: Metric) -> None:
        self.cache, self.metric = cache, metric
        self.ballot = Ballot(cache.entries, cache.context.data.class_shares)
        self.scores: dict[Tree, float] = {}

    def present(self, tree: Tree) -> Tree | None:
        """The tree without members that the cache lacks."""
        absent = {member for member in leaves(tree) if member not in self.cache.entries}
        return without(tree, absent) if absent else tree

    def score(self, tree: Tree) -> float:
        """The metric over the out-of-fold predictions of all folds together."""
        if (score := self.scores.get(tree)) is None:
            if self.metric.needs_probabilities:
                score = self.score_probabilities(self.ballot.probabilities(tree))
            else:
                score = self.metric(
                    self.cache.y, self.ballot.labels(tree), None, self.cache.weights
                )
            self.scores[tree] = score
        return score

    def score_probabilities(self, probabilities: np.ndarray) -> float:
        return self.metric(
            self.cache.y, probabilities.argmax(axis=1), probabilities, self.cache.weights
        )

    def loss(self, probabilities: np.ndarray) -> float:
        return brier(probabilities, self.cache.y, self.cache.fit_weights)

    def strongest(self, count: int) -> list[Member]:
        entries = self.cache.entries
        return sorted(entries, key=lambda member: entries[member].loss)[:count]
