"""The rows that `evaluate` works on: the new ones with their answers, and the reference rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.evaluation import drift
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.inference import checked_columns, infer_schema
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.seen_rows import SeenRows, trained_share
from evogrove.components.targets.label import Label
from evogrove.components.targets.predictions import Predictions
from evogrove.mlproject.steps import served
from evogrove.mlproject.steps.answered_rows import SAMPLE_BYTES, AnsweredRows, answer_rows
from evogrove.mlproject.steps.late_labels import LateLabels, keeping_ids
from evogrove.mlproject.steps.reading import keeping_marks
from evogrove.mlproject.steps.split import Names
from evogrove.mlproject.steps.true_labels import Scoring
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations.data_sources import RowSource
from evogrove.registry.explanations.logged_datasets import logged_row_count
from evogrove.registry.samples import table_chunks
from evogrove.registry.sources import Source, row_count, source_chunks
from evogrove.registry.versions import ModelReference
from evogrove.tracking import history
from evogrove.tracking.progress import note, row_progress

_MIN_UNSEEN_ROWS = 10
_MANY_ROWS = 100_000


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
    """The new rows, with the model's answers. `label` names the column of the truth, if any.

    The model reads the columns `features`, which the `schema` describes. Stored answers may have
    neither. The rows `left_out` of the scores are ones that the model trained on. Of the others,
    it may have trained on the share `repeated`.
    """

    answered: AnsweredRows
    features: list[str]
    label: str | None
    schema: Schema | None
    slice_by: list[str]
    unwatched: set[str]
    reference: DriftReference | None
    left_out: np.ndarray
    repeated: float


@dataclass(frozen=True)
class Asked:
    """What the user has said about the rows. `every_column` is for a second model's sake."""

    slice_by: Names = None
    drop: Names = None
    labels: Source | None = None
    id_column: Names = None
    every_column: bool = False


def read_evaluated_rows(
    source: Source,
    model: BlackBox,
    logged: ModelReference,
    trained: Label,
    scoring: Scoring,
    reference_source: RowSource | None,
    asked: Asked,
    reading: ReadOptions,
) -> EvaluatedRows:
    """Get the answers of the `logged` model for the new rows, and read the reference rows."""
    uri, name, given = logged.uri, scoring.target, asked.id_column or ()
    ids = [each.strip() for each in (given.split(",") if isinstance(given, str) else given)]
    options = replace(
        model.read_options(reading),
        exact_columns=frozenset(filter(None, [name, served.PREDICTION])),
    )
    options = of_reference = keeping_marks(options, name, trained.spelling)
    columns = (scoring.weight_column, scoring.group_column, scoring.time_column)
    scored_by = {*filter(None, columns), *_listed(asked.slice_by)}
    late = None
    if asked.labels is not None:
        late = LateLabels.read(asked.labels, options, ids, name, scored_by)
    options = keeping_ids(options, set(ids) - set(model.column_names))
    chunks = _chunks(source, options, model, {*scored_by, *ids, *_listed(asked.drop)}, name, asked)
    first = next(chunks)
    label = late.name if late else _column_like(name, first, model)
    if not late and label not in (None, name):  # its cells must be read as labels
        scoring = replace(scoring, target=label)
        return read_evaluated_rows(
            source, model, logged, trained, scoring, reference_source, asked, reading
        )
    is_stored, chunks = served.are_stored_answers(first, model), chain([first], chunks)
    checked_columns(late.id_columns if late else (), first.columns)
    sliced = sorted(checked_columns(asked.slice_by, [*first, *(late.table if late else ())]))
    if is_stored:
        note("These are stored answers. They are judged as they were given.")
        has_all = model.names_its_columns and set(model.column_names) <= set(first)
        features, chunks = model.column_names if has_all else [], served.answered_by(chunks, uri)
    else:
        features = model.feature_columns(first, label if label in first else name, ids)
    unwatched = checked_columns(asked.drop, first.columns)
    if features and unwatched >= set(features):
        raise InputError("`drop` leaves no column to watch. Name fewer.")
    if len(features) > len(unwatched) + 1:
        unwatched |= set(features) & {trained.time_column}  # time always moves on

    def answers(rows: pd.DataFrame) -> Predictions:
        return (
            served.stored_answers(rows, model) if is_stored else model.predict_all(rows[features])
        )

    kept = {*scored_by, *ids, str(label), served.SCORED_AT}
    answered = answer_rows(chunks, model, answers, kept)
    if late:
        answered = replace(answered, cells=late.joined_to(answered.cells))
    reference, schema, sample = None, None, answered.sample
    if reference_source and features:
        reference = DriftReference.read(reference_source, of_reference, model, features, name)
    if features and model.schema:
        schema = model.schema.plain
    elif features:
        typical = reference.rows if reference else sample[features].iloc[drift.sampled(len(sample))]
        categorical = [column.name for column in model.known_columns if column.name in features]
        schema = infer_schema(typical, categorical, None, scoring.day_first)
    left_out, repeated = np.zeros(len(answered), bool), 0.0
    if label and schema:
        n_trained = logged_row_count(logged.run_id, "train")
        left_out, repeated = _training_rows_among(answered, schema, reference, n_trained)
    elif label and served.SCORED_AT in answered.cells:
        # Which rows those were is unknown, so all of them may be among the labelled ones.
        count = history.training_rows_among(
            served.as_written(uri), answered.cells[served.SCORED_AT]
        )
        repeated = min(1.0, count / max(1, answered.cells[label].count()))
    return EvaluatedRows(
        answered, features, label, schema, sliced, unwatched, reference, left_out, repeated
    )


def _chunks(
    source: Source,
    options: ReadOptions,
    model: BlackBox,
    named: set[str],
    label: str | None,
    asked: Asked,
) -> Iterator[pd.DataFrame]:
    """Read the rows. Of a long table, only the model's columns and the `named` ones are read."""
    options = replace(options, needed=options.needed | named)
    is_long = (row_count(source, options) or 0) > _MANY_ROWS
    if is_long and model.own and not asked.every_column:
        first = next(source_chunks(source, replace(options, tell=lambda note: None)))
        if not served.are_stored_answers(first, model):
            options = replace(options, only=options.needed | {str(label)})
    chunks = table_chunks(source, options, SAMPLE_BYTES, partial(row_progress, "scoring"))
    return map(model.typed, chunks)


def _listed(names: Names) -> set[str]:
    """Give all the columns that a setting may name, since a name may hold commas."""
    return (
        {names, *map(str.strip, names.split(","))} if isinstance(names, str) else {*(names or ())}
    )


def _training_rows_among(
    rows: AnsweredRows, schema: Schema, reference: DriftReference | None, n_trained: int
) -> tuple[np.ndarray, float]:
    """Mark the model's training rows if they can be left out, and otherwise give their share.

    A model that does not recognise its `n_trained` rows may have some of them in the `reference`.
    """
    seen, none = rows.seen, np.zeros(len(rows), bool)
    if seen is None and reference:
        known = schema.encode(reference.rows.head(reference.n_trained), np.float32)
        new = schema.encode(rows.sample, np.float32)
        if reference.held_out and rows.is_whole and 0 < n_trained <= len(known):
            seen = SeenRows.of(known).among([new])
        if seen is None:
            return none, trained_share(new, known, n_trained)
    if seen is None:
        return none, 0.0
    if not seen.any() or (~seen).sum() >= _MIN_UNSEEN_ROWS:
        return seen, 0.0
    return none, float(seen.mean())


def _column_like(name: str | None, table: pd.DataFrame, model: BlackBox) -> str | None:
    """Find the column of this name, or else the only one that differs just in its letters' case."""
    if name is None or name in table.columns:
        return name
    others = table.columns.difference(model.column_names)
    alike = [column for column in others if str(column).casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None
