"""A classifier's metrics, computed from arrays of predictions.

Searches score thousands of candidates, so the common metrics have fast functions of their own.
Any other scikit-learn scorer is run on the same arrays.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from evogrove.components.base.errors import InputError, unknown_name
from evogrove.components.targets import sklearn_scorers
from evogrove.components.targets.confusion import class_f1, confusion, weighted_f1
from evogrove.components.targets.sklearn_scorers import ReplayedClassifier, SklearnScorer

_ALIASES = {"log_loss": "neg_log_loss", "auroc": "roc_auc", "auc": "roc_auc"}
_ONE_CLASS = (
    "f1", "precision", "recall", "jaccard", "average_precision",
    "positive_likelihood_ratio", "neg_negative_likelihood_ratio",
)  # fmt: skip
_ROWS_FOR_A_MATRIX = 2000
"""A confusion matrix is turned into so many rows for a scorer that takes no weights."""


def _macro_f1(matrix: np.ndarray) -> float:
    occurring = (matrix + matrix.T).any(axis=0)
    return float(class_f1(matrix)[occurring].mean())


def _balanced_accuracy(matrix: np.ndarray) -> float:
    support = matrix.sum(axis=1)
    return float((matrix.diagonal()[support > 0] / support[support > 0]).mean())


def weighted_auc(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None) -> float:
    """Compute ROC AUC; with more than two classes, one against the rest, weighted by class size."""
    weights = np.ones(len(y)) if weights is None else weights
    sizes = np.bincount(y, weights, probabilities.shape[1])
    if np.count_nonzero(sizes) < 2:
        return 0.5
    classes = [1] if len(sizes) == 2 else np.flatnonzero(sizes).tolist()
    areas = []
    for code in classes:
        ranks = np.unique(probabilities[:, code], return_inverse=True)[1]
        positives = np.bincount(ranks, weights * (y == code))
        negatives = np.bincount(ranks, weights) - positives
        pairs_in_order = positives @ (negatives.cumsum() - negatives / 2)
        areas.append(pairs_in_order / (positives.sum() * negatives.sum()))
    return float(np.average(areas, weights=sizes[classes]))


def _neg_log_loss(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None) -> float:
    of_true_class = probabilities[np.arange(len(y)), y].astype(float)
    return float(np.average(np.log(np.maximum(of_true_class, 1e-15)), weights=weights))


_ON_CONFUSION: dict[str, Callable[[np.ndarray], float]] = {
    "f1_weighted": weighted_f1,
    "f1_macro": _macro_f1,
    "accuracy": lambda matrix: float(matrix.trace() / matrix.sum()),
    "balanced_accuracy": _balanced_accuracy,
}
_ON_PROBABILITIES = {
    "roc_auc": weighted_auc,
    "roc_auc_ovr_weighted": weighted_auc,
    "neg_log_loss": _neg_log_loss,
}


class Score(ABC):
    """A metric with scikit-learn's sign: calling it gives more for a better model.

    One that `is_error` is therefore negative, and users are shown it without the minus.
    """

    name: str
    needs_probabilities = False
    needs_two_classes = False
    is_error = False

    @abstractmethod
    def __call__(
        self,
        y: np.ndarray,
        predicted: np.ndarray | None,
        probabilities: np.ndarray | None,
        weights: np.ndarray | None = None,
    ) -> float:
        """Score predictions. Of `predicted` and `probabilities`, the unused one may be None."""

    @property
    def best_possible(self) -> float:
        """The score of a perfect model, or infinity if it is unknown."""
        return np.inf

    def shown(self, score: float) -> float:
        """Turn a score into what users read, or back."""
        return 0.0 - score if self.is_error else score


class Metric(Score):
    """A classifier's metric, from a scorer, its name in scikit-learn, or `module:attribute`.

    A `one_class` metric is about the class with the code `positive`, by default the second of two.
    """

    def __init__(
        self, metric: str | SklearnScorer, classes: np.ndarray, positive: int | None = None
    ) -> None:
        self.name = metric_name(metric)
        self._given, self._classes = metric, classes
        self._positive = 1 if positive is None and len(classes) == 2 else positive
        self.one_class = isinstance(metric, str) and metric in _ONE_CLASS
        self._against_rest = self.one_class
        self.needs_probabilities = self.name in _ON_PROBABILITIES
        self.needs_two_classes = "roc_auc" in self.name
        if self.one_class and self._positive is None:
            raise InputError(
                f"The metric {metric!r} is about one class, and there are {len(classes)}. Name it "
                "with `positive_class`, or choose a metric such as f1_macro."
            )
        self._scorer = sklearn_scorers.given_scorer(metric)
        if self._scorer is not None:
            self.one_class = sklearn_scorers.needs_positive_label(self._scorer)
            if self.one_class and self._positive is not None:
                label = classes.tolist()[self._positive]
                self._scorer = sklearn_scorers.with_positive_label(self._scorer, label)
        elif self.name not in _ON_CONFUSION and not self.needs_probabilities:
            if self.name not in get_scorer_names():
                raise unknown_name("metric", metric, [*_ON_CONFUSION, *get_scorer_names()])
            self._scorer = get_scorer(self.name)
            self._classes = np.arange(len(classes))
        if self._scorer is not None:
            self.needs_probabilities = self._asks_for_probabilities()

    def over(self, classes: np.ndarray) -> "Metric":
        """Make the same metric for `classes`, which are its own followed by further ones."""
        same = len(classes) == len(self._classes)
        return self if same else Metric(self._given, classes, self._positive)

    @property
    def best_possible(self) -> float:
        if self._scorer is not None:
            return np.inf
        return 0.0 if self.name == "neg_log_loss" else 1.0

    def __call__(
        self,
        y: np.ndarray,
        predicted: np.ndarray | None,
        probabilities: np.ndarray | None,
        weights: np.ndarray | None = None,
    ) -> float:
        if self._scorer is not None:
            score, _ = self._run_scorer(y, predicted, probabilities, weights)
            return -np.inf if np.isnan(score) else score
        if self.needs_probabilities:
            assert probabilities is not None
            return _ON_PROBABILITIES[self.name](y, probabilities, weights)
        assert predicted is not None
        return _ON_CONFUSION[self.name](confusion(y, predicted, len(self._classes), weights))

    def of_confusion(self, matrix: np.ndarray) -> float:
        """Score the labels that have this confusion matrix, whose cells need not be whole."""
        if self._scorer is None:
            return _ON_CONFUSION[self.name](matrix)
        if matrix.size <= _ROWS_FOR_A_MATRIX and self._heeds_weights:
            y, predicted = np.nonzero(matrix)
            return self(y, predicted, None, matrix[y, predicted])
        counts = np.diff(np.round(matrix.cumsum() / matrix.sum() * _ROWS_FOR_A_MATRIX), prepend=0)
        y, predicted = np.divmod(np.repeat(np.arange(matrix.size), counts.astype(int)), len(matrix))
        return self(y, predicted, None)

    @cached_property
    def one_sided(self) -> bool:
        """Whether, like recall or precision, it ignores false positives or false negatives."""
        if self.needs_probabilities or not (self.one_class or len(self._classes) == 2):
            return False
        perfect, positive = 9 * np.eye(len(self._classes)), self._positive or 0
        false_negatives = np.zeros(perfect.shape)
        false_negatives[positive, 1 if positive == 0 else 0] = 3
        return any(
            self.of_confusion(perfect + errors) == self.of_confusion(perfect)
            for errors in (false_negatives, false_negatives.T)
        )

    @cached_property
    def _heeds_weights(self) -> bool:
        y, predicted, counts = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [7, 1, 2, 4]])
        try:
            weighted = self(y, predicted, None, counts.astype(float))
        except TypeError:
            return False
        return bool(np.isclose(weighted, self(y.repeat(counts), predicted.repeat(counts), None)))

    def _run_scorer(
        self,
        y: np.ndarray,
        predicted: np.ndarray | None,
        probabilities: np.ndarray | None,
        weights: np.ndarray | None,
    ) -> tuple[float, bool]:
        """Return the scorer's result, and whether it asked for probabilities."""
        assert self._scorer is not None
        classes = self._classes
        if self._against_rest:
            classes, y = np.arange(2), (y == self._positive).astype(int)
            if predicted is not None:
                predicted = (predicted == self._positive).astype(int)
            if probabilities is not None:
                of_positive = probabilities[:, self._positive]
                probabilities = np.c_[1 - of_positive, of_positive]
        model = ReplayedClassifier(classes, predicted, probabilities)
        score = sklearn_scorers.run_scorer(self._scorer, model, classes[y], weights)
        return score, model.gave_probabilities

    def _asks_for_probabilities(self) -> bool:
        codes = np.arange(2 * len(self._classes)) % len(self._classes)
        try:
            return self._run_scorer(codes, codes, np.eye(len(self._classes))[codes], None)[1]
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise InputError(
                f"The metric {self.name!r} does not work on these {len(self._classes)} classes: "
                f"{error} Choose one such as f1_macro, or wrap yours in make_scorer."
            ) from error


class Cost(Metric):
    """The negated mean cost of a row, where `per_class` is the cost of missing each true class."""

    name = "cost"
    one_class = one_sided = False
    is_error = True

    def __init__(self, per_class: np.ndarray, best: float = 0.0) -> None:
        self.per_class, self._best = per_class, best

    @property
    def best_possible(self) -> float:
        return self._best

    def over(self, classes: np.ndarray) -> "Cost":
        return Cost(np.r_[self.per_class, np.ones(len(classes) - len(self.per_class))])

    def as_share(self, y: np.ndarray) -> "Cost":
        """Rescale it to run from 0, if every row of `y` is missed, to 1, if none is."""
        return Cost(self.per_class / self.per_class[y].mean(), best=1.0)

    def __call__(
        self,
        y: np.ndarray,
        predicted: np.ndarray | None,
        probabilities: np.ndarray | None,
        weights: np.ndarray | None = None,
    ) -> float:
        assert predicted is not None
        return self.of_confusion(confusion(y, predicted, len(self.per_class), weights))

    def of_confusion(self, matrix: np.ndarray) -> float:
        missed = matrix.sum(axis=1) - matrix.diagonal()
        return self._best - float(missed @ self.per_class / matrix.sum())


class ProbabilityLoss(Score):
    """The log loss or the Brier score, which every report of a classifier shows."""

    needs_probabilities = is_error = True

    def __init__(self, name: str, negated: Callable[..., float]) -> None:
        self.name, self._negated = name, negated

    @classmethod
    def log_loss(cls) -> "ProbabilityLoss":
        return cls("log_loss", _neg_log_loss)

    @classmethod
    def brier(cls, binary: bool) -> "ProbabilityLoss":
        """By convention, the Brier score of a `binary` model counts only one of its classes."""

        def negated(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None) -> float:
            of_true_class = probabilities[np.arange(len(y)), y]
            squares = np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_true_class + 1
            return -float(np.average(squares, weights=weights)) / (2 if binary else 1)

        return cls("brier", negated)

    def __call__(
        self,
        y: np.ndarray,
        predicted: np.ndarray | None,
        probabilities: np.ndarray | None,
        weights: np.ndarray | None = None,
    ) -> float:
        return self._negated(y, probabilities, weights)


def metric_name(metric: str | SklearnScorer) -> str:
    """Give the name that `cv_<metric>` and `test_<metric>` use."""
    if isinstance(metric, str):
        name = _ALIASES.get(metric, metric).rpartition(":")[2]
    elif callable(metric):
        name = sklearn_scorers.function_name(metric)
    else:
        raise InputError(f"metric must be a scorer or its name, not {metric!r}.")
    return re.sub(r"\W+", "_", name).strip("_")
