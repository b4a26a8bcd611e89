"""Fits a member's evolved features on its training rows.

Group statistics are cross-fitted as target encodings are, so that a training row's feature holds
neither its own label nor its own count, nor anything of a later row.

An exported script may carry a copy of this module.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from evogrove.components.ensembles.members.learnt import Timeline, inner_folds, target_encodings
from evogrove.components.runtime.formulas import (
    Formulas,
    GroupTable,
    group_codes,
    group_statistics,
)
from evogrove.components.tables.expressions import Expression, GroupStatistic, evaluate
from evogrove.components.tables.parsing.cells import MIN_ROWS_TO_NAME

_CLIPPED_SHARE = 0.002
"""This share of the rows is clipped at each end, since a ratio can have very long tails."""
_LARGEST_VALUE = 1e30


@dataclass(eq=False, repr=False)
class EvolvedFeatures(TransformerMixin, BaseEstimator):
    """A transformer that appends the evolved features. See `Formulas` for the parameters."""

    expressions: tuple[Expression, ...]
    origins: ArrayLike
    seed: int

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: ArrayLike | None = None) -> Self:
        self.fit_columns(X, y, sample_weight)
        return self

    def fit_transform(
        self, X: np.ndarray, y: np.ndarray, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        return np.hstack([X, self.fit_columns(X, y, sample_weight)])

    def fit_columns(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        timeline: Timeline | None = None,
    ) -> np.ndarray:
        """Fit, and return only the new columns of the training rows."""
        rng = np.random.default_rng(self.seed)
        fold, fold_weights = inner_folds(len(y), sample_weight, groups, rng, timeline)
        numbers = Restored(X, np.asarray(self.origins))
        known: dict[Expression, np.ndarray] = {}
        tables = []
        for statistic in group_statistics(self.expressions):
            codes, slots, values, default = fit_statistic(statistic, numbers, y, fold_weights)
            tables.append(_table(codes, values[-1], default))
            others = np.maximum(values[-1, slots] - 1, 0)
            counts_all = statistic.statistic == "count" and not timeline
            known[statistic] = others if counts_all else values[fold, slots]
        columns = np.array([evaluate(each, numbers, known) for each in self.expressions])
        low, high = np.transpose([_usual_range(column) for column in columns])
        self.formulas_ = Formulas(self.expressions, tuple(tables), numbers.origins, low, high)
        return np.clip(columns.T, low, high).astype(np.float32)

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.formulas_.transform(X)


class Restored:
    """A view of encoded rows that adds each column's offset back, in double precision."""

    def __init__(self, X: np.ndarray, origins: np.ndarray) -> None:
        self.encoded, self.origins = X, origins

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, key: tuple[slice, int], /) -> np.ndarray:
        return np.asarray(self.encoded[key].astype(float) + self.origins[key[1]])


def fit_statistic(
    statistic: GroupStatistic, numbers: Restored, y: np.ndarray, fold_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Fit a group statistic once for each column of `fold_weights`.

    Return the sorted groups, each row's position among them, the values in shape (fits, groups),
    and the value for any other group. A group of few rows has that value too.
    """
    pairs = numbers.encoded.T[[statistic.keys[0], statistic.keys[-1]]]
    codes, slots = np.unique(group_codes(pairs), return_inverse=True)
    if statistic.statistic == "count":
        return codes, slots, _group_sizes(slots, fold_weights), 0.0
    if statistic.statistic == "mean":
        subject = numbers[:, statistic.of]
    else:
        subject = y if y.dtype.kind == "f" else 1.0 * (y == statistic.of)
    is_present = ~np.isnan(subject)
    weights = fold_weights * is_present[:, None]
    subject = np.where(is_present, subject, 0)
    mean = float(weights[:, -1] @ subject / max(weights[:, -1].sum(), 1e-12))
    deviations = target_encodings(slots, len(codes), subject[:, None], weights)[..., 0]
    deviations[_group_sizes(slots, weights) == 0] = 0
    return codes, slots, deviations.astype(float) + mean, mean


def _group_sizes(slots: np.ndarray, fold_weights: np.ndarray) -> np.ndarray:
    """Count each group's rows in each fit, in shape (fits, groups). A tiny group counts as 0."""
    counts = np.array([np.bincount(slots, weights > 0) for weights in fold_weights.T])
    return np.where(counts >= MIN_ROWS_TO_NAME, counts, 0.0)


def _table(groups: np.ndarray, values: np.ndarray, default: float) -> GroupTable:
    """Store only the groups whose value is not the default. That leaves out tiny groups."""
    if not (differs := values != default).any():  # a table cannot be empty
        return GroupTable(np.zeros(1, np.int64), np.array([default]), default)
    return GroupTable(groups[differs], values[differs], default)


def _usual_range(values: np.ndarray) -> np.ndarray:
    present = values[np.abs(values) < _LARGEST_VALUE]
    if not len(present):
        return np.zeros(2)
    return np.quantile(present, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], method="nearest")
