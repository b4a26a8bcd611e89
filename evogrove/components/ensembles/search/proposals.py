"""Chooses the next members to fit: at random, by varying good ones, or with Optuna's TPE."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import optuna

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
        self._dimensions = family.distinct_dimensions
        self._distributions = {name: kind.distribution() for name, kind in self._dimensions.items()}
        self._best: tuple[float, Member] | None = None
        self._told = 0
        with quiet_optuna():
            sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=rng.getrandbits(31))
            self._study = optuna.create_study(sampler=sampler)

    def ask(self) -> Member:
        if self._told < _TRIALS_BEFORE_TPE:
            return (
                self._family.nudge(self._best[1], self._rng)
                if self._best
                else self._family.sample(self._rng)
            )
        with quiet_optuna():
            trial = self._study.ask(self._distributions)
            # The result comes back through `tell`, like that of any other member.
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return self._family.member(
            {name: kind.from_optuna(trial.params[name]) for name, kind in self._dimensions.items()}
        )

    def tell(self, member: Member, loss: float | None) -> None:
        if loss is not None and (self._best is None or loss < self._best[0]):
            self._best = (loss, member)
        values = self._family.values(member)
        params = {name: kind.to_optuna(values.get(name)) for name, kind in self._dimensions.items()}
        if None not in params.values():
            self._told += 1
            value = float("inf") if loss is None else loss
            self._study.add_trial(
                optuna.trial.create_trial(
                    params=params, distributions=self._distributions, value=value
                )
            )


@contextmanager
def quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


PROPOSERS = {"random": RandomProposer, "gp": GeneticProposer, "tpe": TunedProposer}
