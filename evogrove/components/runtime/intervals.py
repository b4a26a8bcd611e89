"""Computes the width of a row's prediction interval. `ensembles/intervals.py` has the method."""

from dataclasses import dataclass

import numpy as np

from evogrove.components.runtime.trees import Trees

MAX_SPLIT_FEATURES = 12
_DISAGREEMENT_SHARE = 0.5
"""A row's scale is at least this share of the members' disagreement on it."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """A fitted model of the intervals' widths.

    The `trees` predict a row's absolute residual, and `least` is added to give its scale. A
    half-width of `factor` times the scale held the share `coverage` of the validation rows.
    """

    coverage: float
    factor: float
    least: float
    trees: Trees | None

    def half_widths(self, features: np.ndarray) -> np.ndarray:
        expected = self.trees.outputs(features)[:, 0] if self.trees else np.zeros(len(features))
        return self.factor * scales(expected, features, self.least)


def residual_features(
    X: np.ndarray, predictions: np.ndarray, by_member: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Return the features that predict a residual: the prediction, the disagreement and `X`.

    The disagreement, in column 1, is the members' mean distance from the prediction, weighted by
    their `shares`. `by_member` has the shape (members, rows).
    """
    disagreement = shares @ np.abs(by_member - predictions)
    # A split tries only a sample of the features, so these two are repeated in a wide table.
    leading = [predictions[:, None], disagreement[:, None]] * (1 + X.shape[1] // MAX_SPLIT_FEATURES)
    filled = np.where(np.isnan(X), np.float32(-1e30), X)
    return np.ascontiguousarray(np.concatenate([*leading, filled], axis=1, dtype=np.float32))


def scales(expected: np.ndarray, features: np.ndarray, least: float) -> np.ndarray:
    """Bound the `expected` residuals from below by the members' disagreement.

    Trees cannot extrapolate to an unusual row, but the members disagree more on one.
    """
    return np.asarray(np.maximum(expected, _DISAGREEMENT_SHARE * features[:, 1]) + least)
