"""What is predicted: classes or numbers, and all that differs between the two.

Inside, `y` holds class codes or floats, and predictions have the shape (rows, `width`).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evogrove.components.base.errors import InputError, unknown_name
from evogrove.components.base.limits import MAX_CLASSES
from evogrove.components.tables.parsing.cells import Categories, category_text
from evogrove.components.targets.confusion import class_counts, confusion, weighted_f1

_ROUNDING = 1e-12
_SINGLE_PRECISION = 1e-4
"""The relative error that a sum of many single-precision numbers may have."""
_STRATA = 10
_FEW_CLASSES = 20


class Target(ABC):
    """What a model predicts. `labels` are the classes, or None for numbers."""

    labels: np.ndarray | None
    default_metric: ClassVar[str]

    @classmethod
    @abstractmethod
    def of(cls, values: np.ndarray, from_model: bool = False) -> tuple["Target", np.ndarray]:
        """Infer the target from `values`, and encode them.

        Values that come `from_model` are predictions. They may be one class, or look continuous.
        """

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of a model's outputs: one for each class, or one for a number."""

    @abstractmethod
    def encode(self, values: ArrayLike) -> np.ndarray:
        """Turn the user's labels or numbers into `y`."""

    @abstractmethod
    def decode(self, y: np.ndarray) -> np.ndarray:
        """Turn `y` back into the user's labels or numbers."""

    def holds(self, y: np.ndarray) -> np.ndarray:
        """Tell for each row whether a model of this target could predict its value."""
        return np.ones(len(y), bool)

    def for_metrics(self, y: np.ndarray) -> np.ndarray:
        """Give `y` as metrics take it: classes as codes, and numbers in the user's unit."""
        return self.decode(y) if self.labels is None else y

    @abstractmethod
    def strata(self, y: np.ndarray) -> np.ndarray:
        """Give each row's stratum, for stratified samples and splits."""

    @abstractmethod
    def truth(self, y: np.ndarray) -> np.ndarray:
        """Give the outputs of a perfect model: one-hot classes, or a column of the numbers."""

    @abstractmethod
    def point_prediction(self, predictions: np.ndarray) -> np.ndarray:
        """Reduce each row of outputs to its most probable class, or to its number."""

    @abstractmethod
    def errors(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Give each row's loss: 1 for a wrong class, or the squared difference."""

    def distances(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Give each row's absolute error: 1 for a wrong class, or the distance."""
        return np.sqrt(self.errors(y, predicted), dtype=float)

    def same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Tell for each row whether two results differ by no more than rounding."""
        return np.isclose(first, second, rtol=1e-9, atol=0)

    @abstractmethod
    def typical_error(self, mean_errors: np.ndarray) -> np.ndarray:
        """Turn means of `errors` into what people read: an error rate, or an RMSE."""

    @abstractmethod
    def agreement(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        """Score how well the predictions match `y`, by weighted F1 or R squared."""

    @abstractmethod
    def summarise(self, groups: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
        """Give the class counts or the mean of `y` in each of `count` groups, one row for each."""

    @abstractmethod
    def baseline(self, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Give the best constant prediction: the class shares, or the mean."""

    def loss(self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """Compute the mean squared error, which for classes is the Brier score."""
        residuals = predictions - self.truth(y)
        squares = np.einsum("ij,ij->i", residuals, residuals)
        return float(squares @ weights / max(weights.sum(), 1e-12))

    def stored(self) -> list[Any] | None:
        return None if self.labels is None else self.labels.tolist()

    @staticmethod
    def from_stored(labels: list[Any] | None) -> "Target":
        return Numbers() if labels is None else Classes.from_stored(labels)


@dataclass(frozen=True, eq=False)
class Classes(Target):
    """A classifier's target. A label's code is its position in `labels`, or -1 if it is absent."""

    labels: np.ndarray

    default_metric = "f1_macro"

    @classmethod
    def of(cls, values: np.ndarray, from_model: bool = False) -> tuple["Classes", np.ndarray]:
        if not from_model and is_continuous(values):
            raise InputError(
                f"Unknown label type: the target is continuous ({len(np.unique(values))} distinct "
                "numbers), and this is a classifier. Use AutoVoterRegressor, or bin it into "
                "classes."
            )
        if values.dtype == object and pd.api.types.infer_dtype(values).startswith("mixed"):
            values = values.astype(str).astype(object)
        codes, classes = pd.factorize(values, sort=True)
        if len(classes) < 2 and not from_model:
            raise InputError(
                f"The target has only one class, {classes.tolist()[0]!r}. "
                "Give rows of two classes or more, or choose another `target`."
            )
        if len(classes) > max(_FEW_CLASSES, 0.9 * len(codes)):
            raise InputError(
                f"The target has {len(classes):,} classes in {len(codes):,} rows, as an identifier "
                "would. Choose another `target`."
            )
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"The target has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
                "Choose another `target`, or merge classes."
            )
        return cls(np.asarray(classes)), codes

    @staticmethod
    def from_stored(labels: list[Any] | None) -> "Classes":
        assert labels
        return Classes(np.array(labels, dtype=object if isinstance(labels[0], str) else None))

    @property
    def width(self) -> int:
        return len(self.labels)

    @cached_property
    def names(self) -> list[str]:
        return list(map(str, self.labels.tolist()))

    @cached_property
    def probability_columns(self) -> list[str]:
        return [f"probability_{name}" for name in self.names]

    def encode(self, values: ArrayLike) -> np.ndarray:
        return codes_among(values, self.labels)

    def extended(self, labels: Iterable[object]) -> "Classes":
        """Add those of the `labels` that are new after the known ones, which keep their codes."""
        candidates = np.array(list(labels), object)
        new = candidates[self.encode(candidates) < 0].tolist()
        return Classes(np.array([*self.labels.tolist(), *new], object)) if new else self

    def holds(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def rarest(self, y: np.ndarray, among: int) -> int:
        """Find the code of the rarest class that occurs in `y`, of the codes below `among`."""
        shares = self.baseline(y)[:among]
        return int(np.where(shares, shares, np.inf).argmin())

    def code_of(self, label: object, what: str) -> int:
        """Find the code of a label in the setting `what`, where 1 or True may be typed as text."""
        [code] = self.encode(np.array([label], dtype=object))
        if code < 0 and str(label) not in self.names:
            raise unknown_name(what, label, self.names)
        return int(code) if code >= 0 else self.names.index(str(label))

    def decode(self, y: np.ndarray) -> np.ndarray:
        return self.labels[y]

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def truth(self, y: np.ndarray) -> np.ndarray:
        return (np.arange(self.width)[:, None] == y).T.astype(np.float32)

    def point_prediction(self, predictions: np.ndarray) -> np.ndarray:
        return most_probable(predictions)

    def errors(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return y != predicted

    def typical_error(self, mean_errors: np.ndarray) -> np.ndarray:
        return mean_errors

    def confusion(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Compute the confusion matrix, with a last row and column for unknown labels."""
        return confusion(
            y % (self.width + 1), predicted % (self.width + 1), self.width + 1, weights
        )

    def agreement(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        return weighted_f1(self.confusion(y, predicted, weights))

    def summarise(self, groups: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
        return class_counts(groups, y, count, self.width).astype(float)

    def baseline(self, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        totals = np.bincount(y + 1, weights, self.width + 1)[1:]
        return totals / max(totals.sum(), 1e-12)


@dataclass(frozen=True)
class Numbers(Target):
    """A regressor's target, in the user's unit."""

    labels = None
    default_metric = "neg_root_mean_squared_error"

    @classmethod
    def of(cls, values: np.ndarray, from_model: bool = False) -> tuple["Numbers", np.ndarray]:
        return cls(), cls().encode(values)

    @property
    def width(self) -> int:
        return 1

    def encode(self, values: ArrayLike) -> np.ndarray:
        array = np.asarray(values)
        try:
            return as_floats(array)
        except ValueError as error:
            raise InputError(
                f"The model answers {array[0]!r}, not numbers. Explain it as a classifier."
            ) from error

    def decode(self, y: np.ndarray) -> np.ndarray:
        return y

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y), int)

    def truth(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def point_prediction(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]

    def errors(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (y - predicted) ** 2

    def typical_error(self, mean_errors: np.ndarray) -> np.ndarray:
        return np.sqrt(mean_errors)

    def agreement(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        error = float(np.average(self.errors(y, predicted), weights=weights))
        variance = float(np.average(self.errors(y, self.baseline(y, weights)), weights=weights))
        negligible = (_ROUNDING * np.abs(y).max()) ** 2
        return 1 - error / variance if variance > negligible else float(error <= negligible)

    def summarise(self, groups: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
        sizes = np.maximum(np.bincount(groups, minlength=count), 1)
        return (np.bincount(groups, y, count) / sizes)[:, None]

    def baseline(self, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.array([np.average(y, weights=weights)])


@dataclass(frozen=True)
class Standardised(Numbers):
    """A regressor's target, centred on its median and divided by its standard deviation.

    It is also rounded to single precision, so that its unit cannot change the search.
    """

    centre: float
    scale: float
    never_negative: bool

    @classmethod
    def of(cls, values: np.ndarray, from_model: bool = False) -> tuple["Standardised", np.ndarray]:
        try:
            numbers = as_floats(values)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"A regression needs numbers, and the target holds text ({error}). Give numbers, "
                "or use a classifier."
            ) from error
        if not np.isfinite(numbers).all():
            raise InputError("Input y contains NaN or infinity. Drop the rows without a label.")
        if not np.ptp(numbers):
            raise InputError(
                f"The target is constant: every training row has {numbers[0]:g}, so there is "
                "nothing to learn. Choose another `target`."
            )
        median = np.quantile(numbers, 0.5, method="lower")
        target = cls(float(median), float(numbers.std()), bool(numbers.min() >= 0))
        return target, target.encode(numbers)

    @cached_property
    def zero(self) -> float:
        """The encoded value of the user's 0."""
        return float(self.encode(np.zeros(1))[0])

    @property
    def least(self) -> float | None:
        """The lowest encoded value that a model may predict, if there is one."""
        return self.zero if self.never_negative else None

    def encode(self, values: ArrayLike) -> np.ndarray:
        standard = (super().encode(values) - self.centre) / self.scale
        return standard.astype(np.float32).astype(float)

    def decode(self, y: np.ndarray) -> np.ndarray:
        return np.where(y == self.zero, 0.0, self.centre + self.scale * y.astype(float))

    def holds(self, y: np.ndarray) -> np.ndarray:
        return y >= (self.zero if self.never_negative else -np.inf)

    def same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.isclose(first, second, rtol=_SINGLE_PRECISION, atol=_SINGLE_PRECISION)

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Stratify by deciles, or by fewer quantiles if there are few rows."""
        count = np.clip(len(y) // _STRATA, 1, _STRATA)
        return np.searchsorted(np.sort(y)[len(y) * np.arange(1, count) // count], y)


def most_probable(probabilities: np.ndarray) -> np.ndarray:
    """Give each row's most probable class; of equals, the first."""
    return probabilities.argmax(axis=-1)


def is_continuous(labels: np.ndarray) -> bool:
    """Return whether the labels look like measurements rather than classes."""
    if labels.dtype.kind not in "fiu":
        return False
    distinct, counts = np.unique(labels, return_counts=True)
    if (distinct % 1 != 0).any():
        return len(distinct) > min(_FEW_CLASSES, len(labels) / 4)
    is_sparse = len(distinct) > 5 * _FEW_CLASSES and counts.mean() < 3
    return len(distinct) > _FEW_CLASSES and bool((counts == 1).mean() > 0.4 or is_sparse)


def codes_among(labels: ArrayLike, classes: np.ndarray) -> np.ndarray:
    """Return each label's position in `classes`, however it is spelt, or -1 if it has none."""
    lookup = Categories(map(category_text, classes.tolist()))
    positions, distinct = pd.factorize(np.asarray(labels))
    codes = [lookup.code(label) for label in distinct.tolist()]
    return np.array([*codes, -1])[positions]


def are_durations(labels: ArrayLike) -> bool:
    return pd.api.types.infer_dtype(np.asarray(labels).ravel()) in ("timedelta", "timedelta64")


def as_floats(labels: ArrayLike) -> np.ndarray:
    """Return a regression's labels as floats. Durations become seconds."""
    array = np.asarray(labels)
    if are_durations(array):
        return np.asarray(pd.to_timedelta(array.ravel()).total_seconds()).reshape(array.shape)
    return array.astype(float)
