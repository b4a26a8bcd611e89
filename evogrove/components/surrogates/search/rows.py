"""The rows that a local search fits, binned once, with each test's branches remembered."""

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
        self, rows: LabelledRows, category_counts: np.ndarray, costs: Sequence[float]
    ) -> None:
        y = rows.y
        self.X = np.asfortranarray(rows.X, dtype=float)
        self.category_counts = category_counts
        self.costs = list(costs)
        self.weight = rows.weight / rows.weight.mean()
        self.regression = isinstance(rows.target, Numbers)
        self.channel = rows.strata.astype(np.int32)
        if self.regression:
            self._mean = np.average(y, weights=self.weight)
            self._spread = np.sqrt(np.average((y - self._mean) ** 2, weights=self.weight)) or 1
            self.value, self.stakes = self.weight * (y - self._mean) / self._spread, np.ones(2)
        else:
            shares = rows.target.baseline(y, self.weight)
            alike = (shares > 0) / np.count_nonzero(shares)
            self._importance = (1 - BALANCED_SHARE) * shares + BALANCED_SHARE * alike
            self.value, self.stakes = self.weight, self._importance / np.maximum(shares, 1e-12)
        self.width = len(self.stakes)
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
            leaf, self.channel, self.value, self.weight, count, self.width, self.regression
        )
        return result

    def labels(self, counts: np.ndarray) -> tuple[np.ndarray, float]:
        """The best class for each leaf, and the tree's merit with them."""
        found: tuple[np.ndarray, float] = kernels.best_labels(counts, self._importance, self.stakes)
        return found

    def labelled(self, tree: Tree) -> Tree:
        """The tree with what each leaf says."""
        counts = self.statistics(tree)
        if self.regression:
            said = self._mean + self._spread * counts[:, 0] / (counts[:, 1] + 1e-12)
        else:
            said = self.labels(counts)[0]
        return refilled(tree, (Leaf(says=answer) for answer in said.tolist()))

    def purities(self, counts: np.ndarray) -> np.ndarray:
        """Per leaf, the weight that its mean or its mix of classes accounts for."""
        purities: np.ndarray = (
            counts[:, 0] ** 2 / (counts[:, 1] + 1e-9)
            if self.regression
            else counts**2 @ self.stakes / (counts.sum(axis=1) + 1e-9)
        )
        return purities

    def leaf_errors(self, tree: Tree) -> np.ndarray:
        counts = self.statistics(tree)
        if self.regression:
            leaf, count = self.leaf_positions(tree)
            whole = np.bincount(leaf, self.value**2 / self.weight, count)
        else:
            whole = counts @ self.stakes
        errors: np.ndarray = np.maximum(whole - self.purities(counts), 0)
        return errors

    def fitness(self, tree: Tree) -> float:
        """Merit, nudged by purity to give plateaus a slope; for a regressor R squared."""
        counts = self.statistics(tree)
        purity = float(self.purities(counts).sum() / len(self.X))
        if self.regression:
            return purity
        return (1 - _PURITY_BONUS) * self.labels(counts)[1] + _PURITY_BONUS * purity


def _feature_edges(column: np.ndarray) -> np.ndarray:
    """Quantiles, with the edges that repeated values would waste spread over the other values."""
    distinct = np.unique(column[~np.isnan(column)])[1:]
    if len(distinct) >= BINS:
        quantiles = np.unique(quantile_edges(column[None], BINS))
        spread = distinct[np.linspace(0, len(distinct) - 1, BINS - 1 - len(quantiles)).astype(int)]
        distinct = np.union1d(quantiles, spread)
    return np.r_[distinct, np.full(BINS - 1 - len(distinct), ABOVE_ALL)]
