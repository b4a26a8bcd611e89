"""Chooses the next members to fit: at random, by varying good ones, or with Optuna's TPE."""

import random

from evogrove.components.ensembles.search.study import Study
from evogrove.components.ensembles.spaces.space import Family, Space
from evogrove.components.ensembles.tree import Member

_EXPLORATION = 0.25
_TRIALS_BEFORE_TPE = 4


class RandomProposer:
    def __init__(self, space: Space, rng: random.Random) -> None:
        self.space, self.rng = space, rng

    def ask(self, favourites: dict[Member, float]) -> Member:
        """`favourites` are the members of the best trees, with their share of the vote."""
        return self.space.sample(self.rng)

    def tell(self, member: Member, loss: float | None) -> None:
        """`loss` is the ensemble's with this member added; None if it failed or lost a race."""

    def _favourite(self, favourites: dict[Member, float]) -> Member | None:
        if not favourites or self.rng.random() < _EXPLORATION:
            return None
        odds = [share * self.space.family_of(member).share for member, share in favourites.items()]
        return self.rng.choices(list(favourites), odds)[0]


class GeneticProposer(RandomProposer):
    """Crosses a favourite with another, on the values that both have, and mutates the result."""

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
    """One Optuna study per family, visited as often as the family has a say in the best trees."""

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
        self._told = 0
        self._study = Study([family], rng.getrandbits(31), random_trials=1)

    def ask(self) -> Member:
        if self._told < _TRIALS_BEFORE_TPE:
            return (
                self._family.nudge(self._best[1], self._rng)
                if self._best
                else self._family.sample(self._rng)
            )
        number, member = self._study.ask()
        self._study.close(number)  # the result comes through `tell`, like that of any other member
        return member

    def tell(self, member: Member, loss: float | None) -> None:
        if loss is not None and (self._best is None or loss < self._best[0]):
            self._best = (loss, member)
        self._told += self._study.add(self._family, member, loss)


PROPOSERS = {"random": RandomProposer, "gp": GeneticProposer, "tpe": TunedProposer}
