"""Writes an expression in words, such as "Mortgage ÷ Value"."""

from collections.abc import Sequence

from evogrove.components.base.number_text import number_text
from evogrove.components.tables.expressions import (
    Arithmetic,
    Cycle,
    Expression,
    Gaps,
    GroupStatistic,
    Indicator,
    Same,
    Value,
    WeightedSum,
)
from evogrove.components.tables.schema import Schema

_SIGNS = {"+": "+", "-": "−", "*": "×", "/": "÷"}
_PRECEDENCE = {"+": 0, "-": 0, "*": 1, "/": 1}


def expression_text(expression: Expression, schema: Schema, classes: Sequence[str] = ()) -> str:
    """Write an expression in the columns' names. `classes` names those of the target."""
    features = schema.features
    match expression:
        case Value(feature):
            return features[feature].name
        case Indicator(feature, code):
            return f"[{features[feature].name} is {features[feature].categories[code]}]"
        case Same(left, right, _):
            return f"[{features[left].name} = {features[right].name}]"
        case WeightedSum(weights, terms):
            text = ""
            for weight, term in zip(weights, terms, strict=True):
                factor = "" if abs(weight) == 1 else f"{number_text(abs(weight))} × "
                text += f" {sign_text(weight)} {factor}{expression_text(term, schema)}"
            return text.removeprefix(" + ").strip()
        case Arithmetic(operator, left_side, right_side):
            a = _operand_text(left_side, operator, True, schema, classes)
            b = _operand_text(right_side, operator, False, schema, classes)
            return f"{a} {_SIGNS[operator]} {b}"
        case GroupStatistic(statistic, keys, of):
            groups = " and ".join(features[key].name for key in keys)
            if statistic == "count":
                return f"[number of rows with the same {groups}]"
            if statistic == "mean":
                return f"[mean {features[of].name} by {groups}]"
            return f"[{f'rate of {classes[of]}' if classes else 'mean target'} by {groups}]"
        case Cycle(feature, days):
            return f"[{features[feature].name} in a cycle of {days:g} days]"
        case Gaps(counted):
            return f"[number of missing cells in {len(counted)} columns]"


def _operand_text(
    operand: Expression, operator: str, on_left: bool, schema: Schema, classes: Sequence[str]
) -> str:
    """Write an operand of `operator`, in brackets if precedence needs them."""
    text = expression_text(operand, schema, classes)
    if not isinstance(operand, Arithmetic):
        return text
    inner, outer = _PRECEDENCE[operand.operator], _PRECEDENCE[operator]
    return text if inner > outer or (inner == outer and on_left) else f"({text})"


def sign_text(weight: float) -> str:
    return "−" if weight < 0 else "+"
