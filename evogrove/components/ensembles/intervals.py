"""Prediction intervals by normalised conformal prediction.

A small forest predicts the size of each row's residual: its scale. The out-of-fold residuals are
divided by their scales, and a quantile of these ratios, times a new row's scale, is the half-width
of that row's interval. The forest's `features` come from `residual_features`.
"""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from evogrove.components.ensembles.learners.tree_nodes import compile_sklearn_trees
from evogrove.components.runtime.intervals import MAX_SPLIT_FEATURES, Intervals, scales

_BLOCKS = 5
_TREES_PER_BLOCK = 8
_MAX_ROWS_PER_TREE = 1500
_MAX_LEAVES = 24
_MIN_LEAF_ROWS = 10
_MIN_SCALE_SHARE = 0.02
"""This share of the mean residual is added to every scale, so that no interval has no width."""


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
    ratios = residuals / scales(expected, features, least)
    # The finite-sample correction (n + 1) / n, where n is the effective number of rows.
    level = min(1.0, coverage * (1 + (weights @ weights) / weights.sum() ** 2))
    factor = np.quantile(ratios, level, weights=weights, method="inverted_cdf")
    return Intervals(
        coverage, float(factor), least, compile_sklearn_trees(trees) if trees else None
    )


def _fit_tree(
    features: np.ndarray, residuals: np.ndarray, candidates: np.ndarray, rng: np.random.Generator
) -> DecisionTreeRegressor:
    rows = rng.choice(candidates, min(_MAX_ROWS_PER_TREE, 2 * len(candidates) // 3), replace=False)
    tree = DecisionTreeRegressor(
        min_samples_leaf=max(_MIN_LEAF_ROWS, len(rows) // _MAX_LEAVES),
        max_features=min(MAX_SPLIT_FEATURES, features.shape[1]),
        random_state=int(rng.integers(2**31)),
    )
    return tree.fit(features[rows], residuals[rows])


def _predict_residuals(trees: list[DecisionTreeRegressor], features: np.ndarray) -> np.ndarray:
    features = np.ascontiguousarray(features)
    total = np.zeros(len(features))
    for tree in trees:
        total += tree.predict(features, check_input=False)
    return total / max(len(trees), 1)
