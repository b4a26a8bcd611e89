"""Splits a model's score for a row into a contribution from each of the row's columns."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.reasons.shapley import shapley_values
from evogrove.components.runtime import records
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.schema import Column, Schema

Score = Callable[[pd.DataFrame], pd.DataFrame]
"""Gives a column of scores for each class, or one for a number. An absent class scores 0."""
_ROUNDING = 1e-6
"""Scores that differ by less than this share may be the same, in single precision."""


class Comparison(NamedTuple):
    """One row against some others, whose cells come from the background rows at `sources`.

    `gains` has the row's Shapley values against each of the others, in shape (others, columns).
    `scores` and `weights` are those of the others.
    """

    gains: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    sources: np.ndarray

    @property
    def contributions(self) -> np.ndarray:
        return np.asarray(self.weights @ self.gains / self.weights.sum())

    @property
    def baseline(self) -> float:
        return float(self.weights @ self.scores / self.weights.sum())

    def with_lower_scores(self) -> "Comparison":
        """Keep the others that score less than the row."""
        is_lower = self.gains.sum(axis=1) > _ROUNDING * np.abs(self.scores)
        return Comparison(*(field[is_lower] for field in self))


@dataclass(frozen=True, eq=False)
class Attribution:
    """A model's `score` function, and the `background` rows that a row is compared with.

    `subject` names, for each row, the column of the scores to explain. With a `schema`, `score`
    gets encoded features. Without one, it gets the background's columns as they are, and a
    schema of them may be given as `described`, for its glossary and units. `weights` are those of
    the background rows, if they do not count alike. Unless `by_group`, the columns of a glossary's
    group are credited one by one.
    """

    score: Score
    background: pd.DataFrame
    subject: Callable[[pd.DataFrame], np.ndarray]
    schema: Schema | None = None
    weights: np.ndarray | None = None
    described: Schema | None = None
    by_group: bool = True

    @cached_property
    def inputs(self) -> list[Column]:
        """The columns that the model reads."""
        if self.schema:
            return list(self.schema.used)
        known = {column.name: column for column in self.described.columns} if self.described else {}
        return [known.get(name) or Column(name, "category") for name in self.background]

    @cached_property
    def players(self) -> dict[str, list[int]]:
        """What gets a contribution: each column, or its group. Each maps to places in `inputs`."""
        players: dict[str, list[int]] = {}
        for position, column in enumerate(self.inputs):
            players.setdefault(self._player(column), []).append(position)
        return players

    def _player(self, column: Column) -> str:
        return column.group if self.by_group and column.group else column.name

    @cached_property
    def columns(self) -> list[str]:
        return list(self.players)

    @cached_property
    def first_features(self) -> np.ndarray:
        """For each of the `inputs`, the position of its first feature."""
        return np.cumsum([0, *self._widths[:-1]])

    @cached_property
    def feature_columns(self) -> np.ndarray:
        """For each feature, the position in `columns` of the column or group that it comes from."""
        positions = {name: position for position, name in enumerate(self.columns)}
        return np.repeat([positions[self._player(c)] for c in self.inputs], self._widths)

    @property
    def _widths(self) -> list[int]:
        return [column.width if self.schema else 1 for column in self.inputs]

    @property
    def _weights(self) -> np.ndarray:
        return np.ones(len(self.background)) if self.weights is None else self.weights

    @cached_property
    def background_features(self) -> pd.DataFrame:
        return self.features(self.background)

    def features(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Convert raw rows to the form that `score` takes."""
        if self.schema:
            return pd.DataFrame(records.encode(self.schema, rows, np.float32))
        return rows[list(self.background)]

    def compare_each(
        self, features: pd.DataFrame, subjects: np.ndarray, supporting: bool = False
    ) -> Iterator[Comparison]:
        """Call `compare` on each row alone.

        A model's last digits may depend on its batch, and a row's reasons should not. With
        `supporting`, a row is compared with rows that score less on the whole, if there are any.
        """
        for position in range(len(features)):
            row, subject = features.iloc[[position]], subjects[[position]]
            [usual] = self.compare(row, subject)
            yield self._from_below(usual, row, subject) if supporting else usual

    def _from_below(self, usual: Comparison, row: pd.DataFrame, subject: np.ndarray) -> Comparison:
        """Choose lower-scoring rows to compare with, so that some column supports `subject`.

        Under costs or a threshold, a row can be declined and yet be better than the typical rows.
        Then only those that are better still can show why. If there are none, such rows are made
        from the row itself.
        """
        if usual.contributions.sum() > _ROUNDING * abs(usual.baseline):
            return usual
        if len((lower := usual.with_lower_scores()).scores):
            return lower
        lower = self.compare_with_copies(row, subject, np.arange(len(self.columns)))
        lower = lower.with_lower_scores()
        return lower if len(lower.scores) else usual

    def compare_with_copies(
        self, row: pd.DataFrame, subject: np.ndarray, columns: np.ndarray
    ) -> Comparison:
        """Compare a row with its copies, each with one of `columns` from one background row."""
        size, width = len(self.background), len(self.columns)
        sources, swapped = np.arange(size).repeat(len(columns)), np.tile(columns, size)
        pool = pd.concat([self.background_features, row], ignore_index=True)
        copies = _mixed(pool, swapped[:, None] == self.feature_columns, sources, np.array([size]))
        both = pd.concat([pool.tail(1), copies], ignore_index=True)
        scores = scores_for(self.score(both), subject.repeat(len(both)))
        gains = (swapped[:, None] == np.arange(width)) * (scores[0] - scores[1:, None])
        return Comparison(gains, scores[1:], self._weights[sources], sources)

    def compare(self, features: pd.DataFrame, subjects: np.ndarray) -> list[Comparison]:
        """Compare each row with the whole background, in as few calls of the model as possible."""
        background_size = len(self.background)
        pool = pd.concat([self.background_features, features], ignore_index=True)

        def score(row: np.ndarray, background_row: np.ndarray, from_row: np.ndarray) -> np.ndarray:
            mask = from_row.take(self.feature_columns, axis=1)
            mixtures = _mixed(pool, mask, background_size + row, background_row)
            return scores_for(self.score(mixtures), subjects[row])

        cells = pool.to_numpy() if self.schema else _value_codes(pool)
        missing = np.isnan(cells)
        equal = cells[background_size:, None] == cells[:background_size]
        both_missing = missing[background_size:, None] & missing[:background_size]
        order = np.argsort(self.feature_columns, kind="stable")
        starts = np.flatnonzero(np.diff(self.feature_columns[order], prepend=-1))
        differs = np.logical_or.reduceat(~(equal | both_missing)[..., order], starts, axis=2)
        each = zip(*shapley_values(differs, score), strict=True)
        return [Comparison(*pair, self._weights, np.arange(background_size)) for pair in each]

    def contributions(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the contribution of each column or group; it is 0 if the model leaves one out."""
        comparisons = self.compare_each(self.features(rows), self.subject(rows))
        values = np.reshape([each.contributions for each in comparisons], (-1, len(self.columns)))
        columns = self.schema.columns if self.schema else self.inputs
        names = list(dict.fromkeys(map(self._player, columns)))
        return pd.DataFrame(values, rows.index, self.columns).reindex(columns=names, fill_value=0.0)


def always(label: Hashable) -> Callable[[pd.DataFrame], np.ndarray]:
    """Return a `subject` function that names the same column for all rows."""
    return lambda rows: np.full(len(rows), label, dtype=object)


def scores_for(scores: pd.DataFrame, subjects: np.ndarray) -> np.ndarray:
    """Pick each row's score from the column that `subjects` names for it."""
    positions = {label: position for position, label in enumerate(scores.columns)}
    codes, labels = pd.factorize(subjects)
    chosen = np.array([positions.get(label, -1) for label in labels], dtype=int)[codes]
    return np.where(chosen >= 0, scores.to_numpy(float)[np.arange(len(scores)), chosen], 0.0)


def _mixed(
    pool: pd.DataFrame, mask: np.ndarray, first: np.ndarray, second: np.ndarray
) -> pd.DataFrame:
    """Take each cell from the pool's row `first` where `mask` holds, and else from `second`."""
    if set(pool.dtypes) in ({np.dtype("float32")}, {np.dtype("float64")}):
        cells = np.ascontiguousarray(pool.to_numpy())
        mixed = np.where(mask, cells[first], cells[second])
        return pd.DataFrame(mixed, columns=pool.columns, copy=False)
    sources = np.where(mask, first[:, None], second[:, None])
    pairs = zip(pool.items(), sources.T, strict=True)
    return pd.DataFrame(
        {name: cells.take(rows).reset_index(drop=True) for (name, cells), rows in pairs}
    )


def _value_codes(rows: pd.DataFrame) -> np.ndarray:
    """Number each column's distinct cells, since `==` cannot compare arrays within cells."""
    return np.column_stack([factorize(cells)[0] for _, cells in rows.items()])
