"""The Pareto front of finished trees, and the choice of one."""

import math
from dataclasses import dataclass

import numpy as np

from evogrove.components.errors import InputError
from evogrove.components.metrics import confusion, weighted_f1
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import leaves


@dataclass(frozen=True)
class FrontPoint:
    """`fidelity` is on validation rows ("thesis": cross-validated), and so helped to choose."""

    model: Surrogate
    complexity: float
    fidelity: float

    @property
    def leaves(self) -> int:
        return len(leaves(self.model.tree))

    def __repr__(self) -> str:
        return (
            f"FrontPoint(complexity={self.complexity}, leaves={self.leaves}, "
            f"fidelity={self.fidelity:.4f})"
        )


def fidelity(wanted: np.ndarray, given: np.ndarray, regression: bool) -> float:
    """Weighted F1 between class codes, or R squared between numbers."""
    if not regression:
        return weighted_f1(confusion(wanted, given, int(max(wanted.max(), given.max())) + 1))
    error, spread = float(np.mean((wanted - given) ** 2)), float(wanted.var())
    return 1 - error / spread if spread > 1e-24 else float(error < 1e-24)


def undominated(points: list[FrontPoint]) -> list[FrontPoint]:
    kept: list[FrontPoint] = []
    for point in sorted(points, key=lambda point: (point.complexity, -point.fidelity)):
        if not kept or point.fidelity > kept[-1].fidelity:
            kept.append(point)
    return kept


def pick(
    front: list[FrontPoint],
    most_complexity: float | None,
    least_fidelity: float | None,
    tolerance: float,
    validation_rows: int,
) -> FrontPoint:
    """The smallest tree within `tolerance` of the best, or the smallest that clears
    `least_fidelity` by two standard errors; if none does, the best."""
    allowed = [
        point for point in front if most_complexity is None or point.complexity <= most_complexity
    ]
    if not allowed:
        raise InputError(
            f"No tree has a complexity of {most_complexity} or less. Allow "
            f"{front[0].complexity} or more."
        )
    bar = allowed[-1].fidelity - tolerance
    if least_fidelity is not None:
        bar = least_fidelity + 2 * math.sqrt(
            least_fidelity * (1 - least_fidelity) / validation_rows
        )
    return next((point for point in allowed if point.fidelity >= bar), allowed[-1])
