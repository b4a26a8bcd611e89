"""How well one set of answers matches a model's, overall and for each class."""

from dataclasses import dataclass

import numpy as np

from evogrove.components.targets.metrics import class_f1, weighted_f1
from evogrove.components.targets.target import Classes, Target

BALANCED_SHARE = 0.5
"""The part of a tree's merit that counts every class alike; the rest counts every row alike."""


@dataclass(frozen=True)
class Fidelity:
    """`overall` is weighted F1, `balanced` macro F1, and `weakest` the lowest recall or precision
    of any class. For numbers, all three are R squared."""

    overall: float
    balanced: float
    weakest: float

    @property
    def merit(self) -> float:
        """What the search and the pick go by."""
        return (1 - BALANCED_SHARE) * self.overall + BALANCED_SHARE * self.balanced

    def beats(self, other: "Fidelity") -> bool:
        return self.overall > other.overall and self.balanced > other.balanced


def measure(
    target: Target, wanted: np.ndarray, given: np.ndarray, weights: np.ndarray | None = None
) -> Fidelity:
    """A class counts if either side names it."""
    if not isinstance(target, Classes):
        return Fidelity(*[target.agreement(wanted, given, weights)] * 3)
    table = target.confusion(wanted, given, weights)
    named = table.sum(axis=0) + table.sum(axis=1) > 0
    return Fidelity(
        weighted_f1(table),
        float(class_f1(table)[named].mean()),
        float(class_fidelities(table)[named].min()),
    )


def class_fidelities(table: np.ndarray) -> np.ndarray:
    """Per class of a confusion table, the lower of recall and precision."""
    larger = np.maximum(table.sum(axis=0), table.sum(axis=1))
    shares: np.ndarray = table.diagonal() / np.maximum(larger, 1e-12)
    return shares


def of_majority(target: Target, wanted: np.ndarray, weights: np.ndarray | None = None) -> Fidelity:
    """Of always giving the commonest answer, or the mean."""
    commonest = target.point_prediction(target.baseline(wanted, weights)[None])
    return measure(target, wanted, np.repeat(commonest, len(wanted)), weights)
