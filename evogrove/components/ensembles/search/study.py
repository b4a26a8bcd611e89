"""Optuna's TPE, in terms of members."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import optuna

from evogrove.components.ensembles.spaces.space import Family
from evogrove.components.ensembles.tree import Member

_FAMILY = "algorithm"


class Study:
    """Chooses a family and its values, for a low loss. The first `random_trials` are random."""

    def __init__(self, families: Iterable[Family], seed: int, random_trials: int) -> None:
        self._families = {family.name: family for family in families}
        with _quiet():
            sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=seed)
            self._study = optuna.create_study(sampler=sampler)

    def ask(self) -> tuple[int, Member]:
        """A proposal, and the number under which to `close` it."""
        with _quiet():
            trial = self._study.ask()
            family = self._families[trial.suggest_categorical(_FAMILY, list(self._families))]
            values = {
                name: kind.suggest(trial, f"{family.name}/{name}")
                for name, kind in family.distinct_dimensions.items()
            }
        return trial.number, family.member(values)

    def close(self, number: int, loss: float | None = None) -> None:
        """Without a loss, nothing is learnt from the proposal."""
        with _quiet():
            self._study.tell(number, loss, optuna.trial.TrialState.FAIL if loss is None else None)

    def add(self, family: Family, member: Member, loss: float | None) -> bool:
        """Learn from a member that was proposed elsewhere, if it lies in the family's ranges."""
        values, kinds = family.values(member), family.distinct_dimensions.items()
        params = {f"{family.name}/{name}": kind.to_optuna(values.get(name)) for name, kind in kinds}
        if None in params.values():
            return False
        ranges = {f"{family.name}/{name}": kind.distribution() for name, kind in kinds}
        names = optuna.distributions.CategoricalDistribution(list(self._families))
        self._study.add_trial(
            optuna.trial.create_trial(
                params={_FAMILY: family.name, **params},
                distributions={_FAMILY: names, **ranges},
                value=math.inf if loss is None else loss,
            )
        )
        return True


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
