"""Splits labelled rows into training and test rows, and decides how their columns are read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.tables.checks.duplicates import copied_share
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.glossary import read_glossary, with_glossary
from evogrove.components.tables.growing import with_calendar
from evogrove.components.tables.inference import Detail, checked_columns, infer_schema
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import Fold, stratified_sample
from evogrove.components.tables.structure.finding import find_structure, structure_like
from evogrove.components.tables.structure.structure import Structure
from evogrove.components.targets.goal import Goal
from evogrove.components.targets.leakage import leaking_columns
from evogrove.components.targets.target import Classes, Target
from evogrove.components.targets.weights import checked_weights
from evogrove.mlproject.steps.reading import say_decisions
from evogrove.mlproject.steps.rows import Rows
from evogrove.registry.explanations.reference_rows import ReferenceRows
from evogrove.registry.sources import data_name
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
    gap: str | float | None = None
    onnx: bool = False


@dataclass(frozen=True)
class Split:
    """The training and test rows of a search, each with every column of the `rows`.

    The model is to predict the `target` from the `schema`'s columns, which omit those `dropped`.
    The `structure` is that of the `rows`, in whose table a row's index is its position.
    If it `tests_on_latest`, the model must be refitted on the test rows after it is scored.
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
    structure: Structure
    test_structure: Structure
    tests_on_latest: bool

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

    @property
    def fit_arguments(self) -> dict[str, Any]:
        return {
            "X": self.features(self.train),
            "y": self.labels(self.train),
            "sample_weight": self.weights(self.train),
        }

    def scorer(self, goal: Goal) -> Scorer:
        """Make the scorer of the test rows."""
        test, units = self.test, self.test_structure.units
        return Scorer.for_goal(goal, self.labels(test).to_numpy(), self.weights(test), units)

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
    seen: Callable[[pd.DataFrame], np.ndarray | None] | None = None,
    as_released: bool = False,
) -> Split:
    """Hold out a share of the rows, unless `test_rows` are given, and check what is left.

    The test rows avoid those that `seen` marks. `as_released` splits as the release did that wrote
    checkpoints of version 3, so that its search can be resumed.
    """
    weights = checked_columns([columns.weight_column] if columns.weight_column else (), rows.table)
    rows, structure = _in_order(rows, columns, as_released)
    if structure.reason:
        note(structure.reason)
    if test_rows:
        train, test = rows.table, test_rows.table
        test_structure = structure_like(structure, test, columns.day_first)
        if columns.weight_column not in (None, *test.columns):
            warn(
                f"`test_data` lacks the weight column {columns.weight_column!r}, so the test "
                "scores are unweighted. Add it."
            )
    else:
        positions = _hold_out(rows, structure, test_size, seed, seen(rows.table) if seen else None)
        train, test = (rows.table.iloc[each] for each in positions)
        test_structure = structure.take(positions[1])
    if rows.kind is Classes:
        _check_classes(rows.table[rows.target], train[rows.target], structure)
    target, y = rows.kind.of(train[rows.target].to_numpy())
    features = train.drop(columns=rows.target)
    unread = [structure.key_column]
    if as_released or columns.onnx:  # ONNX reads no dates
        unread.append(structure.time_column)
    dropped = sorted({*checked_columns(columns.drop, features), *weights, *filter(None, unread)})
    schema = infer_schema(
        features, columns.categorical, dropped, columns.day_first, columns.text, detail, tell=warn
    )
    schema = with_calendar(schema, structure.time_column)
    schema = with_glossary(schema, read_glossary(columns.glossary, list(train.columns)))
    say_decisions(schema)
    schema.encode(test.head(10_000))  # a test file that does not fit fails before the search
    for warning in UnseenCategories(schema.used).count(test).warnings() if test_rows else ():
        warn(warning)
    doubt = ""
    if rows.kind is Classes and test[rows.target].nunique() < 2:
        warn(doubt := "The test rows have only one class, so their scores say little.")
    if copied := copied_share(schema, train, test):
        doubt = "Test rows repeat training rows; see the warning."
        warn(
            f"{copied:.0%} of the test rows are copies of training rows, which flatters the "
            "scores. Remove the repeated rows."
        )
    vouched = {*checked_columns(columns.vouch_for, features.columns), structure.time_column}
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
    structure = replace(structure, times=None) if as_released else structure
    on_latest = structure.times is not None and not test_rows
    return Split(
        rows, location, train, test, columns, dropped, schema, target, seed, leaks, doubt,
        structure, test_structure, on_latest,
    )  # fmt: skip


def _in_order(rows: Rows, columns: Columns, as_released: bool) -> tuple[Rows, Structure]:
    """Find the structure. Rows in time are put in an order that does not depend on the file's."""
    table, named = rows.table, (columns.time_column, columns.group_column)
    y = rows.kind.of(table[rows.target].to_numpy())[1]
    features = table.drop(columns=[rows.target, *filter(None, [columns.weight_column])])
    structure = Structure()
    if any(named) or not as_released:
        structure = find_structure(features, y, *named, columns.gap, columns.day_first)
    if structure.times is not None:
        hashes = pd.util.hash_pandas_object(table, index=False, categorize=False).to_numpy()
        order = np.lexsort([structure.times] if as_released else [hashes, structure.times])
        table, structure = table.iloc[order], structure.take(order)
    return replace(rows, table=table.reset_index(drop=True)), structure


def _hold_out(
    rows: Rows, structure: Structure, share: float, seed: int, seen: np.ndarray | None
) -> Fold:
    target, y = rows.kind.of(rows.table[rows.target].to_numpy())
    train, test = structure.hold_out(target.strata(y), share, seed, seen)
    if not np.ptp(y[test]):  # a month may have no row of a rare class
        train, test = structure.hold_out(target.strata(y), share, seed)
    if structure.times is not None and np.ptp(y) and not np.ptp(y[test]):
        raise InputError(
            f"All rows from {structure.time_text(structure.times[test].min())} on have one label, "
            "so no model can be tested on them. If their outcomes are not known yet, leave them "
            "out; otherwise raise `test_size`."
        )
    column, asked = structure.time_column or structure.group_column, round(len(y) * (1 - share))
    if column and len(train) < _FAR_FEWER * asked:
        warn(
            f"Splitting by {column!r} leaves {len(train):,} training rows, not about {asked:,}, "
            "since many rows share a value there. Choose another column, or pass `test_data`."
        )
    return train, test


def _check_classes(labels: pd.Series, trained: pd.Series, structure: Structure) -> None:
    counts, problem = labels.value_counts().sort_index(), None
    if rare := counts.index[counts == 1].tolist():
        warn(f"These classes have one row each, so they cannot be tested: {quoted_list(rare)}.")
    column = structure.time_column or structure.group_column
    if column and (lost := labels[~labels.isin(trained.unique())].unique().tolist()):
        problem = (
            f"Splitting by {column!r} leaves no training row of {quoted_list(lost)}, so the model "
            "could never predict it. Lower `test_size`, pass `test_data`, or choose another column."
        )
    if trained.nunique() < 2:
        raise InputError(problem or "The training rows have one class. Give more rows.")
    if problem:
        warn(problem)
