"""Finds leaves that predict a class only because the black box has memorised its training rows.

A forest repeats the rare label of each row that it was trained on, and may never predict it for a
new one. Synthetic rows show that: they get the class far less often than the real rows, and only if
they were made from a real row of that class.
"""

import numpy as np

from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.tree import Leaf, Tree, leaf_positions, leaves, refilled

_MIN_ROWS = 1000
_SUSPECT_RATIO = 1 / 3
"""A class is suspect if its synthetic share is below this part of its real share."""
_PURE = 0.9
_MIN_UNRELATED_SHARE = 0.03
"""A leaf of a suspect class must be pure, or get it for this share of rows made from others."""
_MIN_PARENTS = 8
"""In either case, its rows of that class must be made from so many real rows of the class."""


class Memorisation:
    """`parents` has the shape (synthetic rows, 2), and holds positions among the real rows."""

    def __init__(self, real: LabelledRows, synthetic: LabelledRows, parents: np.ndarray) -> None:
        self._rows, self._parents, self._parents_classes = synthetic, parents, real.y[parents]
        self.suspects: list[int] = []
        if real.target.labels is not None and len(synthetic.y) >= _MIN_ROWS:
            shares = real.target.baseline(synthetic.y, synthetic.weight)
            is_suspect = shares < _SUSPECT_RATIO * real.target.baseline(real.y)
            self.suspects = np.flatnonzero(is_suspect).tolist()

    def corrected(self, tree: Tree) -> Tree:
        """Give each leaf that rests on memorised rows the commonest of its other classes."""
        if not self.suspects:
            return tree
        positions = leaf_positions(tree, self._rows.X)
        return refilled(tree, (self._leaf(x, positions == n) for n, x in enumerate(leaves(tree))))

    def _leaf(self, leaf: Leaf, inside: np.ndarray) -> Leaf:
        if leaf.says not in self.suspects:
            return leaf
        rows = self._rows
        of_class = self._parents_classes == leaf.says
        unrelated = inside & ~of_class.any(axis=1)
        sources = self._parents[of_class & (inside & (rows.y == leaf.says))[:, None]]
        generalises = self._share(leaf, unrelated) >= _MIN_UNRELATED_SHARE
        is_pure = self._share(leaf, inside) >= _PURE
        if len(np.unique(sources)) >= _MIN_PARENTS and (generalises or is_pure):
            return leaf
        # The rows outside the leaf count a little, to decide for a leaf that has none.
        totals = np.bincount(rows.y, rows.weight * (inside + 1e-9), rows.target.width)
        totals[self.suspects] = 0
        return leaf._replace(says=int(totals.argmax()))

    def _share(self, leaf: Leaf, among: np.ndarray) -> float:
        weights = self._rows.weight[among]
        return float(weights @ (self._rows.y[among] == leaf.says) / max(weights.sum(), 1e-12))
