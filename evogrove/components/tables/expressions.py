"""Expressions over encoded features, for a surrogate's splits and an ensemble's evolved features.

An exported script may carry a copy of this module.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Protocol

import numpy as np

from evogrove.components.persistence.formats import check_depth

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


@dataclass(frozen=True, slots=True)
class GroupStatistic:
    """A statistic of the training rows that have a row's values of the one or two `keys`.

    It is their "count", their "mean" of the feature `of`, or their mean "target". For classes, that
    is the rate of the class `of`. Only evolved features use it.
    """

    statistic: Literal["count", "mean", "target"]
    keys: tuple[int, ...]
    of: int = 0


@dataclass(frozen=True, slots=True)
class Gaps:
    """How many of these features are missing."""

    features: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Cycle:
    """How many days a date is into a cycle that repeats after so many `days`."""

    feature: int
    days: float


Expression = Value | Indicator | Same | Arithmetic | WeightedSum | GroupStatistic | Gaps | Cycle
KINDS: dict[str, type] = {
    "value": Value,
    "indicator": Indicator,
    "same": Same,
    "arithmetic": Arithmetic,
    "weighted_sum": WeightedSum,
    "group_statistic": GroupStatistic,
    "gaps": Gaps,
    "cycle": Cycle,
}


class Columns(Protocol):
    """A table whose columns can be read as `X[:, feature]`, such as a 2-D array."""

    def __len__(self) -> int: ...

    def __getitem__(self, key: tuple[slice, int], /) -> np.ndarray: ...


def evaluate(
    expression: Expression, X: Columns, known: Mapping[Expression, np.ndarray] | None = None
) -> np.ndarray:
    """Return the expression's value for each row, or NaN where a number in it is missing.

    `known` gives the values of some operands, which must include every `GroupStatistic`.
    """
    if known and expression in known:
        return known[expression]
    result: np.ndarray
    match expression:
        case Value(feature):
            result = X[:, feature]
        case Cycle(feature, days):
            result = X[:, feature] % days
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
        case Gaps(features):
            result = np.sum([np.isnan(X[:, feature]) for feature in features], axis=0, dtype=float)
        case Arithmetic(operator, left_side, right_side):
            a, b = evaluate(left_side, X, known), evaluate(right_side, X, known)
            with np.errstate(all="ignore"):
                result = calculate(operator, a, b)
    return result


def calculate(operator: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(b == 0, 1.0, a / b) if operator == "/" else np.asarray(_UFUNCS[operator](a, b))


def occurrences(expression: Expression) -> Iterator[int]:
    """Yield the features of an expression, each as often as it appears."""
    match expression:
        case Value(feature) | Indicator(feature, _) | Cycle(feature, _):
            yield feature
        case Same(left, right, _):
            yield from (left, right)
        case WeightedSum(_, terms):
            yield from (term.feature for term in terms)
        case GroupStatistic(statistic, keys, of):
            yield from (*keys, of) if statistic == "mean" else keys
        case Gaps(features):
            yield from features
        case Arithmetic(_, left_side, right_side):
            yield from occurrences(left_side)
            yield from occurrences(right_side)


def parts(expression: Expression) -> Iterator[tuple[tuple[int, ...], Expression]]:
    """Yield the expression and all its arithmetic operands in pre-order, each with its path."""
    yield (), expression
    if isinstance(expression, Arithmetic):
        for side, operand in enumerate((expression.left, expression.right)):
            yield from (((side, *path), part) for path, part in parts(operand))


def operands(expression: Expression) -> list[Expression]:
    """List the parts of an expression that are not arithmetic."""
    return [part for _, part in parts(expression) if not isinstance(part, Arithmetic)]


def with_part(expression: Expression, path: tuple[int, ...], part: Expression) -> Expression:
    """Return the expression with `part` in place of the operand at `path`."""
    if not path or not isinstance(expression, Arithmetic):
        return part
    sides = [expression.left, expression.right]
    sides[path[0]] = with_part(sides[path[0]], path[1:], part)
    return Arithmetic(expression.operator, *sides)


def serialise(value: Any, kinds: Mapping[str, type] = KINDS) -> Any:
    """Turn an expression, or another dataclass of these `kinds`, into JSON values."""
    for name, kind in kinds.items():
        if type(value) is kind:
            content = {f.name: serialise(getattr(value, f.name), kinds) for f in fields(kind)}
            return {"kind": name} | content
    return [serialise(item, kinds) for item in value] if isinstance(value, tuple) else value


def deserialise(value: Any, kinds: Mapping[str, type] = KINDS, depth: int = 0) -> Any:
    """Undo `serialise`."""
    check_depth(depth)
    if isinstance(value, list):
        return tuple(deserialise(item, kinds, depth + 1) for item in value)
    if not isinstance(value, dict):
        return value
    if value.get("operator", "+") not in OPERATORS:
        raise ValueError(f"unknown operator {value['operator']!r}")
    content = {k: deserialise(v, kinds, depth + 1) for k, v in value.items() if k != "kind"}
    return kinds[value["kind"]](**content)
