"""The bridge between immutable trees and DEAP, without `creator` or lasting global state."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

from deap import algorithms, base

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
        self.tree, self.score, self.size = tree, score, size or 0
        self.fitness = _OneObjective((score,)) if size is None else _ScoreAndSize((score, size))


class _Offspring:
    """What `varOr` varies; it deletes `fitness.values` of those it changes."""

    def __init__(self, tree: Any) -> None:
        self.tree, self.fitness = tree, SimpleNamespace(values=None)


@contextmanager
def deap_randomness(rng: random.Random) -> Iterator[None]:
    """DEAP draws from the global generator: seed it from ours, and put the caller's state back."""
    state = random.getstate()
    random.seed(rng.getrandbits(64))
    try:
        yield
    finally:
        random.setstate(state)


def breed(
    parents: Sequence[Individual[T]],
    count: int,
    cross: Callable[[T, T], T],
    mutate: Callable[[T], T],
    rates: tuple[float, float],
    rng: random.Random,
) -> list[T]:
    """Make each offspring by crossover or mutation, at the given `rates`, or else by copying."""
    toolbox = SimpleNamespace(
        clone=lambda parent: _Offspring(parent.tree),
        mate=lambda first, second: (_Offspring(cross(first.tree, second.tree)), second),
        mutate=lambda parent: (_Offspring(mutate(parent.tree)),),
    )
    pool = list(parents) * (2 if len(parents) < 2 else 1)
    with deap_randomness(rng):
        return [child.tree for child in algorithms.varOr(pool, toolbox, count, *rates)]
