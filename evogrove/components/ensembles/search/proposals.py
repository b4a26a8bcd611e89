"""Chooses the next members to fit: at random, by varying good ones, or with Optuna's TPE."""

import random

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
    """Tunes each family with its own TPE, in proportion to the family's weight in the best tree."""

    def __init__(self, space: Space, rng: random.Random) -> None:
        super().__init__(space, rng)
        self._tuners: dict[Family, Tuner] = {}

    def ask(self, favourites: dict[Member, float]) -> Member:
        if (favourite := self._favourite(favourites)) is None:
            return super().ask(favourites)
        return self._tuner(favourite).ask()

    def tell(self, member: Member, loss: float | None) -> None:
        self._tuner(member).tell(member, loss)

    def _tuner(self, member: Member) -> "Tuner":
        family = self.space.family_of(member)
        if family not in self._tuners:
            self._tuners[family] = Tuner(family, self.rng)
        return self._tuners[family]


class Tuner:
    """TPE over one family. It learns from any member of the family, whoever proposed it."""

    def __init__(self, family: Family, rng: random.Random) -> None:
        self._family, self._rng = family, rng
        self._best: tuple[float, Member] | None = None
        self._trials = 0
        self._study = Study([family], rng.getrandbits(31), random_trials=1)

    def ask(self) -> Member:
        if self._trials < _TRIALS_BEFORE_TPE:
            if self._best is None:
                return self._family.sample(self._rng)
            _, best = self._best
            return self._family.nudge(best, self._rng)
        number, member = self._study.ask()
        self._study.close(number)  # the result comes through `tell`, like that of any other member
        return member

    def tell(self, member: Member, loss: float | None) -> None:
        if loss is not None and (self._best is None or loss < self._best[0]):
            self._best = (loss, member)
        if self._study.add(self._family, member, loss):
            self._trials += 1


PROPOSERS = {"random": RandomProposer, "gp": GeneticProposer, "tpe": TunedProposer}
