"""The evolver's default: the portfolio search, with features that are bred between its batches.

After a batch of members, a population of expressions is bred against the vote's residuals. Those
that are confirmed go on trial: the vote's heaviest member of each kind is fitted again with them.
The two kinds are members made of trees, and all others. If its loss falls, later members of that
kind get the features too. The vote chooses among all members, with features or without.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evogrove.components.ensembles.features.breeding import FeatureBreeder
from evogrove.components.ensembles.learners.catalogue import learner_of, shared_fit
from evogrove.components.ensembles.search.portfolio import PortfolioSearch, best_size
from evogrove.components.ensembles.tree import Member, evolved_features, influence
from evogrove.components.tables.expressions import Expression

_FIRST_GENERATIONS, _LATER_GENERATIONS = 12, 4
_PLAIN_SHARE = 0.2
"""The share of the proposals that go without the adopted features."""


@dataclass(eq=False, kw_only=True)
class FeatureEvolution(PortfolioSearch):
    """Breeds this many `expressions` in each generation, and keeps at most `max_features`."""

    expressions: int
    max_features: int

    def __post_init__(self) -> None:
        super().__post_init__()
        inherited, rows = self.space.inherited, self.evaluator.rows
        self._breeder = FeatureBreeder(self.cache.data, rows, self.expressions, self.rng)
        self._kept = tuple(evolved_features(inherited)) if inherited else ()
        self._adopted: dict[bool, tuple[Expression, ...]] = {True: (), False: ()}
        """The features for members that are made of trees, and those for the others."""
        for member in reversed(self._inherited):
            self._adopted[_is_trees(member)] = member.features
        self._on_trial: list[Expression] = []
        self._generations_due = 0
        self._has_bred = False

    @property
    def feature_gains(self) -> Mapping[Expression, float]:
        return self._breeder.gains

    def step(self, index: int) -> None:
        """Breed, or fit a batch. With a limit on generations, every generation does both."""
        if self._generations_due:
            self._breed()
        elif self._on_trial:
            self._try_features()
        else:
            super().step(index)
            self._start_breeding()
        if np.isfinite(self.budget.generations):
            while self._generations_due and not self.budget.out_of_time():
                self._breed()
            if self._on_trial:
                self._try_features()

    def _start_breeding(self) -> None:
        has_room = len(self._kept) < self.max_features and self.candidates_allowed(1) > 0
        if self.best and has_room and not self.finished_by and not self.budget.out_of_time():
            self._breeder.aim_at(self._predictions_to_improve())
            self._generations_due = _LATER_GENERATIONS if self._has_bred else _FIRST_GENERATIONS
            self._has_bred = True

    def _predictions_to_improve(self) -> np.ndarray:
        """Average the vote's members that are made of trees, or all if it has none.

        Trees need a formula most, and a network in the vote would hide what they miss.
        """
        assert self.best
        shares = influence(self.best)
        shares = {member: share for member, share in shares.items() if _is_trees(member)} or shares
        predictions = [self.cache[member].calibrated for member in shares]
        return np.average(predictions, axis=0, weights=list(shares.values()))

    def _breed(self) -> None:
        self.feature_fitnesses = self._breeder.step()
        self._generations_due = self._generations_due - 1 if self.feature_fitnesses else 0
        if not self._generations_due:
            self._on_trial = self._breeder.confirmed(self.max_features - len(self._kept))

    def _try_features(self) -> None:
        """Refit each kind's heaviest member with the new features. Keep them if they help."""
        features, self._on_trial = tuple(dict.fromkeys([*self._kept, *self._on_trial])), []
        at_full_size = {shared_fit(member)[0]: member for member in self._tried}
        retries = {
            at_full_size[shared_fit(member)[0]]._replace(features=features): member
            for member in self._heaviest_of_each_kind()[: self.candidates_allowed(2)]
        }
        self._fit(list(retries), race=None)
        for retry, member in retries.items():
            ladder = self.space.smaller_sizes(retry)
            best = best_size(self.cache, ladder)
            if best and self.cache[best].loss < self.cache[member].loss:
                self._kept = self._adopted[_is_trees(member)] = features
            else:
                self.cache.forget(size for size in ladder if size in self.cache)
        self._portfolio = list(dict.fromkeys(map(self._with_features, self._portfolio)))
        self._vote()

    def _heaviest_of_each_kind(self) -> list[Member]:
        assert self.best
        shares = influence(self.best)
        heaviest = {_is_trees(member): member for member in sorted(shares, key=shares.__getitem__)}
        return sorted(heaviest.values(), key=_is_trees, reverse=True)

    def _with_features(self, member: Member) -> Member:
        return member._replace(features=self._adopted[_is_trees(member)])

    def _propose(self, favourites: dict[Member, float]) -> Member:
        member = super()._propose(favourites)
        if self._kept and self.rng.random() < _PLAIN_SHARE:
            return member._replace(features=())
        return self._with_features(member)


def _is_trees(member: Member) -> bool:
    return learner_of(member.classifier).size_counts_trees
