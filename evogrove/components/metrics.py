"""Scores from arrays of predictions: fast kernels for common metrics, and any scorer."""

import pkgutil
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from evogrove.components.errors import InputError, unknown_name

_ALIASES = {"log_loss": "neg_log_loss", "auroc": "roc_auc", "auc": "roc_auc"}


def class_counts(
    groups: np.ndarray, y: np.ndarray, group_count: int, classes: int, weights: Any = None
) -> np.ndarray:
    """The rows of each class in each group, of shape (groups, classes)."""
    counts = np.bincount(groups * classes + y, weights, group_count * classes)
    return counts.reshape(group_count, classes)


def confusion(
    y: np.ndarray, labels: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Rows are true classes, columns predicted ones."""
    return class_counts(y, labels, classes, classes, weights)


def class_f1(table: np.ndarray) -> np.ndarray:
    scores: np.ndarray = (
        2 * table.diagonal() / np.maximum(table.sum(axis=0) + table.sum(axis=1), 1e-12)
    )
    return scores


def weighted_f1(table: np.ndarray) -> float:
    support = table.sum(axis=1)
    return float(class_f1(table) @ support / support.sum())


def _balanced_accuracy(table: np.ndarray) -> float:
    support = table.sum(axis=1)
    return float((table.diagonal()[support > 0] / support[support > 0]).mean())


def weighted_auc(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    """ROC AUC; with more than two classes, one against the rest, weighted by class size."""
    sizes = np.bincount(y, weights, probabilities.shape[1])
    if np.count_nonzero(sizes) < 2:
        return 0.5
    scored = [1] if len(sizes) == 2 else np.flatnonzero(sizes).tolist()
    areas = []
    for label in scored:
        ranks = np.unique(probabilities[:, label], return_inverse=True)[1]
        positives = np.bincount(ranks, weights * (y == label))
        negatives = np.bincount(ranks, weights) - positives
        areas.append(
            positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum())
        )
    return float(np.average(areas, weights=sizes[scored]))


def _neg_log_loss(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    chosen = probabilities[np.arange(len(y)), y].astype(float)
    return float(np.average(np.log(np.maximum(chosen, 1e-15)), weights=weights))


_ON_CONFUSION: dict[str, Callable[[np.ndarray], float]] = {
    "f1_weighted": weighted_f1,
    "f1_macro": lambda table: float(class_f1(table)[(table + table.T).any(axis=0)].mean()),
    "accuracy": lambda table: float(table.trace() / table.sum()),
    "balanced_accuracy": _balanced_accuracy,
}
_ON_PROBABILITIES = {
    "roc_auc": weighted_auc,
    "roc_auc_ovr_weighted": weighted_auc,
    "neg_log_loss": _neg_log_loss,
}


class _Replay(ClassifierMixin, BaseEstimator):
    """Hands predictions that already exist to a scikit-learn scorer."""

    def __init__(self, classes: np.ndarray, labels: np.ndarray, probabilities: Any) -> None:
        self.classes_, self._labels, self._probabilities = classes, labels, probabilities
        self.gave_probabilities = False

    def predict(self, X: Any) -> np.ndarray:
        predicted: np.ndarray = self.classes_[self._labels]
        return predicted

    def predict_proba(self, X: Any) -> Any:
        self.gave_probabilities = True
        return self._probabilities


class Metric:
    """A score to maximise: a scorer, its name in scikit-learn, or `module:attribute`."""

    def __init__(self, metric: Any, classes: np.ndarray) -> None:
        self.name = metric_name(metric)
        self._classes, self._scorer = classes, None
        self.needs_probabilities = self.name in _ON_PROBABILITIES
        if callable(metric):
            self._scorer = metric
        elif ":" in metric:
            try:
                self._scorer = pkgutil.resolve_name(metric)
            except (ImportError, AttributeError, ValueError) as error:
                raise InputError(
                    f"Cannot import the metric {metric!r}: {error}. Check PYTHONPATH."
                ) from error
        elif self.name not in _ON_CONFUSION and not self.needs_probabilities:
            if self.name not in get_scorer_names():
                raise unknown_name("metric", metric, [*_ON_CONFUSION, *get_scorer_names()])
            # On codes, the positive class of two is the second, whatever it is called.
            self._scorer = get_scorer(self.name)
            self._classes = np.arange(len(classes))
        if self._scorer is not None:
            self.needs_probabilities = self._asks_for_probabilities(self._scorer)

    @property
    def best_possible(self) -> float:
        """Unknown, and so infinite, for a scorer."""
        if self._scorer is not None:
            return np.inf
        return 0.0 if self.name == "neg_log_loss" else 1.0

    def __call__(
        self, y: np.ndarray, labels: Any, probabilities: Any, weights: np.ndarray | None = None
    ) -> float:
        if self._scorer is not None:
            replay = _Replay(self._classes, labels, probabilities)
            weighted = {} if weights is None else {"sample_weight": weights}
            with warnings.catch_warnings(action="ignore"):
                score = float(
                    self._scorer(replay, np.empty((len(y), 0)), self._classes[y], **weighted)
                )
            return -np.inf if np.isnan(score) else score
        if self.needs_probabilities:
            return _ON_PROBABILITIES[self.name](
                y, probabilities, np.ones(len(y)) if weights is None else weights
            )
        return _ON_CONFUSION[self.name](confusion(y, labels, len(self._classes), weights))

    def _asks_for_probabilities(self, scorer: Callable[..., float]) -> bool:
        codes = np.arange(2 * len(self._classes)) % len(self._classes)
        replay = _Replay(self._classes, codes, np.eye(len(self._classes))[codes])
        try:
            with warnings.catch_warnings(action="ignore"):
                float(scorer(replay, np.empty((len(codes), 0)), self._classes[codes]))
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise InputError(
                f"The metric {self.name!r} does not work on these {len(self._classes)} classes: "
                f"{error} Choose one such as f1_weighted, or wrap yours in make_scorer."
            ) from error
        return replay.gave_probabilities


def metric_name(metric: Any) -> str:
    """The name used in `cv_<metric>` and `test_<metric>`."""
    if isinstance(metric, str):
        name = _ALIASES.get(metric, metric).rpartition(":")[2]
    elif callable(metric):
        name = getattr(getattr(metric, "_score_func", metric), "__name__", "score")
    else:
        raise InputError(f"metric must be a scorer or its name, not {metric!r}.")
    return re.sub(r"\W+", "_", name).strip("_")
