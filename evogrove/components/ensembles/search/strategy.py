"""What the search loop needs from a strategy, and the loop itself."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from evogrove.components.base.budget import Budget
from evogrove.components.base.events import Callback, Generation
from evogrove.components.base.evolution import Individual
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.refit import seconds_to_reserve
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import Member, Tree, leaves, members, size
from evogrove.components.tables.expressions import Expression

_PATIENCE = 4
"""A search gives up after so many generations in which every member failed."""
_LATE_FIT_SECONDS = 0.2
"""In overtime, boosters and networks stop after about this long."""


@dataclass(eq=False)
class Strategy(ABC):
    """A way to search for a vote tree, one generation at a time.

    After each `step`, `best` is the tree to keep and `fitnesses` are those of the generation.
    A strategy that wants to stop before the budget is spent gives its reason in `finished_by`.
    """

    uncounted_steps = 0
    """The first steps that do not count as generations, since they only create a population."""

    evaluator: Evaluator
    space: Space
    budget: Budget
    seed: int

    def __post_init__(self) -> None:
        self.rng = random.Random(self.seed)
        self.best: Tree | None = None
        self.best_fitness = -math.inf
        self.unlimited: tuple[float, Tree] | None = None
        """The fittest tree that was offered, whether or not it keeps the serving limits."""
        self.fitnesses: list[float] = []
        self.feature_fitnesses: list[float] = []
        """The fitnesses of the population of features, if the strategy evolves any."""
        self.tried: list[Member] = []
        """After `finish`, the members that a later search should know of, most useful first."""
        self.evaluations = 0
        self.finished_by: str | None = None

    @property
    def cache(self) -> MemberCache:
        return self.evaluator.cache

    @property
    def feature_gains(self) -> Mapping[Expression, float]:
        """The share of the vote's error that each evolved feature removed on confirming rows."""
        return {}

    @abstractmethod
    def step(self, index: int) -> None:
        """Run the generation with this index, counted from 0."""

    def finish(self) -> None:  # noqa: B027
        """Make any last changes to `best`, after the last step."""

    def fit_late_member(self) -> None:
        """In overtime, fit members one at a time until one can serve as the whole model."""
        cache = self.cache
        cache.failures.forget_timeouts()
        drawn = [family.sample(self.rng) for family in self.space.families]
        for member in [*self.space.portfolio, *drawn]:
            if cache or self.budget.out_of_time():
                break
            self.evaluations += 1
            cache.fill(self.space.smaller_sizes(member), self.budget, seconds=_LATE_FIT_SECONDS)
        for member in cache.strongest(1):
            self.offer(member, self.evaluator.score(member))

    def best_score(self) -> float | None:
        """Score the best tree by the user's metric, before the model's final stages."""
        evaluator = self.evaluator
        if self.best is None or not evaluator.is_cached(self.best):
            return None
        on_labels = not evaluator.metric.needs_probabilities
        decision = evaluator.decision if on_labels else evaluator.goal.given
        return evaluator.shown_score(evaluator.probabilities(self.best), decision)

    def candidates_allowed(self, count: int) -> int:
        """Cap `count` at the number of candidates that the budget still allows."""
        return int(min(count, self.budget.candidates - self.evaluations))

    def fit_and_score(self, trees: list[Tree], members: Iterable[Member]) -> list[Individual[Tree]]:
        """Fit the `members`, then score and offer each tree without those that failed."""
        self.cache.fill(members, self.budget)
        fitted = [tree for tree in map(self.evaluator.cached_part, trees) if tree is not None]
        scored = [Individual(tree, self.evaluator.score(tree)) for tree in fitted]
        for individual in scored:
            self.offer(individual.tree, individual.score)
        return scored

    def offer(self, tree: Tree, fitness: float) -> None:
        """Make `tree` the best if it is fitter than the best so far, or as fit and smaller."""
        if self.unlimited is None or fitness > self.unlimited[0]:
            self.unlimited = (fitness, tree)
        if not self.evaluator.keeps_limits(leaves(tree)):
            return
        if (
            self.best is None
            or fitness > self.best_fitness
            or (fitness == self.best_fitness and size(tree) < size(self.best))
        ):
            self.best, self.best_fitness = tree, fitness


def run_search(strategy: Strategy, callbacks: Iterable[Callback]) -> str:
    """Run the strategy until it ends or reaches a limit, and return the reason."""
    budget = strategy.budget
    index, scored, score = 0, None, None
    while True:
        strategy.step(index)
        generations = index + 1 - strategy.uncounted_steps
        reason = budget.reason_to_stop(generations, strategy.evaluations) or strategy.finished_by
        all_fail = strategy.cache.failures and index >= _PATIENCE
        all_break_limits = strategy.unlimited and index
        if strategy.best is None and (all_fail or all_break_limits):
            reason = reason or "no_improvement"
        if reason and not strategy.cache and budget.hit_time_limit and budget.overrun():
            strategy.fit_late_member()
        if strategy.best is not None:
            strategy.cache.trim(keep=members(strategy.best))
            budget.reserve = seconds_to_reserve(strategy.best, strategy.cache, budget)
            finite = [fitness for fitness in strategy.fitnesses if math.isfinite(fitness)]
            if strategy.best != scored:
                scored, score = strategy.best, strategy.best_score()
            features = strategy.feature_fitnesses
            event = Generation(
                index=index,
                best_fitness=strategy.best_fitness,
                mean_fitness=fmean(finite) if finite else strategy.best_fitness,
                best_size=size(strategy.best),
                evaluations=strategy.evaluations,
                elapsed_seconds=budget.elapsed,
                progress=budget.progress(generations, strategy.evaluations),
                metric=strategy.evaluator.goal.metric.name,
                best_score=score,
                best_feature_fitness=max(features, default=None),
                mean_feature_fitness=fmean(features) if features else None,
            )
            for callback in callbacks:
                callback(event)
        # A callback may have taken time or raised a signal, and the reserve may have grown.
        reason = reason or budget.reason_to_stop(generations, strategy.evaluations)
        if reason:
            strategy.finish()
            return reason
        index += 1
