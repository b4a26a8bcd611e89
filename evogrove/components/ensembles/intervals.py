"""Prediction intervals by normalised conformal prediction.

A small forest predicts the size of each row's residual: its scale. The out-of-fold residuals are
divided by their scales, and a quantile of these ratios, times a new row's scale, is the half-width
of that row's interval. The forest's `features` come from `residual_features`.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from evogrove.components.ensembles.tree import Tree, influence
from evogrove.components.ensembles.voting import Combiner

_BLOCKS = 5
_TREES_PER_BLOCK = 8
_MAX_ROWS_PER_TREE = 1500
_MAX_LEAVES = 24
_MIN_LEAF_ROWS = 10
_MAX_SPLIT_FEATURES = 12
_DISAGREEMENT_SHARE = 0.5
"""A row's scale is at least this share of the members' disagreement on it."""
_MIN_SCALE_SHARE = 0.02
"""This share of the mean residual is added to every scale, so that no interval has no width."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """A fitted model of the intervals' widths.

    The `trees` predict a row's absolute residual, and `least` is added to give its scale. A
    half-width of `factor` times the scale held the share `coverage` of the validation rows.
    """

    coverage: float
    factor: float
    least: float
    trees: list[DecisionTreeRegressor]

    def half_widths(self, features: np.ndarray) -> np.ndarray:
        return self.factor * _scales(_predict_residuals(self.trees, features), features, self.least)


def residual_features(
    X: np.ndarray, predictions: np.ndarray, combiner: Combiner, tree: Tree
) -> np.ndarray:
    """Return the features that predict a residual: the prediction, the disagreement and `X`.

    The disagreement, in column 1, is the members' weighted mean distance from the prediction.
    """
    disagreement = sum(
        share * np.abs(combiner.labels(member) - predictions)
        for member, share in influence(tree).items()
    )
    # A split tries only a sample of the features, so these two are repeated in a wide table.
    leading = np.tile(np.c_[predictions, disagreement], 1 + X.shape[1] // _MAX_SPLIT_FEATURES)
    return np.hstack([leading, np.nan_to_num(X, nan=-1e30)], dtype=np.float32)


def fit_intervals(
    features: np.ndarray, residuals: np.ndarray, weights: np.ndarray, coverage: float, seed: int
) -> Intervals:
    """Fit intervals to the absolute `residuals` of validation rows, in the order of their folds.

    The rows are cut into consecutive blocks. Each block's scales come from trees that were fitted
    on the other blocks.
    """
    rng = np.random.default_rng(seed)
    rows = np.arange(len(residuals))
    expected = np.zeros(len(rows))
    trees = []
    if len(rows) >= _BLOCKS * _MIN_LEAF_ROWS:
        # An outlier would widen all intervals near it, though it lies beyond the quantile anyway.
        capped = np.minimum(residuals, np.quantile(residuals, 1 - (1 - coverage) / 5))
        for block in np.array_split(rows, _BLOCKS):
            others = np.setdiff1d(rows, block)
            block_trees = [
                _fit_tree(features, capped, others, rng) for _ in range(_TREES_PER_BLOCK)
            ]
            expected[block] = _predict_residuals(block_trees, features[block])
            trees += block_trees
    least = max(_MIN_SCALE_SHARE * float(residuals.mean()), 1e-12)
    ratios = residuals / _scales(expected, features, least)
    # The finite-sample correction (n + 1) / n, where n is the effective number of rows.
    level = min(1.0, coverage * (1 + (weights @ weights) / weights.sum() ** 2))
    factor = np.quantile(ratios, level, weights=weights, method="inverted_cdf")
    return Intervals(coverage, float(factor), least, trees)


def _scales(expected: np.ndarray, features: np.ndarray, least: float) -> np.ndarray:
    """Bound the `expected` residuals from below by the members' disagreement.

    Trees cannot extrapolate to an unusual row, but the members disagree more on one.
    """
    return np.asarray(np.maximum(expected, _DISAGREEMENT_SHARE * features[:, 1]) + least)


def _fit_tree(
    features: np.ndarray, residuals: np.ndarray, candidates: np.ndarray, rng: np.random.Generator
) -> DecisionTreeRegressor:
    rows = rng.choice(candidates, min(_MAX_ROWS_PER_TREE, 2 * len(candidates) // 3), replace=False)
    tree = DecisionTreeRegressor(
        min_samples_leaf=max(_MIN_LEAF_ROWS, len(rows) // _MAX_LEAVES),
        max_features=min(_MAX_SPLIT_FEATURES, features.shape[1]),
        random_state=int(rng.integers(2**31)),
    )
    return tree.fit(features[rows], residuals[rows])


def _predict_residuals(trees: list[DecisionTreeRegressor], features: np.ndarray) -> np.ndarray:
    features = np.ascontiguousarray(features)
    total = np.zeros(len(features))
    for tree in trees:
        total += tree.predict(features, check_input=False)
    return total / max(len(trees), 1)
