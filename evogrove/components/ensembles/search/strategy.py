"""What the search loop needs from a strategy, and the loop itself."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable
from statistics import fmean

from evogrove.components.base.budget import Budget
from evogrove.components.base.events import Callback, Generation
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.refit import seconds_to_reserve
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import Tree, members, size


class Strategy(ABC):
    """After each `step`, `best` is the tree to keep and `fitnesses` are the generation's."""

    uncounted_steps = 0
    """1 if the first step only creates the population, and so is no generation."""

    def __init__(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> None:
        self.evaluator, self.space, self.budget = evaluator, space, budget
        self.rng = random.Random(seed)
        self.best: Tree | None = None
        self.best_fitness = -math.inf
        self.fitnesses: list[float] = []
        self.evaluations = 0
        self.finished_by: str | None = None

    @property
    def cache(self) -> MemberCache:
        return self.evaluator.cache

    @abstractmethod
    def step(self, index: int) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Last changes to `best`."""

    def room_for(self, wanted: int) -> int:
        return int(min(wanted, self.budget.candidates - self.evaluations))

    def offer(self, tree: Tree, fitness: float) -> None:
        """Keep the fitter tree; of two as fit, the smaller."""
        if (
            self.best is None
            or fitness > self.best_fitness
            or (fitness == self.best_fitness and size(tree) < size(self.best))
        ):
            self.best, self.best_fitness = tree, fitness


def run_search(strategy: Strategy, callbacks: Iterable[Callback]) -> str:
    """Step until a limit is reached, and return its name."""
    budget, index = strategy.budget, 0
    while True:
        strategy.step(index)
        generations = index + 1 - strategy.uncounted_steps
        if strategy.best is not None:
            strategy.cache.trim(keep=members(strategy.best))
            budget.reserve = seconds_to_reserve(strategy.best, strategy.cache, budget)
            event = Generation(
                index=index,
                best_fitness=strategy.best_fitness,
                mean_fitness=fmean(
                    list(filter(math.isfinite, strategy.fitnesses)) or [strategy.best_fitness]
                ),
                best_size=size(strategy.best),
                evaluations=strategy.evaluations,
                elapsed_seconds=budget.elapsed,
                progress=budget.progress(generations, strategy.evaluations),
            )
            for callback in callbacks:
                callback(event)
        reason = budget.reason_to_stop(generations, strategy.evaluations) or strategy.finished_by
        hopeless = strategy.best is None and strategy.cache.failures and index >= 4
        if reason or hopeless:
            strategy.finish()
            return reason or "no_improvement"
        index += 1
