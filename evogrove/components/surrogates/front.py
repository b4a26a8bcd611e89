"""The Pareto front of finished trees, and the choice of one."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from evogrove.components.errors import InputError
from evogrove.components.surrogates.labelled_rows import LabelledRows, predictions
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import Tree, leaves

T = TypeVar("T")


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


def fidelity_on(rows: LabelledRows, tree: Tree) -> float:
    return rows.target.agreement(rows.y, predictions(tree, rows.X, rows.target))


def non_dominated(items: Iterable[T], objectives: Callable[[T], tuple[float, float]]) -> list[T]:
    """Simplest first. `objectives` gives an item's complexity and its fidelity."""
    front: list[T] = []
    best = -math.inf
    scored = [(*objectives(item), item) for item in items]
    for _, score, item in sorted(scored, key=lambda entry: (entry[0], -entry[1])):
        if not front or score > best:
            front.append(item)
            best = score
    return front


def pick(
    front: list[FrontPoint],
    max_complexity: float | None,
    min_fidelity: float | None,
    tolerance: float,
    validation_rows: int,
) -> FrontPoint:
    """The smallest tree within `tolerance` of the best, or the smallest that clears
    `min_fidelity` by two standard errors; if none does, the best."""
    allowed = [
        point for point in front if max_complexity is None or point.complexity <= max_complexity
    ]
    if not allowed:
        raise InputError(
            f"No tree has a complexity of {max_complexity} or less. Allow "
            f"{front[0].complexity} or more."
        )
    bar = allowed[-1].fidelity - tolerance
    if min_fidelity is not None:
        bar = min_fidelity + 2 * math.sqrt(min_fidelity * (1 - min_fidelity) / validation_rows)
    return next((point for point in allowed if point.fidelity >= bar), allowed[-1])
