"""Tries the sources of rows in turn, until one has rows like those that a model was trained on.

A logged data set is often the raw table, while the model was fitted on scaled or encoded columns.
The model answers such rows without complaint, and a tree made from them is wrong.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, JobError
from evogrove.components.io.options import ReadOptions
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import codes_among
from evogrove.components.traces.misfits import Misfits, find_misfits
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.positions import predicts
from evogrove.registry.explanations.data_sources import (
    FoundRows,
    RowSource,
    input_example,
    remedy,
    row_sources,
)
from evogrove.registry.explanations.errors import ClassScoresError, NeedsDataError, ObstacleError
from evogrove.registry.versions import ModelReference
from evogrove.tracking.progress import warn

MIN_ROWS = 10
_MIN_EVALUATED_ROWS = 50
_CHECKED_ROWS = 2000
_UNVOUCHED = ("logged_dataset",)
"""The kinds of source that nobody has given to this model, and that must prove to be its own."""
_OURS = ("reference_rows", "explanation")
_SURE = 0.99
_ONE_ANSWER = "the model gives them all the same answer"
_MOST_SURE_ERRORS = 0.25


@dataclass
class RowFinder:
    """Finds rows for a loaded model. `rejected` collects a sentence for each source that failed."""

    reference: ModelReference
    model: BlackBox
    options: ReadOptions
    target: str | None
    rejected: list[str] = field(default_factory=list)

    def on_record(self) -> RowSource:
        """Return the first real rows on record that fit the model, to compare other rows with."""
        for source in row_sources(self.reference, None, None):
            if source.kind in _OURS or self.first_fitting([source]):
                return source
        raise no_rows(self.reference, self.rejected)

    def first_fitting(self, sources: Iterable[RowSource]) -> RowSource | None:
        for source in sources:
            kind = self.model.kind
            found, problem = (None, source.problem) if source.problem else self._tried(source)
            if found and not problem:
                return replace(source, read=lambda options, found=found: found)  # type: ignore[misc]
            self.model.kind = kind  # its answers to those rows settle nothing
            if source.kind == "data":
                raise InputError(
                    f"The rows of {source.description} do not fit the model: {problem}. Give them "
                    "as it was trained on them, after any scaling or encoding that it does not do."
                )
            self.rejected.append(rejection(source, problem))
            warn(self.rejected[-1])
        return None

    def _tried(self, source: RowSource) -> tuple[FoundRows | None, str | None]:
        """Read and check. An error ends the search only if someone has named this source."""
        try:
            found = source.read(self.options)
            if source.kind in _OURS or (source.is_named and len(found.rows) < MIN_ROWS):
                return found, None
            try:
                return found, self._problem(source, found)
            except ClassScoresError:
                if not self._shows_class_scores(_sample(found), self.target or found.target):
                    raise
                return found, self._problem(source, found)
        except ObstacleError:
            raise
        except (InputError, JobError) as error:
            if source.is_named:
                raise
            cause = str(error).partition(". ")[0].rstrip(".")  # its remedy is for named rows
            return None, cause[0].lower() + cause[1:]

    def _problem(self, source: RowSource, found: FoundRows) -> str | None:
        model, target = self.model, self.target or found.target
        if len(found.rows) < (_MIN_EVALUATED_ROWS if source.kind == "evaluation" else MIN_ROWS):
            return f"there are only {len(found.rows)}"
        table = _sample(found)
        rows = table[model.feature_columns(found.rows, target)]
        if model.own:  # it reads raw cells, and warns of odd ones itself
            return None
        misfits = self._misfits(rows, is_example=source.kind == "input_example")
        if misfits.reasons and (misfits.are_most or source.kind != "data"):
            return str(misfits)
        if misfits.reasons:
            warn(f"The rows may not be like the model's own: {misfits}. Check the units.")
        others = table[[target]] if target in table else table.drop(columns=rows.columns)
        problem = self._by_answers(source, rows, others, is_confirmed=bool(misfits.checked))
        if problem not in (None, _ONE_ANSWER) and source.kind == "data":
            warn(f"The rows may not be like the model's own: {problem}. Check the units.")
            return None
        return problem

    def _misfits(self, rows: pd.DataFrame, is_example: bool) -> Misfits:
        model = self.model
        if not model.names_its_columns:
            rows = rows.set_axis(model.input_names(rows.shape[1]), axis="columns")
        example = None if is_example else input_example(self.reference)
        if example is not None and not model.names_its_columns:
            is_alike = example.shape[1] == rows.shape[1]
            example = example.set_axis(rows.columns, axis="columns") if is_alike else None
        whole = model.columns_of_type("integer", "long")
        return find_misfits(rows, model.traces, example, whole)

    def _by_answers(
        self, source: RowSource, rows: pd.DataFrame, others: pd.DataFrame, is_confirmed: bool
    ) -> str | None:
        """Judge by the model's answers, and by the `others`, of which one may be the label."""
        model, is_unvouched = self.model, source.kind in _UNVOUCHED
        # A function of named columns is taken to prepare them itself.
        is_bare = model.traces is not None or model.reads_by_position
        if not is_unvouched and (not is_bare or (is_confirmed and model.kind != "auto")):
            return None
        answers = model.predict_all(rows)
        if model.traces and model.traces.known and is_confirmed:
            return None
        labels = [_like(answers, cells) for _, cells in others.items()]
        if any(_is_borne_out(answers, cells) for cells in labels):
            return None
        if len(labels) == 1 and _is_far_off(answers, labels[0]):
            return f"the model's answers are far from column {others.columns[0]!r}"
        if pd.Series(answers.values).nunique() == 1 and (is_unvouched or _sure(answers).all()):
            return _ONE_ANSWER
        if is_unvouched and is_bare and not is_confirmed:
            return (
                "the model records nothing to compare them with, and they have no label that it "
                "predicts"
            )
        return None

    def _shows_class_scores(self, table: pd.DataFrame, target: str | None) -> bool:
        """Take a model's several numbers for class scores, if the highest predicts a label."""
        model = self.model
        model.kind = "probabilities"
        with suppress(InputError):
            features = model.feature_columns(table, target)
            answers, others = model.predict_all(table[features]), table.drop(columns=features)
            if any(predicts(answers, _like(answers, cells)) for _, cells in others.items()):
                return True
        model.kind = "auto"
        return False


def rejection(source: RowSource, problem: str | None) -> str:
    return f"The rows of {source.description} are not used: {problem}."


def no_rows(reference: ModelReference, reasons: Iterable[str]) -> NeedsDataError:
    opening = f"There are no rows to try {reference.title} on."
    return NeedsDataError(" ".join([opening, *reasons, remedy(reference)]))


def _sample(found: FoundRows) -> pd.DataFrame:
    return found.rows.sample(min(len(found.rows), _CHECKED_ROWS), random_state=0)


def _like(answers: Predictions, cells: pd.Series) -> pd.Series:
    """Number a column of words in their sort order, as a label encoder does, if the model's are."""
    if answers.are_numbers or answers.values.dtype.kind not in "iu" or cells.dtype.kind in "iuf":
        return cells
    return pd.Series(pd.factorize(cells.astype(str), sort=True)[0], cells.index)


def _sure(answers: Predictions) -> np.ndarray:
    if answers.probabilities is None:
        return np.zeros(len(answers.values), bool)
    return np.asarray(answers.probabilities.to_numpy().max(axis=1) > _SURE)


def _is_borne_out(answers: Predictions, cells: pd.Series) -> bool:
    """Tell whether the model predicts these cells, by its answers or by its probabilities."""
    if predicts(answers, cells):
        return not _is_far_off(answers, cells)
    if answers.probabilities is None or cells.nunique() < 2:
        return False
    codes = codes_among(cells, answers.probabilities.columns.to_numpy())
    if (codes < 0).any():
        return False
    given = answers.probabilities.to_numpy()[np.arange(len(codes)), codes].clip(1e-12)
    gain = np.log(given * len(codes) / np.bincount(codes)[codes])
    return bool(gain.mean() > 2 * gain.std() / np.sqrt(len(gain)))


def _is_far_off(answers: Predictions, cells: pd.Series) -> bool:
    """Tell whether a model errs as it does on another scale: by far, or while it is sure."""
    if answers.are_numbers:
        truth = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        if not (known := np.isfinite(truth)).any():
            return False
        return bool(
            np.median(np.abs(answers.values - truth)[known]) > 2 * np.abs(truth[known]).max()
        )
    if answers.probabilities is None:
        return False
    classes = answers.probabilities.columns.to_numpy()
    truth, said = codes_among(cells, classes), codes_among(pd.Series(answers.values), classes)
    sure = _sure(answers) & (truth >= 0)
    return bool(sure.mean() > 0.5 and np.mean(truth[sure] != said[sure]) > _MOST_SURE_ERRORS)
