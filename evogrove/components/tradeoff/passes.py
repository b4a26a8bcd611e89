"""Runs a pass: all of the trade-off's searches, which share one time budget."""

import contextlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from sklearn.exceptions import FitFailedWarning
from sklearn.utils.validation import has_fit_parameter

from evogrove.components.base.budget import Budget
from evogrove.components.base.errors import InputError, SearchFailedError
from evogrove.components.base.events import Callback
from evogrove.components.ensembles.learners.base import BoxType
from evogrove.components.ensembles.learners.catalogue import (
    box_type,
    class_of,
    learner_of,
    model_size,
)
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.scheduler import FitScheduler, usual_fit_limit
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.final_model import finish, validation_score
from evogrove.components.ensembles.search.portfolio import PortfolioSearch
from evogrove.components.ensembles.search.strategy import run_search
from evogrove.components.ensembles.spaces.loading import BUILT_IN, load_space, shape_of
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import Step, Tree
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.goal import Goal
from evogrove.components.tradeoff.box_search import BoxSearch, Trial, score_trial, winner

SearchKind = Literal["white", "larger white", "grey", "black", "joint", "autovoter", "unselected"]
"""Where a result comes from. "larger white" ignores the size limit, and "unselected" marks the best
trial of a side (white or not) that won no search."""

_TIME_SHARES: dict[str, dict[SearchKind, float]] = {
    "default": {"white": 0.3, "larger white": 0.1, "grey": 0.2, "black": 0.15, "autovoter": 0.25},
    "paper": {"joint": 1.0},
}
_FALLBACK_TRIES = 3
_FALLBACK_SHARE = 0.4
"""A verdict needs both sides, so a fallback's refit may overrun by this share of the budget."""
_BOXES: dict[SearchKind, tuple[BoxType, ...]] = {
    "white": ("white",),
    "larger white": ("white",),
    "grey": ("grey",),
    "black": ("black",),
    "joint": ("white", "grey", "black"),
}


@dataclass(frozen=True, eq=False)
class SearchResult:
    """One search's trials, and its winner refitted on all rows.

    `budget` is the seconds of the whole pass. `cv_score` is the winner's metric on validation rows.
    """

    search: SearchKind
    seed: int
    budget: float | None
    trials: list[Trial]
    best: Trial
    model: Ensemble
    cv_score: float

    @property
    def name(self) -> str:
        return search_name(self.search, self.seed, self.budget)


@dataclass(frozen=True)
class Plan:
    """The settings of `TradeoffSearch` that every pass follows."""

    preset: str
    seeds: int
    generations: int | None
    candidates: int | None
    population: int | None
    max_complexity: int | None
    goal: Goal
    schema: Schema


def search_name(search: str, seed: int, budget: float | None) -> str:
    return f"{search} search, seed {seed}" + (f", {budget:g} s" if budget else "")


def _using_weights(space: Space) -> Space:
    """Remove, with a warning, the algorithms that would ignore the sample weights."""

    def takes_weights(step: Step) -> bool:
        return has_fit_parameter(class_of(step), "sample_weight")

    if ignoring := [family.name for family in space.families if not takes_weights(family.fixed)]:
        warnings.warn(
            f"Left out, for lack of a way to use sample weights: {', '.join(ignoring)}.",
            FitFailedWarning,
            stacklevel=2,
        )
    return space.only(takes_weights)


class Pass:
    """All searches under one budget. They share their fits, and unused time goes to the next.

    `larger` collects the white boxes tried without a size limit. None of those can be selected.
    """

    def __init__(
        self, plan: Plan, scheduler: FitScheduler, whole: Budget, seconds: float | None
    ) -> None:
        self._plan = plan
        self._seconds = seconds
        self._clock = whole.part(seconds)
        data = scheduler.data
        self._clock.per_fit = usual_fit_limit(self._clock.seconds / 2, len(data.folds))
        self._cache = MemberCache(scheduler)
        self._seed = data.seed
        self._evaluator = Evaluator(self._cache, plan.goal, calibrates=True)
        shape = shape_of(data, data.category_counts)
        self._space = load_space(BUILT_IN / "tradeoff.yaml", shape)
        self._autovoter_space = load_space(BUILT_IN / "default.yaml", shape)
        if plan.preset != "paper":
            self._space = self._space.only(lambda step: not learner_of(step).holds_rows)
        if data.fit_weights is not None:
            self._space = _using_weights(self._space)
        self._models: dict[Tree, Ensemble] = {}
        self.larger: list[Trial] = []

    def run(
        self, callbacks_for: Callable[[str], list[Callback]]
    ) -> tuple[list[SearchResult], list[SearchResult]]:
        """Return the searches' results, and a fallback if no white box or no other model won."""
        plan = self._plan
        if plan.preset == "default":  # so that an early interrupt finds a model on either side
            self._first_trial("white")
            self._first_trial("grey")
        schedule = self._schedule()
        results = []
        for position, (search, seed, share) in enumerate(schedule):
            if self._clock.interrupted:
                break
            seconds = None
            if self._seconds:
                shares_left = sum(later_share for _, _, later_share in schedule[position:])
                seconds = max(0.5, self._clock.remaining * share / shares_left)
            budget = self._clock.part(seconds, plan.generations, plan.candidates)
            if search == "larger white":
                self.larger += self._search(search, seed, budget, [])
                continue
            callbacks = callbacks_for(search_name(search, seed, self._seconds))
            trials = self._search(search, seed, budget, callbacks)
            if result := self._result(search, seed, trials, self._clock):
                results.append(result)
        return results, self._fallbacks(results)

    def _schedule(self) -> list[tuple[SearchKind, int, float]]:
        """List each search with its seed and its share of the time. AutoVoter runs once, last."""
        shares, seeds = _TIME_SHARES[self._plan.preset], self._plan.seeds
        schedule: list[tuple[SearchKind, int, float]] = [
            (search, seed, share)
            for seed in range(seeds)
            for search, share in shares.items()
            if search != "autovoter"
        ]
        if "autovoter" in shares:
            schedule.append(("autovoter", 0, shares["autovoter"] * seeds))
        return schedule

    def _fallbacks(self, results: list[SearchResult]) -> list[SearchResult]:
        """If no search selected a white box, refit the best one tried; likewise for the others."""
        fallbacks = []
        for white in (True, False):
            if any((result.best.box == "white") == white for result in results):
                continue
            trials = [t for result in results for t in result.trials if (t.box == "white") == white]
            trials = trials or self._first_trial("white" if white else "grey", _FALLBACK_TRIES)
            seconds = self._seconds and max(self._clock.remaining, self._seconds * _FALLBACK_SHARE)
            if fallback := self._result("unselected", 0, trials, self._clock.part(seconds)):
                fallbacks.append(fallback)
        return fallbacks

    def _first_trial(self, search: SearchKind, tries: int = 1) -> list[Trial]:
        """Try the portfolio's first members, whatever the time, until one can be fitted."""
        for candidates in range(1, tries + 1):
            if trials := self._search(search, 0, self._clock.part(candidates=candidates), []):
                return trials
        return []

    def _search(
        self, search: SearchKind, seed: int, budget: Budget, callbacks: list[Callback]
    ) -> list[Trial]:
        plan, evaluator = self._plan, self._evaluator
        if search == "autovoter":
            voter_evaluator = evaluator.with_empty_cache()
            voter = PortfolioSearch(voter_evaluator, self._autovoter_space, budget, self._seed)
            run_search(voter, callbacks)
            self._cache.absorb(voter_evaluator.cache)
            if voter.best is None or box_type(voter.best) == "white":
                return []
            return [score_trial("AutoVoter", voter.best, evaluator)]
        # The paper's search starts from nothing.
        space = replace(self._space, portfolio=()) if search == "joint" else self._space
        strategy = BoxSearch(
            evaluator,
            space,
            budget,
            self._seed + seed,
            _BOXES[search],
            plan.population or 2,
            None if search == "larger white" else plan.max_complexity,
        )
        run_search(strategy, callbacks)
        return strategy.trials

    def _result(
        self, search: SearchKind, seed: int, trials: list[Trial], budget: Budget
    ) -> SearchResult | None:
        """Refit the best trial that keeps its box type and the size limit on all rows, if any."""
        limit = self._plan.max_complexity
        candidates = [trial for trial in trials if self._evaluator.is_cached(trial.tree)]
        while candidates:
            best = winner(candidates)
            candidates.remove(best)
            with contextlib.suppress(InputError, SearchFailedError):
                model = self._refitted(best.tree, budget)
                size = sum(model_size(fitted.classifier) for fitted in model.originals.values())
                too_large = best.box == "white" and limit is not None and size > limit
                if box_type(model.tree) == best.box and not too_large:
                    best = replace(best, size=size)
                    score = validation_score(model, self._evaluator)
                    return SearchResult(search, seed, self._seconds, trials, best, model, score)
        return None

    def _refitted(self, tree: Tree, budget: Budget) -> Ensemble:
        if tree not in self._models:
            self._models[tree] = finish(tree, self._evaluator, budget, self._plan.schema)
        return self._models[tree]
