"""The thesis's fitness function, cross-validated fidelity, computed on bitsets.

A set of rows is a Python integer with one bit for each row, so a split is an AND and a count is a
`bit_count`. A "tally" is an integer too. For each fold and class it packs two 32-bit counts: the
rows that are correctly predicted as that class, and above them all rows predicted as it. Adding
the tallies of two leaves thus adds all their counts at once.
"""

import operator
from collections.abc import Sequence

import numpy as np

from evogrove.components.surrogates.tree import Leaf, Test, Tree

_CACHE_BYTES = 64 * 2**20
_COUNT_BITS = 32
_COUNT_MASK = 2**_COUNT_BITS - 1


def _to_bitset(mask: np.ndarray) -> int:
    return int.from_bytes(np.packbits(mask).tobytes())


class FoldFidelity:
    """Scores a tree by its mean weighted F1 over folds.

    For each fold, a leaf predicts the majority class of its rows in the other folds, or the first
    class if it has none there.
    """

    def __init__(
        self, X: np.ndarray, y: np.ndarray, n_classes: int, folds: Sequence[np.ndarray]
    ) -> None:
        self._X = np.asfortranarray(X)
        self._n_classes = n_classes
        fold_masks = [np.isin(np.arange(len(y)), rows) for rows in folds]
        self._class_rows = [
            [_to_bitset(fold & (y == label)) for label in range(n_classes)] for fold in fold_masks
        ]
        self._supports = [[rows.bit_count() for rows in fold] for fold in self._class_rows]
        self._all_rows = _to_bitset(np.ones(len(y), bool))
        self._max_cached = max(256, _CACHE_BYTES // (len(y) // 4 + 500))
        self._branches: dict[Test, list[int]] = {}
        self._tallies: dict[int, int] = {}

    def __call__(self, tree: Tree) -> float:
        if len(self._branches) + len(self._tallies) > self._max_cached:
            self._branches.clear()
            self._tallies.clear()
        tally = self._tally(tree, self._all_rows)
        total = 0.0
        for supports in self._supports:
            weighted_f1 = 0.0
            for support in supports:
                if support:
                    correct = tally & _COUNT_MASK
                    predicted = (tally >> _COUNT_BITS) & _COUNT_MASK
                    weighted_f1 += 2 * support * correct / (support + predicted)
                tally >>= 2 * _COUNT_BITS
            total += weighted_f1 / sum(supports)
        return total / len(self._supports)

    def _tally(self, tree: Tree, rows: int) -> int:
        """Return the tally of a subtree that these rows reach."""
        if not rows:
            return 0
        if isinstance(tree, Leaf):
            tally = self._tallies.get(rows)
            if tally is None:
                tally = self._tallies[rows] = self._leaf_tally(rows)
            return tally
        sides = self._branches.get(tree.test)
        if sides is None:
            branches = tree.test.branches(self._X)
            sides = [_to_bitset(branches == branch) for branch in range(len(tree.children))]
            self._branches[tree.test] = sides
        tally = 0
        for child, side in zip(tree.children, sides, strict=True):
            tally += self._tally(child, rows & side)
        return tally

    def _leaf_tally(self, rows: int) -> int:
        counts = [[(rows & each).bit_count() for each in fold] for fold in self._class_rows]
        totals = list(map(sum, zip(*counts, strict=True)))
        tally = 0
        for fold, test_counts in enumerate(counts):
            train_counts = list(map(operator.sub, totals, test_counts))
            label = train_counts.index(max(train_counts))
            entry = test_counts[label] + (sum(test_counts) << _COUNT_BITS)
            tally += entry << (2 * _COUNT_BITS * (fold * self._n_classes + label))
        return tally
