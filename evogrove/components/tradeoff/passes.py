"""One pass of the trade-off searches under one budget."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from evogrove.components.budget import Budget
from evogrove.components.ensembles.learners.base import BoxType
from evogrove.components.ensembles.learners.catalogue import box_type, model_size
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.fitter import Fitter, usual_fit_limit
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.finishing import finish
from evogrove.components.ensembles.search.portfolio import PortfolioSearch
from evogrove.components.ensembles.search.strategy import run_search
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space
from evogrove.components.ensembles.tree import Tree, members
from evogrove.components.errors import InputError, SearchFailedError
from evogrove.components.events import Callback
from evogrove.components.goal import Goal
from evogrove.components.tables.schema import Schema
from evogrove.components.tradeoff.box_search import BoxSearch, Trial, winner

_TIME_SHARES = {
    "default": {"white": 0.4, "grey": 0.2, "black": 0.15, "autovoter": 0.25},
    "paper": {"joint": 1.0},
}
_BOXES: dict[str, tuple[BoxType, ...]] = {
    "white": ("white",),
    "grey": ("grey",),
    "black": ("black",),
    "joint": ("white", "grey", "black"),
}


@dataclass(frozen=True)
class SearchResult:
    """One search's trials, and its winner refitted. `budget` is that of its whole pass."""

    search: str
    seed: int
    budget: float | None
    trials: list[Trial]
    best: Trial
    model: Ensemble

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


class Pass:
    """All searches under one budget. They share cached fits, and time left over passes on."""

    def __init__(self, plan: Plan, fitter: Fitter, whole: Budget, seconds: float | None) -> None:
        self._plan, self._seconds, self._clock = plan, seconds, whole.part(seconds)
        data = fitter.data
        self._clock.per_fit = usual_fit_limit(self._clock.seconds / 2, len(data.folds))
        self._cache, self._seed = MemberCache(fitter), data.seed
        self._evaluator = Evaluator(self._cache, plan.goal, calibrates=True)
        shape = data_shape(len(data.y), data.category_counts, data.target.width)
        self._space, self._autovoter_space = (
            load_space(BUILT_IN / name, shape) for name in ("tradeoff.yaml", "default.yaml")
        )
        self._models: dict[Tree, Ensemble] = {}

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
        results = []
        for position, (search, seed, share) in enumerate(searches):
            seconds = self._seconds and max(
                0.5, self._clock.remaining * share / sum(s for *_, s in searches[position:])
            )
            budget = self._clock.part(seconds, plan.generations, plan.candidates)
            trials = self._search(
                search, seed, budget, callbacks_for(search_name(search, seed, self._seconds))
            )
            results += self._result(search, seed, trials)
        extras = []
        for white in (True, False):
            if all((result.best.box == "white") != white for result in results):
                trials = [
                    t for result in results for t in result.trials if (t.box == "white") == white
                ]
                trials = trials or self._search(
                    "white" if white else "grey", 0, self._clock.part(candidates=1), []
                )
                extras += self._result("unselected", 0, trials)
        return results, extras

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
            size = sum(own.cache[member].size for member in members(voter.best))
            return [
                Trial(
                    "AutoVoter", box_type(voter.best), voter.best, evaluator.score(voter.best), size
                )
            ]
        # The paper's search starts from nothing.
        space = replace(self._space, portfolio=()) if search == "joint" else self._space
        strategy = BoxSearch(
            evaluator,
            space,
            budget,
            self._seed + seed,
            _BOXES[search],
            plan.population or 2,
            plan.max_complexity,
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
                    return [
                        SearchResult(
                            search, seed, self._seconds, trials, replace(best, size=size), model
                        )
                    ]
        return []
