"""Why one row gets its prediction."""

from dataclasses import dataclass
from typing import Any

from evogrove.components.surrogates.rules import Rule
from evogrove.components.tables.parsing.cells import category_text


@dataclass(frozen=True)
class RowExplanation:
    """`support` is the number of real training rows in the leaf, and `fidelity` the share of them
    on which the black box agrees. For a regressor, `error` is their RMSE, and it `agrees` if its
    answer is within two of those. What cannot be known is None."""

    path: tuple[str, ...]
    rule: int
    prediction: Any
    support: int
    fidelity: float | None
    error: float
    black_box_prediction: Any
    agrees: bool | None


def explain_by_rule(rule: Rule, answer: Any, regression: bool) -> RowExplanation:
    """`answer` is the black box's for the row, or None if it cannot be asked."""
    leaf = rule.leaf
    if answer is None:
        agrees = None
    elif regression:
        agrees = abs(answer - rule.prediction) <= 2 * leaf.error
    else:
        agrees = category_text(answer) == category_text(rule.prediction)
    return RowExplanation(
        path=rule.conditions,
        rule=rule.number,
        prediction=rule.prediction,
        support=leaf.rows,
        fidelity=1 - leaf.error if leaf.rows and not regression else None,
        error=leaf.error,
        black_box_prediction=answer,
        agrees=agrees,
    )
