"""The rows that `evaluate` works on: the new ones, their labels, and the reference rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.start_from import NONE
from evogrove.components.evaluation import drift
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.inference import checked_columns, infer_schema
from evogrove.components.tables.parsing.numbers import read_numbers
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.seen_rows import SeenRows
from evogrove.components.tables.structure.finding import structure_like
from evogrove.components.tables.structure.structure import Structure
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.label import Label
from evogrove.components.targets.labels import clean_labels
from evogrove.components.targets.number_labels import NumberLabels
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.target import Classes, Target
from evogrove.components.targets.weights import checked_weights
from evogrove.mlproject.steps.reading import keeping_marks
from evogrove.mlproject.steps.split import Names
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations.data_sources import RowSource
from evogrove.registry.sources import Source, read_source

_MIN_UNSEEN_ROWS = 10


@dataclass(frozen=True)
class Scoring:
    """How rows are scored: as the model's search did, unless the user says otherwise."""

    target: str | None = None
    metric: Any = None
    costs: Mapping[str, float] | None = None
    positive_class: object = None
    weight_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    period: str | None = None
    day_first: bool | None = None

    def or_as(self, trained: Label) -> "Scoring":
        own = {k: getattr(trained, "name" if k == "target" else k, None) for k in vars(self)}
        return replace(self, **{k: v for k, v in own.items() if getattr(self, k) is None})


@dataclass(frozen=True)
class DriftReference:
    """The reference rows, with the columns named as in the new rows.

    The model's predictions are compared at the positions `predicted`, which are `held_out` rows if
    possible. `whole` has all their columns, of which `label` is the label if the source names one.
    The model may have trained on the first `n_trained`.
    """

    rows: pd.DataFrame
    predicted: np.ndarray
    held_out: bool
    n_trained: int
    whole: pd.DataFrame
    label: str | None
    note: str

    @classmethod
    def read(
        cls,
        source: RowSource,
        options: ReadOptions,
        model: BlackBox,
        features: list[str],
        target: str | None,
    ) -> "DriftReference":
        found = source.read(options)
        label = found.target or _column_like(target, found.rows, model)
        columns = features
        if not set(features) <= set(found.rows):
            columns = model.feature_columns(found.rows, found.target)
        parts = [model.typed(part) for part in (found.rows, found.test) if part is not None]
        whole = pd.concat(parts, ignore_index=True)
        predicted = len(whole) - len(parts[-1]) + drift.sampled(len(parts[-1]))
        held_out = model.schema is not None and found.test is not None
        note = f"Drift is measured from {source.description}."
        if not held_out:
            note += " The model may have trained on them, which shifts its predictions there."
        rows = whole[columns].set_axis(features, axis="columns")
        n_trained = len(parts[0]) if held_out else len(whole)
        return cls(rows, predicted, held_out, n_trained, whole, label, note)


@dataclass(frozen=True)
class EvaluatedRows:
    """The new rows. The model reads the columns `features`, and `label` holds the truth, if any.

    `schema` describes the features. The rows `left_out` of the scores are ones that the model
    trained on. Of the others, it may have trained on the share `repeated`.
    """

    source: Source
    table: pd.DataFrame
    features: list[str]
    label: str | None
    schema: Schema
    slice_by: list[str]
    unwatched: set[str]
    reference: DriftReference | None
    left_out: np.ndarray
    repeated: float


def read_evaluated_rows(
    source: Source,
    model: BlackBox,
    reading: ReadOptions,
    trained: Label,
    reference_source: RowSource | None,
    slice_by: Names,
    drop: Names,
    day_first: bool | None,
) -> EvaluatedRows:
    """Read the new rows and the reference rows. The label is the column that `trained` names."""
    options = replace(
        model.read_options(reading), exact_columns=frozenset(filter(None, [trained.name]))
    )
    options = keeping_marks(options, trained.name, trained.spelling)
    table = model.typed(read_source(source, options))
    label = _column_like(trained.name, table, model)
    if label not in (None, trained.name):  # its cells must be read as labels
        trained = replace(trained, name=label)
        return read_evaluated_rows(
            source, model, reading, trained, reference_source, slice_by, drop, day_first
        )
    sliced = sorted(checked_columns(slice_by, table.columns))
    features, unwatched = model.feature_columns(table, label), checked_columns(drop, table.columns)
    if unwatched >= set(features):
        raise InputError("`drop` leaves no column to watch. Name fewer.")
    if len(features) > len(unwatched) + 1:
        unwatched |= {
            name for name in features if name == trained.time_column
        }  # time always moves on
    reference = None
    if reference_source:
        reference = DriftReference.read(
            reference_source, options, model, features, label or trained.name
        )
    if model.schema:
        schema = model.schema.plain
    else:
        typical = reference.rows if reference else table[features].iloc[drift.sampled(len(table))]
        categorical = [column.name for column in model.known_columns if column.name in features]
        schema = infer_schema(typical, categorical, None, day_first)
    left_out, repeated = (
        _training_rows_among(table, model, schema, reference)
        if label
        else (np.zeros(len(table), bool), 0.0)
    )
    return EvaluatedRows(
        source, table, features, label, schema, sliced, unwatched, reference, left_out, repeated
    )


def _training_rows_among(
    table: pd.DataFrame, model: BlackBox, schema: Schema, reference: DriftReference | None
) -> tuple[np.ndarray, float]:
    """Mark the model's training rows if they can be left out, and otherwise give their share."""
    seen, none = model.trained_on(table), np.zeros(len(table), bool)
    if seen is not None and (not seen.any() or (~seen).sum() >= _MIN_UNSEEN_ROWS):
        return seen, 0.0
    if seen is not None:
        return none, float(seen.mean())
    if not reference:
        return none, 0.0
    # The reference rows may be only a sample of the training rows, so the others are unknown.
    known = SeenRows.of(schema.encode(reference.rows.head(reference.n_trained), np.float32))
    return none, max(0.0, known.may_hold(schema.encode(table, np.float32)).mean() - known.chance)


@dataclass(frozen=True)
class TrueLabels:
    """The encoded labels `y` of all rows, and the positions of the `rows` to score.

    `weights` and `structure` are those of the rows to score.
    """

    target: Target
    y: np.ndarray
    rows: np.ndarray
    weights: np.ndarray | None
    structure: Structure

    @property
    def groups(self) -> np.ndarray | None:
        return self.structure.units

    @classmethod
    def read(
        cls,
        table: pd.DataFrame,
        target: Target,
        scoring: Scoring,
        trained: Label,
        decimal: str | None,
        left_out: np.ndarray | bool = False,
    ) -> "TrueLabels":
        """Read the labels. A class that the model lacks joins the `target`."""
        if isinstance(target, Classes):
            labels = clean_labels(table[scoring.target])
            target, y = target.extended(labels.unique().tolist()), np.full(len(table), -1)
            y[labels.index] = target.encode(labels)
            is_known = y >= 0
        else:
            y = NumberLabels.of(table, str(scoring.target), decimal, trained.spelling).read()
            is_known = np.isfinite(y)
        rows, weights = np.flatnonzero(is_known & ~np.asarray(left_out)), None
        if scoring.weight_column in table.columns and len(rows):
            weights = checked_weights(read_numbers(table[scoring.weight_column])[rows], len(rows))
        named = Structure(time_column=scoring.time_column, group_column=scoring.group_column)
        structure = structure_like(named, table.iloc[rows], scoring.day_first)
        return cls(target, y, rows, weights, structure)

    def scorer(self, scoring: Scoring, positive: int) -> Scorer:
        target, y = self.target, self.y[self.rows]
        metric = scoring.metric or target.default_metric
        if not isinstance(target, Classes):
            return Scorer(target, y, self.weights, NumberMetric(metric), groups=self.groups)
        goal = ClassGoal.of(target, metric, target.labels[positive], scoring.costs)
        if goal.metric.one_class and scoring.positive_class is None:
            raise InputError(
                f"{goal.metric.name} is about one class. Name it with `positive_class`."
            )
        return Scorer(target, y, self.weights, goal.metric, goal.cost, positive, self.groups)

    def unknown_classes(self, known: Classes, name: str | None, all_are_known: bool) -> str | None:
        """Refuse labels that are mostly not the model's classes. Of a few such, give a warning."""
        unknown = self.y[self.y >= known.width]
        if not len(unknown):
            return None
        names, labelled = (
            quoted_list(self.target.decode(pd.unique(unknown)).tolist()),
            (self.y >= 0).sum(),
        )
        if (len(unknown) == labelled and known.width > 1) or (
            all_are_known and len(unknown) > labelled / 2
        ):
            raise InputError(
                f"Column {name!r} holds {names}, and the model's classes are "
                f"{quoted_list(known.names)}. Spell the labels as the model does, or pass another "
                "`target`."
            )
        return f"The model never says {names}, so its {len(unknown):,} rows count as missed."


def scoring_problems(table: pd.DataFrame, scoring: Scoring, trained: Label) -> list[str]:
    """Say why these rows cannot be scored as the model's own test rows were."""
    problems = []
    if trained.weighted and scoring.weight_column not in (NONE, *table.columns):
        column = f"the column {trained.weight_column!r}" if trained.weight_column else "them"
        problems.append(
            f"The model was trained and scored with weights, and these rows lack {column}, so "
            f"their scores are unweighted. Add the weights, or pass `weight_column` with their "
            f"name or {NONE}."
        )
    if trained.metric is None and scoring.metric is None:
        problems.append(
            "The model was searched with a scorer object, which it cannot store. Pass it as "
            "`metric='module:attribute'`, or name another metric."
        )
    return problems


def _column_like(name: str | None, table: pd.DataFrame, model: BlackBox) -> str | None:
    """Find the column of this name, or else the only one that differs just in its letters' case."""
    if name is None or name in table.columns:
        return name
    others = table.columns.difference(model.column_names)
    alike = [column for column in others if str(column).casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None
