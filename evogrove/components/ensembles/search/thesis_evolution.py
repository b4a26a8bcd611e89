"""The thesis's evolver (chapter 3): genetic programming over nested votes, set as in Table 3.5.

It is generational, with tournament selection and strongly typed variation of both the votes and
the members' hyperparameters. Large data is searched on a sample until the last generation.
"""

import math
from dataclasses import dataclass

from evogrove.components.base.evolution import Individual, breed, select_by_tournament
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.search.variation import cross, mutate, ramped_tree, random_tree
from evogrove.components.ensembles.tree import Member, Tree, VoteKind, leaves, prune

_TOURNAMENT_SIZE = 7
_CROSSOVER_AND_MUTATION_RATES = (0.7, 0.2)
_PRUNE_EVERY = 5
_DEFAULT_MEMBER_RATE = 0.3
"""How often a new member is one of the space's defaults, and not a random one."""
_ROOM_FOR_ALL_SIZES = 600
"""If the cache can hold this many members, it keeps every size that a shared fit gives."""
_TIME_ON_SAMPLE = 0.5
"""The share of a time budget after which the search moves from the sample to all rows."""


@dataclass(eq=False)
class ThesisEvolution(Strategy):
    """Evolves a population of `size` trees.

    If `evaluator` covers only a sample, `final_evaluator` scores the last generation on all rows.
    Otherwise the two are the same object.
    """

    uncounted_steps = 1

    final_evaluator: Evaluator
    size: int
    voting: VoteKind
    diverse: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self._population: list[Individual[Tree]] = []

    def step(self, index: int) -> None:
        count = self.candidates_allowed(self.size)
        if self._population:
            trees = self._offspring(count)
        else:
            trees = [ramped_tree(self._new_member, self.voting, self.rng) for _ in range(count)]
        if index and index % _PRUNE_EVERY == 0:
            trees = list(map(self._pruned, trees))
        self.evaluations += len(trees)
        if self.evaluator is not self.final_evaluator and self._is_last(index):
            self._move_to_all_rows(trees, index)
        else:
            self._evaluate(trees)

    def finish(self) -> None:
        if self.best is not None:
            self.best = self._pruned(self.best)

    def _new_member(self) -> Member:
        if self.space.portfolio and self.rng.random() < _DEFAULT_MEMBER_RATE:
            return self.rng.choice(self.space.portfolio)
        return self.space.sample(self.rng)

    def _offspring(self, count: int) -> list[Tree]:
        rng = self.rng
        evaluator = self.evaluator if self.diverse else None
        parents = select_by_tournament(self._population, self.size, _TOURNAMENT_SIZE, rng)

        def new_subtree() -> Tree:
            return random_tree(self._new_member, self.voting, rng, depth=2)

        return breed(
            parents,
            count,
            lambda first, second: cross(first, second, rng, evaluator=evaluator),
            lambda tree: mutate(tree, new_subtree, rng, self.space),
            _CROSSOVER_AND_MUTATION_RATES,
            rng,
        )

    def _pruned(self, tree: Tree) -> Tree:
        # Pruning keeps labels but not vote shares.
        return tree if self.evaluator.needs_probabilities else prune(tree)

    def _evaluate(self, trees: list[Tree]) -> None:
        cache = self.cache
        missing = dict.fromkeys(m for tree in trees for m in leaves(tree) if m not in cache)
        if cache.capacity >= _ROOM_FOR_ALL_SIZES:
            missing = dict.fromkeys(sized for m in missing for sized in self.space.all_sizes(m))
        self._population = self.fit_and_score(trees, missing) or self._population
        self.fitnesses = [individual.score for individual in self._population]

    def _is_last(self, index: int) -> bool:
        budget = self.budget
        if budget.elapsed > _TIME_ON_SAMPLE * budget.seconds:
            budget.hit_time_limit = True
            return True
        return index >= budget.generations or self.evaluations >= budget.candidates

    def _move_to_all_rows(self, trees: list[Tree], index: int) -> None:
        """Score the last generation on all rows. If none of it can be, keep the sample's best."""
        on_sample = (self.evaluator, self.best, self.best_fitness)
        if self.best is not None:
            trees = [self.best, *trees]
        self.evaluator = self.final_evaluator
        self.best, self.best_fitness = None, -math.inf
        self._evaluate(trees)
        if self.best is None:
            self.evaluator, self.best, self.best_fitness = on_sample
        self.finished_by = self.budget.reason_to_stop(index, self.evaluations) or "time_budget"
