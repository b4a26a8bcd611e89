"""Encoded rows with a black box's answers, and a tree's leaves counted on them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evogrove.components.metrics import class_counts
from evogrove.components.surrogates.tree import Leaf, Split, Tree, leaf_positions, leaves


@dataclass(frozen=True)
class LabelledRows:
    """`y` holds class codes, or numbers if `n_classes` is 0. Rows not `real` are synthetic."""

    X: np.ndarray
    y: np.ndarray
    n_classes: int
    real: np.ndarray

    def take(self, rows: np.ndarray) -> "LabelledRows":
        return LabelledRows(
            np.asfortranarray(self.X[rows]), self.y[rows], self.n_classes, self.real[rows]
        )

    def joined(self, other: "LabelledRows") -> "LabelledRows":
        X = np.asfortranarray(np.vstack([self.X, other.X]))
        return LabelledRows(X, np.r_[self.y, other.y], self.n_classes, np.r_[self.real, other.real])


def with_leaves(tree: Tree, *parts: LabelledRows) -> Tree:
    """Fill the leaves from the rows. A leaf that none reaches gets the mix of all rows."""
    count, classes = len(leaves(tree)), parts[0].n_classes
    leaf = np.concatenate([leaf_positions(tree, part.X) for part in parts])
    y = np.concatenate([part.y for part in parts])
    real = np.concatenate([part.real for part in parts])
    reached = np.bincount(leaf, minlength=count)
    rows = np.bincount(leaf[real], minlength=count)
    if classes:
        values = class_counts(leaf, y, count, classes).astype(float)
        values[reached == 0] = values.sum(axis=0) / len(y)
        misses = values.argmax(axis=1)[leaf] != y
    else:
        means = np.bincount(leaf, y, count) / np.maximum(reached, 1)
        values = np.where(reached, means, y.mean())[:, None]
        misses = (values[leaf, 0] - y) ** 2
    errors = np.bincount(leaf[real], misses[real], count) / np.maximum(rows, 1)
    errors = errors if classes else np.sqrt(errors)
    filled = (
        Leaf(tuple(v), n, e)
        for v, n, e in zip(values.tolist(), rows.tolist(), errors.tolist(), strict=True)
    )
    return _refilled(tree, filled)


def _refilled(tree: Tree, filled: Iterator[Leaf]) -> Tree:
    if isinstance(tree, Leaf):
        return next(filled)
    return Split(tree.test, tuple(_refilled(child, filled) for child in tree.children))


def predictions(tree: Tree, X: np.ndarray, n_classes: int) -> np.ndarray:
    values = np.array([leaf.value for leaf in leaves(tree)])
    predicted: np.ndarray = (values.argmax(axis=1) if n_classes else values[:, 0])[
        leaf_positions(tree, X)
    ]
    return predicted
