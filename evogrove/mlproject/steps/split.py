"""Splits labelled rows into training and test rows, and decides how their columns are read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.tables.checks.duplicates import copied_share
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.glossary import read_glossary, with_glossary
from evogrove.components.tables.inference import Detail, checked_columns, infer_schema
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import hold_out, stratified_sample
from evogrove.components.targets.goal import Goal
from evogrove.components.targets.leakage import leaking_columns
from evogrove.components.targets.target import Classes, Target
from evogrove.components.targets.weights import checked_weights
from evogrove.mlproject.steps.reading import say_decisions
from evogrove.mlproject.steps.rows import Rows
from evogrove.registry.explanations.data_sources import data_name
from evogrove.registry.explanations.reference_rows import ReferenceRows
from evogrove.tracking.progress import note, warn

Names = str | Iterable[str] | None
_FAR_FEWER = 0.75


@dataclass(frozen=True)
class Columns:
    """What the user has said about the columns."""

    categorical: Names = None
    text: Names = None
    drop: Names = None
    glossary: object = None
    day_first: bool | None = None
    vouch_for: Names = None
    group_column: str | None = None
    time_column: str | None = None
    weight_column: str | None = None

    @property
    def steering(self) -> list[str]:
        """The columns that steer the search, and so are no features."""
        return list(filter(None, (self.group_column, self.time_column, self.weight_column)))


@dataclass(frozen=True)
class Split:
    """The training and test rows of a search, each with every column of the `rows`.

    The model is to predict the `target` from the `schema`'s columns, which omit those `dropped`.
    `leaks` are columns that give the label away, and `doubt` says why the scores may be too good.
    """

    rows: Rows
    test_location: str
    train: pd.DataFrame
    test: pd.DataFrame
    columns: Columns
    dropped: list[str]
    schema: Schema
    target: Target
    seed: int
    leaks: list[str]
    doubt: str

    @property
    def name(self) -> str:
        return data_name(self.rows.location)

    @property
    def y(self) -> np.ndarray:
        """The encoded training labels."""
        return self.target.encode(self.labels(self.train))

    @property
    def leak_reason(self) -> str | None:
        """Why a model of these rows must not get an alias, if a column gives the label away."""
        if not self.leaks:
            return None
        return f"{quoted_list(self.leaks)} gives away the label; pass it to `drop` or `vouch_for`"

    def features(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.drop(columns=self.rows.target)

    def labels(self, table: pd.DataFrame) -> pd.Series:
        return table[self.rows.target]

    def weights(self, table: pd.DataFrame) -> np.ndarray | None:
        if (name := self.columns.weight_column) not in table:
            return None
        return checked_weights(pd.to_numeric(table[name], errors="coerce"), len(table))

    def groups(self, table: pd.DataFrame) -> pd.Series | None:
        return table.get(self.columns.group_column)

    @property
    def fit_arguments(self) -> dict[str, Any]:
        return {
            "X": self.features(self.train),
            "y": self.labels(self.train),
            "sample_weight": self.weights(self.train),
            "groups": self.groups(self.train),
        }

    def scorer(self, goal: Goal) -> Scorer:
        """Make the scorer of the test rows."""
        test = self.test
        return Scorer.for_goal(
            goal, self.labels(test).to_numpy(), self.weights(test), self.groups(test)
        )

    def sample(self, count: int, trained_on_test: bool = False) -> ReferenceRows:
        """Take so many training rows, and as many test rows."""

        def part(table: pd.DataFrame) -> pd.DataFrame:
            strata = self.target.strata(self.target.encode(self.labels(table)))
            return table.iloc[stratified_sample(strata, count, self.seed)]

        return ReferenceRows(part(self.train), part(self.test), self.rows.target, trained_on_test)

    def reference(self, count: int, trained_on_test: bool = False) -> ReferenceRows:
        """Take the sample that a run keeps."""
        rows = self.sample(count, trained_on_test)
        return rows.needed_by(self.schema, self.columns.weight_column)


def split_rows(
    rows: Rows,
    test_rows: Rows | None,
    columns: Columns,
    test_size: float,
    seed: int,
    detail: Detail,
) -> Split:
    """Hold out a share of the rows, unless `test_rows` are given, and check what is left."""
    checked_columns(columns.steering, rows.table.columns)
    train, test = _hold_out(rows, columns, None if test_rows else test_size, seed)
    if test_rows:
        test = test_rows.table
        if columns.weight_column not in (None, *test.columns):
            warn(
                f"`test_data` lacks the weight column {columns.weight_column!r}, so the test "
                "scores are unweighted. Add it."
            )
    if rows.kind is Classes:
        _check_classes(rows.table[rows.target], train[rows.target], columns)
    target, y = rows.kind.of(train[rows.target].to_numpy())
    features = train.drop(columns=rows.target)
    dropped = sorted({*checked_columns(columns.drop, features.columns), *columns.steering})
    schema = infer_schema(
        features, columns.categorical, dropped, columns.day_first, columns.text, detail, tell=warn
    )
    schema = with_glossary(schema, read_glossary(columns.glossary, list(train.columns)))
    say_decisions(schema)
    schema.encode(test.head(10_000))  # a test file that does not fit fails before the search
    for warning in UnseenCategories(schema.used).count(test).warnings() if test_rows else ():
        warn(warning)
    doubt = ""
    if copied := copied_share(schema, train, test):
        doubt = "Test rows repeat training rows; see the warning."
        warn(
            f"{copied:.0%} of the test rows are copies of training rows, which flatters the "
            "scores. Remove repeated rows, or keep them together with `group_column`."
        )
    vouched = checked_columns(columns.vouch_for, features.columns)
    leaks = [c for c in leaking_columns(schema.plain, features, target, y) if c not in vouched]
    for name in leaks:
        doubt = "One column seems to leak the label; see the warning."
        warn(
            f"Column {name!r} alone gives away the label, so this model gets no alias. If it is "
            "unknown at prediction time, `drop` it; otherwise name it in `vouch_for`."
        )
    of_classes = f" of {target.width} classes" if rows.kind is Classes else ""
    note(f"Training on {len(train):,} rows{of_classes}; {len(test):,} rows are held out.")
    location = (test_rows or rows).location
    return Split(rows, location, train, test, columns, dropped, schema, target, seed, leaks, doubt)


def _hold_out(
    rows: Rows, columns: Columns, share: float | None, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    table, times = rows.table, None
    if columns.time_column:
        times = _times(table[[columns.time_column]], columns.day_first)
        order = np.argsort(times, kind="stable")
        table, times = table.iloc[order], times[order]
    if share is None:
        return table, table.iloc[:0]
    target, y = rows.kind.of(table[rows.target].to_numpy())
    groups = table[columns.group_column].to_numpy() if columns.group_column else None
    train, test = hold_out(target.strata(y), share, seed, groups, times)
    column, asked = columns.group_column or columns.time_column, round(len(table) * (1 - share))
    if column and len(train) < _FAR_FEWER * asked:
        warn(
            f"Splitting by {column!r} leaves {len(train):,} training rows, not about {asked:,}, "
            "since many rows share a value there. Choose another column, or pass `test_data`."
        )
    return table.iloc[train], table.iloc[test]


def _check_classes(labels: pd.Series, trained: pd.Series, columns: Columns) -> None:
    counts, problem = labels.value_counts().sort_index(), None
    if rare := counts.index[counts == 1].tolist():
        warn(f"These classes have one row each, so they cannot be tested: {quoted_list(rare)}.")
    column = columns.group_column or columns.time_column
    if column and (lost := labels[~labels.isin(trained.unique())].unique().tolist()):
        problem = (
            f"Splitting by {column!r} leaves no training row of {quoted_list(lost)}, so the model "
            "will never say so. Choose another column, or pass `test_data`."
        )
    if trained.nunique() < 2:
        raise InputError(problem or "The training rows have one class. Give more rows.")
    if problem:
        warn(problem)


def _times(column: pd.DataFrame, day_first: bool | None) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column.iloc[:, 0]):
        times: np.ndarray = column.to_numpy(float)[:, 0]
    else:
        schema = infer_schema(column, day_first=day_first)
        times = schema.encode(column)[:, 0] if not schema.used[0].categories else np.array([np.nan])
    if np.isnan(times).any():
        raise InputError(
            f"The time column {column.columns[0]!r} must hold a date or a number in every "
            "row. Fill it, or choose another."
        )
    return times
