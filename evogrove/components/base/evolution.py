"""The bridge between our immutable trees and DEAP.

DEAP ranks the individuals. Its operators that draw random numbers all use Python's global
generator, which threads share, so the two that we need are written here for a search's own.
"""

import random
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from deap import base

T = TypeVar("T")

MAX_HEIGHT = 17
"""Koza's limit on an evolved tree's height, which the thesis keeps."""


class _OneObjective(base.Fitness):
    weights = (1.0,)


class _ScoreAndSize(base.Fitness):
    weights = (1.0, -1.0)


class Individual(Generic[T]):
    """A tree with a DEAP fitness: a score to raise and, optionally, a size to lower."""

    __slots__ = ("fitness", "score", "size", "tree")

    def __init__(self, tree: T, score: float, size: float | None = None) -> None:
        self.tree = tree
        self.score = score
        self.size = size or 0
        self.fitness = _OneObjective((score,)) if size is None else _ScoreAndSize((score, size))


def select_by_tournament(
    population: Sequence[Individual[T]], count: int, tournament_size: int, rng: random.Random
) -> list[Individual[T]]:
    """Choose `count` parents, each the fittest of `tournament_size` random individuals."""
    draws = _child_generator(rng)
    tournaments = ([draws.choice(population) for _ in range(tournament_size)] for _ in range(count))
    return [max(entrants, key=lambda individual: individual.fitness) for entrants in tournaments]


def breed(
    parents: Sequence[Individual[T]],
    count: int,
    cross: Callable[[T, T], T],
    mutate: Callable[[T], T],
    rates: tuple[float, float],
    rng: random.Random,
) -> list[T]:
    """Make `count` offspring, each by crossover, by mutation or by copying, as `varOr` does.

    `rates` are the probabilities of crossover and of mutation.
    """
    draws = _child_generator(rng)
    crossover_rate, mutation_rate = rates
    trees = [parent.tree for parent in parents]
    if len(trees) == 1:  # a lone parent is crossed with itself
        trees *= 2
    offspring = []
    for _ in range(count):
        draw = draws.random()
        if draw < crossover_rate:
            offspring.append(cross(*draws.sample(trees, 2)))
        elif draw < crossover_rate + mutation_rate:
            offspring.append(mutate(draws.choice(trees)))
        else:
            offspring.append(draws.choice(trees))
    return offspring


def _child_generator(rng: random.Random) -> random.Random:
    """Keep the choice of parents independent of how many numbers the operators draw."""
    return random.Random(rng.getrandbits(64))
