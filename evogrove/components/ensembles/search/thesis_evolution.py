"""Chapter 3: genetic programming over nested votes, with the settings of Table 3.5."""

import math

from evogrove.components.base.budget import Budget
from evogrove.components.base.evolution import Individual, breed, select_by_tournament
from evogrove.components.ensembles.search import variation
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import Member, Tree, VoteKind, leaves, prune

_TOURNAMENT = 7
_CROSSOVER_AND_MUTATION = (0.7, 0.2)
_PRUNE_EVERY = 5
_DEFAULT_MEMBER_RATE = 0.3
_ROOM_FOR_ALL_SIZES = 600
_TIME_ON_SAMPLE = 0.5


class ThesisEvolution(Strategy):
    """A `final_evaluator` of its own scores the last generation, on all rows."""

    uncounted_steps = 1

    def __init__(
        self,
        evaluator: Evaluator,
        final_evaluator: Evaluator,
        space: Space,
        budget: Budget,
        seed: int,
        population: int,
        voting: VoteKind,
        diverse: bool,
    ) -> None:
        super().__init__(evaluator, space, budget, seed)
        self._final_evaluator = final_evaluator
        self._size = population
        self._voting = voting
        self._diverse = diverse
        self._population: list[Individual[Tree]] = []

    def step(self, index: int) -> None:
        count = self.room_for(self._size)
        trees = self._offspring(count) if self._population else self._first_trees(count)
        if index and index % _PRUNE_EVERY == 0:
            trees = list(map(self._pruned, trees))
        self.evaluations += len(trees)
        if self.evaluator is not self._final_evaluator and self._is_last(index):
            self._move_to_all_rows(trees, index)
        else:
            self._evaluate(trees)

    def finish(self) -> None:
        if self.best is not None:
            self.best = self._pruned(self.best)

    def _first_trees(self, count: int) -> list[Tree]:
        return [
            variation.ramped_tree(self._new_member, self._voting, self.rng) for _ in range(count)
        ]

    def _new_member(self) -> Member:
        if self.space.portfolio and self.rng.random() < _DEFAULT_MEMBER_RATE:
            return self.rng.choice(self.space.portfolio)
        return self.space.sample(self.rng)

    def _offspring(self, count: int) -> list[Tree]:
        rng, evaluator = self.rng, self.evaluator if self._diverse else None
        parents = select_by_tournament(self._population, self._size, _TOURNAMENT, rng)

        def new_subtree() -> Tree:
            return variation.random_tree(self._new_member, self._voting, 2, False, rng)

        return breed(
            parents,
            count,
            lambda first, second: variation.cross(first, second, rng, evaluator=evaluator),
            lambda tree: variation.mutate(tree, new_subtree, rng, self.space),
            _CROSSOVER_AND_MUTATION,
            rng,
        )

    def _pruned(self, tree: Tree) -> Tree:
        # Pruning keeps labels but not vote shares.
        return tree if self.evaluator.needs_shares else prune(tree)

    def _evaluate(self, trees: list[Tree]) -> None:
        cache = self.cache
        wanted = [
            m for m in dict.fromkeys(m for tree in trees for m in leaves(tree)) if m not in cache
        ]
        if cache.capacity >= _ROOM_FOR_ALL_SIZES:
            wanted = list(
                dict.fromkeys(sized for member in wanted for sized in self.space.all_sizes(member))
            )
        cache.fill(wanted, self.budget)
        present = [tree for tree in map(self.evaluator.present, trees) if tree is not None]
        if present:
            self._population = [Individual(tree, self.evaluator.score(tree)) for tree in present]
        self.fitnesses = [individual.score for individual in self._population]
        for individual in self._population:
            self.offer(individual.tree, individual.score)

    def _is_last(self, index: int) -> bool:
        budget = self.budget
        if budget.elapsed > _TIME_ON_SAMPLE * budget.seconds:
            budget.hit_time_limit = True
            return True
        return index >= budget.generations or self.evaluations >= budget.candidates

    def _move_to_all_rows(self, trees: list[Tree], index: int) -> None:
        on_sample = (self.evaluator, self.best, self.best_fitness)
        if self.best is not None:
            trees = [self.best, *trees]
        self.evaluator, self.best, self.best_fitness = self._final_evaluator, None, -math.inf
        self._evaluate(trees)
        if self.best is None:
            self.evaluator, self.best, self.best_fitness = on_sample
        self.finished_by = self.budget.reason_to_stop(index, self.evaluations) or "time_budget"
