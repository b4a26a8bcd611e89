"""Chapter 4: random search over nested votes of stumps, a batch at a time."""

from typing import Literal

from evogrove.components.ensembles.judge import Judge
from evogrove.components.ensembles.space import Space
from evogrove.components.ensembles.strategy import Strategy
from evogrove.components.ensembles.tree import Tree, Vote, leaves
from evogrove.components.ensembles.variation import ARITIES, random_tree

_LONE_STUMP_RATE = 0.25


class RandomVotes(Strategy):
    def __init__(
        self, judge: Judge, space: Space, batch: int, voting: Literal["hard", "soft"]
    ) -> None:
        super().__init__(judge, space)
        self._batch, self._voting = batch, voting

    def step(self, index: int) -> None:
        trees = [self._candidate() for _ in range(self.room_for(self._batch))]
        self.judge.cache.fill(member for tree in trees for member in leaves(tree))
        present = [tree for tree in map(self.judge.present, trees) if tree is not None]
        self.evaluations += len(present) if self.budget.out_of_time() else len(trees)
        self.fitnesses = [self.judge.score(tree) for tree in present]
        for tree, score in zip(present, self.fitnesses, strict=True):
            self.offer(tree, score)

    def _candidate(self) -> Tree:
        rng = self.rng
        if rng.random() < _LONE_STUMP_RATE:
            return self.space.sample(rng)
        children = (
            random_tree(lambda: self.space.sample(rng), self._voting, 1, False, rng)
            for _ in range(rng.choice(ARITIES))
        )
        return Vote(self._voting, tuple(children))
