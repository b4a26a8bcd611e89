"""The record that a search passes to its callbacks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Generation:
    """The state of a search after one generation. `progress` runs from 0 to 1.

    An ensemble search gives the best vote's `best_score` by the user's `metric`. The evolver gives
    the fitness of its population of features, as a share of the vote's error.
    """

    index: int
    best_fitness: float
    mean_fitness: float
    best_size: float
    evaluations: int
    elapsed_seconds: float
    progress: float
    hypervolume: float | None = None
    metric: str | None = None
    best_score: float | None = None
    best_feature_fitness: float | None = None
    mean_feature_fitness: float | None = None


Callback = Callable[[Generation], None]


def start_threads(callbacks: Iterable[Callback]) -> None:
    """Start the background thread of each callback that has one.

    A search calls this after its last fork, because forking beside other threads is unsafe.
    """
    for callback in callbacks:
        if start := getattr(callback, "start_thread", None):
            start()
