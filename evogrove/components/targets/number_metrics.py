"""A regressor's metrics: fast functions for the common ones, and any scikit-learn scorer."""

from collections.abc import Callable

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from evogrove.components.base.errors import InputError, unknown_name
from evogrove.components.targets import sklearn_scorers
from evogrove.components.targets.metrics import Score, metric_name
from evogrove.components.targets.sklearn_scorers import ReplayedRegressor, SklearnScorer
from evogrove.components.targets.target import Target

_SHORT_NAMES = {
    "root_mean_squared_error": "rmse",
    "mean_absolute_error": "mae",
    "mean_squared_error": "mse",
    "r2_score": "r2",
}
_SQUARED = ("rmse", "mse", "r2", "explained_variance")
_TRIAL_TARGET = np.array([0.5, 1.5, 2.25, 4.75])


def _mse(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> float:
    return float(np.average((y - predicted) ** 2, weights=weights))


def _r2(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> float:
    variance = _mse(y, np.average(y, weights=weights), weights)
    return 1 - _mse(y, predicted, weights) / variance if np.ptp(y) and variance else np.nan


_FAST: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray | None], float]] = {
    "rmse": lambda y, predicted, weights: -(_mse(y, predicted, weights) ** 0.5),
    "mae": lambda y, predicted, weights: -np.average(np.abs(y - predicted), weights=weights),
    "mse": lambda y, predicted, weights: -_mse(y, predicted, weights),
    "r2": _r2,
}


class NumberMetric(Score):
    """A regressor's metric, from a scorer, `module:attribute`, or a name with or without `neg_`."""

    def __init__(self, metric: str | SklearnScorer) -> None:
        name = metric_name(metric).removeprefix("neg_")
        self.name = _SHORT_NAMES.get(name, name)
        self._scorer = sklearn_scorers.given_scorer(metric) or _named_scorer(metric, self.name)
        self.is_error = self.name != "r2"
        if self._scorer is not None:
            self.is_error = sklearn_scorers.is_negated(self._scorer)
            self.check(_TRIAL_TARGET, "numbers")

    @property
    def best_possible(self) -> float:
        return 1.0 if self.name == "r2" else super().best_possible

    @property
    def is_squared(self) -> bool:
        """Whether lowering the squared error always improves this metric too."""
        return self.name in _SQUARED

    def __call__(
        self,
        y: np.ndarray,
        predicted: np.ndarray | None,
        probabilities: np.ndarray | None,
        weights: np.ndarray | None = None,
    ) -> float:
        """Give NaN for predictions that it cannot score, such as negative ones in a logarithm."""
        assert predicted is not None
        if self._scorer is None:
            return float(_FAST[self.name](y, predicted, weights))
        try:
            return self._run_scorer(y, predicted, weights)
        except ValueError:
            return np.nan

    def check(self, y: np.ndarray, what: str, weights: np.ndarray | None = None) -> None:
        """Refuse a scorer that fails on the true values `y`, or that prefers worse predictions."""
        if self._scorer is None:
            return
        towards_mean = np.average(y, weights=weights) - y
        try:
            of_good = self._run_scorer(y, y + 0.01 * towards_mean, weights)
            of_poor = self._run_scorer(y, y + 0.99 * towards_mean, weights)
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise InputError(
                f"The metric {self.name!r} does not work on {what}: {str(error).rstrip('.')}. "
                "Choose one such as rmse, mae or r2."
            ) from error
        if not of_good > of_poor:
            raise InputError(
                f"The metric {self.name!r} does not score good predictions of {what} above poor "
                "ones. Choose one such as rmse, or give make_scorer greater_is_better=False."
            )

    def _run_scorer(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
    ) -> float:
        assert self._scorer is not None
        return sklearn_scorers.run_scorer(self._scorer, ReplayedRegressor(predicted), y, weights)


class Skill(Score):
    """A skill score: a metric rescaled so that the mean of `y` gets 0 and no error gets 1.

    It takes `y` and predictions as the `target` encodes them.
    """

    def __init__(
        self, metric: NumberMetric, target: Target, y: np.ndarray, weights: np.ndarray | None
    ) -> None:
        self.name, self._metric, self._target = metric.name, metric, target
        self._zero, self._unit = 0.0, 1.0
        towards_mean = target.baseline(y, weights)[0] - y
        of_mean = self(y, y + towards_mean, None, weights)
        of_perfect = self(y, y + 1e-6 * towards_mean, None, weights)
        if np.isfinite([of_mean, of_perfect]).all() and of_perfect > of_mean:
            self._zero, self._unit = of_mean, of_perfect - of_mean

    @property
    def best_possible(self) -> float:
        return 1.0

    def __call__(
        self,
        y: np.ndarray,
        predicted: np.ndarray | None,
        probabilities: np.ndarray | None,
        weights: np.ndarray | None = None,
    ) -> float:
        assert predicted is not None
        score = self._metric(self._target.decode(y), self._target.decode(predicted), None, weights)
        return -np.inf if np.isnan(score) else (score - self._zero) / self._unit


def is_regression_metric(name: str) -> bool:
    name = name.removeprefix("neg_")
    return name in _FAST or name.endswith(("_error", "_deviance", "_variance"))


def _named_scorer(metric: object, name: str) -> SklearnScorer | None:
    """Look the metric up in scikit-learn, unless there is a fast function for it."""
    if name in _FAST:
        return None
    known = get_scorer_names()
    for spelling in (name, f"neg_{name}"):
        if spelling in known:
            return get_scorer(spelling)
    raise unknown_name("metric", metric, [*_FAST, *filter(is_regression_metric, known)])
