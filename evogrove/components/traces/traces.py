"""The traces that training rows leave in a model, in terms of the columns that it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class ColumnTrace:
    """What is recorded of one column, apart from the trees' splits.

    `quantiles` are evenly spaced, and come from a scaler. `points` are this column's cells in some
    rows that the model keeps. A column is `hidden` if it is read by something other than a tree.
    """

    categories: Sequence[Any] | None = None
    quantiles: np.ndarray | None = None
    points: np.ndarray | None = None
    hidden: bool = False


@dataclass(frozen=True)
class TreeTrace:
    """A tree as arrays, with the root first. A leaf's `left` is -1.

    A row goes left if its `column` is at most the `threshold`, or if `sets` marks its category for
    that node. The column is -1 where a split is of no single one. `count` is the number, or the
    weight, of the training rows that reached the node.
    """

    left: np.ndarray
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    count: np.ndarray
    sets: Mapping[int, np.ndarray]

    @cached_property
    def joined_sets(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each node's marks start, or -1 if it has none; and all the marks in a row."""
        start = np.full(len(self.left), -1)
        start[list(self.sets)] = np.cumsum([0, *map(len, self.sets.values())])[:-1]
        return start, np.concatenate(list(self.sets.values()))


class Cuts(NamedTuple):
    """The splits of a column of numbers, with the shares of all rows that each sent either way."""

    threshold: np.ndarray
    below: np.ndarray
    above: np.ndarray


@dataclass(frozen=True)
class Traces:
    """A model's columns, under their `names`, and its trees in the order in which they grew."""

    names: Sequence[str]
    columns: Sequence[ColumnTrace]
    trees: Sequence[TreeTrace]

    @classmethod
    def from_plain(cls, names: Sequence[str], plain: Mapping[str, Any]) -> "Traces":
        columns = [ColumnTrace(**column) for column in plain["columns"]]
        return cls(names, columns, [TreeTrace(**tree) for tree in plain["trees"]])

    @cached_property
    def cuts(self) -> dict[int, Cuts]:
        """The splits of each column of numbers that has any."""
        parts = [np.empty((4, 0))]
        for tree in self.trees:
            shares = tree.count / tree.count[0]
            fields = np.array([tree.column, tree.threshold, shares[tree.left], shares[tree.right]])
            parts.append(fields[:, tree.column >= 0])
        splits = np.hstack(parts)
        return {
            column: Cuts(*splits[1:, splits[0] == column])
            for column in np.unique(splits[0]).astype(int).tolist()
            if self.columns[column].categories is None
        }

    @cached_property
    def known(self) -> list[str]:
        """The columns of whose values something is recorded."""
        return [
            self.names[position]
            for position, each in enumerate(self.columns)
            if position in self.cuts
            or any(part is not None for part in (each.categories, each.quantiles, each.points))
        ]

    @property
    def unknown(self) -> list[str]:
        """The columns that the model reads, although it records nothing of their values."""
        known, pairs = set(self.known), zip(self.names, self.columns, strict=True)
        return [name for name, column in pairs if column.hidden and name not in known]
