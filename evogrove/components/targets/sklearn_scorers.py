"""Runs scikit-learn's scorers on predictions that already exist.

A scorer has no public way to show its function, its arguments or its sign. This is the only
module that reads them from its private attributes.
"""

import copy
import inspect
import pkgutil
import warnings
from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from evogrove.components.base.errors import InputError

SklearnScorer = Callable[..., float]
"""Is called as `scorer(estimator, X, y)`, and gives more for a better model."""


class ReplayedClassifier(ClassifierMixin, BaseEstimator):
    """Returns stored predictions, and records whether it was asked for probabilities."""

    def __init__(
        self, classes: np.ndarray, codes: np.ndarray | None, probabilities: np.ndarray | None
    ) -> None:
        self.classes_, self._codes, self._probabilities = classes, codes, probabilities
        self.gave_probabilities = False

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(self.classes_[self._codes])

    def predict_proba(self, X: np.ndarray) -> np.ndarray | None:
        self.gave_probabilities = True
        return self._probabilities


class ReplayedRegressor(RegressorMixin, BaseEstimator):
    """Returns stored predictions."""

    def __init__(self, predicted: np.ndarray) -> None:
        self._predicted = predicted

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._predicted


def run_scorer(
    scorer: SklearnScorer, model: BaseEstimator, y: np.ndarray, weights: np.ndarray | None
) -> float:
    keywords = {} if weights is None else {"sample_weight": weights}
    with warnings.catch_warnings(action="ignore"):
        return float(scorer(model, np.empty((len(y), 0)), y, **keywords))


def given_scorer(metric: str | SklearnScorer) -> SklearnScorer | None:
    """Return the scorer if `metric` is one or names one as `module:attribute`, and else None."""
    if callable(metric):
        return metric
    if ":" not in metric:
        return None
    try:
        scorer: SklearnScorer = pkgutil.resolve_name(metric)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the metric {metric!r}: {error}. Check PYTHONPATH."
        ) from error
    return scorer


def function_name(scorer: SklearnScorer) -> str:
    return getattr(getattr(scorer, "_score_func", scorer), "__name__", "score")


def is_negated(scorer: SklearnScorer) -> bool:
    """Tell whether the scorer was made with `greater_is_better=False`."""
    return getattr(scorer, "_sign", 1) < 0


def needs_positive_label(scorer: SklearnScorer) -> bool:
    """Tell whether `make_scorer` wraps a metric of one class, and that class is not yet set."""
    function, arguments = getattr(scorer, "_score_func", None), getattr(scorer, "_kwargs", {})
    if function is None or "pos_label" in arguments:
        return False
    averaged = arguments.get("average", "binary") != "binary"
    return "pos_label" in inspect.signature(function).parameters and not averaged


def with_positive_label(scorer: SklearnScorer, label: object) -> SklearnScorer:
    changed = copy.copy(scorer)
    vars(changed)["_kwargs"] = vars(scorer)["_kwargs"] | {"pos_label": label}
    return changed
