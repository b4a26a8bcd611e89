"""The expressions that a split compares with a threshold: one feature, or a formula of several."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

OPERATORS = ("+", "-", "*", "/")
_UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply}


@dataclass(frozen=True, slots=True)
class Value:
    """The value of a numeric feature."""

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
    """One of `OPERATORS` applied to two expressions. Anything divided by zero is 1."""

    operator: str
    left: "Expression"
    right: "Expression"


@dataclass(frozen=True, slots=True)
class WeightedSum:
    weights: tuple[float, ...]
    terms: tuple[Value | Indicator, ...]


Expression = Value | Indicator | Same | Arithmetic | WeightedSum


class Columns(Protocol):
    """A table whose columns can be read as `X[:, feature]`, such as a 2-D array."""

    def __len__(self) -> int: ...

    def __getitem__(self, key: tuple[slice, int], /) -> np.ndarray: ...


def evaluate(expression: Expression, X: Columns) -> np.ndarray:
    """Return the expression's value for each row, or NaN where a number in it is missing."""
    result: np.ndarray
    match expression:
        case Value(feature):
            result = X[:, feature]
        case Indicator(feature, code):
            result = (X[:, feature] == code).astype(float)
        case Same(left, right, pairs):
            result = np.zeros(len(X))
            for left_code, right_code in pairs:
                result += (X[:, left] == left_code) & (X[:, right] == right_code)
        case WeightedSum(weights, terms):
            result = np.zeros(len(X))
            for weight, term in zip(weights, terms, strict=True):
                result += weight * evaluate(term, X)
        case Arithmetic(operator, left_side, right_side):
            a, b = evaluate(left_side, X), evaluate(right_side, X)
            with np.errstate(all="ignore"):
                if operator == "/":
                    result = np.where(b == 0, 1.0, a / b)
                else:
                    result = _UFUNCS[operator](a, b)
    return result


def occurrences(expression: Expression) -> Iterator[int]:
    """Yield the features of an expression, each as often as it appears."""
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
    """Yield the expression and all its arithmetic operands in pre-order, each with its path."""
    yield (), expression
    if isinstance(expression, Arithmetic):
        for side, operand in enumerate((expression.left, expression.right)):
            yield from (((side, *path), part) for path, part in parts(operand))


def with_part(expression: Expression, path: tuple[int, ...], part: Expression) -> Expression:
    """Return the expression with `part` in place of the operand at `path`."""
    if not path or not isinstance(expression, Arithmetic):
        return part
    operands = [expression.left, expression.right]
    operands[path[0]] = with_part(operands[path[0]], path[1:], part)
    return Arithmetic(expression.operator, *operands)
