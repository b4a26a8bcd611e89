"""Compares the best white box with the best other model on held-out rows."""

from dataclasses import dataclass

import numpy as np

from evogrove.components.base.judge import Estimate, reaches
from evogrove.components.evaluation.scores import Scores
from evogrove.components.targets.measure_names import title_of


@dataclass(frozen=True)
class Verdict:
    """Whether the best white box is good enough to ship in place of the best other model.

    Attributes
    ----------
    white_score, other_score : float
        The two models' scores by the metric.
    loss : float
        What the white box gives up. With costs, it is the extra cost as a share of what the
        cheapest single answer for all rows costs.
    interval : tuple of two floats
        The paired 95% bootstrap interval of the loss.
    recommend_white : bool
        Whether the loss is within the tolerance.
    conclusive : bool
        Whether the whole interval lies on one side of the tolerance.
    sentence : str
        The verdict in words.
    costs : tuple of two floats or None
        The two models' mean costs of a row, if costs were given.
    headline : str
        The words that the sentence starts with, such as "Ship the white box:".
    """

    white_score: float
    other_score: float
    loss: float
    interval: tuple[float, float]
    recommend_white: bool
    conclusive: bool
    sentence: str
    costs: tuple[float, float] | None = None
    headline: str = ""


def compare(
    names: tuple[str, str],
    white: Scores,
    other: Scores,
    tolerance: float,
    interrupted: bool = False,
) -> Verdict:
    """Give the verdict. An `interrupted` search may have favoured a side, so it settles nothing."""
    scorer, rows = white.scorer, len(white.y)
    metric = scorer.selection_metric
    costs, unit, one_row = None, 1.0, 1 / rows
    if scorer.cost:
        costs = (white.value(metric), other.value(metric))
        constants = (np.full(rows, code) for code in range(scorer.target.width))
        unit = -max(metric(scorer.y, answers, None, scorer.weights) for answers in constants) or 1.0
        one_row *= scorer.cost.per_class.max() / unit
    loss, low, high = (value / unit for value in other.lead_over(white, metric))
    # Two models that happen to agree on a few rows leave the bootstrap no spread.
    low, high = min(low, loss - one_row), max(high, loss + one_row)
    outcome = reaches(Estimate(-loss, -high, -low), -tolerance)
    recommend_white, clear = loss <= tolerance, outcome != "unknown"

    change, rival = "gives up" if loss >= 0 else "gains", f"the best other model ({names[1]})"
    if costs:
        finding = (
            f"costs {costs[0]:.4g} a row against {costs[1]:.4g} for {rival}, and so {change} "
            f"{abs(loss):.3f} of the cost of one answer for all"
        )
    else:
        finding = f"{change} {abs(loss):.3f} in {title_of(metric.name)} against {rival}"
    if interrupted:
        headline, link = "No verdict, since the search was interrupted.", "So far the"
    elif not clear:
        headline, link = f"{rows:,} test rows are too few to tell which to ship.", "On them the"
    else:
        headline, link = f"Ship the {'white box' if recommend_white else 'other model'}:", "the"
    sentence = (
        f"{headline} {link} white box ({names[0]}) {finding}, "
        f"{'within' if recommend_white else 'more than'} the tolerance of {tolerance:g}."
    )
    if not clear:
        sentence += " Do not rely on that difference until more rows confirm it."
    return Verdict(
        white_score=white.value(scorer.metric),
        other_score=other.value(scorer.metric),
        loss=loss,
        interval=(float(low), float(high)),
        recommend_white=recommend_white,
        conclusive=clear and not interrupted,
        sentence=sentence,
        costs=costs,
        headline=headline,
    )
