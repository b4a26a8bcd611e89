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
    """A way to search for a vote tree, one generation at a time.

    After each `step`, `best` is the tree to keep and `fitnesses` are those of the generation.
    A strategy that wants to stop before the budget is spent gives its reason in `finished_by`.
    """

    uncounted_steps = 0
    """The first steps that do not count as generations, since they only create a population."""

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
    def step(self, index: int) -> None:
        """Run the generation with this index, counted from 0."""

    def finish(self) -> None:  # noqa: B027
        """Make any last changes to `best`, after the last step."""

    def candidates_allowed(self, count: int) -> int:
        """Cap `count` at the number of candidates that the budget still allows."""
        return int(min(count, self.budget.candidates - self.evaluations))

    def offer(self, tree: Tree, fitness: float) -> None:
        """Make `tree` the best if it is fitter than the best so far, or as fit and smaller."""
        if (
            self.best is None
            or fitness > self.best_fitness
            or (fitness == self.best_fitness and size(tree) < size(self.best))
        ):
            self.best, self.best_fitness = tree, fitness


def run_search(strategy: Strategy, callbacks: Iterable[Callback]) -> str:
    """Run the strategy until it ends or reaches a limit, and return the reason."""
    budget = strategy.budget
    index = 0
    while True:
        strategy.step(index)
        generations = index + 1 - strategy.uncounted_steps
        if strategy.best is not None:
            strategy.cache.trim(keep=members(strategy.best))
            budget.reserve = seconds_to_reserve(strategy.best, strategy.cache, budget)
            finite = [fitness for fitness in strategy.fitnesses if math.isfinite(fitness)]
            event = Generation(
                index=index,
                best_fitness=strategy.best_fitness,
                mean_fitness=fmean(finite) if finite else strategy.best_fitness,
                best_size=size(strategy.best),
                evaluations=strategy.evaluations,
                elapsed_seconds=budget.elapsed,
                progress=budget.progress(generations, strategy.evaluations),
            )
            for callback in callbacks:
                callback(event)
        reason = budget.reason_to_stop(generations, strategy.evaluations) or strategy.finished_by
        only_failures = strategy.best is None and bool(strategy.cache.failures) and index >= 4
        if reason or only_failures:
            strategy.finish()
            return reason or "no_improvement"
        index += 1
