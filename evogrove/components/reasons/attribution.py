"""Splits a model's score for a row into a contribution from each of the row's columns."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evogrove.components.reasons.shapley import shapley_values
from evogrove.components.runtime import records
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.schema import Schema

Score = Callable[[pd.DataFrame], pd.DataFrame]
"""Gives a column of scores for each class, or one for a number. An absent class scores 0."""


@dataclass(frozen=True, eq=False)
class Attribution:
    """A model's `score` function, and the `background` rows that a row is compared with.

    `subject` names, for each row, the column of the scores to explain. With a `schema`, `score`
    gets encoded features. Without one, it gets the background's columns as they are.
    """

    score: Score
    background: pd.DataFrame
    subject: Callable[[pd.DataFrame], np.ndarray]
    schema: Schema | None = None

    @cached_property
    def columns(self) -> list[str]:
        return [c.name for c in self.schema.used] if self.schema else list(self.background)

    @cached_property
    def feature_columns(self) -> np.ndarray:
        """For each feature, the position in `columns` of the column that it comes from."""
        if not self.schema:
            return np.arange(len(self.columns))
        widths = [column.width for column in self.schema.used]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def first_features(self) -> np.ndarray:
        """For each column, the position of its first feature."""
        return np.flatnonzero(np.diff(self.feature_columns, prepend=-1))

    @cached_property
    def background_features(self) -> pd.DataFrame:
        return self.features(self.background)

    def features(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Convert raw rows to the form that `score` takes."""
        if self.schema:
            return pd.DataFrame(records.encode(self.schema, rows, np.float32))
        return rows[self.columns]

    def explain_each(
        self, features: pd.DataFrame, subjects: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Call `explain_batch` on each row alone.

        A model's last digits may depend on its batch, and a row's reasons should not.
        """
        values, baselines = np.empty((len(features), len(self.columns))), np.empty(len(features))
        for position in range(len(features)):
            one = slice(position, position + 1)
            values[one], baselines[one] = self.explain_batch(features.iloc[one], subjects[one])
        return values, baselines

    def explain_batch(
        self, features: pd.DataFrame, subjects: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return contributions of shape (rows, columns), and the baseline of each row."""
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
        differs = np.logical_or.reduceat(~(equal | both_missing), self.first_features, axis=2)
        return shapley_values(differs, score)

    def contributions(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the contribution of each input column; it is 0 if the model leaves one out."""
        values, _ = self.explain_each(self.features(rows), self.subject(rows))
        names = [c.name for c in self.schema.columns] if self.schema else self.columns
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
