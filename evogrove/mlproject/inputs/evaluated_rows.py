"""The rows that `evaluate` works on: the new ones, their labels, and the reference rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.evaluation import drift
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.checks.duplicates import copied_share
from evogrove.components.tables.inference import checked_columns, infer_schema
from evogrove.components.tables.parsing.numbers import read_numbers
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.label import Label
from evogrove.components.targets.labels import clean_labels
from evogrove.components.targets.number_labels import NumberLabels
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, Target
from evogrove.components.targets.weights import checked_weights
from evogrove.mlproject.flags import EvaluateFlags
from evogrove.mlproject.inputs.reading import keeping_marks, options_for
from evogrove.mlproject.inputs.task import refuse_class_flags
from evogrove.mlproject.search.estimators import named_values
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations.data_sources import RowSource, read_location

NO_WEIGHTS = "none"
"""The value of `weight_column` that asks for unweighted scores."""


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
        box: BlackBox,
        features: list[str],
        target: str | None,
    ) -> "DriftReference":
        found = source.read(options)
        label = found.target or _column_like(target, found.rows, box)
        columns = features
        if not set(features) <= set(found.rows):
            columns = box.feature_columns(found.rows, found.target)
        parts = [box.typed(part) for part in (found.rows, found.test) if part is not None]
        whole = pd.concat(parts, ignore_index=True)
        predicted = len(whole) - len(parts[-1]) + drift.sampled(len(parts[-1]))
        held_out = box.own is not None and found.test is not None
        note = f"Drift is measured from {source.description}."
        if not held_out:
            note += " The model may have trained on them, which shifts its predictions there."
        rows = whole[columns].set_axis(features, axis="columns")
        n_trained = len(parts[0]) if held_out else len(whole)
        return cls(rows, predicted, held_out, n_trained, whole, label, note)

    def repeated_share(self, schema: Schema, table: pd.DataFrame) -> float:
        """Return the share of new rows that repeat training rows, beyond what held-out rows do."""
        trained, others = self.rows.iloc[: self.n_trained], self.rows.iloc[self.n_trained :]
        usual = copied_share(schema, trained, others) if len(others) else 0.0
        return max(0.0, copied_share(schema, trained, table) - usual)


@dataclass(frozen=True)
class EvaluatedRows:
    """The new rows. The model reads the columns `features`, and `label` holds the truth, if any."""

    table: pd.DataFrame
    features: list[str]
    label: str | None
    slice_by: list[str]
    unwatched: set[str]
    reference: DriftReference | None

    @classmethod
    def read(
        cls, box: BlackBox, flags: EvaluateFlags, source: RowSource | None, trained: Label
    ) -> "EvaluatedRows":
        options = options_for(box, flags, exact_columns=frozenset(filter(None, [flags.target])))
        options = keeping_marks(options, flags.target, trained.spelling)
        table = box.typed(read_location(str(flags.data), options))
        label = _column_like(flags.target, table, box)
        if label not in (None, flags.target):  # its cells must be read as labels
            return cls.read(box, replace(flags, target=label), source, trained)
        slice_by = sorted(checked_columns(flags.slice_by, table.columns))
        features = box.feature_columns(table, label)
        unwatched = checked_columns(flags.drop, table.columns)
        if unwatched >= set(features):
            raise InputError("`drop` leaves no column to watch. Name fewer.")
        reference = (
            DriftReference.read(source, options, box, features, flags.target) if source else None
        )
        return cls(table, features, label, slice_by, unwatched, reference)

    def schema(self, box: BlackBox, day_first: bool | None) -> Schema:
        """Give our model's own schema, or infer one for a foreign model."""
        if box.own:
            return box.own.schema.plain
        if self.reference:
            typical = self.reference.rows
        else:
            typical = self.table[self.features].iloc[drift.sampled(len(self.table))]
        categorical = [column.name for column in box.known_columns if column.name in self.features]
        return infer_schema(typical, categorical, None, day_first)


@dataclass(frozen=True)
class TrueLabels:
    """The encoded labels `y` of all rows, and the positions of the `rows` that have a label."""

    target: Target
    y: np.ndarray
    rows: np.ndarray
    weights: np.ndarray | None
    notes: list[str]
    warnings: list[str]

    @classmethod
    def read(
        cls,
        table: pd.DataFrame,
        target: Target,
        predictions: Predictions,
        flags: EvaluateFlags,
        trained: Label,
    ) -> "TrueLabels | None":
        """Read the labels, if any row has one. A class that the model lacks joins the `target`."""
        notes, warnings = [], []
        if isinstance(target, Classes):
            labels = clean_labels(table[flags.target])
            warnings += _check_classes(labels, target, predictions.probabilities is not None)
            target, rows = target.extended(labels.unique().tolist()), labels.index.to_numpy()
            y = np.full(len(table), -1)
            y[rows] = target.encode(labels)
        else:
            numbers = NumberLabels.of(table, str(flags.target), flags.decimal, trained.spelling)
            y = numbers.read()
            rows = np.flatnonzero(np.isfinite(y))
        if len(rows) < len(table):
            warnings.append(f"{len(table) - len(rows):,} rows have no label, and are not scored.")
        weights = None
        if flags.weight_column in table.columns:
            weights = checked_weights(read_numbers(table[flags.weight_column])[rows], len(rows))
            notes.append(
                f"Scores and curves, but no counts, are weighted by {flags.weight_column!r}."
            )
        elif trained.weighted and flags.weight_column != NO_WEIGHTS:
            column = f"the column {trained.weight_column!r}" if trained.weight_column else "them"
            problem = f"The model was trained and scored with weights, and these rows lack {column}"
            remedy = f"Add the weights, or pass `weight_column` with their name or {NO_WEIGHTS}."
            if _is_gated(flags):
                raise InputError(f"{problem}, so the gate cannot be judged. {remedy}")
            warnings.append(f"{problem}, so these scores are unweighted. {remedy}")
        if trained.metric is None and flags.metric is None:
            problem = "The model was searched with a scorer object, which it cannot store."
            remedy = "Pass it as `metric='module:attribute'`, or name another metric."
            if _is_gated(flags):
                raise InputError(f"{problem} {remedy}")
            warnings.append(f"{problem} {remedy}")
        return cls(target, y, rows, weights, notes, warnings) if len(rows) else None

    def scorer(self, flags: EvaluateFlags, positive: int) -> Scorer:
        """Make the scorer of the labelled rows, with the flags' metric and costs."""
        target, y = self.target, self.y[self.rows]
        metric = flags.metric or target.default_metric
        if not isinstance(target, Classes):
            refuse_class_flags(flags)
            return Scorer(target, y, self.weights, NumberMetric(metric))
        costs = named_values("costs", flags.costs, float, "default=5,repaid=1")
        goal = ClassGoal.of(target, metric, target.labels[positive], costs)
        if goal.metric.one_class and flags.positive_class is None:
            raise InputError(
                f"{goal.metric.name} is about one class. Name it with `positive_class`."
            )
        return Scorer(target, y, self.weights, goal.metric, goal.cost, positive)


def _column_like(name: str | None, table: pd.DataFrame, box: BlackBox) -> str | None:
    """Find the column of this name, or else the only one that differs just in its letters' case."""
    if name is None or name in table.columns:
        return name
    others = table.columns.difference(box.column_names)
    alike = [column for column in others if str(column).casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def _is_gated(flags: EvaluateFlags) -> bool:
    return flags.min_score is not None or flags.max_error is not None


def _check_classes(labels: pd.Series, target: Classes, all_classes_known: bool) -> list[str]:
    """Refuse labels that are mostly not the model's classes. Of a few such, give a note."""
    unknown = labels[target.encode(labels) < 0]
    if unknown.empty:
        return []
    names = quoted_list(unknown.unique().tolist())
    none_known = len(unknown) == len(labels) and target.width > 1
    if none_known or (all_classes_known and len(unknown) > len(labels) / 2):
        raise InputError(
            f"Column {labels.name!r} holds {names}, and the model's classes are "
            f"{quoted_list(target.names)}. Spell the labels as the model does, or pass another "
            "`target`."
        )
    return [f"The model never says {names}, so its {len(unknown):,} rows count as missed."]
