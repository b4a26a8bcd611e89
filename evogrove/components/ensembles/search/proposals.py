"""Chooses the next members to fit: at random, by varying good ones, or with Optuna's TPE."""

import random
from collections import Counter
from functools import cache

from evogrove.components.ensembles.search.study import Study
from evogrove.components.ensembles.spaces.space import Family, Space
from evogrove.components.ensembles.tree import Member

_RANDOM_SHARE = 0.25
"""The share of proposals that are drawn at random, however good the best tree is."""
_TRIALS_BEFORE_TPE = 4


class RandomProposer:
    """Proposes members at random. Its subclasses keep the same `ask` and `tell` interface."""

    def __init__(self, space: Space, rng: random.Random) -> None:
        self.space, self.rng = space, rng

    def ask(self, favourites: dict[Member, float]) -> Member:
        """Propose a member. `favourites` maps the best tree's members to their share of it."""
        return self.space.sample(self.rng)

    def tell(self, member: Member, loss: float | None) -> None:
        """Report how a member changed the ensemble's loss, or None if it failed or lost a race."""

    def _favourite(self, favourites: dict[Member, float]) -> Member | None:
        """Draw a favourite to build on, or return None if a random member is due."""
        if not favourites or self.rng.random() < _RANDOM_SHARE:
            return None
        weights = [
            share * self.space.family_of(member).share for member, share in favourites.items()
        ]
        return self.rng.choices(list(favourites), weights)[0]


class GeneticProposer(RandomProposer):
    """Crosses two favourites on the hyperparameters that they share, and mutates the result."""

    def ask(self, favourites: dict[Member, float]) -> Member:
        if (parent := self._favourite(favourites)) is None:
            return super().ask(favourites)
        family = self.space.family_of(parent)
        other = self._favourite(favourites) or parent
        values = family.values(parent)
        donated = self.space.family_of(other).values(other)
        for name, dimension in family.dimensions.items():
            if (
                name in donated
                and dimension.to_optuna(donated[name]) is not None
                and self.rng.random() < 0.5
            ):
                values[name] = donated[name]
        return family.nudge(family.member(values), self.rng)


class TunedProposer(RandomProposer):
    """Tunes each family with its own TPE, in proportion to the family's weight in the best tree.

    A family's study learns from all its members, whoever proposed them.
    """

    def __init__(self, space: Space, rng: random.Random) -> None:
        super().__init__(space, rng)
        self._study_of = cache(lambda family: Study([family], rng.getrandbits(31), random_trials=1))
        self._trials: Counter[Family] = Counter()
        self._best: dict[Family, tuple[float, Member]] = {}

    def ask(self, favourites: dict[Member, float]) -> Member:
        if (favourite := self._favourite(favourites)) is None:
            return super().ask(favourites)
        family = self.space.family_of(favourite)
        study = self._study_of(family)
        if self._trials[family] < _TRIALS_BEFORE_TPE:
            best = self._best.get(family)
            return family.nudge(best[1], self.rng) if best else family.sample(self.rng)
        number, member = study.ask()
        study.close(number)  # the result comes through `tell`, like that of any other member
        return member

    def tell(self, member: Member, loss: float | None) -> None:
        family = self.space.family_of(member)
        if loss is not None and (family not in self._best or loss < self._best[family][0]):
            self._best[family] = (loss, member)
        self._trials[family] += self._study_of(family).add(family, member, loss)


PROPOSERS = {"random": RandomProposer, "gp": GeneticProposer, "tpe": TunedProposer}
