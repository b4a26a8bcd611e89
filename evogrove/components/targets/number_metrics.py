"""A regressor's scores: fast kernels for the common ones, and any scorer."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from evogrove.components.base.errors import InputError, unknown_name
from evogrove.components.targets.metrics import Score, imported_scorer, metric_name
from evogrove.components.targets.target import Target

SHORT_NAMES = {
    "root_mean_squared_error": "rmse",
    "mean_absolute_error": "mae",
    "mean_squared_error": "mse",
    "r2_score": "r2",
}
_SERVED_BY_THE_MEAN = ("rmse", "mse", "r2", "explained_variance")
_PROBE = np.array([0.5, 1.5, 2.25, 4.75])


def _mse(y: np.ndarray, said: np.ndarray, weights: np.ndarray | None) -> float:
    return float(np.average((y - said) ** 2, weights=weights))


def _r2(y: np.ndarray, said: np.ndarray, weights: np.ndarray | None) -> float:
    if not np.ptp(y) or not (spread := _mse(y, np.average(y, weights=weights), weights)):
        return np.nan
    return 1 - _mse(y, said, weights) / spread


_KERNELS: dict[str, Callable[[np.ndarray, np.ndarray, Any], float]] = {
    "rmse": lambda y, said, weights: -(_mse(y, said, weights) ** 0.5),
    "mae": lambda y, said, weights: -np.average(np.abs(y - said), weights=weights),
    "mse": lambda y, said, weights: -_mse(y, said, weights),
    "r2": _r2,
}


class _Replay(RegressorMixin, BaseEstimator):
    """Hands predictions that already exist to a scikit-learn scorer."""

    def __init__(self, said: np.ndarray) -> None:
        self._said = said

    def predict(self, X: Any) -> np.ndarray:
        return self._said


class NumberMetric(Score):
    """A scorer, its name in scikit-learn with or without `neg_`, or `module:attribute`."""

    def __init__(self, metric: Any) -> None:
        name = metric_name(metric).removeprefix("neg_")
        self.name = SHORT_NAMES.get(name, name)
        self._scorer = _scorer(metric, self.name)
        self.is_error = self.name != "r2"
        if self._scorer is not None:
            self.is_error = getattr(self._scorer, "_sign", 1) < 0
            self.check(_PROBE, "numbers")

    @property
    def best_possible(self) -> float:
        return 1.0 if self.name == "r2" else super().best_possible

    @property
    def is_squared(self) -> bool:
        """Whether what lowers the squared error improves it too."""
        return self.name in _SERVED_BY_THE_MEAN

    def __call__(
        self, y: np.ndarray, labels: Any, probabilities: Any, weights: np.ndarray | None = None
    ) -> float:
        """NaN for predictions that it cannot score, as a logarithm cannot negative ones."""
        if self._scorer is None:
            return float(_KERNELS[self.name](y, labels, weights))
        try:
            return self._ask(y, labels, weights)
        except ValueError:
            return np.nan

    def check(self, y: np.ndarray, what: str, weights: np.ndarray | None = None) -> None:
        """Refuse a scorer that fails on the true values `y`, or that prefers worse predictions."""
        if self._scorer is None:
            return
        mean = np.average(y, weights=weights)
        try:
            near, far = (self._ask(y, y + share * (mean - y), weights) for share in (0.01, 0.99))
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise InputError(
                f"The metric {self.name!r} does not work on {what}: {str(error).rstrip('.')}. "
                "Choose one such as rmse, mae or r2."
            ) from error
        if not near > far:
            raise InputError(
                f"The metric {self.name!r} does not score good predictions of {what} above poor "
                "ones. Choose one such as rmse, or give make_scorer greater_is_better=False."
            )

    def _ask(self, y: np.ndarray, said: np.ndarray, weights: np.ndarray | None) -> float:
        weighted = {} if weights is None else {"sample_weight": weights}
        with warnings.catch_warnings(action="ignore"):
            return float(self._scorer(_Replay(said), np.empty((len(y), 0)), y, **weighted))


class Skill(Score):
    """A metric on the encoded rows `y`, without a unit: 0 for their mean, and 1 for no error."""

    def __init__(
        self, metric: NumberMetric, target: Target, y: np.ndarray, weights: np.ndarray | None
    ) -> None:
        self.name, self._metric, self._target = metric.name, metric, target
        self._none, self._room = 0.0, 1.0
        mean = np.full(len(y), target.baseline(y, weights)[0])
        none, perfect = (self(y, y + share * (mean - y), None, weights) for share in (1, 1e-6))
        if np.isfinite([none, perfect]).all() and perfect > none:
            self._none, self._room = none, perfect - none

    @property
    def best_possible(self) -> float:
        return 1.0

    def __call__(
        self, y: np.ndarray, labels: Any, probabilities: Any, weights: np.ndarray | None = None
    ) -> float:
        score = self._metric(self._target.decode(y), self._target.decode(labels), None, weights)
        return -np.inf if np.isnan(score) else (score - self._none) / self._room


def names_an_error(metric: Any) -> bool:
    """Whether this is the name of a metric that only a regressor has."""
    name = metric.removeprefix("neg_") if isinstance(metric, str) else ""
    return name in _KERNELS or name.endswith(("_error", "_deviance", "_variance"))


def _scorer(metric: Any, name: str) -> Any:
    """None if there is a kernel for it."""
    if callable(metric) or ":" in metric:
        return metric if callable(metric) else imported_scorer(metric)
    if name in _KERNELS:
        return None
    known = get_scorer_names()
    if (found := next((n for n in (name, f"neg_{name}") if n in known), None)) is None:
        raise unknown_name("metric", metric, [*_KERNELS, *filter(names_an_error, known)])
    return get_scorer(found)
