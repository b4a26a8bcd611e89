"""Encoded rows with a black box's answers, and a tree's leaves counted on them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evogrove.components.surrogates.tree import Leaf, Split, Tree, leaf_positions, leaves
from evogrove.components.target import Target


@dataclass(frozen=True)
class LabelledRows:
    """Rows not `real` are synthetic."""

    X: np.ndarray
    y: np.ndarray
    target: Target
    real: np.ndarray

    @property
    def strata(self) -> np.ndarray:
        return self.target.strata(self.y)

    def take(self, rows: np.ndarray) -> "LabelledRows":
        return LabelledRows(
            np.asfortranarray(self.X[rows]), self.y[rows], self.target, self.real[rows]
        )

    def joined(self, other: "LabelledRows") -> "LabelledRows":
        X = np.asfortranarray(np.vstack([self.X, other.X]))
        return LabelledRows(X, np.r_[self.y, other.y], self.target, np.r_[self.real, other.real])


def with_leaves(tree: Tree, *parts: LabelledRows) -> Tree:
    """Fill the leaves from the rows. A leaf that none reaches gets the mix of all rows."""
    count, target = len(leaves(tree)), parts[0].target
    leaf = np.concatenate([leaf_positions(tree, part.X) for part in parts])
    y = np.concatenate([part.y for part in parts])
    real = np.concatenate([part.real for part in parts])
    reached = np.bincount(leaf, minlength=count)
    rows = np.bincount(leaf[real], minlength=count)
    values = np.where(reached[:, None], target.summarise(leaf, y, count), target.baseline(y))
    misses = target.errors(y, target.best_guess(values)[leaf])
    errors = target.typical_error(
        np.bincount(leaf[real], misses[real], count) / np.maximum(rows, 1)
    )
    filled = (
        Leaf(tuple(v), n, e)
        for v, n, e in zip(values.tolist(), rows.tolist(), errors.tolist(), strict=True)
    )
    return _refilled(tree, filled)


def _refilled(tree: Tree, filled: Iterator[Leaf]) -> Tree:
    if isinstance(tree, Leaf):
        return next(filled)
    return Split(tree.test, tuple(_refilled(child, filled) for child in tree.children))


def predictions(tree: Tree, X: np.ndarray, target: Target) -> np.ndarray:
    guesses = target.best_guess(np.array([leaf.value for leaf in leaves(tree)]))
    predicted: np.ndarray = guesses[leaf_positions(tree, X)]
    return predicted
