"""The strategy of `generations=0`: fit an inherited vote as it is, and search for nothing."""

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import members


class RecipeRefit(Strategy):
    """Fits the vote's members on the folds, from which the calibrations and the decision come."""

    def __init__(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> None:
        super().__init__(evaluator, space, budget, seed)
        self.tried = list(space.tried)

    def step(self, index: int) -> None:
        tree = self.space.inherited
        assert tree
        self.evaluations = len(members(tree))
        self.cache.fill(members(tree), self.budget)
        self.best = self.evaluator.cached_part(tree)
        if self.best:
            self.best_fitness = self.evaluator.score(self.best)
