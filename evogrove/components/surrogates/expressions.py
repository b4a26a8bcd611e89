"""Numbers that a split can compare with a threshold: a feature, or one constructed from several."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

OPERATORS = ("+", "-", "*", "/")


@dataclass(frozen=True, slots=True)
class Value:
    feature: int


@dataclass(frozen=True, slots=True)
class Indicator:
    """1 if the feature has this category, and else 0."""

    feature: int
    code: int


@dataclass(frozen=True, slots=True)
class Same:
    """1 if two features have the same category. `pairs` are the codes that mean the same."""

    left: int
    right: int
    pairs: tuple[tuple[int, int], ...]


@dataclass(frozen=True, slots=True)
class Arithmetic:
    """Division is protected: anything divided by zero is 1."""

    operator: str
    left: "Expression"
    right: "Expression"


@dataclass(frozen=True, slots=True)
class WeightedSum:
    weights: tuple[float, ...]
    terms: tuple[Value | Indicator, ...]


Expression = Value | Indicator | Same | Arithmetic | WeightedSum


def evaluate(expression: Expression, X: np.ndarray) -> np.ndarray:
    """One number per row of `X`; NaN if a number that it needs is missing."""
    result: np.ndarray
    match expression:
        case Value(feature):
            result = X[:, feature]
        case Indicator(feature, code):
            result = (X[:, feature] == code).astype(float)
        case Same(left, right, pairs):
            result = sum(
                ((X[:, left] == a) & (X[:, right] == b) for a, b in pairs), np.zeros(len(X))
            )
        case WeightedSum(weights, terms):
            products = (
                weight * evaluate(term, X) for weight, term in zip(weights, terms, strict=True)
            )
            result = sum(products, np.zeros(len(X)))
        case Arithmetic(operator, left_side, right_side):
            a, b = evaluate(left_side, X), evaluate(right_side, X)
            with np.errstate(all="ignore"):
                result = np.where(b == 0, 1.0, a / b) if operator == "/" else _PLAIN[operator](a, b)
    return result


_PLAIN = {"+": np.add, "-": np.subtract, "*": np.multiply}


def occurrences(expression: Expression) -> Iterator[int]:
    """The features in it, each as often as it appears."""
    match expression:
        case Value(feature) | Indicator(feature, _):
            yield feature
        case Same(left, right, _):
            yield from (left, right)
        case WeightedSum(_, terms):
            yield from (term.feature for term in terms)
        case Arithmetic(_, left_side, right_side):
            yield from occurrences(left_side)
            yield from occurrences(right_side)


def parts(expression: Expression) -> Iterator[tuple[tuple[int, ...], Expression]]:
    """Each sub-expression of an arithmetic expression, with its path."""
    yield (), expression
    if isinstance(expression, Arithmetic):
        for side, operand in enumerate((expression.left, expression.right)):
            yield from (((side, *path), part) for path, part in parts(operand))


def with_part(expression: Expression, path: tuple[int, ...], part: Expression) -> Expression:
    if not path or not isinstance(expression, Arithmetic):
        return part
    operands = [expression.left, expression.right]
    operands[path[0]] = with_part(operands[path[0]], path[1:], part)
    return Arithmetic(expression.operator, *operands)
