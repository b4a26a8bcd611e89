"""From a job's flags to training and test rows, with a word on each decision."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.evaluation.held_out import HeldOut
from evogrove.components.io.writing import write_csv
from evogrove.components.tables.checks.duplicates import copied_share
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import checked_columns, detail_for, infer_schema
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import hold_out, stratified_sample
from evogrove.components.targets.goal import Goal
from evogrove.components.targets.leakage import leaking_columns
from evogrove.components.targets.number_labels import NumberLabels
from evogrove.components.targets.target import Classes, Standardised, Target
from evogrove.components.targets.weights import checked_weights
from evogrove.mlproject.flags import Labelled, Search
from evogrove.mlproject.inputs import task
from evogrove.mlproject.inputs.reading import (
    check_rows_flags,
    data_name,
    read_options,
    read_test_data,
    say_decisions,
)
from evogrove.registry.explanations.data_sources import read_location
from evogrove.registry.explanations.reference_rows import ReferenceRows
from evogrove.tracking.progress import say
from evogrove.tracking.reports import contents
from evogrove.tracking.run import JobRun

UNITS_TAG = "evogrove.target_units"
_FAR_FEWER = 0.75


@dataclass(frozen=True)
class JobRows:
    """`train` and `test` hold every column, and `sources` are where each came from.
    `predicted` is what the column `target` holds, in `units` if any. `notes` say what was
    decided and what looks wrong."""

    sources: tuple[str, str]
    target: str
    train: pd.DataFrame
    test: pd.DataFrame
    schema: Schema
    predicted: Target
    units: str
    notes: list[str]
    weight_column: str | None
    group_column: str | None
    seed: int
    estimator_settings: dict[str, Any]

    @property
    def name(self) -> str:
        return data_name(self.sources[0])

    def features(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.drop(columns=self.target)

    def weights(self, table: pd.DataFrame) -> np.ndarray | None:
        name = self.weight_column
        if name is None or name not in table:
            return None
        return checked_weights(pd.to_numeric(table[name], errors="coerce"), len(table))

    @property
    def fit_arguments(self) -> dict[str, Any]:
        groups = self.train[self.group_column] if self.group_column else None
        return {
            "X": self.features(self.train),
            "y": self.train[self.target],
            "sample_weight": self.weights(self.train),
            "groups": groups,
        }

    def with_goal(self, goal: Goal, constrained: bool = False) -> tuple["JobRows", HeldOut]:
        """Say what the goal is; gives the rows with its cautions as notes, and the test rows."""
        if goal.announcement:
            say(goal.announcement)
        cautions = list(goal.cautions(self.predicted.encode(self.train[self.target]), constrained))
        for caution in cautions:
            say(f"Warning: {caution}")
        labels = self.test[self.target].to_numpy()
        held_out = HeldOut.of(self.features(self.test), labels, self.weights(self.test), goal)
        return replace(self, notes=self.notes + cautions), held_out

    def reference(self, count: int, trained_on_test: bool = False) -> ReferenceRows:
        def sample(table: pd.DataFrame) -> pd.DataFrame:
            strata = self.predicted.strata(self.predicted.encode(table[self.target]))
            return table.iloc[stratified_sample(strata, count, self.seed)]

        return ReferenceRows(sample(self.train), sample(self.test), self.target, trained_on_test)


def load_job_rows(flags: Labelled) -> JobRows:
    if not flags.data:
        raise InputError(
            "No data was given. Pass --data with a file, or with sklearn:breast_cancer "
            "to try it out."
        )
    if flags.group_column and flags.time_column:
        raise InputError(
            "--group-column and --time-column ask for different splits. Pass one of them."
        )
    check_rows_flags(flags)
    task.check_task(flags)
    named = [flags.target, flags.group_column, flags.categorical]
    named += [name.strip() for name in (flags.categorical or "").split(",")]
    exact = frozenset([*filter(None, named), *[-1] * (not flags.target)])
    options = read_options(flags, exact_columns=exact)
    table = read_location(flags.data, options)
    notes = list[str]()
    target = flags.target or table.columns[-1]
    special = [
        name for name in (flags.group_column, flags.time_column, flags.weight_column) if name
    ]
    checked_columns([target, *special], table.columns)
    say(
        f"Read {len(table):,} rows and {table.shape[1]:,} columns. The label is "
        f"{target!r}{'' if flags.target else ', the last column'}."
    )
    labels = NumberLabels.of(table, target, flags.decimal)
    numeric = task.regresses(flags, labels)
    table = _with_labels(table, task.known_labels(labels, numeric), "--data", notes)
    units = labels.units if numeric else ""
    kind = Standardised if numeric else Classes
    whole, y = kind.of(table[target].to_numpy())
    say(task.task_sentence(flags, target, whole))
    notes += task.doubts(flags, target, whole)
    train, test = _split(table, whole.strata(y), flags, notes)
    if flags.test_data:
        test = read_test_data(flags, table, options)
        if target not in test:
            raise InputError(
                f"--test-data lacks the label column {target!r}. Give it the columns of --data."
            )
        labels = NumberLabels.of(test, target, flags.decimal)
        labels.check_units(units)
        test = _with_labels(test, task.known_labels(labels, numeric), "--test-data", notes)
    if not numeric:
        _check_classes(table[target], train[target], flags, notes)
    learnt, y = kind.of(train[target].to_numpy())
    features = train.drop(columns=target)
    dropped = [*checked_columns(flags.drop, features.columns), *special]
    detail = detail_for(flags.preset, flags.onnx) if isinstance(flags, Search) else "plain"
    schema = infer_schema(features, flags.categorical, dropped, flags.day_first, flags.text, detail)
    # A test file that does not fit fails now, not after the search.
    schema.encode(test.head(10_000))
    if flags.test_data:
        notes += UnseenCategories(schema.used).count(test).warnings()
    if copied := copied_share(schema, train, test):
        notes.append(
            f"{copied:.0%} of the test rows are copies of training rows, which flatters the "
            "scores. Remove repeated rows, or keep them together with --group-column."
        )
    notes += [
        f"Column {name!r} alone gives away the label. If it is unknown at prediction "
        "time, --drop it."
        for name in leaking_columns(schema.plain, features, learnt, y)
    ]
    say_decisions(schema, notes)
    of_classes = "" if numeric else f" of {learnt.width} classes"
    say(f"Training on {len(train):,} rows{of_classes}; {len(test):,} rows are held out.")
    cv = TimeSeriesSplit(flags.cv or 5) if flags.time_column else flags.cv
    return JobRows(
        sources=(flags.data, flags.test_data or flags.data),
        target=target,
        train=train,
        test=test,
        schema=schema,
        predicted=learnt,
        units=units,
        notes=notes,
        weight_column=flags.weight_column,
        group_column=flags.group_column,
        seed=flags.seed,
        estimator_settings={"drop": sorted(dropped), "cv": cv, "random_state": flags.seed},
    )


def _with_labels(
    table: pd.DataFrame, labels: pd.Series, source: str, notes: list[str]
) -> pd.DataFrame:
    if labels.empty:
        raise InputError(
            f"Column {labels.name!r} of {source} is empty. Name the label column with --target."
        )
    if len(labels) < len(table):
        lack = "no label, or an infinite one," if labels.dtype.kind == "f" else "no label"
        notes.append(f"{len(table) - len(labels):,} rows of {source} have {lack} and were dropped.")
        table = table.loc[labels.index]
    table = table.copy(deep=False)
    table[labels.name] = labels
    return table


def _split(
    table: pd.DataFrame, strata: np.ndarray, flags: Labelled, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """With test data of its own, no row is held out."""
    times = None
    if flags.time_column:
        times = _times(table[[flags.time_column]], flags.day_first)
        order = np.argsort(times, kind="stable")
        table, strata, times = table.iloc[order], strata[order], times[order]
    if flags.test_data:
        return table, table.iloc[:0]
    groups = table[flags.group_column].to_numpy() if flags.group_column else None
    train, test = hold_out(strata, flags.test_size, flags.seed, groups, times)
    column, asked = flags.group_column or flags.time_column, len(table) * (1 - flags.test_size)
    if column and len(train) < _FAR_FEWER * round(asked):
        notes.append(
            f"Splitting by {column!r} leaves {len(train):,} training rows, not about "
            f"{round(asked):,}, since many rows share a value there. Choose another column, or "
            "pass --test-data."
        )
    return table.iloc[train], table.iloc[test]


def _check_classes(
    labels: pd.Series, trained: pd.Series, flags: Labelled, notes: list[str]
) -> None:
    counts = labels.value_counts().sort_index()
    if rare := counts.index[counts == 1].tolist():
        notes.append(
            f"These classes have one row each, so they cannot be tested: {quoted_list(rare)}."
        )
    column = flags.group_column or flags.time_column
    if column and (lost := labels[~labels.isin(trained.unique())].unique().tolist()):
        notes.append(
            f"Splitting by {column!r} leaves no training row of {quoted_list(lost)}, so the model "
            "will never say so. Choose another column, or pass --test-data."
        )
    if trained.nunique() < 2:
        raise InputError(
            notes[-1] if notes else "The training rows have one class. Give more rows."
        )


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


def log_data(run: JobRun, rows: JobRows) -> None:
    run.log_data(rows.name, rows.sources[0], rows.train, "training")
    run.log_data(rows.name, rows.sources[1], rows.test, "testing")


def log_rows(run: JobRun, rows: JobRows) -> None:
    """The data, and what was decided about it."""
    log_data(run, rows)
    run.settle(target=rows.target)
    run.set_tags(
        {"evogrove.target": rows.target}
        | ({UNITS_TAG: rows.units} if rows.units else {})
        | ({"evogrove.warnings": " ".join(rows.notes)} if rows.notes else {})
    )
    write_csv(contents.column_table(rows.schema), run.folder / "columns.csv")
