"""Orders a portfolio by the gain that each entry can bring in the time that a fit may take.

A portfolio's own order is that of gain per second on tables with one output. A booster grows a
tree for each class in every round, so with many classes and little time it stops long before it
is good. Its place then falls with the square of the share of its rounds that it can afford.
"""

from collections.abc import Sequence

from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.tree import Member

_USEFUL_ROUNDS = 150
_TREE_SECONDS, _COLUMN_SECONDS, _CELL_SECONDS = 1.2e-4, 4e-6, 5e-9
"""The time to grow one tree: a fixed part, a part for each column and one for each cell."""


def in_order_of_gain(
    portfolio: Sequence[Member], rows: int, columns: int, classes: int, seconds: float
) -> list[Member]:
    """Order the portfolio for fits of up to `seconds`. `classes` is 1 for a numeric target."""
    one_output = _USEFUL_ROUNDS * (
        _TREE_SECONDS + columns * (_COLUMN_SECONDS + rows * _CELL_SECONDS)
    )
    outputs = classes if classes > 2 else 1
    shortfall = max(1.0, outputs * one_output / max(seconds, one_output))

    def place(member: Member) -> float:
        learner = learner_of(member.classifier)
        is_booster = learner.stops_early and learner.size_counts_trees
        return (portfolio.index(member) + 1) * (shortfall**2 if is_booster else 1)

    return sorted(dict.fromkeys(portfolio), key=place)
