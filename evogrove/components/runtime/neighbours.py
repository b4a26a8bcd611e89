"""Nearest neighbours for one row, for which scikit-learn's checks cost more than the search."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evogrove.components.runtime.predictors import Library

_TIE = 1e-5
"""Squared distances that differ by this share of the rows' squared norms may be equal."""


@dataclass(frozen=True, eq=False)
class NearestRows(Library):
    """A Euclidean neighbours estimator. Batches and ties are left to scikit-learn."""

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stored rows as columns, their halved squared norms, and their targets."""
        points, y = stored_rows(self.estimator)
        targets = y[:, None] == np.arange(self.n_classes) if self.n_classes else y[:, None]
        return np.ascontiguousarray(points.T), np.square(points).sum(axis=1) / 2, targets

    def outputs(self, X: np.ndarray) -> np.ndarray:
        points, norms, targets = self._table
        k = self.estimator.n_neighbors
        if len(X) != 1 or k == len(norms):
            return super().outputs(X)
        order = norms - X[0] @ points
        limit = np.partition(order, k - 1)[k - 1]
        nearest = np.flatnonzero(order <= limit + _TIE * (abs(limit) + X[0] @ X[0]))
        if len(nearest) != k:
            return super().outputs(X)
        weights = np.ones(k)
        if self.estimator.weights == "distance":
            squares = np.square(points[:, nearest] - X.T, dtype=float).sum(axis=0)
            weights /= np.sqrt(squares + 1e-24)
        scores = (weights @ targets[nearest] / weights.sum())[None]
        return np.log(scores) if self.n_classes else scores


def stored_rows(estimator: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the training rows and their numbers or class codes, which sklearn keeps private."""
    return estimator._fit_X, estimator._y
