"""NSGA-II, mu + lambda, on fidelity and complexity. Both presets breed into this loop."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from statistics import fmean
from typing import Protocol

from deap import tools

from evogrove.components.budget import Budget
from evogrove.components.events import Callback, Generation
from evogrove.components.evolution import Individual
from evogrove.components.surrogates.front import non_dominated
from evogrove.components.surrogates.tree import Tree


class Breeder(Protocol):
    max_complexity: float
    """Trees above it are dropped."""
    keeps_copies: bool
    """Whether trees with equal objectives may both stay in the population."""

    def first_trees(self, count: int) -> list[Tree]: ...

    def offspring(self, parents: Sequence[Individual[Tree]], count: int) -> list[Tree]: ...

    def objectives(self, tree: Tree) -> tuple[float, float]: ...


_HYPERVOLUME_COMPLEXITY = 30.0


def evolve_front(
    breeder: Breeder, size: int, budget: Budget, callbacks: Iterable[Callback]
) -> list[Individual[Tree]]:
    """The non-dominated trees among all that were tried, simplest first."""
    population: list[Individual[Tree]] = []
    front: list[Individual[Tree]] = []
    index = evaluations = 0
    while True:
        count = int(min(size, budget.candidates - evaluations))
        trees = breeder.offspring(population, count) if population else breeder.first_trees(count)
        evaluations += count
        scored = [Individual(tree, *breeder.objectives(tree)) for tree in trees]
        population += [
            individual for individual in scored if individual.size <= breeder.max_complexity
        ]
        if not breeder.keeps_copies:
            oldest = {individual.fitness.wvalues: individual for individual in population[::-1]}
            population = list(oldest.values())
        front = non_dominated(front + population, attrgetter("size", "score"))
        population = (
            tools.selNSGA2(population, size, nd="log") if len(population) > size else population
        )
        event = Generation(
            index=index,
            best_fitness=front[-1].score,
            mean_fitness=fmean(individual.score for individual in population),
            best_size=front[-1].size,
            evaluations=evaluations,
            elapsed_seconds=budget.elapsed,
            progress=budget.progress(index, evaluations),
            hypervolume=hypervolume(
                front, min(breeder.max_complexity + 1, _HYPERVOLUME_COMPLEXITY)
            ),
        )
        for callback in callbacks:
            callback(event)
        if budget.reason_to_stop(index, evaluations):
            return front
        index += 1


def hypervolume(front: list[Individual[Tree]], most: float) -> float:
    """The area under the front up to the complexity `most`, as a share of the whole."""
    ends = [min(individual.size, most) for individual in front] + [most]
    return (
        sum(
            max(individual.score, 0) * (end - start)
            for individual, start, end in zip(front, ends, ends[1:], strict=False)
        )
        / most
    )
