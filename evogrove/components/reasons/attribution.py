"""Shares a model's score for a row out among the row's columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.reasons.shapley import shapley_values
from evogrove.components.tables.schema import Schema

Score = Callable[[pd.DataFrame], pd.DataFrame]
"""From rows to a column for each class, or to one for a number. An absent class scores 0."""


@dataclass(frozen=True, eq=False)
class Attribution:
    """A model's `score` and the `background` that rows are compared with.

    `subject` gives for each row the column of the scores that is explained. With a `schema`,
    `score` gets its encoded features; without, it gets the background's columns as they are.
    """

    score: Score
    background: pd.DataFrame
    subject: Callable[[pd.DataFrame], np.ndarray]
    schema: Schema | None = None

    @cached_property
    def columns(self) -> list[str]:
        return [c.name for c in self.schema.used] if self.schema else list(self.background)

    @cached_property
    def owners(self) -> np.ndarray:
        """Each feature's position among the `columns`."""
        if not self.schema:
            return np.arange(len(self.columns))
        widths = [column.width for column in self.schema.used]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def first_features(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @cached_property
    def background_features(self) -> pd.DataFrame:
        return self.features(self.background)

    def features(self, rows: pd.DataFrame) -> pd.DataFrame:
        if self.schema:
            return pd.DataFrame(self.schema.encode(rows, np.float32))
        return rows[self.columns]

    def one_by_one(self, rows: pd.DataFrame, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `together`. A model's last digits may depend on its batch; these do not."""
        features = self.features(rows)
        values, baselines = np.empty((len(rows), len(self.columns))), np.empty(len(rows))
        for position in range(len(rows)):
            one = slice(position, position + 1)
            values[one], baselines[one] = self.together(features.iloc[one], subjects[one])
        return values, baselines

    def together(
        self, features: pd.DataFrame, subjects: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Contributions of shape (rows, columns), and the baselines that they start from."""
        partners = len(self.background)
        pool = pd.concat([self.background_features, features], ignore_index=True)

        def score(row: np.ndarray, partner: np.ndarray, taken: np.ndarray) -> np.ndarray:
            sources = np.where(taken[:, self.owners], partners + row[:, None], partner[:, None])
            return scores_for(self.score(_gathered(pool, sources)), subjects[row])

        cells, missing = pool.to_numpy(na_value=np.nan), pool.isna().to_numpy()
        same = (cells[partners:, None] == cells[:partners]) | (
            missing[partners:, None] & missing[:partners]
        )
        return shapley_values(np.logical_or.reduceat(~same, self.first_features, axis=2), score)

    def contributions(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A column for each of the model's input columns; 0 for one that it leaves out."""
        values, _ = self.one_by_one(rows, self.subject(rows))
        names = [c.name for c in self.schema.columns] if self.schema else self.columns
        return pd.DataFrame(values, rows.index, self.columns).reindex(columns=names, fill_value=0.0)


def always(label: Any) -> Callable[[pd.DataFrame], np.ndarray]:
    """The `subject` that is the same for all rows."""
    return lambda rows: np.full(len(rows), label, dtype=object)


def scores_for(scores: pd.DataFrame, subjects: np.ndarray) -> np.ndarray:
    """From each row, the score in its subject's column."""
    places = {label: place for place, label in enumerate(scores.columns)}
    codes, labels = pd.factorize(subjects)
    chosen = np.array([places.get(label, -1) for label in labels], dtype=int)[codes]
    return np.where(chosen >= 0, scores.to_numpy(float)[np.arange(len(scores)), chosen], 0.0)


def _gathered(pool: pd.DataFrame, sources: np.ndarray) -> pd.DataFrame:
    """Each cell from the row of `pool` that `sources` names, keeping the columns' types."""
    if set(pool.dtypes) in ({np.dtype("float32")}, {np.dtype("float64")}):
        return pd.DataFrame(np.take_along_axis(pool.to_numpy(), sources, 0), columns=pool.columns)
    pairs = zip(pool.items(), sources.T, strict=True)
    return pd.DataFrame(
        {name: cells.take(rows).reset_index(drop=True) for (name, cells), rows in pairs}
    )
