"""The binned training rows of a local search, and the fitness of a tree on them."""

from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache

from evogrove.components.surrogates.assessment.fidelity import BALANCED_SHARE
from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.search import kernels
from evogrove.components.surrogates.tree import (
    ABOVE_ALL,
    Leaf,
    NodePath,
    Split,
    Test,
    Tree,
    refilled,
)
from evogrove.components.tables.parsing.cells import OTHER
from evogrove.components.targets.target import Numbers

_BINS = 64
_CACHE_BYTES = 64 * 2**20
_PURITY_WEIGHT = 0.02
"""The part of fitness that is Gini purity, which guides the search where F1 is flat."""


def quantile_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Return `bins - 1` ascending edges for each row of `values`. Repeated values repeat edges."""
    stride = max(1, values.shape[1] // (bins * 8))
    ordered = np.sort(values[:, ::stride], axis=1)
    n_known = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    positions = (np.arange(1, bins) * n_known // bins).clip(0, ordered.shape[1] - 1)
    edges: np.ndarray = np.take_along_axis(ordered, positions, axis=1)
    return np.nan_to_num(edges, nan=ABOVE_ALL, posinf=ABOVE_ALL, neginf=-ABOVE_ALL)


class SearchRows:
    """Training rows in the form that `kernels` needs, for trees with two-way splits.

    The rows must come in random order, so that the first rows at a node are a fair sample of it.

    Attributes
    ----------
    bins : of shape (features, rows). A category's bin is its code plus 1, and 0 if it is unseen.
    edges : of shape (features, bins - 1), the thresholds between the bins of numeric features
    class_code, value : each row adds its `value` to this entry of its leaf's statistics. That is
        its weight to its class, or for a regressor its weighted, standardised target to entry 0.
    class_weights : of shape (`width`,), what a unit of row weight is worth in each class
    width : the number of statistics of a leaf
    """

    def __init__(
        self, rows: LabelledRows, category_counts: np.ndarray, costs: Sequence[float]
    ) -> None:
        y = rows.y
        self.X = np.asfortranarray(rows.X, dtype=float)
        self.category_counts = category_counts
        self.costs = list(costs)
        self.weight = rows.weight / rows.weight.mean()
        self.regression = isinstance(rows.target, Numbers)
        self.class_code = rows.strata.astype(np.int32)
        if self.regression:
            self._mean = np.average(y, weights=self.weight)
            self._std = np.sqrt(np.average((y - self._mean) ** 2, weights=self.weight)) or 1
            self.value = self.weight * (y - self._mean) / self._std
            self.class_weights = np.ones(2)
        else:
            priors = rows.target.baseline(y, self.weight)
            uniform = (priors > 0) / np.count_nonzero(priors)
            # The classes' F1 scores, weighted by this, sum to the tree's merit.
            self._importance = (1 - BALANCED_SHARE) * priors + BALANCED_SHARE * uniform
            self.value = self.weight
            self.class_weights = self._importance / np.maximum(priors, 1e-12)
        self.width = len(self.class_weights)

        self.edges = np.array([_feature_edges(column) for column in self.X.T])
        self.bins = kernels.to_bins(np.ascontiguousarray(self.X.T), self.edges)
        for feature in np.flatnonzero(category_counts):
            self.bins[feature] = np.nan_to_num(self.X[:, feature] - OTHER, nan=kernels.MISSING_BIN)
        self.bin_counts = np.where(category_counts > 0, category_counts + 1, _BINS)
        self._zeros = np.zeros(len(y), np.uint8)
        self._branches: LRUCache[Test, np.ndarray] = LRUCache(max(64, _CACHE_BYTES // len(y)))

    def branches(self, test: Test) -> np.ndarray:
        """Return the branch that each row takes, from a cache if possible."""
        branches = self._branches.get(test)
        if branches is None:
            branches = self._branches[test] = test.branches(self.X)
        return branches

    def leaf_positions(self, tree: Tree) -> tuple[np.ndarray, int]:
        """Return each row's leaf, and the number of leaves, which must not exceed 256."""
        if isinstance(tree, Leaf):
            return self._zeros, 1
        first, n_first = self.leaf_positions(tree.children[0])
        second, n_second = self.leaf_positions(tree.children[1])
        branches = self.branches(tree.test)
        if n_first == n_second == 1:
            return branches, 2
        # This is np.where(branches, second + n_first, first), in arithmetic on bytes.
        return first + branches * (second + np.uint8(n_first) - first), n_first + n_second

    def reaching(self, tree: Tree, path: NodePath) -> np.ndarray:
        """Return the indices of the rows that reach the node at `path`."""
        inside = np.ones(len(self.X), bool)
        for branch in path:
            assert isinstance(tree, Split)
            inside &= self.branches(tree.test) == branch
            tree = tree.children[branch]
        return np.flatnonzero(inside)

    def statistics(self, tree: Tree) -> np.ndarray:
        """Return the statistics of the tree's leaves, of shape (leaves, `width`)."""
        leaf, n_leaves = self.leaf_positions(tree)
        statistics: np.ndarray = kernels.leaf_statistics(
            leaf, self.class_code, self.value, self.weight, n_leaves, self.width, self.regression
        )
        return statistics

    def labelled(self, tree: Tree) -> Tree:
        """Return the tree with its best prediction at each leaf."""
        statistics = self.statistics(tree)
        if self.regression:
            predictions = self._mean + self._std * statistics[:, 0] / (statistics[:, 1] + 1e-12)
        else:
            predictions, _ = kernels.best_labels(statistics, self._importance, self.class_weights)
        return refilled(tree, (Leaf(says=prediction) for prediction in predictions.tolist()))

    def purities(self, statistics: np.ndarray) -> np.ndarray:
        """Return each leaf's weighted Gini purity, or the sum of squares that its mean explains."""
        purities: np.ndarray
        if self.regression:
            purities = statistics[:, 0] ** 2 / (statistics[:, 1] + 1e-9)
        else:
            purities = statistics**2 @ self.class_weights / (statistics.sum(axis=1) + 1e-9)
        return purities

    def impurities(self, tree: Tree) -> np.ndarray:
        """Return each leaf's weighted Gini impurity, or its sum of squared errors."""
        statistics = self.statistics(tree)
        if self.regression:
            leaf, n_leaves = self.leaf_positions(tree)
            totals = np.bincount(leaf, self.value**2 / self.weight, n_leaves)
        else:
            totals = statistics @ self.class_weights
        impurities: np.ndarray = np.maximum(totals - self.purities(statistics), 0)
        return impurities

    def fitness(self, tree: Tree) -> float:
        """Return the tree's merit blended with a little purity, or a regressor's R squared."""
        statistics = self.statistics(tree)
        purity = float(self.purities(statistics).sum() / len(self.X))
        if self.regression:
            return purity
        merit: float = kernels.best_labels(statistics, self._importance, self.class_weights)[1]
        return (1 - _PURITY_WEIGHT) * merit + _PURITY_WEIGHT * purity


def _feature_edges(column: np.ndarray) -> np.ndarray:
    """Return a feature's bin edges: its distinct values if they are few, and else its quantiles.

    Where quantiles coincide, the spare edges are spread over the distinct values.
    """
    edges = np.unique(column[~np.isnan(column)])[1:]
    if len(edges) >= _BINS:
        quantiles = np.unique(quantile_edges(column[None], _BINS))
        spare = edges[np.linspace(0, len(edges) - 1, _BINS - 1 - len(quantiles)).astype(int)]
        edges = np.union1d(quantiles, spare)
    return np.r_[edges, np.full(_BINS - 1 - len(edges), ABOVE_ALL)]
