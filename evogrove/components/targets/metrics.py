"""Scores from arrays of predictions: fast kernels for common metrics, and any scorer."""

import copy
import inspect
import pkgutil
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from evogrove.components.base.errors import InputError, unknown_name

_ALIASES = {"log_loss": "neg_log_loss", "auroc": "roc_auc", "auc": "roc_auc"}
_ONE_CLASS = (
    "f1", "precision", "recall", "jaccard", "average_precision",
    "positive_likelihood_ratio", "neg_negative_likelihood_ratio",
)  # fmt: skip
_TABLE_ROWS = 2000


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


class Score(ABC):
    """A call gives more for a better model. One that `is_error` is shown without its minus."""

    name: str
    needs_probabilities = False
    is_error = False

    @abstractmethod
    def __call__(
        self, y: np.ndarray, labels: Any, probabilities: Any, weights: np.ndarray | None = None
    ) -> float: ...

    @property
    def best_possible(self) -> float:
        """Infinite if it is unknown."""
        return np.inf

    def shown(self, score: float) -> float:
        return 0.0 - score if self.is_error else score


class Metric(Score):
    """A classifier's score: a scorer, its name in scikit-learn, or `module:attribute`.

    A `one_class` metric is about the class with the code `positive`, by default the second of two.
    """

    def __init__(self, metric: Any, classes: np.ndarray, positive: int | None = None) -> None:
        self.name = metric_name(metric)
        self._given, self._classes = metric, classes
        self._scorer: Any = None
        self._positive = 1 if positive is None and len(classes) == 2 else positive
        self._against_rest = self.one_class = isinstance(metric, str) and metric in _ONE_CLASS
        self.needs_probabilities = self.name in _ON_PROBABILITIES
        if self.one_class and self._positive is None:
            raise InputError(
                f"The metric {metric!r} is about one class, and there are {len(classes)}. Name it "
                "with --positive-class, or choose a metric such as f1_macro."
            )
        if callable(metric) or ":" in metric:
            self._scorer = metric if callable(metric) else imported_scorer(metric)
            self.one_class = _takes_positive_label(self._scorer)
            if self.one_class and self._positive is not None:
                self._scorer = copy.copy(self._scorer)
                self._scorer._kwargs = self._scorer._kwargs | {
                    "pos_label": classes.tolist()[self._positive]
                }
        elif self.name not in _ON_CONFUSION and not self.needs_probabilities:
            if self.name not in get_scorer_names():
                raise unknown_name("metric", metric, [*_ON_CONFUSION, *get_scorer_names()])
            self._scorer = get_scorer(self.name)
            self._classes = np.arange(len(classes))
        if self._scorer is not None:
            self.needs_probabilities = self._asks_for_probabilities()

    def over(self, classes: np.ndarray) -> "Metric":
        """The same metric where further classes follow its own."""
        same = len(classes) == len(self._classes)
        return self if same else Metric(self._given, classes, self._positive)

    @property
    def best_possible(self) -> float:
        if self._scorer is not None:
            return np.inf
        return 0.0 if self.name == "neg_log_loss" else 1.0

    def __call__(
        self, y: np.ndarray, labels: Any, probabilities: Any, weights: np.ndarray | None = None
    ) -> float:
        if self._scorer is not None:
            score = self._ask(y, labels, probabilities, weights)[0]
            return -np.inf if np.isnan(score) else score
        if self.needs_probabilities:
            return _ON_PROBABILITIES[self.name](
                y, probabilities, np.ones(len(y)) if weights is None else weights
            )
        return _ON_CONFUSION[self.name](confusion(y, labels, len(self._classes), weights))

    def of_table(self, table: np.ndarray) -> float:
        """The score of labels that have this confusion matrix, whose cells need not be whole."""
        if self._scorer is None:
            return _ON_CONFUSION[self.name](table)
        if table.size <= _TABLE_ROWS and self._heeds_weights:
            y, labels = np.nonzero(table)
            return self(y, labels, None, table[y, labels])
        counts = np.diff(np.round(table.cumsum() / table.sum() * _TABLE_ROWS), prepend=0)
        y, labels = np.divmod(np.repeat(np.arange(table.size), counts.astype(int)), len(table))
        return self(y, labels, None)

    @cached_property
    def one_sided(self) -> bool:
        """Whether, like recall or precision, it is blind to one way of confusing two classes."""
        if self.needs_probabilities or not (self.one_class or len(self._classes) == 2):
            return False
        perfect, positive = 9 * np.eye(len(self._classes)), self._positive or 0
        slip = np.zeros(perfect.shape)
        slip[positive, int(positive == 0)] = 3
        return any(self.of_table(perfect + s) == self.of_table(perfect) for s in (slip, slip.T))

    @cached_property
    def _heeds_weights(self) -> bool:
        y, labels, counts = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [7, 1, 2, 4]])
        try:
            weighted = self(y, labels, None, counts.astype(float))
        except TypeError:
            return False
        return bool(np.isclose(weighted, self(y.repeat(counts), labels.repeat(counts), None)))

    def _ask(self, y: np.ndarray, labels: Any, shares: Any, weights: Any) -> tuple[float, bool]:
        """The scorer's answer, and whether it looked at probabilities."""
        assert self._scorer is not None
        classes = self._classes
        if self._against_rest:
            classes, y = np.arange(2), 1 * (y == self._positive)
            labels = None if labels is None else 1 * (labels == self._positive)
            if shares is not None:
                shares = np.c_[1 - shares[:, self._positive], shares[:, self._positive]]
        replay = _Replay(classes, labels, shares)
        weighted = {} if weights is None else {"sample_weight": weights}
        with warnings.catch_warnings(action="ignore"):
            score = self._scorer(replay, np.empty((len(y), 0)), classes[y], **weighted)
        return float(score), replay.gave_probabilities

    def _asks_for_probabilities(self) -> bool:
        codes = np.arange(2 * len(self._classes)) % len(self._classes)
        try:
            return self._ask(codes, codes, np.eye(len(self._classes))[codes], None)[1]
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise InputError(
                f"The metric {self.name!r} does not work on these {len(self._classes)} classes: "
                f"{error} Choose one such as f1_weighted, or wrap yours in make_scorer."
            ) from error


class Cost(Metric):
    """Less the mean cost of a row, from the cost of missing each true class."""

    name, needs_probabilities, one_class, one_sided = "cost", False, False, False
    is_error = True

    def __init__(self, per_class: np.ndarray, best: float = 0.0) -> None:
        self.per_class, self._best = per_class, best

    def over(self, classes: np.ndarray) -> "Cost":
        return Cost(np.r_[self.per_class, np.ones(len(classes) - len(self.per_class))])

    def as_share(self, y: np.ndarray) -> "Cost":
        """From 0 if all of `y` are missed to 1 if none is, whatever the currency."""
        return Cost(self.per_class / self.per_class[y].mean(), best=1.0)

    def __call__(
        self, y: np.ndarray, labels: Any, probabilities: Any, weights: np.ndarray | None = None
    ) -> float:
        return self.of_table(confusion(y, labels, len(self.per_class), weights))

    def of_table(self, table: np.ndarray) -> float:
        missed = table.sum(axis=1) - table.diagonal()
        return self._best - float(missed @ self.per_class / table.sum())


def imported_scorer(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the metric {path!r}: {error}. Check PYTHONPATH."
        ) from error


def _takes_positive_label(scorer: Any) -> bool:
    """Whether `make_scorer` wraps a function of one class, and that class is still open."""
    if not hasattr(scorer, "_score_func") or "pos_label" in scorer._kwargs:
        return False
    parameters = inspect.signature(scorer._score_func).parameters
    averaged = scorer._kwargs.get("average", "binary") != "binary"
    return "pos_label" in parameters and not averaged


def metric_name(metric: Any) -> str:
    """The name used in `cv_<metric>` and `test_<metric>`."""
    if isinstance(metric, str):
        name = _ALIASES.get(metric, metric).rpartition(":")[2]
    elif callable(metric):
        name = getattr(getattr(metric, "_score_func", metric), "__name__", "score")
    else:
        raise InputError(f"metric must be a scorer or its name, not {metric!r}.")
    return re.sub(r"\W+", "_", name).strip("_")
