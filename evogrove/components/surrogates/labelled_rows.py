"""Encoded rows labelled by a black box, and the statistics of a tree's leaves on them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from evogrove.components.surrogates.tree import Leaf, Tree, leaf_positions, leaves, refilled
from evogrove.components.targets.target import Target


@dataclass(frozen=True)
class LabelledRows:
    """Encoded rows `X` with the black box's encoded predictions `y`.

    `real` is false for synthetic rows. `weight` corrects for sampling that favoured some rows, and
    is 1 by default.
    """

    X: np.ndarray
    y: np.ndarray
    target: Target
    real: np.ndarray
    weight: np.ndarray = field(default_factory=lambda: np.ones(1))

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", np.resize(self.weight, len(self.y)))

    @property
    def strata(self) -> np.ndarray:
        return self.target.strata(self.y)

    def take(self, rows: np.ndarray) -> "LabelledRows":
        X = np.asfortranarray(self.X[rows])
        return LabelledRows(X, self.y[rows], self.target, self.real[rows], self.weight[rows])

    def joined(self, other: "LabelledRows") -> "LabelledRows":
        return LabelledRows(
            np.asfortranarray(np.vstack([self.X, other.X])),
            np.r_[self.y, other.y],
            self.target,
            np.r_[self.real, other.real],
            np.r_[self.weight, other.weight],
        )

    def with_real_share(self, min_share: float) -> "LabelledRows":
        """Scale down the synthetic rows' weights until real rows hold `min_share` of the total."""
        real = self.weight[self.real].sum()
        synthetic = self.weight[~self.real].sum()
        if not real or real >= min_share * (real + synthetic):
            return self
        factor = real * (1 - min_share) / (min_share * synthetic)
        return replace(self, weight=self.weight * np.where(self.real, 1, factor))


def with_leaf_statistics(tree: Tree, rows: LabelledRows) -> Tree:
    """Return the tree with each leaf's `value`, `rows` and `error` computed from `rows`.

    A leaf keeps its `says`. One that no row reaches gets the class shares or mean of all rows.
    """
    target = rows.target
    old_leaves = leaves(tree)
    n_leaves = len(old_leaves)
    positions = leaf_positions(tree, rows.X)
    sizes = np.bincount(positions, minlength=n_leaves)
    values = np.where(
        sizes[:, None], target.summarise(positions, rows.y, n_leaves), target.baseline(rows.y)
    )
    counted = [
        Leaf(tuple(value), size, says=old.says)
        for value, size, old in zip(values.tolist(), sizes.tolist(), old_leaves, strict=True)
    ]
    row_errors = target.errors(rows.y, guesses(counted, target)[positions])
    mean_errors = np.bincount(positions, row_errors, n_leaves) / np.maximum(sizes, 1)
    errors = target.typical_error(mean_errors).tolist()
    return refilled(tree, (leaf._replace(error=e) for leaf, e in zip(counted, errors, strict=True)))


def guesses(tree_leaves: Iterable[Leaf], target: Target) -> np.ndarray:
    """Return each leaf's prediction, encoded as in `y`."""
    return np.array(
        [
            target.point_prediction(np.array([leaf.value]))[0] if leaf.says is None else leaf.says
            for leaf in tree_leaves
        ]
    )


def predict_encoded(tree: Tree, X: np.ndarray, target: Target) -> np.ndarray:
    """Return the tree's prediction for each encoded row, encoded as in `y`."""
    predictions: np.ndarray = guesses(leaves(tree), target)[leaf_positions(tree, X)]
    return predictions
