"""The values that one hyperparameter may take."""

import math
import random
from dataclasses import dataclass
from typing import Any

import optuna


@dataclass(frozen=True)
class Choice:
    """A list of values. One that is repeated is drawn more often."""

    values: tuple[Any, ...]

    def sample(self, rng: random.Random) -> Any:
        return rng.choice(self.values)

    def nudge(self, value: object, rng: random.Random) -> Any:
        return self.sample(rng)

    def distribution(self) -> optuna.distributions.BaseDistribution:
        """Return a distribution over positions, since Optuna stores only plain values."""
        return optuna.distributions.CategoricalDistribution(range(len(self.values)))

    def suggest(self, trial: optuna.Trial, name: str) -> Any:
        return self.values[trial.suggest_categorical(name, list(range(len(self.values))))]

    def to_optuna(self, value: object) -> int | None:
        """Return the value's position, or None if it is not among the choices."""
        return self.values.index(value) if value in self.values else None


@dataclass(frozen=True)
class Range:
    """A range of integers if both ends are integers, or else of floats with three digits."""

    low: float
    high: float
    log: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def sample(self, rng: random.Random) -> float:
        if self.whole and not self.log:
            return rng.randint(int(self.low), int(self.high))
        return self._unscaled(rng.uniform(self._scaled(self.low), self._scaled(self.high)))

    def nudge(self, value: Any, rng: random.Random) -> float:
        """Return a value near the given one, or a random one if that is outside the range."""
        if self.to_optuna(value) is None:
            return self.sample(rng)
        span = self._scaled(self.high) - self._scaled(self.low)
        return self._unscaled(rng.gauss(self._scaled(value), span / 5))

    def distribution(self) -> optuna.distributions.BaseDistribution:
        if self.whole:
            return optuna.distributions.IntDistribution(int(self.low), int(self.high), self.log)
        return optuna.distributions.FloatDistribution(self.low, self.high, self.log)

    def suggest(self, trial: optuna.Trial, name: str) -> float:
        if self.whole:
            return trial.suggest_int(name, int(self.low), int(self.high), log=self.log)
        return self._rounded(trial.suggest_float(name, self.low, self.high, log=self.log))

    def _rounded(self, value: float) -> float:
        rounded = round(value) if self.whole else float(f"{value:.3g}")
        return min(max(rounded, self.low), self.high)

    def to_optuna(self, value: object) -> float | None:
        """Return the value, or None if it is outside the range."""
        return value if isinstance(value, int | float) and self.low <= value <= self.high else None

    def _scaled(self, value: float) -> float:
        return math.log(value) if self.log else value

    def _unscaled(self, value: float) -> float:
        return self._rounded(math.exp(value) if self.log else value)


Dimension = Choice | Range
