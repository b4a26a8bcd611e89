"""The strategy of `generations=0`: fit an inherited vote as it is, and search for nothing."""

from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.tree import members


class RefitOnly(Strategy):
    """Fits the vote's members on the folds, from which the calibrations and the decision come."""

    def step(self, index: int) -> None:
        tree = self.space.inherited
        assert tree
        self.tried = list(self.space.tried)
        self.evaluations = len(members(tree))
        self.cache.fill(members(tree), self.budget)
        self.best = self.evaluator.cached_part(tree)
        if self.best:
            self.best_fitness = self.evaluator.score(self.best)
