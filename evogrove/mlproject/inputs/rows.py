"""Reads a search's table, splits it into training and test rows, and reports each decision."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.validation import check_choice
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.writing import write_csv
from evogrove.components.tables.checks.duplicates import copied_share
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import checked_columns, detail_for, infer_schema
from evogrove.components.tables.parsing.spelling import Spelling
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import hold_out, stratified_sample
from evogrove.components.targets.goal import Goal
from evogrove.components.targets.label import Label
from evogrove.components.targets.leakage import leaking_columns
from evogrove.components.targets.number_labels import NumberLabels
from evogrove.components.targets.target import Classes, Standardised, Target
from evogrove.components.targets.weights import checked_weights
from evogrove.mlproject.flags import Labelled, Search
from evogrove.mlproject.inputs import task
from evogrove.mlproject.inputs.reading import (
    check_rows_flags,
    data_name,
    keeping_marks,
    read_options,
    read_test_data,
    say_decisions,
)
from evogrove.registry.explanations.data_sources import read_location
from evogrove.registry.explanations.reference_rows import ReferenceRows
from evogrove.tracking.progress import note, say, warn
from evogrove.tracking.reports.ensemble import column_table
from evogrove.tracking.run import JobRun

UNITS_TAG = "evogrove.target_units"
_FAR_FEWER = 0.75


@dataclass(frozen=True)
class JobRows:
    """The rows of a search.

    `train` and `test` hold every column, and `sources` say where each came from. The column
    `target` holds what is `predicted`, and numbers there were written in the `spelling`. `notes`
    are the warnings so far, and `doubt` is a reason why the test scores may be too good. `leaks`
    are the columns that give the label away, and for which the user has not vouched.
    """

    sources: tuple[str, str]
    target: str
    train: pd.DataFrame
    test: pd.DataFrame
    schema: Schema
    predicted: Target
    spelling: Spelling | None
    notes: list[str]
    weight_column: str | None
    group_column: str | None
    seed: int
    estimator_settings: dict[str, Any]
    doubt: str
    leaks: list[str]

    @property
    def name(self) -> str:
        return data_name(self.sources[0])

    @property
    def y(self) -> np.ndarray:
        """The encoded training labels."""
        return self.predicted.encode(self.train[self.target])

    @property
    def leak_reason(self) -> str | None:
        """Why a model of these rows must not get an alias, if a column gives the label away."""
        if not self.leaks:
            return None
        return f"{quoted_list(self.leaks)} gives away the label; pass it to `drop` or `vouch_for`"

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

    def with_goal(self, goal: Goal, constrained: bool = False) -> "JobRows":
        """Announce the search's goal, and add its cautions to the notes."""
        if goal.announcement:
            note(goal.announcement)
        cautions = list(goal.cautions(self.y, constrained))
        for caution in cautions:
            warn(caution)
        return replace(self, notes=self.notes + cautions)

    def labelled(self, model: Ensemble, label: Label | None) -> Ensemble:
        """Give the model a search's `label`, with what only the job knows about it."""
        assert label
        label = replace(label, spelling=self.spelling, weight_column=self.weight_column)
        return replace(model, label=label)

    def scorer(self, goal: Goal) -> Scorer:
        """Make the scorer of the test rows."""
        return Scorer.for_goal(goal, self.test[self.target].to_numpy(), self.weights(self.test))

    def reference(self, count: int, trained_on_test: bool = False) -> ReferenceRows:
        def sample(table: pd.DataFrame) -> pd.DataFrame:
            strata = self.predicted.strata(self.predicted.encode(table[self.target]))
            return table.iloc[stratified_sample(strata, count, self.seed)]

        rows = ReferenceRows(sample(self.train), sample(self.test), self.target, trained_on_test)
        return rows.needed_by(self.schema, self.weight_column)


def load_job_rows(flags: Labelled) -> JobRows:
    _check_flags(flags)
    options = read_options(flags, exact_columns=_exact_columns(flags))
    table, target = _read_table(flags, options)
    notes: list[str] = []
    labels = NumberLabels.of(table, target, flags.decimal)
    numeric = task.regresses(flags, labels)
    spelling = labels.spelling if numeric else None
    table = _with_labels(table, task.known_labels(labels, numeric), "`data`", notes)
    kind = Standardised if numeric else Classes
    whole, y = kind.of(table[target].to_numpy())
    say(task.task_sentence(flags, target, whole))
    notes += task.task_warnings(flags, target, whole)

    train, test = _split(table, whole.strata(y), flags, notes)
    if flags.test_data:
        test = read_test_data(flags, table, keeping_marks(options, target, spelling))
        test_labels = _test_labels(test, target, spelling, flags)
        test = _with_labels(test, task.known_labels(test_labels, numeric), "`test_data`", notes)
        if flags.weight_column and flags.weight_column not in test:
            notes.append(
                f"`test_data` lacks the weight column {flags.weight_column!r}, so the test scores "
                "are unweighted. Add it."
            )
    if not numeric:
        _check_classes(table[target], train[target], flags, notes)

    predicted, y = kind.of(train[target].to_numpy())
    features = train.drop(columns=target)
    dropped = [*checked_columns(flags.drop, features.columns), *_special_columns(flags)]
    detail = detail_for(flags.preset, flags.onnx) if isinstance(flags, Search) else "plain"
    schema = infer_schema(
        features, flags.categorical, dropped, flags.day_first, flags.text, detail, tell=notes.append
    )
    schema.encode(test.head(10_000))  # a test file that does not fit fails before the search
    if flags.test_data:
        notes += UnseenCategories(schema.used).count(test).warnings()
    doubt = ""
    if copied := copied_share(schema, train, test):
        doubt = "Test rows repeat training rows; see the warning."
        notes.append(
            f"{copied:.0%} of the test rows are copies of training rows, which flatters the "
            "scores. Remove repeated rows, or keep them together with `group_column`."
        )
    vouched = checked_columns(flags.vouch_for, features.columns)
    leaks = [c for c in leaking_columns(schema.plain, features, predicted, y) if c not in vouched]
    for name in leaks:
        doubt = "One column seems to leak the label; see the warning."
        notes.append(
            f"Column {name!r} alone gives away the label, so this model gets no alias. If it is "
            "unknown at prediction time, `drop` it; otherwise name it in `vouch_for`."
        )
    say_decisions(schema, notes)
    of_classes = "" if numeric else f" of {predicted.width} classes"
    note(f"Training on {len(train):,} rows{of_classes}; {len(test):,} rows are held out.")
    cv = TimeSeriesSplit(flags.cv or 5) if flags.time_column else flags.cv
    return JobRows(
        sources=(str(flags.data), str(flags.test_data or flags.data)),
        target=target,
        train=train,
        test=test,
        schema=schema,
        predicted=predicted,
        spelling=spelling,
        notes=notes,
        weight_column=flags.weight_column,
        group_column=flags.group_column,
        seed=flags.seed,
        estimator_settings={"drop": sorted(dropped), "cv": cv, "random_state": flags.seed},
        doubt=doubt,
        leaks=leaks,
    )


def _check_flags(flags: Labelled) -> None:
    if not flags.data:
        raise InputError(
            "No data was given. Pass `data` with a file, or with sklearn:breast_cancer "
            "to try it out."
        )
    if flags.group_column and flags.time_column:
        raise InputError(
            "`group_column` and `time_column` ask for different splits. Pass one of them."
        )
    check_rows_flags(flags)
    if isinstance(flags, Search):
        check_choice("task", flags.task, task.TASKS)


def _special_columns(flags: Labelled) -> list[str]:
    """List the columns that steer the search, and so are no features."""
    return [name for name in (flags.group_column, flags.time_column, flags.weight_column) if name]


def _exact_columns(flags: Labelled) -> frozenset[str | int]:
    """Name the columns whose cells must stay as they are written. -1 is the last column."""
    listed = [name.strip() for name in (flags.categorical or "").split(",")]
    names = [flags.target or -1, flags.group_column, flags.categorical, *listed]
    return frozenset(filter(None, names))


def _read_table(flags: Labelled, options: ReadOptions) -> tuple[pd.DataFrame, str]:
    """Read `data`, and give it with the name of its label column."""
    table = read_location(str(flags.data), options)
    target = flags.target or table.columns[-1]
    checked_columns([target, *_special_columns(flags)], table.columns)
    say(
        f"Read {len(table):,} rows and {table.shape[1]:,} columns. The label is "
        f"{target!r}{'' if flags.target else ', the last column'}."
    )
    return table, target


def _test_labels(
    test: pd.DataFrame, target: str, trained: Spelling | None, flags: Labelled
) -> NumberLabels:
    if target not in test:
        raise InputError(
            f"`test_data` lacks the label column {target!r}. Give it the columns of `data`."
        )
    return NumberLabels.of(test, target, flags.decimal, trained)


def _with_labels(
    table: pd.DataFrame, labels: pd.Series, source: str, notes: list[str]
) -> pd.DataFrame:
    if labels.empty:
        raise InputError(
            f"Column {labels.name!r} of {source} is empty. Name the label column with `target`."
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
    """Split the table into training and test rows. With `test_data`, all are for training."""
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
            "pass `test_data`."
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
            "will never say so. Choose another column, or pass `test_data`."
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
    """Log the data sets, and what was decided about them."""
    log_data(run, rows)
    run.settle(target=rows.target)
    run.set_tags({"evogrove.target": rows.target})
    if rows.spelling and rows.spelling.units:
        run.set_tags({UNITS_TAG: " and ".join(rows.spelling.units)})
    if rows.notes:
        run.set_tags({"evogrove.warnings": " ".join(rows.notes)})
    write_csv(column_table(rows.schema), run.folder / "columns.csv")
