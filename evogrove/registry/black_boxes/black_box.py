"""Any MLflow model, as a function from raw rows to one answer each."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import Model as MlflowModel
from mlflow.types import Schema

from evogrove.components.base.errors import InputError, JobError, quoted_list
from evogrove.registry.black_boxes import signatures
from evogrove.registry.black_boxes.class_columns import ClassColumns
from evogrove.registry.black_boxes.fitted_cells import FittedCells
from evogrove.registry.black_boxes.outputs import Answers, normalise, requested_shares
from evogrove.registry.black_boxes.portable.loaded import Loaded
from evogrove.registry.packaging.mlflow_model import model_tags
from evogrove.registry.packaging.storage import Model


class BlackBox:
    """`own` is the model itself if it is one of ours. `kind` is settled by the first answers."""

    def __init__(
        self,
        loaded: Loaded,
        metadata: MlflowModel,
        kind: str,
        own: Model | None = None,
        day_first: bool | None = None,
    ) -> None:
        self._loaded, self.own = loaded, own
        self.tags: dict[str, str] = model_tags(own) if own else metadata.metadata or {}
        self._inputs = None if own else metadata.get_input_schema()
        # A classifier is asked for its labels, even if its pyfunc would give probabilities.
        declared = kind == "auto" or (kind, loaded.output) == ("probabilities", "labels")
        self.kind = loaded.output if declared else kind
        self.declared_kind = loaded.output
        self._class_columns = ClassColumns()
        self._names = signatures.column_names(self._inputs) or loaded.columns
        self._width = signatures.column_count(self._inputs) or loaded.width
        self._optional = (
            set(self._inputs.optional_input_names())
            if self._inputs and not self._inputs.is_tensor_spec()
            else set()
        )
        self.names_its_columns = self._names is not None
        self.column_names = list(self._names or ())
        self._cells = FittedCells(loaded.categories, day_first)
        self.known_columns = own.schema.used if own else tuple(self._cells.columns.values())
        worded = [name for name, column in self._cells.columns.items() if not column.coded]
        self.text_columns = frozenset(
            (*signatures.text_columns(self._inputs), *loaded.text_columns, *worded)
        )

    def typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With the numbers that one of our models reads from text as numbers."""
        return self.own.schema.typed(rows) if self.own else rows

    def feature_columns(self, rows: pd.DataFrame, target: str | None) -> list[str]:
        """The columns that the model reads: those it names, or else all but the label."""
        features = self._features_among(rows, target)
        self._with_dates(rows[features], self._signature_of(rows))  # to learn their formats
        if self._inputs is None and (codes := self._codes_of_unknown_type(rows[features])):
            warnings.warn(
                f"The model has no signature, and gets the digits in {quoted_list(codes)} as text. If "
                "it was fitted on numbers there, its answers will be wrong: remove the leading "
                "zeros, or log it with a signature.",
                stacklevel=2,
            )
        return features

    def _codes_of_unknown_type(self, rows: pd.DataFrame) -> list[str]:
        """We read 02139 as text, where pandas would have given the model's author a number."""
        return [
            str(name)
            for name, cells in rows.items()
            if name not in self.text_columns
            and pd.api.types.infer_dtype(cells) == "string"
            and cells.dropna().str.isdigit().all()
        ]

    def _features_among(self, rows: pd.DataFrame, target: str | None) -> list[str]:
        given = list(rows.columns)
        if self._names is not None:
            # LightGBM stores names with underscores for spaces.
            spelt = {name.replace(" ", "_"): name for name in given} | {
                name: name for name in given
            }
            if absent := [
                name for name in self._names if name not in spelt and name not in self._optional
            ]:
                raise InputError(
                    f"The rows lack the model's column(s) {quoted_list(absent)}. Give data "
                    "that has them."
                )
            return [spelt[name] for name in self._names if name in spelt]
        if target is not None:
            given = [name for name in given if name != target]
        elif self._width == len(given) - 1 or (
            self._width is None and self._accepts(rows[given[:-1]])
        ):
            given.pop()
        if self._width not in (None, len(given)):
            raise InputError(
                f"The model takes {self._width} unnamed columns, and the rows have {len(given)}. "
                "Give exactly its columns, in order, with or without the label."
            )
        return given

    def answers(self, rows: pd.DataFrame) -> Answers:
        """`rows` has the `feature_columns`."""
        output = self._ask(self._loaded.predict, rows)
        answers = normalise(output, len(rows), self.kind, self._class_columns)
        self.kind = answers.kind
        return answers

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.answers(rows).values

    def probabilities(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        """A column for each class, named as `predict` spells it. None if the model has no
        probabilities, or if it cannot be told which class they are of."""
        if (shares := self._ask(self._loaded.predict_proba, rows)) is not None:
            return shares
        answers = self.answers(rows)
        if answers.probabilities is not None or answers.kind != "labels":
            return answers.probabilities
        output = self._ask(self._loaded.request_proba, rows)
        if output is None:
            return None
        return requested_shares(output, answers.values, self._class_columns)

    predict_proba = probabilities

    def scoring(self, rows: pd.DataFrame) -> Callable[[pd.DataFrame], pd.DataFrame]:
        """The finest score that the model gives `rows`, as a function: a regressor's number, the
        probabilities, or else for each class whether it is the answer."""
        if self.answers(rows).kind == "regression":
            return lambda asked: pd.DataFrame({"prediction": self.predict(asked)})
        if self.probabilities(rows) is None:
            return lambda asked: pd.get_dummies(self.predict(asked))

        def probabilities(asked: pd.DataFrame) -> pd.DataFrame:
            if (shares := self.probabilities(asked)) is None:
                raise JobError("The model gives probabilities for some rows, and not for others.")
            return shares

        return probabilities

    def _ask(self, method: Callable[[Any], Any] | None, rows: pd.DataFrame) -> Any:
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
                f"{str(error).strip()[-500:]} (check its columns, or try --env-manager uv)"
            ) from error

    def _cast(self, rows: pd.DataFrame) -> object:
        inputs = self._signature_of(rows)
        cast = signatures.cast_cells(self._with_dates(rows.reset_index(drop=True), inputs), inputs)
        cast = self._cells.with_categories(cast)
        return (
            signatures.in_signature_form(cast, inputs) if self._loaded.enforces_signature else cast
        )

    def _signature_of(self, rows: pd.DataFrame) -> Schema | None:
        if self._inputs and self._optional:
            return Schema([spec for spec in self._inputs.inputs if spec.name in rows])
        return self._inputs

    def _with_dates(self, rows: pd.DataFrame, inputs: Schema | None) -> pd.DataFrame:
        fitting = inputs and len(inputs.inputs) == rows.shape[1]
        names = rows.columns[signatures.date_positions(inputs if fitting else None)]
        return rows.assign(**{name: self._cells.dates(rows[name]) for name in names})

    def _accepts(self, rows: pd.DataFrame) -> bool:
        try:
            self._loaded.predict(self._cast(rows.head(5)))
        except Exception:
            return False
        return True
