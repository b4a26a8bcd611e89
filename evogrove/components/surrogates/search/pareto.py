"""The evolutionary loop of both presets: NSGA-II, for high fidelity and low complexity.

In each generation a `Breeder` makes offspring, and the best of parents and offspring together
survive (mu + lambda). An archive keeps the Pareto front of all trees that were tried.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from statistics import fmean
from typing import Protocol

from deap import tools

from evogrove.components.base.budget import Budget
from evogrove.components.base.events import Callback, Generation
from evogrove.components.base.evolution import Individual
from evogrove.components.surrogates.search.front import non_dominated
from evogrove.components.surrogates.tree import Tree


class Breeder(Protocol):
    """Makes and scores the trees of a search."""

    max_complexity: float
    """Trees above it are dropped."""
    keeps_copies: bool
    """Whether trees with equal objectives may both stay in the population."""

    def niche(self, tree: Tree) -> Hashable:
        """Return the tree's niche. Each niche has a whole population, selected on its own."""

    def first_trees(self, count: int) -> list[Tree]: ...

    def offspring(self, parents: Sequence[Individual[Tree]], count: int) -> list[Tree]: ...

    def objectives(self, tree: Tree) -> tuple[float, float]:
        """Return the tree's fitness and its complexity."""


_MAX_HYPERVOLUME_COMPLEXITY = 30.0
_OBJECTIVES = attrgetter("size", "score")


class _Niche:
    """A population, and the archive of the best trees that it has had."""

    def __init__(self) -> None:
        self.population: list[Individual[Tree]] = []
        self.front: list[Individual[Tree]] = []

    def select(self, size: int, keeps_copies: bool) -> None:
        population = self.population
        if not keeps_copies:
            oldest = {individual.fitness.wvalues: individual for individual in population[::-1]}
            population = list(oldest.values())
        self.front = non_dominated(self.front + population, _OBJECTIVES)
        if len(population) > size:
            population = tools.selNSGA2(population, size, nd="log")
        self.population = population


def evolve_front(
    breeder: Breeder, size: int, budget: Budget, callbacks: Iterable[Callback]
) -> list[Individual[Tree]]:
    """Evolve populations of `size` trees. Return each niche's Pareto front, simplest first."""
    niches: dict[Hashable, _Niche] = defaultdict(_Niche)
    population: list[Individual[Tree]] = []
    reference_complexity = min(breeder.max_complexity + 1, _MAX_HYPERVOLUME_COMPLEXITY)
    index = evaluations = 0
    while True:
        count = int(min(size, budget.candidates - evaluations))
        trees = breeder.offspring(population, count) if population else breeder.first_trees(count)
        evaluations += count
        for tree in trees:
            individual = Individual(tree, *breeder.objectives(tree))
            if individual.size <= breeder.max_complexity:
                niches[breeder.niche(tree)].population.append(individual)
        for niche in niches.values():
            niche.select(size, breeder.keeps_copies)
        population = [individual for niche in niches.values() for individual in niche.population]
        finalists = [individual for niche in niches.values() for individual in niche.front]
        front = non_dominated(finalists, _OBJECTIVES)
        event = Generation(
            index=index,
            best_fitness=front[-1].score,
            mean_fitness=fmean(individual.score for individual in population),
            best_size=front[-1].size,
            evaluations=evaluations,
            elapsed_seconds=budget.elapsed,
            progress=budget.progress(index, evaluations),
            hypervolume=hypervolume(front, reference_complexity),
        )
        for callback in callbacks:
            callback(event)
        if budget.reason_to_stop(index, evaluations):
            return finalists
        index += 1


def hypervolume(front: list[Individual[Tree]], max_complexity: float) -> float:
    """Return the area under the front up to `max_complexity`, scaled to at most 1."""
    edges = [min(individual.size, max_complexity) for individual in front] + [max_complexity]
    area = sum(
        max(individual.score, 0) * (end - start)
        for individual, (start, end) in zip(front, pairwise(edges), strict=True)
    )
    return area / max_complexity
