"""The Pareto front of finished trees, and the choice of one."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from evogrove.components.base.errors import InputError
from evogrove.components.surrogates.assessment.fidelity import Fidelity
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import leaves

T = TypeVar("T")


@dataclass(frozen=True)
class FrontPoint:
    """`fidelity` is on validation rows ("thesis": cross-validated), and so helped to choose.

    So is `by_class`, which "thesis" does without.
    """

    model: Surrogate
    complexity: float
    fidelity: float
    by_class: Fidelity | None = None
    beats_majority: bool = True

    @property
    def merit(self) -> float:
        """What rises along a front: the mean of fidelity and balanced fidelity."""
        return self.by_class.merit if self.by_class else self.fidelity

    @property
    def leaves(self) -> int:
        return len(leaves(self.model.tree))

    def __repr__(self) -> str:
        return (
            f"FrontPoint(complexity={self.complexity}, leaves={self.leaves}, "
            f"fidelity={self.fidelity:.4f})"
        )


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


class Bars(NamedTuple):
    """The least fidelity that a gate will ask for, overall and of the weakest class."""

    overall: float | None = None
    weakest: float | None = None

    def raised(self, rows: int, rarest_rows: int) -> "Bars":
        """By two standard errors, given the real validation rows and those of the rarest class."""
        return Bars(
            *(
                bar and min(1.0, bar + 2 * math.sqrt(bar * (1 - bar) / max(count, 1)))
                for bar, count in zip(self, (rows, rarest_rows), strict=True)
            )
        )

    def cleared_by(self, point: FrontPoint) -> bool:
        weakest = point.by_class.weakest if point.by_class else 1.0
        return point.fidelity >= (self.overall or -math.inf) and weakest >= (self.weakest or 0)


def pick(
    front: Sequence[FrontPoint],
    max_complexity: float | None,
    tolerance: float = 0.0,
    bars: Bars = Bars(),  # noqa: B008
    validation_rows: tuple[int, int] = (1, 1),
) -> FrontPoint:
    """The smallest tree within `tolerance` of the best. With `bars`, the smallest that safely
    clears them, also when every class counts alike; if none does, the best."""
    allowed = [
        point for point in front if max_complexity is None or point.complexity <= max_complexity
    ]
    if not allowed:
        raise InputError(
            f"No tree has a complexity of {max_complexity} or less. Allow "
            f"{front[0].complexity} or more."
        )
    if bars == Bars():
        return next(point for point in allowed if point.merit >= allowed[-1].merit - tolerance)
    allowed = [point for point in allowed if point.beats_majority] or allowed
    safe = bars.raised(*validation_rows)
    for point in allowed:
        balanced = point.by_class.balanced if point.by_class else point.fidelity
        if safe.cleared_by(point) and balanced >= (safe.overall or -math.inf):
            return point
    return ([point for point in allowed if bars.cleared_by(point)] or allowed)[-1]
