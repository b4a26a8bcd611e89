"""The rows that a local search fits, binned once, with each test's branches remembered."""

from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache

from evogrove.components.metrics import weighted_f1
from evogrove.components.surrogates.search import kernels
from evogrove.components.surrogates.tree import ABOVE_ALL, Leaf, NodePath, Split, Test, Tree
from evogrove.components.tables.schema import OTHER
from evogrove.components.target import Numbers, Target

BINS = 64
_REMEMBERED_BYTES = 64 * 2**20
_PURITY_BONUS = 0.02


def quantile_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """`bins - 1` rising edges for each row of `values`. Where values repeat, so do edges."""
    ordered = np.sort(values[:, :: max(1, values.shape[1] // (bins * 8))], axis=1)
    known = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    positions = (np.arange(1, bins) * known // bins).clip(0, ordered.shape[1] - 1)
    edges: np.ndarray = np.take_along_axis(ordered, positions, axis=1)
    return np.nan_to_num(edges, nan=ABOVE_ALL, posinf=ABOVE_ALL, neginf=-ABOVE_ALL)


class SearchRows:
    """Rows must come in random order, so that the first rows at a node are a fair sample of it."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        target: Target,
        category_counts: np.ndarray,
        costs: Sequence[float],
    ) -> None:
        self.X = np.asfortranarray(X, dtype=float)
        self.category_counts = category_counts
        self.costs = list(costs)
        self.regression = isinstance(target, Numbers)
        self.width = 2 if self.regression else target.width
        self.channel = np.zeros(len(y), np.int32) if self.regression else y.astype(np.int32)
        self.value = (y - y.mean()) / (y.std() or 1) if self.regression else np.ones(len(y))
        self.edges = np.array([_feature_edges(column) for column in self.X.T])
        self.bins = kernels.to_bins(np.ascontiguousarray(self.X.T), self.edges)
        for feature in np.flatnonzero(category_counts):
            self.bins[feature] = np.nan_to_num(self.X[:, feature] - OTHER, nan=kernels.MISSING_BIN)
        self.bin_counts = np.where(category_counts > 0, category_counts + 1, BINS)
        self._everything = np.zeros(len(y), np.uint8)
        self._branches: LRUCache[Test, np.ndarray] = LRUCache(max(64, _REMEMBERED_BYTES // len(y)))

    def branches(self, test: Test) -> np.ndarray:
        if (known := self._branches.get(test)) is None:
            known = self._branches[test] = test.branches(self.X)
        return known

    def leaf_positions(self, tree: Tree) -> tuple[np.ndarray, int]:
        """Each row's leaf, and the number of leaves (at most 256)."""
        if isinstance(tree, Leaf):
            return self._everything, 1
        (first, before), (second, after) = map(self.leaf_positions, tree.children)
        if before == after == 1:
            return self.branches(tree.test), 2
        return first + self.branches(tree.test) * (
            second + np.uint8(before) - first
        ), before + after

    def reaching(self, tree: Tree, path: NodePath) -> np.ndarray:
        inside = np.ones(len(self.X), bool)
        for branch in path:
            assert isinstance(tree, Split)
            inside &= self.branches(tree.test) == branch
            tree = tree.children[branch]
        return np.flatnonzero(inside)

    def statistics(self, tree: Tree) -> np.ndarray:
        leaf, count = self.leaf_positions(tree)
        result: np.ndarray = kernels.leaf_statistics(
            leaf, self.channel, self.value, count, self.width, self.regression
        )
        return result

    def leaf_errors(self, tree: Tree) -> np.ndarray:
        if self.regression:
            leaf, count = self.leaf_positions(tree)
            totals, rows = self.statistics(tree).T
            errors = np.bincount(leaf, self.value**2, count) - totals**2 / np.maximum(rows, 1)
        else:
            counts = self.statistics(tree)
            errors = counts.sum(axis=1) - counts.max(axis=1)
        return np.maximum(errors, 0)

    def fitness(self, tree: Tree) -> float:
        """Weighted F1, nudged by purity to give plateaus a slope; for a regressor R squared."""
        counts = self.statistics(tree)
        if self.regression:
            return float((counts[:, 0] ** 2 / np.maximum(counts[:, 1], 1)).sum() / len(self.X))
        purity = ((counts**2).sum(axis=1) / np.maximum(counts.sum(axis=1), 1)).sum() / len(self.X)
        table = counts.T @ np.eye(self.width)[counts.argmax(axis=1)]
        return float((1 - _PURITY_BONUS) * weighted_f1(table) + _PURITY_BONUS * purity)


def _feature_edges(column: np.ndarray) -> np.ndarray:
    """Quantiles, with the edges that repeated values would waste spread over the other values."""
    distinct = np.unique(column[~np.isnan(column)])[1:]
    if len(distinct) >= BINS:
        quantiles = np.unique(quantile_edges(column[None], BINS))
        spread = distinct[np.linspace(0, len(distinct) - 1, BINS - 1 - len(quantiles)).astype(int)]
        distinct = np.union1d(quantiles, spread)
    return np.r_[distinct, np.full(BINS - 1 - len(distinct), ABOVE_ALL)]
