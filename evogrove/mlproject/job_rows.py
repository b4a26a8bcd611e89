"""From a job's flags to training and test rows, with a word on each decision."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from evogrove.components.errors import InputError, listing
from evogrove.components.settings import draw_seed
from evogrove.components.tables.gate import checked_weights
from evogrove.components.tables.inference import column_names, infer_schema
from evogrove.components.tables.labels import clean_labels, encode_labels
from evogrove.components.tables.leakage import leaking_columns
from evogrove.components.tables.options import ReadOptions
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import hold_out, stratified_sample
from evogrove.mlproject.flags import ExplainFlags, Labelled, Reading, Rows, narrowed
from evogrove.registry.reference_rows import ReferenceRows
from evogrove.registry.row_sources import read_location
from evogrove.tracking.progress import say

_COLUMNS_LISTED = 40


@dataclass(frozen=True)
class JobRows:
    """`train` and `test` hold every column. `notes` say what was decided and what looks wrong."""

    flags: Labelled
    name: str
    target: str
    train: pd.DataFrame
    test: pd.DataFrame
    schema: Schema
    classes: np.ndarray
    notes: list[str]

    def features(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.drop(columns=self.target)

    def weights(self, table: pd.DataFrame) -> np.ndarray | None:
        name = self.flags.weight_column
        if name is None or name not in table:
            return None
        return checked_weights(pd.to_numeric(table[name], errors="coerce"), len(table))

    @property
    def estimator_settings(self) -> dict[str, Any]:
        flags = self.flags
        shared = (
            "preset",
            "time_budget",
            "generations",
            "population",
            "candidates",
            "n_jobs",
            "scheduler",
            "day_first",
            "categorical",
        )
        return {name: getattr(flags, name) for name in shared} | {
            "drop": [column.name for column in self.schema.columns if column.note == "on request"],
            "cv": TimeSeriesSplit(flags.cv or 5) if flags.time_column else flags.cv,
            "random_state": flags.seed,
        }

    @property
    def fit_arguments(self) -> dict[str, Any]:
        groups = self.train[self.flags.group_column] if self.flags.group_column else None
        return {
            "X": self.features(self.train),
            "y": self.train[self.target],
            "sample_weight": self.weights(self.train),
            "groups": groups,
        }

    def reference(self, count: int, trained_on_test: bool = False) -> ReferenceRows:
        train, test = (
            table.iloc[stratified_sample(table[self.target].to_numpy(), count, self.flags.seed)]
            for table in (self.train, self.test)
        )
        return ReferenceRows(train, test, self.target, trained_on_test)


def read_options(flags: Reading, text_columns: frozenset[str] = frozenset()) -> ReadOptions:
    return narrowed(flags, ReadOptions, text_columns=text_columns)


def data_name(location: str) -> str:
    return (
        Path(re.sub(r"^sklearn:", "", location).replace(":", "-")).name.partition(".")[0] or "data"
    )


def check_rows_flags(flags: Labelled | ExplainFlags) -> None:
    draw_seed(flags.seed)
    if not 0 < flags.test_size < 1:
        raise InputError(f"--test-size must be between 0 and 1, not {flags.test_size}.")
    if flags.reference_rows < 0:
        raise InputError(f"--reference-rows must be 0 or more, not {flags.reference_rows}.")


def read_test_data(flags: Rows, like: pd.DataFrame) -> pd.DataFrame:
    """Its columns are read as those of `like` were, so that a code stays a code."""
    assert flags.test_data
    text = frozenset(
        name for name, values in like.items() if not pd.api.types.is_numeric_dtype(values)
    )
    return read_location(flags.test_data, read_options(flags, text))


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
    table, notes = read_location(flags.data, read_options(flags)), list[str]()
    target = flags.target or table.columns[-1]
    special = [
        name for name in (flags.group_column, flags.time_column, flags.weight_column) if name
    ]
    column_names([target, *special], table.columns)
    say(
        f"Read {len(table):,} rows and {table.shape[1]:,} columns. The label is "
        f"{target!r}{'' if flags.target else ', the last column'}."
    )
    table = _with_labels(table, target, "--data", notes)
    classes, codes = encode_labels(table[target].to_numpy())
    if rare := classes[np.bincount(codes) == 1].tolist():
        notes.append(f"These classes have one row each, so they cannot be tested: {listing(rare)}.")
    train, test = _split(table, target, codes, flags, notes)
    classes, codes = encode_labels(train[target].to_numpy())
    features = train.drop(columns=target)
    dropped = [*column_names(flags.drop, features.columns), *special]
    schema = infer_schema(features, flags.categorical, dropped, flags.day_first)
    schema.encode(
        test.head(10_000)
    )  # a test file that does not fit fails now, not after the search
    notes += [
        f"Column {name!r} alone gives away the label. If it is unknown at prediction "
        "time, --drop it."
        for name in leaking_columns(schema, features, codes)
    ]
    say_decisions(schema, notes)
    say(
        f"Training on {len(train):,} rows of {len(classes)} classes; {len(test):,} rows "
        "are held out."
    )
    return JobRows(flags, data_name(flags.data), target, train, test, schema, classes, notes)


def _with_labels(table: pd.DataFrame, target: str, source: str, notes: list[str]) -> pd.DataFrame:
    if target not in table:
        raise InputError(
            f"{source} lacks the label column {target!r}. Give it the same columns as --data."
        )
    labels = clean_labels(table[target])
    if labels.empty:
        raise InputError(
            f"Column {target!r} of {source} is empty. Name the label column with --target."
        )
    if len(labels) < len(table):
        notes.append(
            f"{len(table) - len(labels):,} rows of {source} have no label and were dropped."
        )
        table = table.loc[labels.index]
    table = table.copy(deep=False)
    table[target] = labels
    return table


def _split(
    table: pd.DataFrame, target: str, codes: np.ndarray, flags: Labelled, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    times = None
    if flags.time_column:
        times = _times(table[[flags.time_column]], flags.day_first)
        order = np.argsort(times, kind="stable")
        table, codes, times = table.iloc[order], codes[order], times[order]
    if flags.test_data:
        return table, _with_labels(read_test_data(flags, table), target, "--test-data", notes)
    groups = table[flags.group_column].to_numpy() if flags.group_column else None
    train, test = hold_out(codes, flags.test_size, flags.seed, groups, times)
    return table.iloc[train], table.iloc[test]


def _times(column: pd.DataFrame, day_first: bool | None) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column.iloc[:, 0]):
        times: np.ndarray = column.to_numpy(float)[:, 0]
    else:
        schema = infer_schema(column, day_first=day_first)
        times = schema.encode(column)[:, 0] if schema.used[0].kind == "date" else np.array([np.nan])
    if np.isnan(times).any():
        raise InputError(
            f"The time column {column.columns[0]!r} must hold a date or a number in every "
            "row. Fill it, or choose another."
        )
    return times


def say_decisions(schema: Schema, notes: list[str]) -> None:
    kinds = Counter(column.kind for column in schema.columns)
    say(
        "Columns: "
        + ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        + " (all are listed in columns.csv)."
    )
    plain = [
        column.name for column in schema.columns if column.kind == "number" and not column.note
    ]
    if plain:
        say(f"  number: {listing(plain, _COLUMNS_LISTED)}")
    others = [column for column in schema.columns if column.kind != "number" or column.note]
    for column in sorted(others, key=lambda column: column.kind != "left out")[:_COLUMNS_LISTED]:
        say(f"  {column.kind}: {column.name!r}" + (f" ({column.note})" if column.note else ""))
    for note in notes:
        say(f"Warning: {note}")
