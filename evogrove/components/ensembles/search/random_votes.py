"""The thesis's AutoVoter (chapter 4): a random search over members and nested votes of them."""

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.search.variation import ARITIES, random_tree
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import Tree, Vote, VoteKind, leaves

_LONE_MEMBER_RATE = 0.25


class RandomVotes(Strategy):
    """Draws and scores `batch` random trees in each generation."""

    def __init__(
        self,
        evaluator: Evaluator,
        space: Space,
        budget: Budget,
        seed: int,
        batch: int,
        voting: VoteKind,
    ) -> None:
        super().__init__(evaluator, space, budget, seed)
        self._batch, self._voting = batch, voting

    def step(self, index: int) -> None:
        trees = [self._candidate() for _ in range(self.candidates_allowed(self._batch))]
        self.cache.fill((member for tree in trees for member in leaves(tree)), self.budget)
        fitted = [tree for tree in map(self.evaluator.cached_part, trees) if tree is not None]
        self.evaluations += len(fitted) if self.budget.out_of_time() else len(trees)
        self.fitnesses = [self.evaluator.score(tree) for tree in fitted]
        for tree, score in zip(fitted, self.fitnesses, strict=True):
            self.offer(tree, score)

    def _candidate(self) -> Tree:
        rng = self.rng
        if rng.random() < _LONE_MEMBER_RATE:
            return self.space.sample(rng)
        children = (
            random_tree(lambda: self.space.sample(rng), self._voting, rng, depth=1)
            for _ in range(rng.choice(ARITIES))
        )
        return Vote(self._voting, tuple(children))
