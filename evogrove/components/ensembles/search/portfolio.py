"""The default search: a portfolio first, then raced proposals, recombined after each batch."""

from itertools import chain

import numpy as np

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.members.cache import MemberCache, OutOfFold
from evogrove.components.ensembles.members.refit import seconds_to_reserve
from evogrove.components.ensembles.members.scheduler import Race
from evogrove.components.ensembles.members.tasks import FoldScores
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.proposals import PROPOSERS
from evogrove.components.ensembles.search.recombination import Recombiner
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import Member, VoteKind, influence

_BATCH = 8
_MEMBER_SHARE = 0.25
_SIZES_COMPARED, _AS_GOOD = 4, 0.001
_REFIT = 1.3
"""What a refit takes, in fits on a fold."""
_OF_THE_LIMIT = 0.6
_PATIENCE = 12
_MIN_GAIN = 1e-3
_RACE_QUANTILE = 0.6
_BLENDS = (0.1, 0.3, 0.6)
_TRIES_PER_PROPOSAL = 5


class PortfolioSearch(Strategy):
    """Candidates are members; `batch` of them are fitted in each generation."""

    def __init__(
        self,
        evaluator: Evaluator,
        space: Space,
        budget: Budget,
        seed: int,
        voting: VoteKind = "soft",
        batch: int | None = None,
        proposer: str | None = None,
        population: int = 0,
        diverse: bool = False,
    ) -> None:
        super().__init__(evaluator, space, budget, seed)
        self.proposer = PROPOSERS[proposer or "tpe"](space, self.rng)
        self.recombiner = Recombiner(evaluator, voting, population, diverse, self.rng)
        self._batch = batch or _BATCH
        self._opening = list(dict.fromkeys(space.portfolio))
        self._tried: set[Member] = set()
        self._last_gain = (0, -np.inf)

    def step(self, index: int) -> None:
        count = self.room_for(self._batch)
        if self._opening:
            # The first batch is small, so that a model and its refit time are known early.
            count = min(count, 4) if index == 0 else count
            batch, self._opening, race = self._opening[:count], self._opening[count:], None
        else:
            batch, race = self._proposals(count), self._race()
        self._tried.update(batch)
        self._fit(batch, race)
        population = self.recombiner.improve()
        self.fitnesses = [individual.score for individual in population]
        if population:
            self.offer(population[0].tree, population[0].score)
        self._watch_progress(index, exhausted=not batch)

    def _proposals(self, count: int) -> list[Member]:
        favourites = influence(self.best) if self.best else {}
        batch: dict[Member, None] = {}
        for _ in range(count * _TRIES_PER_PROPOSAL):
            if len(batch) < count and (member := self.proposer.ask(favourites)) not in self._tried:
                batch[member] = None
        return list(batch)

    def _race(self) -> Race | None:
        """Go on only with members that, on the first fold, do as well as most cached ones."""
        cache, rows = self.cache, self.cache.first_rows
        if len(cache) < 5:
            return None
        losses = [rows.loss(cache[m].calibrated[: len(rows.y)]) for m in cache.strongest(30)]
        bar = np.quantile(losses, _RACE_QUANTILE)

        def goes_on(first: FoldScores) -> bool:
            best = sorted(first.scores, key=rows.loss)[:2]
            return any(OutOfFold(sized, rows).loss <= bar for sized in best)

        return goes_on

    def _fit(self, batch: list[Member], race: Race | None) -> None:
        """Fit each member at its ladder of sizes, keep the best size, and tell the proposer."""
        cache, before = self.cache, set(self.cache)
        ladders = {member: self.space.smaller_sizes(member) for member in batch}
        waiting = list(ladders.values())
        while waiting and not self.budget.out_of_time():
            count, seconds = self._room()
            started, waiting = waiting[:count], waiting[count:]
            self.evaluations += len(started)
            cache.fill(chain(*started), self.budget, race, seconds)
            for ladder in started:
                best = best_size(cache, ladder)
                cache.forget(m for m in ladder if m in cache and m != best and m not in before)
                if best and best not in before and cache.strongest(1) == [best]:
                    self.budget.reserve += seconds_to_reserve(best, cache, self.budget)
        ensemble = self.evaluator.combiner.probabilities(self.best) if self.best else None
        for member, ladder in ladders.items():
            best = best_size(cache, ladder)
            self.proposer.tell(member, self._loss_with(cache[best], ensemble) if best else None)

    def _room(self) -> tuple[int, float]:
        """How many members can start now and still finish, and the seconds for each fit."""
        budget, workers, folds = (
            self.budget,
            self.cache.scheduler.workers,
            len(self.cache.data.folds),
        )
        usual = min(fit_allowance(workers * budget.seconds, folds), _OF_THE_LIMIT * budget.per_fit)
        free = workers * (budget.remaining - budget.reserve) / (folds + _REFIT)
        return int(np.clip(free / usual, 1, self._batch * 8)), min(usual, free)

    def _loss_with(self, entry: OutOfFold, ensemble: np.ndarray | None) -> float:
        """How the ensemble's loss changes when the member is blended in."""
        if ensemble is None:
            return 0.0
        loss = self.cache.rows.loss
        blended = min(loss((1 - share) * ensemble + share * entry.calibrated) for share in _BLENDS)
        return blended - loss(ensemble)

    def _watch_progress(self, index: int, exhausted: bool) -> None:
        since, fitness = self._last_gain
        if (
            self.best_fitness
            > fitness + _MIN_GAIN * min(1.0, abs(1 - self.best_fitness) * 5) + 1e-6
        ):
            self._last_gain = (index, self.best_fitness)
        elif exhausted or index - since >= _PATIENCE:
            self.finished_by = "no_improvement"


def fit_allowance(seconds: float, folds: int) -> float:
    """What a fit that can stop early may take, so that its folds and refit keep to their share."""
    return _MEMBER_SHARE * seconds / (folds + _REFIT)


def best_size(cache: MemberCache, ladder: list[Member]) -> Member | None:
    """Calibrating costs time, so only the best few as they stand are compared after it.
    Of those that are as good, the smallest answers quickest."""
    fitted = sorted(
        filter(cache.__contains__, ladder), key=lambda m: cache.rows.loss(cache[m].scores)
    )
    losses = {member: cache[member].loss for member in fitted[:_SIZES_COMPARED]}
    near = [m for m, loss in losses.items() if loss <= (1 + _AS_GOOD) * min(losses.values())]
    return min(near, key=ladder.index, default=None)
