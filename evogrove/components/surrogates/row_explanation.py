"""Why one row gets its prediction."""

from dataclasses import dataclass
from typing import cast

from evogrove.components.surrogates.rules import Rule
from evogrove.components.tables.parsing.cells import category_text


@dataclass(frozen=True)
class RowExplanation:
    """The rule of a surrogate tree that one row falls under, and how far to trust it.

    Attributes
    ----------
    path : the rule's conditions, in words
    rule : the rule's number, from 1
    prediction : the tree's prediction
    support : the number of real training rows under the rule
    fidelity : the share of those on which the black box agrees; None for a regressor, or if there
        are no such rows
    error : the share on which it disagrees, or a regressor's RMSE on those rows
    black_box_prediction : the black box's prediction for the row; None if it cannot be asked
    agrees : whether both predict the same class, or numbers at most twice `error` apart; None if
        the black box cannot be asked
    """

    path: tuple[str, ...]
    rule: int
    prediction: object
    support: int
    fidelity: float | None
    error: float
    black_box_prediction: object
    agrees: bool | None


def explain_by_rule(rule: Rule, black_box_prediction: object, regression: bool) -> RowExplanation:
    """Explain a row by its rule. `black_box_prediction` is None if the model cannot be asked."""
    leaf = rule.leaf
    if black_box_prediction is None:
        agrees = None
    elif regression:
        residual = cast(float, black_box_prediction) - cast(float, rule.prediction)
        agrees = abs(residual) <= 2 * leaf.error
    else:
        agrees = category_text(black_box_prediction) == category_text(rule.prediction)
    return RowExplanation(
        path=rule.conditions,
        rule=rule.number,
        prediction=rule.prediction,
        support=leaf.rows,
        fidelity=1 - leaf.error if leaf.rows and not regression else None,
        error=leaf.error,
        black_box_prediction=black_box_prediction,
        agrees=agrees,
    )
