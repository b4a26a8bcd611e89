"""Computes evolved features. `ensembles/members/evolved.py` fits them.

An exported script may carry a copy of this module.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from evogrove.components.tables.expressions import (
    Arithmetic,
    Cycle,
    Expression,
    Gaps,
    GroupStatistic,
    Value,
    calculate,
    operands,
    parts,
)

CODE_LIMIT = 2**20
"""A group is known by whole numbers of less than this size. A missing value is its negative."""


@dataclass(frozen=True, eq=False)
class GroupTable:
    """The values of a `GroupStatistic` for the sorted `groups`, and for any other group."""

    groups: np.ndarray
    values: np.ndarray
    default: float


@dataclass(frozen=True, eq=False)
class Formulas:
    """Fitted evolved features. Each is clipped to the `low` and `high` of the training rows.

    There is one of the `tables` for each of `group_statistics(expressions)`. The `origins` are
    added to the encoded features, to restore the numbers that the user gave.
    """

    expressions: tuple[Expression, ...]
    tables: tuple[GroupTable, ...]
    origins: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def columns(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return FormulaProgram([self]).columns(X).T.astype(np.float32)

    def transform(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([X, self.columns(X)])


def group_statistics(expressions: Sequence[Expression]) -> list[GroupStatistic]:
    found = (operand for expression in expressions for operand in operands(expression))
    return list(dict.fromkeys(each for each in found if isinstance(each, GroupStatistic)))


def group_codes(pairs: np.ndarray) -> np.ndarray:
    """Give one whole number for each pair of keys, which lie along the first axis."""
    first, second = np.minimum(np.fmax(pairs, -CODE_LIMIT), CODE_LIMIT - 1).astype(np.int64)
    return np.asarray(first * (2 * CODE_LIMIT) + second)


class _Node(NamedTuple):
    """A part of an expression. Its `stage` is None unless it depends on that stage's tables."""

    expression: Expression
    stage: Formulas | None

    @classmethod
    def of(cls, expression: Expression, stage: Formulas | None) -> "_Node":
        return cls(expression, stage if group_statistics([expression]) else None)

    def step(self) -> tuple[int, str]:
        """Name the step that computes it: its height, and its operator or kind."""
        if not isinstance(self.expression, Arithmetic):
            return 0, type(self.expression).__name__
        return max(len(path) for path, _ in parts(self.expression)), self.expression.operator


class FormulaProgram:
    """Computes the features of several stages, with one array operation for all like parts."""

    def __init__(self, stages: Sequence[Formulas]) -> None:
        outputs = [_Node.of(each, stage) for stage in stages for each in stage.expressions]
        found = (_Node.of(part, stage) for each, stage in outputs for _, part in parts(each))
        nodes = sorted(dict.fromkeys(found), key=_Node.step)
        rows = {node: row for row, node in enumerate(nodes)}
        self._size, self._outputs = len(nodes), np.array([rows[node] for node in outputs])
        self._low = np.concatenate([stage.low for stage in stages])[:, None]
        self._high = np.concatenate([stage.high for stage in stages])[:, None]
        # The nodes are sorted: cycles, gaps, statistics, values, and then the arithmetic.
        origins = stages[0].origins
        self._cycles = [(e, origins[e.feature]) for e, _ in nodes if isinstance(e, Cycle)]
        self._gaps = [list(each.features) for each, _ in nodes if isinstance(each, Gaps)]
        statistics = [(e, stage) for e, stage in nodes if stage and isinstance(e, GroupStatistic)]
        self._look_up = _LookUp(statistics) if statistics else None
        features = [each.feature for each, _ in nodes if isinstance(each, Value)]
        self._features = np.array(features, np.intp)
        self._origins = origins[self._features, None]
        start = len(self._cycles) + len(self._gaps) + len(statistics)
        self._values = slice(start, start + len(features))
        self._arithmetic = []
        for (_, operator), alike in groupby(nodes[self._values.stop :], _Node.step):
            places = [
                [rows[_Node.of(part, stage)] for part in (each, each.left, each.right)]
                for each, stage in alike
                if isinstance(each, Arithmetic)
            ]
            own, *sides = np.transpose(places)
            self._arithmetic.append((operator, slice(own[0], own[-1] + 1), np.array(sides)))

    def columns(self, X: np.ndarray) -> np.ndarray:
        """Map encoded rows to the features of each stage in turn, of shape (features, rows)."""
        values = np.empty((self._size, len(X)))
        for row, (cycle, origin) in enumerate(self._cycles):
            values[row] = (X[:, cycle.feature].astype(float) + origin) % cycle.days
        for row, features in enumerate(self._gaps, len(self._cycles)):
            values[row] = np.isnan(X[:, features]).sum(axis=1)
        if self._look_up:
            values[len(self._cycles) + len(self._gaps) : self._values.start] = self._look_up.values(
                X
            )
        values[self._values] = X.T[self._features] + self._origins
        for operator, rows, sides in self._arithmetic:
            values[rows] = calculate(operator, *values[sides])
        return np.minimum(np.maximum(values[self._outputs], self._low), self._high)


class _LookUp:
    """The tables of several group statistics, joined so that one search serves them all."""

    def __init__(self, statistics: Sequence[tuple[GroupStatistic, Formulas]]) -> None:
        tables = [
            stage.tables[group_statistics(stage.expressions).index(statistic)]
            for statistic, stage in statistics
        ]
        self._keys = np.transpose([(each.keys[0], each.keys[-1]) for each, _ in statistics])
        self._offsets = np.arange(len(tables))[:, None] * (4 * CODE_LIMIT) ** 2
        shifted = zip(tables, self._offsets, strict=True)
        self._groups = np.concatenate([table.groups + offset for table, offset in shifted])
        self._values = np.concatenate([table.values for table in tables])
        self._defaults = np.array([[table.default] for table in tables])

    def values(self, X: np.ndarray) -> np.ndarray:
        groups = group_codes(X.T[self._keys]) + self._offsets
        positions = self._groups.searchsorted(groups)
        is_known = self._groups.take(positions, mode="clip") == groups
        return np.where(is_known, self._values.take(positions, mode="clip"), self._defaults)
