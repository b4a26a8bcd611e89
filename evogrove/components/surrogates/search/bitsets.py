"""The thesis's cross-validated fidelity, on sets of rows held as the bits of integers."""

from collections.abc import Sequence

import numpy as np

from evogrove.components.surrogates.tree import Leaf, Test, Tree

_REMEMBERED_BYTES = 64 * 2**20
_BITS = 32
_FIELD = 2**_BITS - 1


def to_bitset(inside: np.ndarray) -> int:
    return int.from_bytes(np.packbits(inside).tobytes())


class FoldFidelity:
    """Mean weighted F1 over folds, each predicted by leaves that the other folds label.

    A leaf that the other folds leave empty takes the first class.
    """

    def __init__(
        self, X: np.ndarray, y: np.ndarray, n_classes: int, folds: Sequence[np.ndarray]
    ) -> None:
        self._X, self._classes = np.asfortranarray(X), n_classes
        in_fold = [np.isin(np.arange(len(y)), rows) for rows in folds]
        self._cells = [
            [to_bitset(fold & (y == label)) for label in range(n_classes)] for fold in in_fold
        ]
        self._support = [[cell.bit_count() for cell in fold] for fold in self._cells]
        self._all_rows = to_bitset(np.ones(len(y), bool))
        self._room = max(256, _REMEMBERED_BYTES // (len(y) // 4 + 500))
        self._branches: dict[Test, list[int]] = {}
        self._tallies: dict[int, int] = {}

    def __call__(self, tree: Tree) -> float:
        if len(self._branches) + len(self._tallies) > self._room:
            self._branches.clear()
            self._tallies.clear()
        tally, total = self._tally(tree, self._all_rows), 0.0
        for support in self._support:
            weighted = 0.0
            for actual in support:
                if actual:
                    weighted += 2 * actual * (tally & _FIELD) / (actual + (tally >> _BITS & _FIELD))
                tally >>= 2 * _BITS
            total += weighted / sum(support)
        return total / len(self._support)

    def _tally(self, tree: Tree, rows: int) -> int:
        """Per fold and class, the rows predicted rightly and in all, packed into one integer so
        that leaves add up in a single operation."""
        if not rows:
            return 0
        if isinstance(tree, Leaf):
            if (tally := self._tallies.get(rows)) is None:
                tally = self._tallies[rows] = self._leaf_tally(rows)
            return tally
        if (sides := self._branches.get(tree.test)) is None:
            taken = tree.test.branches(self._X)
            sides = self._branches[tree.test] = [
                to_bitset(taken == branch) for branch in range(len(tree.children))
            ]
        return sum(
            [
                self._tally(child, rows & side)
                for child, side in zip(tree.children, sides, strict=True)
            ]
        )

    def _leaf_tally(self, rows: int) -> int:
        counts = [[(rows & cell).bit_count() for cell in fold] for fold in self._cells]
        totals, tally = list(map(sum, zip(*counts, strict=True))), 0
        for fold, own in enumerate(counts):
            others = list(map(int.__sub__, totals, own))
            label = others.index(max(others))
            tally += (own[label] + (sum(own) << _BITS)) << (
                2 * _BITS * (fold * self._classes + label)
            )
        return tally
