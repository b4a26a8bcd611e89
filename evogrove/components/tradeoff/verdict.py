"""Compares the best white box with the best other model on held-out rows."""

from dataclasses import dataclass

import numpy as np

from evogrove.components.evaluation.held_out import Answers, HeldOut
from evogrove.components.targets.metrics import Cost


@dataclass(frozen=True)
class Verdict:
    """`loss` is what the white box gives up, with a paired 95% bootstrap `interval`.
    It is `conclusive` if the interval lies on one side of the tolerance.

    The scores are the metric's. With costs, `costs` are the two models' for a row, and the loss
    is their difference as a share of what the cheapest single answer for all rows costs.
    """

    white_score: float
    other_score: float
    loss: float
    interval: tuple[float, float]
    recommend_white: bool
    conclusive: bool
    sentence: str
    costs: tuple[float, float] | None = None


def compare(
    names: tuple[str, str],
    white: Answers,
    other: Answers,
    held_out: HeldOut,
    tolerance: float,
    interrupted: bool = False,
) -> Verdict:
    """An `interrupted` search may have favoured either side, so it settles nothing."""
    selection_metric, rows = held_out.selection_metric, len(held_out.y)
    of_white, of_other = held_out.score(white), held_out.score(other)
    costs, unit, one_row = None, 1.0, 1 / rows
    if isinstance(selection_metric, Cost):
        constants = (Answers(np.full(rows, code), None) for code in range(held_out.target.width))
        costs, unit = (abs(of_white), abs(of_other)), -max(map(held_out.score, constants)) or 1.0
        one_row *= selection_metric.per_class.max() / unit
    loss = (of_other - of_white) / unit
    low, high = np.array(held_out.lead(other, white)) / unit
    # Two models that happen to agree on a few rows leave the bootstrap no spread.
    low, high = min(low, loss - one_row), max(high, loss + one_row)
    recommend_white, clear = loss <= tolerance, not low <= tolerance < high
    change, rival = "gives up" if loss >= 0 else "gains", f"the best other model ({names[1]})"
    finding = (
        f"costs {costs[0]:.4g} a row against {costs[1]:.4g} for {rival}, and so {change} "
        f"{abs(loss):.3f} of the cost of one answer for all"
        if costs
        else f"{change} {abs(loss):.3f} {selection_metric.name} against {rival}"
    )
    advice = f"Ship the {'white box' if recommend_white else 'other model'}:"
    sentence = (
        f"{'No verdict, since the search was interrupted. So far' if interrupted else advice} the "
        f"white box ({names[0]}) {finding}, {'within' if recommend_white else 'more than'} the "
        f"tolerance of {tolerance:g}"
    )
    sentence += "." if clear else f", but {rows:,} test rows are too few to tell for sure."
    return Verdict(
        white_score=held_out.score(white, held_out.metric),
        other_score=held_out.score(other, held_out.metric),
        loss=loss,
        interval=(float(low), float(high)),
        recommend_white=recommend_white,
        conclusive=clear and not interrupted,
        sentence=sentence,
        costs=costs,
    )
