"""Encoded rows with a black box's answers, and a tree's leaves counted on them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from evogrove.components.surrogates.tree import Leaf, Tree, leaf_positions, leaves, refilled
from evogrove.components.targets.target import Target


@dataclass(frozen=True)
class LabelledRows:
    """Rows not `real` are synthetic. `weight` undoes sampling that favoured some; by default 1."""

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

    def with_real_share(self, least: float) -> "LabelledRows":
        """Synthetic rows made lighter, if need be, so that real ones hold `least` of the weight."""
        real, synthetic = self.weight[self.real].sum(), self.weight[~self.real].sum()
        if not real or real >= least * (real + synthetic):
            return self
        factor = real * (1 - least) / (least * synthetic)
        return replace(self, weight=self.weight * np.where(self.real, 1, factor))


def with_leaves(tree: Tree, rows: LabelledRows) -> Tree:
    """Count the rows in each leaf; what a leaf `says` stays. One that no row reaches gets the mix
    of all rows."""
    found, target = leaves(tree), rows.target
    leaf = leaf_positions(tree, rows.X)
    reached = np.bincount(leaf, minlength=len(found))
    values = np.where(
        reached[:, None], target.summarise(leaf, rows.y, len(found)), target.baseline(rows.y)
    )
    counted = [
        Leaf(tuple(value), count, says=old.says)
        for value, count, old in zip(values.tolist(), reached.tolist(), found, strict=True)
    ]
    misses = target.errors(rows.y, guesses(counted, target)[leaf])
    errors = target.typical_error(np.bincount(leaf, misses, len(found)) / np.maximum(reached, 1))
    return refilled(
        tree, (new._replace(error=e) for new, e in zip(counted, errors.tolist(), strict=True))
    )


def guesses(found: Iterable[Leaf], target: Target) -> np.ndarray:
    """The `y` of each leaf."""
    return np.array(
        [
            target.point_prediction(np.array([leaf.value]))[0] if leaf.says is None else leaf.says
            for leaf in found
        ]
    )


def predictions(tree: Tree, X: np.ndarray, target: Target) -> np.ndarray:
    predicted: np.ndarray = guesses(leaves(tree), target)[leaf_positions(tree, X)]
    return predicted
