"""The default search: a portfolio first, then raced proposals, recombined after each batch."""

import numpy as np

from evogrove.components.budget import Budget
from evogrove.components.ensembles.members.cache import OutOfFold
from evogrove.components.ensembles.members.fitter import Race
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.proposals import PROPOSERS
from evogrove.components.ensembles.search.recombination import Recombiner
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import Member, VoteKind, influence

_BATCH = 8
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
        self.evaluations += len(batch)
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
        return lambda scores: any(OutOfFold(sized, rows).loss <= bar for sized in scores[::-1])

    def _fit(self, batch: list[Member], race: Race | None) -> None:
        """Fit each member at its ladder of sizes, keep the best size, and tell the proposer."""
        cache, before = self.cache, set(self.cache)
        ladders = {member: self.space.smaller_sizes(member) for member in batch}
        cache.fill((sized for ladder in ladders.values() for sized in ladder), self.budget, race)
        ensemble = self.evaluator.ballot.probabilities(self.best) if self.best else None
        for member, ladder in ladders.items():
            fitted = sorted(filter(cache.__contains__, ladder), key=lambda m: cache[m].loss)
            cache.forget(other for other in fitted[1:] if other not in before)
            self.proposer.tell(
                member, self._loss_with(cache[fitted[0]], ensemble) if fitted else None
            )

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
