"""One pass of the trade-off searches under one budget."""

import contextlib
import pkgutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

from sklearn.exceptions import FitFailedWarning
from sklearn.utils.validation import has_fit_parameter

from evogrove.components.base.budget import Budget
from evogrove.components.base.errors import InputError, SearchFailedError
from evogrove.components.base.events import Callback
from evogrove.components.ensembles.learners.base import BoxType
from evogrove.components.ensembles.learners.catalogue import box_type, model_size
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.scheduler import FitScheduler, usual_fit_limit
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.finishing import finish, validation_score
from evogrove.components.ensembles.search.portfolio import PortfolioSearch
from evogrove.components.ensembles.search.strategy import run_search
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import Step, Tree
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.goal import Goal
from evogrove.components.tradeoff.box_search import BoxSearch, Trial, tried, winner

_LARGER = "larger white"
_TIME_SHARES = {
    "default": {"white": 0.3, _LARGER: 0.1, "grey": 0.2, "black": 0.15, "autovoter": 0.25},
    "paper": {"joint": 1.0},
}
_BOXES: dict[str, tuple[BoxType, ...]] = {
    "white": ("white",),
    _LARGER: ("white",),
    "grey": ("grey",),
    "black": ("black",),
    "joint": ("white", "grey", "black"),
}


@dataclass(frozen=True, eq=False)
class SearchResult:
    """One search's trials, and its winner refitted. `budget` is that of its whole pass, and
    `cv_score` the winner's metric on validation rows."""

    search: str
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
    """Without the white boxes that would ignore the rows' weights."""

    def fair(step: Step) -> bool:
        return has_fit_parameter(pkgutil.resolve_name(step.name), "sample_weight")

    if ignoring := [family.name for family in space.families if not fair(family.fixed)]:
        warnings.warn(
            f"Left out, for lack of a way to use sample weights: {', '.join(ignoring)}.",
            FitFailedWarning,
            stacklevel=2,
        )
    return replace(
        space,
        families=tuple(family for family in space.families if fair(family.fixed)),
        portfolio=tuple(member for member in space.portfolio if fair(member.classifier)),
    )


class Pass:
    """All searches under one budget. They share cached fits, and time left over passes on.

    `larger` are the white boxes tried without a size limit, of which none is selected.
    """

    def __init__(
        self, plan: Plan, scheduler: FitScheduler, whole: Budget, seconds: float | None
    ) -> None:
        self._plan, self._seconds, self._clock = plan, seconds, whole.part(seconds)
        data = scheduler.data
        self._clock.per_fit = usual_fit_limit(self._clock.seconds / 2, len(data.folds))
        self._cache, self._seed = MemberCache(scheduler), data.seed
        self._evaluator = Evaluator(self._cache, plan.goal, calibrates=True)
        shape = data_shape(len(data.y), data.category_counts, data.target.width)
        self._space, self._autovoter_space = (
            load_space(BUILT_IN / name, shape) for name in ("tradeoff.yaml", "default.yaml")
        )
        if data.fit_weights is not None:
            self._space = _using_weights(self._space)
        self._models: dict[Tree, Ensemble] = {}
        self.larger: list[Trial] = []

    def run(
        self, callbacks_for: Callable[[str], list[Callback]]
    ) -> tuple[list[SearchResult], list[SearchResult]]:
        """The searches' results, and further ones for a side that no search selected."""
        plan = self._plan
        searches = [
            (search, seed, share)
            for seed in range(plan.seeds)
            for search, share in _TIME_SHARES[plan.preset].items()
            if search != "autovoter"
        ]
        if share := _TIME_SHARES[plan.preset].get("autovoter"):
            searches.append(("autovoter", 0, share * plan.seeds))
        if plan.preset == "default":  # so that an early signal finds a model on either side
            for search in ("white", "grey"):
                self._first_trial(search)
        results = []
        for position, (search, seed, share) in enumerate(searches):
            if self._clock.interrupted:
                break
            seconds = self._seconds and max(
                0.5, self._clock.remaining * share / sum(s for *_, s in searches[position:])
            )
            budget = self._clock.part(seconds, plan.generations, plan.candidates)
            if search == _LARGER:
                self.larger += self._search(search, seed, budget, [])
                continue
            callbacks = callbacks_for(search_name(search, seed, self._seconds))
            results += self._result(search, seed, self._search(search, seed, budget, callbacks))
        extras = []
        for white in (True, False):
            if all((result.best.box == "white") != white for result in results):
                trials = [
                    t for result in results for t in result.trials if (t.box == "white") == white
                ]
                trials = trials or self._first_trial("white" if white else "grey")
                extras += self._result("unselected", 0, trials)
        return results, extras

    def _first_trial(self, search: str) -> list[Trial]:
        return self._search(search, 0, self._clock.part(candidates=1), [])

    def _search(
        self, search: str, seed: int, budget: Budget, callbacks: list[Callback]
    ) -> list[Trial]:
        plan, evaluator = self._plan, self._evaluator
        if search == "autovoter":
            own = evaluator.on()
            voter = PortfolioSearch(own, self._autovoter_space, budget, self._seed)
            run_search(voter, callbacks)
            self._cache.absorb(own.cache)
            if voter.best is None or box_type(voter.best) == "white":
                return []
            return [tried("AutoVoter", voter.best, evaluator)]
        # The paper's search starts from nothing.
        space = replace(self._space, portfolio=()) if search == "joint" else self._space
        strategy = BoxSearch(
            evaluator,
            space,
            budget,
            self._seed + seed,
            _BOXES[search],
            plan.population or 2,
            None if search == _LARGER else plan.max_complexity,
        )
        run_search(strategy, callbacks)
        return strategy.trials

    def _result(self, search: str, seed: int, trials: list[Trial]) -> list[SearchResult]:
        """The best trial that is still within the size limit when refitted on all rows, if any."""
        plan = self._plan
        left = [trial for trial in trials if self._evaluator.present(trial.tree) is trial.tree]
        while left:
            best = winner(left)
            left.remove(best)
            with contextlib.suppress(InputError, SearchFailedError):
                if best.tree not in self._models:
                    self._models[best.tree] = finish(
                        best.tree, self._evaluator, self._clock, plan.schema
                    )
                model = self._models[best.tree]
                size = sum(model_size(fitted.classifier) for fitted in model.fitted.values())
                if box_type(model.tree) == best.box and (
                    best.box != "white" or size <= (plan.max_complexity or size)
                ):
                    best, score = replace(best, size=size), validation_score(model, self._evaluator)
                    return [SearchResult(search, seed, self._seconds, trials, best, model, score)]
        return []
