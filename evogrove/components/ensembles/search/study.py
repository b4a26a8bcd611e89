"""Wraps Optuna's tree-structured Parzen estimator (TPE), so that it proposes members."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution

from evogrove.components.ensembles.spaces.space import Family
from evogrove.components.ensembles.tree import Member

_FAMILY = "algorithm"


class Study:
    """Chooses families and hyperparameters for a low loss, after `random_trials` random ones."""

    def __init__(self, families: Iterable[Family], seed: int, random_trials: int) -> None:
        self._families = {family.name: family for family in families}
        with _quiet():
            sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=seed)
            self._study = optuna.create_study(sampler=sampler)

    def ask(self) -> tuple[int, Member]:
        """Return a new trial's number, which `close` takes, and its member."""
        with _quiet():
            trial = self._study.ask()
            family = self._families[trial.suggest_categorical(_FAMILY, list(self._families))]
            values = {
                name: dimension.suggest(trial, f"{family.name}/{name}")
                for name, dimension in family.distinct_dimensions.items()
            }
        return trial.number, family.member(values)

    def close(self, number: int, loss: float | None = None) -> None:
        """End a trial. Without a `loss`, the sampler learns nothing from it."""
        with _quiet():
            self._study.tell(number, loss, optuna.trial.TrialState.FAIL if loss is None else None)

    def add(self, family: Family, member: Member, loss: float | None) -> bool:
        """Learn from a member proposed elsewhere. Return False if it is outside the ranges."""
        values = family.values(member)
        params: dict[str, str | float] = {_FAMILY: family.name}
        families = CategoricalDistribution(list(self._families))
        ranges: dict[str, BaseDistribution] = {_FAMILY: families}
        for name, dimension in family.distinct_dimensions.items():
            value = dimension.to_optuna(values.get(name))
            if value is None:
                return False
            params[f"{family.name}/{name}"] = value
            ranges[f"{family.name}/{name}"] = dimension.distribution()
        trial = optuna.trial.create_trial(
            params=params, distributions=ranges, value=math.inf if loss is None else loss
        )
        self._study.add_trial(trial)
        return True


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
