"""Draws, mutates and crosses typed expressions.

Numbers enter arithmetic. A date enters only as its difference from another date, or as a cycle.
Categories, and whole numbers with few values, serve as the keys of group statistics.
"""

import random
from collections.abc import Mapping, Sequence

import numpy as np

from evogrove.components.runtime.formulas import CODE_LIMIT
from evogrove.components.tables.expressions import (
    OPERATORS,
    Arithmetic,
    Cycle,
    Expression,
    Gaps,
    GroupStatistic,
    Value,
    occurrences,
    operands,
    parts,
    with_part,
)
from evogrove.components.tables.schema import Schema

MAX_OPERANDS = 4
_MAX_KEY_VALUES = 32
_MANY_CATEGORIES = 12
_TRIES = 20
_CYCLES = (*map(float, range(2, 61)), 30.4375, 91.3125, 182.625, 365.25)
"""The lengths of cycles in days, with a month, a quarter, half a year and a year."""


class Grammar:
    """The expressions over some features of the encoded rows `X`, which are drawn by `importance`.

    `outputs` are the classes whose rate a group statistic may give, or (0,) for numbers.
    """

    def __init__(
        self,
        schema: Schema,
        X: np.ndarray,
        importance: Mapping[int, float],
        outputs: Sequence[int],
        rng: random.Random,
    ) -> None:
        self._importance, self._outputs, self._rng = importance, outputs, rng
        features, self._counts = schema.features, schema.category_counts
        self._dates = [n for n in importance if features[n].date_part == "date"]
        self._numbers = [n for n in importance if not self._counts[n] and not features[n].date_part]
        self._keys = [n for n in importance if self._counts[n] or _has_few_whole_values(X[:, n])]
        firsts = [
            n
            for n, each in enumerate(features)
            if not each.slot and each.date_part in (None, "date")
        ]
        self._gaps = Gaps(tuple(n for n in firsts if np.isnan(X[:, n]).any()))
        categories = np.count_nonzero(self._counts[self._keys])
        self._grouping = min(0.8, (categories + 0.2 * len(self._keys)) / max(len(importance), 1))

    def draw(self) -> Expression | None:
        """Draw a small expression, or return None if the features allow none."""
        for _ in range(_TRIES):
            if expression := _valid(self._small()):
                return expression
        return None

    def mutate(self, expression: Expression) -> Expression:
        """Replace a part, change its operator, extend it, or keep only it."""
        rng = self._rng
        path, part = rng.choice(self._open_parts(expression))
        other, kind = self._operand(), rng.random()
        changed: Expression | None
        if kind < 0.25 or other is None:
            changed = None
        elif kind < 0.55:
            changed = with_part(expression, path, self._varied(part) or other)
        elif kind < 0.95:
            changed = with_part(expression, path, self._joined(part, other))
        else:
            changed = part
        return _valid(changed) or self.draw() or expression

    def cross(self, first: Expression, second: Expression) -> Expression:
        """Put a part of the second expression in place of one of the first, or beside it."""
        path, part = self._rng.choice(self._open_parts(first))
        _, donated = self._rng.choice(self._open_parts(second))
        new = donated if path and self._rng.random() < 0.6 else self._joined(part, donated)
        return _valid(with_part(first, path, new)) or self.mutate(first)

    def _open_parts(self, expression: Expression) -> list[tuple[tuple[int, ...], Expression]]:
        """List the parts that may be varied, which the two sides of a span of time may not."""
        return [
            (path, part)
            for path, part in parts(expression)
            if not (isinstance(part, Value) and part.feature in self._dates)
        ]

    def _small(self) -> Expression | None:
        first = self._operand()
        if isinstance(first, GroupStatistic) and first.statistic == "mean":
            return Arithmetic(self._rng.choice("-/"), Value(first.of), first)
        if not isinstance(first, Value):
            return first
        return self._joined(first, Value(self._pick(self._numbers)))

    def _operand(self) -> Expression | None:
        draw = self._rng.random()
        if draw < 0.01 and len(self._gaps.features) > 1:
            return self._gaps
        if draw < 0.1 and len(self._dates) > 1:
            return Arithmetic("-", *map(Value, self._rng.sample(self._dates, 2)))
        if draw > 0.8 and self._dates:
            return Cycle(self._pick(self._dates), self._rng.choice(_CYCLES))
        if self._keys and (not self._numbers or self._rng.random() < self._grouping / 2):
            return self._statistic()
        return Value(self._pick(self._numbers)) if self._numbers else None

    def _statistic(self) -> GroupStatistic:
        rng = self._rng
        keys = tuple(sorted({self._pick(self._keys), self._pick(self._keys)}))
        draw = rng.random()
        if self._numbers and draw < 0.35:
            key = self._pick(self._keys)
            return GroupStatistic("mean", keys if draw < 0.1 else (key,), self._pick(self._numbers))
        if draw > 0.8 and (len(keys) > 1 or self._counts[keys[0]] > _MANY_CATEGORIES):
            return GroupStatistic("count", keys)
        return GroupStatistic("target", keys, rng.choice(self._outputs))

    def _varied(self, part: Expression) -> Expression | None:
        """Give arithmetic another operator, and a statistic another key."""
        if isinstance(part, GroupStatistic):
            keys = {self._rng.choice(part.keys), self._pick(self._keys)}
            return GroupStatistic(part.statistic, tuple(sorted(keys)), part.of)
        if isinstance(part, Arithmetic) and len(self._open_parts(part.left)):
            return self._joined(part.left, part.right)
        return None

    def _joined(self, first: Expression, second: Expression) -> Arithmetic:
        return Arithmetic(self._rng.choice(OPERATORS), *self._rng.sample([first, second], 2))

    def _pick(self, features: list[int]) -> int:
        return self._rng.choices(features, [self._importance[n] for n in features])[0]


def _has_few_whole_values(values: np.ndarray) -> bool:
    distinct = np.unique(values[~np.isnan(values)])
    is_whole = (distinct % 1 == 0).all() and (np.abs(distinct) < CODE_LIMIT).all()
    return bool(is_whole and len(distinct) <= _MAX_KEY_VALUES)


def _valid(expression: Expression | None) -> Expression | None:
    """Return an expression in its standard form, or None if it is too large or says nothing new."""
    if expression is None or isinstance(expression, Value):
        return None
    found = operands(expression)
    statistics = [each for each in found if isinstance(each, GroupStatistic)]
    if len(found) > MAX_OPERANDS or len(set(found)) < len(found):
        return None
    if any(len(set(occurrences(each))) < len(list(occurrences(each))) for each in statistics):
        return None
    if len(found) > 1 and any(isinstance(each, Cycle) for each in found):
        return None
    if any(each.statistic == "target" for each in statistics):
        # A rate is in the target's terms, so arithmetic on it could not be read.
        return expression if len(found) == 1 and len(statistics[0].keys) > 1 else None
    if statistics and not _is_plain_statistic(expression, statistics):
        return None
    return _ordered(expression)


def _is_plain_statistic(expression: Expression, statistics: list[GroupStatistic]) -> bool:
    """Tell whether this is a statistic alone, or a number against its own group's mean.

    Any other arithmetic on a statistic is too hard to read.
    """
    first = statistics[0]
    if first.statistic != "mean":
        return expression == first
    return expression in (first, *(Arithmetic(sign, Value(first.of), first) for sign in "-/"))


def _ordered(expression: Expression) -> Expression:
    if not isinstance(expression, Arithmetic):
        return expression
    sides = [_ordered(expression.left), _ordered(expression.right)]
    if expression.operator in "+*":
        sides.sort(key=repr)
    return Arithmetic(expression.operator, *sides)
