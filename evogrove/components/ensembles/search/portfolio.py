"""The default search: a portfolio of members, then tuned ones, with ensemble selection.

Each generation fits a batch of members. The first batches are the space's portfolio: settings
that did well on many data sets. Later ones come from a proposer, and are raced: a member that is
poor on the first fold gets no other. After each batch, the cached members are combined into votes.

If the rows are in time, the first linear member and the first trees are tried with each timing.
Later members take the timings that the vote has favoured.

A search that inherits a vote fits its members first. It then goes on where the earlier search
ended: the portfolio entries that did not help it come back only a few at a time, and are raced.
"""

from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.members.cache import MemberCache, OutOfFold
from evogrove.components.ensembles.members.refit import seconds_to_reserve
from evogrove.components.ensembles.members.scheduler import Race
from evogrove.components.ensembles.members.tasks import FoldScores
from evogrove.components.ensembles.members.timing import FOR_LINES, FOR_TREES
from evogrove.components.ensembles.search.portfolio_order import in_order_of_gain
from evogrove.components.ensembles.search.proposals import PROPOSERS
from evogrove.components.ensembles.search.recombination import Recombiner
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.search.thrift import cheapest_alike
from evogrove.components.ensembles.tree import (
    Member,
    Step,
    Tree,
    VoteKind,
    by_influence,
    influence,
    renamed,
)

DEFAULT_BATCH = 8
_FIRST_BATCH = 4
"""The first batch is small, so that a model and its refit time are known early."""
_MEMBER_TIME_SHARE = 0.25
"""The share of the time budget that one member's folds and refit may take."""
_REFIT_COST = 1.3
"""The time of a refit on all rows, as a multiple of that of a fit on one fold."""
_FIT_LIMIT_SHARE = 0.6
"""A fit is asked to stop at this share of the time at which it would be killed."""
_CLEAR_LEAD, _LEADER_SHARE = 0.8, 0.5
"""A member with at most that share of the next one's loss may take this share of the time left."""
_SIZES_COMPARED = 4
_SIZE_TOLERANCE = 0.001
"""A smaller size of a member is preferred if its loss is higher by at most this share."""
_PATIENCE = 12
_MIN_GAIN = 1e-3
"""The search ends after `_PATIENCE` generations in which the fitness gained less than this."""
_RACE_QUANTILE = 0.6
"""A raced member must reach this quantile of the best cached members' first-fold losses."""
_BLEND_WEIGHTS = (0.1, 0.3, 0.6)
_TRIES_PER_PROPOSAL = 5
_SECOND_CHANCES = 2
"""This many of the proposals in a batch are portfolio entries that an earlier search tried."""
_REMEMBERED = 60
_RANK_LOSS = 1e-12
"""An earlier search's trials get losses this small, which tell the tuner only their order."""


@dataclass(eq=False)
class PortfolioSearch(Strategy):
    """Fits `batch` members in each generation, and recombines all that are cached.

    If `population` is above 0, genetic programming also breeds that many nested hard votes.
    """

    voting: VoteKind = "soft"
    batch: int = DEFAULT_BATCH
    proposer: str = "tpe"
    population: int = 0
    diverse: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        space = self.space
        self._proposer = PROPOSERS[self.proposer](space, self.rng)
        self._recombiner = Recombiner(
            self.evaluator, self.voting, self.population, self.diverse, self.rng
        )
        cache, data = self.cache, self.cache.data
        seconds = fit_allowance(cache.scheduler.workers * self.budget.seconds, len(data.folds))
        shape = (cache.fitted_rows, data.X.shape[1], data.target.width)
        portfolio = in_order_of_gain(space.portfolio, *shape, seconds)
        self._inherited = {m: space.at_full_size(m) for m in by_influence(space.inherited)}
        """Maps each member of the inherited vote to the same member before early stopping."""
        known = set(map(_bare, (*space.tried, *self._inherited.values())))
        untried = [member for member in portfolio if member not in known]
        self._has_time = data.structure.times is not None
        if self._has_time and not any(member.time for member in self._inherited):
            untried = _with_each_timing(portfolio) + [
                m for m in untried if m not in _probes(portfolio)
            ]
        self._portfolio = list(dict.fromkeys([*self._inherited.values(), *untried]))
        self._second_chances = [member for member in portfolio if member in known]
        self._tried: dict[Member, float] = {}
        """Each member that was tried, with the change in loss that the proposer was told."""
        for rank, member in enumerate(space.tried):
            self._proposer.tell(member, rank * _RANK_LOSS)
        self._voted_on: set[Member] = set()
        self._batches = 0
        self._last_gain = (0, -np.inf)

    def step(self, index: int) -> None:
        count = self.candidates_allowed(self.batch)
        if self._portfolio:
            if not self._batches:
                count = min(count, len(self._inherited) or _FIRST_BATCH)
            batch, self._portfolio = self._portfolio[:count], self._portfolio[count:]
            batch, race = list(map(self._timed, batch)), None
        else:
            batch = self._proposals(count)
            race = self._race()
        self._fit(batch, race)
        if not self._batches:
            self._fit_leader_for_longer()
        self._vote()
        self._check_progress(exhausted=not batch)
        self._batches += 1

    def finish(self) -> None:
        """Rank the members for a later search, and drop from the vote those that hardly add.

        The vote's members rank first, then this search's others, and then older ones.
        """
        in_vote = map(self.space.at_full_size, by_influence(self.best))
        ranked = [*in_vote, *sorted(self._tried, key=self._tried.__getitem__), *self.space.tried]
        self.tried = list(dict.fromkeys(map(_without_features, ranked)))[:_REMEMBERED]
        self.best = self.best and cheapest_alike(self.best, self.evaluator)

    def _inherited_vote(self) -> Tree | None:
        """Return as much of the inherited vote as is cached, with each member at its best size."""
        if self.space.inherited is None:
            return None
        ladders = {old: self.space.smaller_sizes(new) for old, new in self._inherited.items()}
        resized = {old: best_size(self.cache, ladder) or old for old, ladder in ladders.items()}
        return self.evaluator.cached_part(renamed(self.space.inherited, resized))

    def _vote(self) -> None:
        """Offer the best vote of all the cached members."""
        new = [member for member in self.cache if member not in self._voted_on]
        self._voted_on.update(new)
        population = self._recombiner.improve(self._inherited_vote(), new)
        self.fitnesses = self._recombiner.fitnesses
        for individual in (*population[:1], *self._recombiner.over_limits):
            self.offer(individual.tree, individual.score)

    def _proposals(self, count: int) -> list[Member]:
        """Ask the proposer for up to `count` members that have not been tried."""
        favourites = influence(self.best) if self.best else {}
        tried = {member._replace(time=None) for member in self._tried}
        waiting = [member for member in self._second_chances if member not in tried]
        batch = list(map(self._timed, waiting[: min(_SECOND_CHANCES, count - 1)]))
        for _ in range(count * _TRIES_PER_PROPOSAL):
            member = self._timed(self._propose(favourites))
            if member not in self._tried and member not in batch:
                batch.append(member)
            if len(batch) == count:
                break
        return batch

    def _propose(self, favourites: dict[Member, float]) -> Member:
        return self._proposer.ask(favourites)

    def _timed(self, member: Member) -> Member:
        """Give a new member the timing of one in the best vote, drawn by its share."""
        if not self._has_time or member.time or member in self._inherited.values():
            return member
        shares = influence(self.best) if self.best else {member: 1.0}
        return member._replace(time=self.rng.choices(list(shares), list(shares.values()))[0].time)

    def _race(self) -> Race | None:
        """Return the test that a member must pass on the first fold, once enough are cached."""
        cache, rows = self.cache, self.cache.first_rows
        if len(cache) < 5:
            return None
        losses = [rows.loss(cache[m].calibrated[: len(rows.y)]) for m in cache.strongest(30)]
        threshold = np.quantile(losses, _RACE_QUANTILE)

        def survives(first: FoldScores) -> bool:
            best = sorted(first.scores, key=rows.loss)[:2]
            return any(OutOfFold(scores, rows).loss <= threshold for scores in best)

        return survives

    def _fit(self, batch: list[Member], race: Race | None) -> None:
        """Fit the members, keep the best size of each, and report the results to the proposer.

        A member's ladder is the same member at rising sizes, which all come from one fit.
        """
        cache = self.cache
        already_cached = set(cache)
        ladders = {member: self.space.smaller_sizes(member) for member in batch}
        waiting = list(ladders.values())
        while waiting and not self.budget.out_of_time():
            count, seconds = self._affordable_fits()
            started, waiting = waiting[:count], waiting[count:]
            self.evaluations += len(started)
            cache.fill(chain(*started), self.budget, race, seconds)
            for ladder in started:
                best = best_size(cache, ladder)
                new = [member for member in ladder if member not in already_cached]
                kept = {best, *self._within_limits(ladder)}
                cache.forget(member for member in new if member in cache and member not in kept)
                if best and best in new and cache.strongest(1) == [best]:
                    self.budget.reserve += seconds_to_reserve(best, cache, self.budget)
        ensemble = self.evaluator.combiner.probabilities(self.best) if self.best else None
        for member, ladder in ladders.items():
            best = best_size(cache, ladder)
            change = self._loss_change(cache[best], ensemble) if best else None
            self._proposer.tell(member, change)
            if best or not self.budget.out_of_time():
                self._tried[member] = np.inf if change is None else change

    def _fit_leader_for_longer(self) -> None:
        """Give more time to a member that is far ahead, though it was stopped while improving."""
        cache, budget = self.cache, self.budget
        if len(best := cache.strongest(2)) < 2 or not cache.data.can_average:
            return
        leader, folds = best[0], len(cache.data.folds)
        usual = self._affordable_fits()[1]
        free = cache.scheduler.workers * (budget.remaining - budget.reserve) / folds
        seconds = min(_LEADER_SHARE * free, _FIT_LIMIT_SHARE * budget.per_fit)
        is_ahead = cache[leader].loss < _CLEAR_LEAD * cache[best[1]].loss
        if (
            is_ahead
            and cache[leader].was_cut_short
            and cache[leader].models
            and seconds > 2 * usual
        ):
            ladder = self.space.smaller_sizes(self.space.at_full_size(leader))
            cache.fill(ladder, budget, None, seconds)
            kept = best_size(cache, ladder)
            cache.forget([m for m in ladder if m in cache and m not in (kept, leader)])

    def _within_limits(self, ladder: list[Member]) -> list[Member | None]:
        """Find the best size that keeps the serving limits, and one that leaves room for others."""
        if self.evaluator.limits is None:
            return []
        sizes = [m for m in ladder if m in self.cache and self.evaluator.keeps_limits([m])]
        return [best_size(self.cache, sizes), best_size(self.cache, sizes[:-3])]

    def _affordable_fits(self) -> tuple[int, float]:
        """Return how many members can start now and still finish, and the seconds for each fit."""
        budget = self.budget
        workers = self.cache.scheduler.workers
        folds = len(self.cache.data.folds)
        usual = min(
            fit_allowance(workers * budget.seconds, folds), _FIT_LIMIT_SHARE * budget.per_fit
        )
        free = workers * (budget.remaining - budget.reserve) / (folds + _REFIT_COST)
        return int(np.clip(free / usual, 1, self.batch * 8)), min(usual, free)

    def _loss_change(self, entry: OutOfFold, ensemble: np.ndarray | None) -> float:
        """Return the change in the ensemble's loss when the member is blended in at its best."""
        if ensemble is None:
            return 0.0
        loss = self.cache.rows.loss
        blends = ((1 - weight) * ensemble + weight * entry.calibrated for weight in _BLEND_WEIGHTS)
        return min(map(loss, blends)) - loss(ensemble)

    def _check_progress(self, exhausted: bool) -> None:
        since, fitness = self._last_gain
        # Near the perfect fitness of 1, smaller gains count.
        min_gain = _MIN_GAIN * min(1.0, abs(1 - self.best_fitness) * 5)
        if self.best_fitness > fitness + min_gain + 1e-6:
            self._last_gain = (self._batches, self.best_fitness)
        elif exhausted or self._batches - since >= _PATIENCE:
            self.finished_by = "no_improvement"


def _without_features(member: Member) -> Member:
    return member._replace(features=())


def _bare(member: Member) -> Member:
    return member._replace(features=(), time=None)


def _probes(portfolio: list[Member]) -> dict[Member, tuple[Step, ...]]:
    """Choose the first member, which is linear in the built-in spaces, and the first of trees."""
    trees = [member for member in portfolio if learner_of(member.classifier).size_counts_trees]
    return dict.fromkeys(portfolio[:1], FOR_LINES) | dict.fromkeys(trees[:1], FOR_TREES)


def _with_each_timing(portfolio: list[Member]) -> list[Member]:
    timed = ([m._replace(time=time) for time in times] for m, times in _probes(portfolio).items())
    return list(filter(None, chain(*zip_longest(*timed))))


def fit_allowance(seconds: float, folds: int) -> float:
    """Return the seconds for one fit that can stop early, out of a budget of `seconds`."""
    return _MEMBER_TIME_SHARE * seconds / (folds + _REFIT_COST)


def best_size(cache: MemberCache, ladder: list[Member]) -> Member | None:
    """Choose the smallest of a member's sizes whose loss is nearly the lowest.

    Calibration takes time, so only the few sizes with the best raw scores are compared after it.
    """
    fitted = [member for member in ladder if member in cache]
    if not fitted:
        return None
    fitted.sort(key=lambda member: cache.rows.loss(cache[member].scores))
    losses = {member: cache[member].loss for member in fitted[:_SIZES_COMPARED]}
    limit = (1 + _SIZE_TOLERANCE) * min(losses.values())
    return next((member for member in ladder if member in losses and losses[member] <= limit), None)
