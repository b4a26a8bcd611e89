"""The Pareto front of finished trees, and the choice of one."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from evogrove.components.base.errors import InputError
from evogrove.components.surrogates.assessment.fidelity import FAITHFUL, RELIABLE, Fidelity
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import leaves

T = TypeVar("T")
_SIZE_PRICE, _RARE_FEATURE_PRICE = 0.0063, 0.038
"""The merit that a unit of complexity must bring, and a feature that no other tree uses.

Both are multiplied by the root of the best tree's error, with which the noise in merit grows.
"""
_NEAR_BEST, _MAX_FIDELITY_LOST = 0.0075, 0.004
"""The smallest tree near the best merit is the yardstick. A pick loses little fidelity to it."""


@dataclass(frozen=True)
class FrontPoint:
    """One tree of a Pareto front, with its scores on the validation rows.

    The scores helped to choose the tree, so they are optimistic. With the "thesis" preset they are
    cross-validated.

    Attributes
    ----------
    model, complexity, leaves : the tree, its complexity and its number of leaves
    fidelity : weighted F1, or R squared
    by_class : that with macro F1 and the weakest class's fidelity; None with the "thesis" preset
    beats_majority : whether the tree does better than a constant prediction
    pooled : its fidelity on the searched rows and the validation rows together, if those are
        too many for a small tree to overfit
    """

    model: Surrogate
    complexity: float
    fidelity: float
    by_class: Fidelity | None = None
    beats_majority: bool = True
    pooled: Fidelity | None = None

    @property
    def merit(self) -> float:
        """The score that ranks a front: the mean of fidelity and balanced fidelity, if known."""
        return self.pooled.merit if self.pooled else self.validation_merit

    @property
    def validation_merit(self) -> float:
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
    """Return the Pareto front, simplest first. `objectives` gives (complexity, fidelity)."""
    front: list[T] = []
    best = -math.inf
    scored = [(*objectives(item), item) for item in items]
    for _, score, item in sorted(scored, key=lambda entry: (entry[0], -entry[1])):
        if not front or score > best:
            front.append(item)
            best = score
    return front


class Bars(NamedTuple):
    """The least fidelity that a tree should have: overall, and for its weakest class."""

    overall: float | None = None
    weakest: float | None = None

    def with_margin(self, rows: int, rarest_rows: int) -> "Bars":
        """Raise both by two standard errors, given the rows in all and of the rarest class."""
        return Bars(_with_margin(self.overall, rows), _with_margin(self.weakest, rarest_rows))

    def met_by(self, point: FrontPoint) -> bool:
        weakest = point.by_class.weakest if point.by_class else 1.0
        return point.fidelity >= (self.overall or -math.inf) and weakest >= (self.weakest or 0)


VERDICT_BARS = Bars(FAITHFUL, RELIABLE)


def _with_margin(minimum: float | None, rows: int) -> float | None:
    if minimum is None:
        return None
    standard_error = math.sqrt(minimum * (1 - minimum) / max(rows, 1))
    return min(1.0, minimum + 2 * standard_error)


def pick(
    front: Sequence[FrontPoint],
    max_complexity: float | None,
    tolerance: float = 0.0,
    bars: Bars = Bars(),  # noqa: B008
    validation_rows: tuple[int, int] = (1, 1),
) -> FrontPoint:
    """Choose the smallest tree of a front whose merit is within `tolerance` of the best.

    If `bars` sets a minimum, choose instead the smallest tree that meets it with a margin, also in
    balanced fidelity. Failing that, choose the best tree that meets it at all, or else the best.
    """
    allowed = _allowed(front, max_complexity)
    if bars == Bars():
        best = max(point.merit for point in allowed)
        return next(point for point in allowed if point.merit >= best - tolerance)
    allowed = [point for point in allowed if point.beats_majority] or allowed
    safe = bars.with_margin(*validation_rows)
    for point in allowed:
        balanced = point.by_class.balanced if point.by_class else point.fidelity
        if safe.met_by(point) and balanced >= (safe.overall or -math.inf):
            return point
    passing = [point for point in allowed if bars.met_by(point)]
    return passing[-1] if passing else allowed[-1]


def steady_pick(
    front: Sequence[FrontPoint],
    max_complexity: float | None,
    strictness: float,
    validation_rows: tuple[int, int],
) -> FrontPoint:
    """Choose a tree that another seed would likely choose too: small, and of features that recur.

    `strictness` scales the prices on both. If that tree falls short of the verdict's bars, a
    larger one that clears them is taken: safely if there is one, and else barely.
    """
    allowed = _allowed(front, max_complexity)
    uses = Counter(feature for point in front for feature in point.model.used_features)
    noise = strictness * math.sqrt(max(1 - max(point.merit for point in allowed), 0))

    def worth(point: FrontPoint) -> float:
        rarity = sum(1 - uses[feature] / len(front) for feature in point.model.used_features)
        return point.merit - noise * (_SIZE_PRICE * point.complexity + _RARE_FEATURE_PRICE * rarity)

    def overall(point: FrontPoint) -> float:
        return point.pooled.overall if point.pooled else point.fidelity

    least = overall(pick(allowed, None, strictness * _NEAR_BEST)) - strictness * _MAX_FIDELITY_LOST
    chosen = max((point for point in allowed if overall(point) >= least), key=worth)
    if VERDICT_BARS.met_by(chosen):
        return chosen
    larger = [point for point in allowed if point.complexity > chosen.complexity]
    for bars in (VERDICT_BARS.with_margin(*validation_rows), VERDICT_BARS):
        if passing := [point for point in larger if bars.met_by(point)]:
            return max(passing, key=worth)
    return chosen


def _allowed(front: Sequence[FrontPoint], max_complexity: float | None) -> list[FrontPoint]:
    allowed = [
        point for point in front if max_complexity is None or point.complexity <= max_complexity
    ]
    if not allowed:
        raise InputError(
            f"No tree has a complexity of {max_complexity} or less. Allow "
            f"{front[0].complexity} or more."
        )
    return allowed
