"""The thesis's AutoVoter (chapter 4): a random search over members and nested votes of them."""

from dataclasses import dataclass

from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.search.variation import ARITIES, random_tree
from evogrove.components.ensembles.tree import Tree, Vote, VoteKind, leaves

_LONE_MEMBER_RATE = 0.25


@dataclass(eq=False)
class RandomVotes(Strategy):
    """Draws and scores `batch` random trees in each generation."""

    batch: int
    voting: VoteKind

    def step(self, index: int) -> None:
        trees = [self._candidate() for _ in range(self.candidates_allowed(self.batch))]
        scored = self.fit_and_score(trees, (member for tree in trees for member in leaves(tree)))
        self.evaluations += len(scored) if self.budget.out_of_time() else len(trees)
        self.fitnesses = [individual.score for individual in scored]

    def _candidate(self) -> Tree:
        rng = self.rng
        if rng.random() < _LONE_MEMBER_RATE:
            return self.space.sample(rng)
        children = (
            random_tree(lambda: self.space.sample(rng), self.voting, rng, depth=1)
            for _ in range(rng.choice(ARITIES))
        )
        return Vote(self.voting, tuple(children))
