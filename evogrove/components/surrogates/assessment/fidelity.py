"""Fidelity: how well a tree's predictions match a model's, overall and for each class.

`y_model` and `y_tree` are the two sets of predictions, encoded by the same `Target`.
"""

from dataclasses import dataclass

import numpy as np

from evogrove.components.targets.confusion import class_f1, weighted_f1
from evogrove.components.targets.target import Classes, Target

FAITHFUL = 0.9
"""The least overall fidelity of a faithful tree."""
RELIABLE = 0.8
"""The least fidelity of a rule or a class that can be relied on."""
BALANCED_SHARE = 0.5
"""The weight of macro F1 in a tree's merit. Weighted F1 has the rest."""


@dataclass(frozen=True)
class Fidelity:
    """Three measures of fidelity. For numbers, all three are R squared.

    `overall` is weighted F1, `balanced` is macro F1, and `weakest` is the lowest recall or
    precision of any class.
    """

    overall: float
    balanced: float
    weakest: float

    @property
    def merit(self) -> float:
        """The blend of weighted and macro F1 by which trees are searched and ranked."""
        return (1 - BALANCED_SHARE) * self.overall + BALANCED_SHARE * self.balanced

    def beats(self, other: "Fidelity") -> bool:
        return self.overall > other.overall and self.balanced > other.balanced


def measure(
    target: Target, y_model: np.ndarray, y_tree: np.ndarray, weights: np.ndarray | None = None
) -> Fidelity:
    """Measure fidelity over the classes that the model or the tree predicts."""
    if not isinstance(target, Classes):
        r_squared = target.agreement(y_model, y_tree, weights)
        return Fidelity(r_squared, r_squared, r_squared)
    confusion = target.confusion(y_model, y_tree, weights)
    present = confusion.sum(axis=0) + confusion.sum(axis=1) > 0
    return Fidelity(
        weighted_f1(confusion),
        float(class_f1(confusion)[present].mean()),
        float(class_fidelities(confusion)[present].min()),
    )


def class_fidelities(confusion: np.ndarray) -> np.ndarray:
    """Return the lower of recall and precision for each class of a confusion matrix."""
    larger = np.maximum(confusion.sum(axis=0), confusion.sum(axis=1))
    fidelities: np.ndarray = confusion.diagonal() / np.maximum(larger, 1e-12)
    return fidelities


def of_majority(target: Target, y_model: np.ndarray, weights: np.ndarray | None = None) -> Fidelity:
    """Measure the fidelity of always predicting the commonest class, or the mean."""
    commonest = target.point_prediction(target.baseline(y_model, weights)[None])
    return measure(target, y_model, np.repeat(commonest, len(y_model)), weights)
