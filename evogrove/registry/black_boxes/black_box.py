"""Any MLflow model, as a function from raw rows to one answer each."""

import warnings
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from mlflow.models import Model as MlflowModel
from mlflow.types import Schema

from evogrove.components.base.errors import InputError, JobError, cause_of, quoted_list
from evogrove.components.io.options import ReadOptions
from evogrove.components.reasons.any_model import attribution_of
from evogrove.components.reasons.attribution import Attribution
from evogrove.components.runtime.answers import RowChecks
from evogrove.components.tables.schema import Schema as TableSchema
from evogrove.components.tables.seen_rows import SeenRows
from evogrove.components.targets.label import Label
from evogrove.components.targets.predictions import Predictions, ScoreFunction, finest_score
from evogrove.components.traces.traces import Traces
from evogrove.registry.black_boxes import signatures
from evogrove.registry.black_boxes.class_columns import ClassColumns
from evogrove.registry.black_boxes.fitted_cells import FittedCells
from evogrove.registry.black_boxes.outputs import normalise, requested_probabilities
from evogrove.registry.black_boxes.portable.loaded import Loaded
from evogrove.registry.black_boxes.positions import positional_features
from evogrove.registry.explanations.errors import ObstacleError
from evogrove.registry.packaging.model_files import Model
from evogrove.registry.packaging.tags import POSITIVE_TAG

T = TypeVar("T")

_BATCH_CELLS = 2_000_000
_PROBED_ROWS = 2000


class BlackBox:
    """A loaded model of any flavor, which takes rows as our reader gives them.

    This is the one interface through which jobs ask a model. `kind` is one of `OUTPUT_KINDS`;
    "auto" is settled by the model's first predictions. The class attributes are what only our own
    models can tell.
    """

    own: Model | None = None
    schema: TableSchema | None = None
    label: Label | None = None
    training_rows: tuple[TableSchema, SeenRows] | None = None
    threshold: float | None = None
    coverage: float | None = None
    label_spread: float | None = None

    def __init__(
        self, loaded: Loaded, metadata: MlflowModel, kind: str, day_first: bool | None = None
    ) -> None:
        self._loaded, self._inputs = loaded, metadata.get_input_schema()
        self.tags: dict[str, str] = metadata.metadata or {}
        self.positive_class = self.tags.get(POSITIVE_TAG)
        # A classifier is asked for its labels, even if its pyfunc would give probabilities.
        declared = kind == "auto" or (kind, loaded.output) == ("probabilities", "labels")
        self.kind = loaded.output if declared else kind
        self.declared_kind = loaded.output
        self._class_columns = ClassColumns()
        self._names = signatures.column_names(self._inputs) or loaded.columns
        self._width = signatures.column_count(self._inputs) or loaded.width
        self._optional = signatures.optional_columns(self._inputs)
        self.column_names = list(self._names or ())
        # pandas and CatBoost number the columns of an array like this.
        positions = [str(position) for position in range(len(self.column_names))]
        self._numbered = bool(positions) and self.column_names == positions
        self.names_its_columns = self._names is not None and not self._numbered
        self._cells = FittedCells(loaded.categories, day_first)
        self.known_columns = tuple(self._cells.columns.values())
        worded = [name for name, column in self._cells.columns.items() if not column.coded]
        self.text_columns = frozenset(
            (*signatures.text_columns(self._inputs), *loaded.text_columns, *worded)
        )

    @cached_property
    def traces(self) -> Traces | None:
        """What the model records of its training rows. None if we cannot look inside it."""
        try:
            plain = self._loaded.traces() if self._loaded.traces else None
        except Exception as error:  # a step may be of any class, in any release of its library
            message = f"What the model records of its rows cannot be read: {cause_of(error)}."
            warnings.warn(message, stacklevel=2)
            return None
        if plain is None:
            return None
        # LightGBM stores names with underscores for spaces.
        spelt = {name.replace(" ", "_"): name for name in self.column_names}
        names = [spelt.get(name, name) for name in plain["names"] or ()]
        if self._numbered or not set(names) & set(self.column_names):
            names = self.input_names(len(plain["columns"]))
        return Traces.from_plain(names, plain)

    @property
    def reads_by_position(self) -> bool:
        return self._width is not None and not self.names_its_columns

    def input_names(self, count: int) -> list[str]:
        """Name a table of `count` columns as the model does, or else x0, x1 and so on."""
        if len(self.column_names) == count and not self._numbered:
            return self.column_names
        return [f"x{position}" for position in range(count)]

    def columns_of_type(self, *kinds: str) -> list[str]:
        """List the `input_names` whose type in the signature is one of these, such as "long"."""
        names = self.input_names(self._width or 0)
        return [names[position] for position in signatures.positions_of(self._inputs, *kinds)]

    def read_options(self, options: ReadOptions) -> ReadOptions:
        """Make a reader keep the cells as the model takes them."""
        return replace(
            options,
            text_columns=self.text_columns,
            needed=frozenset(self.column_names),
            for_unknown_categories=not self.known_columns,
        )

    def typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Convert the columns of text that the model is known to read as numbers."""
        return rows

    def trained_on(self, rows: pd.DataFrame) -> np.ndarray | None:
        """Mark the rows that the model trained on. Return None if they cannot be told apart."""
        if self.training_rows is None:
            return None
        schema, seen = self.training_rows
        size = max(1, _BATCH_CELLS // len(schema.features))
        chunks = (rows.iloc[start : start + size] for start in range(0, len(rows), size))
        return seen.among(schema.encode(chunk, np.float32) for chunk in chunks)

    def warnings(self, rows: pd.DataFrame) -> list[list[str]]:
        """Say for each row which of its cells are unlike those of the training rows."""
        known = TableSchema(tuple(c for c in self.known_columns if c.name in rows))
        return RowChecks(known).of_frame(rows)

    def attribution(
        self, rows: pd.DataFrame, for_class: Hashable, described: TableSchema | None = None
    ) -> Attribution:
        """Compare with the model's own typical rows, or else with `rows`.

        `described` is a schema of the rows, whose glossary is used.
        """
        score = self.scoring(rows.head(_PROBED_ROWS))
        if for_class not in score(rows.head(_PROBED_ROWS)).columns:
            for_class = None
        return attribution_of(score, rows, for_class, self.predict, described)

    def feature_columns(
        self, rows: pd.DataFrame, target: str | None, kept: Collection[str] = ()
    ) -> list[str]:
        """List the columns that the model names, or else all but the label and those `kept`."""
        features = self._features_among(rows, target, kept)
        self._with_dates(rows[features], self._signature_of(rows))  # to learn their formats
        lacks_types = self._inputs is None and self.own is None
        if lacks_types and (codes := self._codes_of_unknown_type(rows[features])):
            warnings.warn(
                f"The model has no signature, and gets the digits in {quoted_list(codes)} as "
                "text. If it was fitted on numbers there, its answers will be wrong: remove the "
                "leading zeros, or log it with a signature.",
                stacklevel=2,
            )
        return features

    def _codes_of_unknown_type(self, rows: pd.DataFrame) -> list[str]:
        """List columns such as 02139, which we read as text and pandas would read as numbers."""
        return [
            str(name)
            for name, cells in rows.items()
            if name not in self.text_columns
            and pd.api.types.infer_dtype(cells) == "string"
            and cells.dropna().str.isdigit().all()
        ]

    def _features_among(
        self, rows: pd.DataFrame, target: str | None, kept: Collection[str]
    ) -> list[str]:
        given = list(rows.columns)
        by_position = self._numbered and set(self.column_names).isdisjoint(given)
        if self._names is not None and not by_position:
            # LightGBM stores names with underscores for spaces.
            spelt = {name.replace(" ", "_"): name for name in given}
            spelt |= {name: name for name in given}
            required = [name for name in self._names if name not in self._optional]
            if absent := [name for name in required if name not in spelt]:
                raise InputError(
                    f"The rows lack the model's column(s) {quoted_list(absent)}. Give data "
                    "that has them."
                )
            return [spelt[name] for name in self._names if name in spelt]
        return positional_features(rows, self._width, target, kept, self._try)

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        """Predict a label or a number for rows that have the `feature_columns`."""
        return self._outputs(rows).values

    def predict_proba(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        """Give a column of probabilities for each class, named as `predict` spells it.

        The result is None if the model has none, or if it cannot be told which class each is of.
        """
        if (probabilities := self._ask(self._loaded.predict_proba, rows)) is not None:
            return probabilities
        predictions = self._outputs(rows)
        if predictions.probabilities is not None or predictions.kind != "labels":
            return predictions.probabilities
        output = self._ask(self._loaded.request_proba, rows)
        if output is None:
            return None
        return requested_probabilities(output, predictions.values, self._class_columns)

    def predict_all(self, rows: pd.DataFrame, values_only: bool = False) -> Predictions:
        """Predict any number of rows in batches, with their probabilities or intervals if any."""
        size = max(1, _BATCH_CELLS // rows.shape[1])
        batches = []
        for start in range(0, len(rows), size):
            batch = rows.iloc[start : start + size]
            outputs = self._outputs(batch)
            wanted = not values_only and not outputs.are_numbers
            batches.append(
                replace(outputs, probabilities=self.predict_proba(batch) if wanted else None)
            )
        return Predictions.concatenate(batches)

    def scoring(self, rows: pd.DataFrame) -> ScoreFunction:
        """Make a function that gives the most detailed output that the model has for `rows`."""

        def predict_proba(asked: pd.DataFrame) -> pd.DataFrame:
            if (probabilities := self.predict_proba(asked)) is None:
                raise JobError("The model gives probabilities for some rows, and not for others.")
            return probabilities

        trial = self.predict_all(rows)
        has_probabilities = trial.probabilities is not None
        return finest_score(
            self.predict, predict_proba if has_probabilities else None, trial.are_numbers
        )

    def _outputs(self, rows: pd.DataFrame) -> Predictions:
        output = self._ask(self._loaded.predict, rows)
        predictions = normalise(output, len(rows), self.kind, self._class_columns)
        self.kind = predictions.kind
        return predictions

    def _ask(self, method: Callable[[Any], T] | None, rows: pd.DataFrame) -> T | None:
        if method is None:
            return None
        cast = self._cast(rows)
        try:
            return method(cast)
        except (InputError, JobError):
            raise
        except Exception as error:
            raise JobError(
                f"The model failed on the rows: {type(error).__name__}: "
                f"{str(error).strip()[-500:]} (check its columns, or try `env_manager='uv'`)"
            ) from error

    def _cast(self, rows: pd.DataFrame) -> object:
        inputs = self._signature_of(rows)
        cast = signatures.cast_cells(self._with_dates(rows.reset_index(drop=True), inputs), inputs)
        if self._numbered and cast.shape[1] == len(self.column_names):
            cast = cast.set_axis(self.column_names, axis="columns")
        cast = self._cells.with_categories(cast)
        if self._loaded.enforces_signature:
            return signatures.in_signature_form(cast, inputs)
        return signatures.with_signature_names(cast, inputs)

    def _signature_of(self, rows: pd.DataFrame) -> Schema | None:
        if self._inputs and self._optional:
            return Schema([spec for spec in self._inputs.inputs if str(spec.name) in rows])
        return self._inputs

    def _with_dates(self, rows: pd.DataFrame, inputs: Schema | None) -> pd.DataFrame:
        fitting = inputs and len(inputs.inputs) == rows.shape[1]
        names = rows.columns[signatures.date_positions(inputs if fitting else None)]
        return rows.assign(**{name: self._cells.dates(rows[name]) for name in names})

    def _try(self, rows: pd.DataFrame) -> Predictions | None:
        """Predict rows whose columns may be the wrong ones, and learn nothing from the answer."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return normalise(self._loaded.predict(self._cast(rows)), len(rows), self.kind)
        except ObstacleError:  # no choice of columns would help
            raise
        except Exception:
            return None
