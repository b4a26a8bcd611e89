"""Reads a table with its labels, and decides whether those are classes or numbers."""

from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.inference import checked_columns
from evogrove.components.tables.parsing.spelling import Spelling
from evogrove.components.tables.thinning import Thinning
from evogrove.components.targets.labels import clean_labels
from evogrove.components.targets.number_labels import NumberLabels
from evogrove.components.targets.target import Classes, Standardised, Target
from evogrove.mlproject.steps.reading import keeping_marks, read_like
from evogrove.registry.samples import read_sample
from evogrove.registry.sources import Source, location_of
from evogrove.tracking.progress import row_progress, say, warn

_MANY_CLASSES = 10


@dataclass(frozen=True)
class Rows:
    """The labelled rows of one source.

    The column `target` of the `table` holds the labels, which are of this `kind`. Numbers there
    were written in the `spelling`.
    """

    location: str
    table: pd.DataFrame
    target: str
    kind: type[Target]
    spelling: Spelling | None


def read_rows(
    source: Source, options: ReadOptions, target: str | None, task: str | None, thinning: Thinning
) -> Rows:
    """Read the rows to train on. The `task` is None for a job that can only classify."""
    table = read_sample(source, options, thinning, partial(row_progress, "reading"))
    [name] = checked_columns([target or table.columns[-1]], table.columns)
    say(
        f"Read {thinning.rows:,} rows and {table.shape[1]:,} columns. The label is "
        f"{name!r}{'' if target else ', the last column'}."
    )
    labels = NumberLabels.of(table, name, options.decimal)
    kind = Standardised if _is_regression(labels, task) else Classes
    spelling = None if kind is Classes else labels.spelling
    table = _with_labels(table, labels, kind, "`data`")
    _say_task(name, kind.of(table[name].to_numpy())[0], is_chosen=task == "auto")
    return Rows(location_of(source), table, name, kind, spelling)


def read_test_rows(source: Source, options: ReadOptions, like: Rows) -> Rows:
    table = read_like(source, like.table, keeping_marks(options, like.target, like.spelling))
    if like.target not in table:
        raise InputError(
            f"`test_data` lacks the label column {like.target!r}. Give it the columns of `data`."
        )
    labels = NumberLabels.of(table, like.target, options.decimal, like.spelling)
    table = _with_labels(table, labels, like.kind, "`test_data`")
    return replace(like, location=location_of(source), table=table)


def _is_regression(labels: NumberLabels, task: str | None) -> bool:
    name, numeric = labels.cells.name, task == "regression" or labels.are_measurements
    if numeric and task is None:
        raise InputError(
            f"`tradeoff` compares classifiers, and the target {name!r} is continuous. Bin it into "
            "classes, or run `main`, whose explanation shows how far a small tree can follow a "
            "regression."
        )
    if numeric and task == "classification":
        raise InputError(
            f"The target {name!r} is continuous, with too many different numbers to be classes. "
            "Leave out `task`, choose another `target`, or bin it into classes."
        )
    if not numeric and task == "auto" and (odd := labels.first_odd):
        warn(
            f"The labels in {name!r} are mostly numbers, but are taken as classes, since "
            f"they hold {odd!r}. Correct or empty such cells, or pass `task='classification'`."
        )
    return numeric


def _with_labels(
    table: pd.DataFrame, labels: NumberLabels, kind: type[Target], source: str
) -> pd.DataFrame:
    """Keep the rows that have a label, and replace its cells with their values."""
    cells = labels.cells
    known = (
        clean_labels(cells) if kind is Classes else pd.Series(labels.read(), cells.index).dropna()
    )
    if known.empty:
        raise InputError(
            f"Column {cells.name!r} of {source} is empty. Name the label column with `target`."
        )
    if len(known) < len(table):
        lack = "no label, or an infinite one," if known.dtype.kind == "f" else "no label"
        warn(f"{len(table) - len(known):,} rows of {source} have {lack} and were dropped.")
        table = table.loc[known.index]
    table = table.copy(deep=False)
    table[cells.name] = known
    return table


def _say_task(name: str, target: Target, is_chosen: bool) -> None:
    if target.labels is None:
        reason = f", since {name!r} has too many numbers to be classes" if is_chosen else ""
        say(f"Task: regression{reason}.")
        return
    may_be_amounts = is_chosen and target.labels.dtype.kind in "iuf" and target.width > 2
    hint = " If the labels are amounts, pass `task='regression'`." if may_be_amounts else ""
    say(f"Task: classification.{hint}")
    are_numbers = pd.to_numeric(pd.Series(target.labels), errors="coerce").notna().all()
    if is_chosen and are_numbers and target.width > _MANY_CLASSES:
        warn(
            f"The {target.width:,} numbers in {name!r} are taken as classes, without an order. If "
            "they are amounts or counts, pass `task='regression'`; `task='classification'` ends "
            "this warning."
        )
