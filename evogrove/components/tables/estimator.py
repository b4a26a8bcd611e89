"""The base of all our searches: it holds their limits, and turns `X` into a frame."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from reprlib import recursive_repr
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, estimator_html_repr

from evogrove.components.base import validation
from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_size
from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.tables.frames import as_frame, has_names
from evogrove.components.tables.glossary import read_glossary, with_glossary
from evogrove.components.tables.inference import Detail, checked_columns, infer_schema
from evogrove.components.tables.predicting import Predicting
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.structure.structure import Structure

TABLE_ENTRIES = {
    "column_types": """
        categorical : list of str, default=None
            Columns to take as categories, whatever they hold.
        day_first : bool, default=None
            Whether a date such as 01/02/2024 is in February. By default the column decides.
        glossary : path or mapping, default=None
            For each column, its "name" for readers, its reason "code" and its "group", in YAML or
            as a mapping. The model stores it for its reasons, rules and pictures.
        """,
    "text": """
        text : list of str, default=None
            Columns to read as words, beside those that are recognised as text.
        """,
    "drop": """
        drop : list of str, default=None
            Columns to leave out.
        """,
    "random_state": """
        random_state : int or RandomState, default=None
            The seed. By default each fit draws a fresh one, and not from NumPy's global generator.
        """,
    "table_attributes": """
        schema_ : Schema
            How each column is read, or why it is left out.
        n_features_in_ : int
            The number of columns that `fit` saw.
        feature_names_in_ : ndarray of shape (n_features,)
            Their names. It is defined only if they are all strings.
        """,
}
"""Docstring entries for `fill_docstring`."""


# As a dataclass it gets the explicit constructor that scikit-learn reads its parameters from.
@dataclass(kw_only=True, eq=False, repr=False)
class TableEstimator(Predicting, PlainState, BaseEstimator):
    """An estimator that takes frames of any library by column name, and arrays by position."""

    preset: str = "default"
    time_budget: float | None = None
    generations: int | None = None
    population: int | None = None
    candidates: int | None = None
    categorical: Iterable[str] | None = None
    text: Iterable[str] | None = None
    drop: Iterable[str] | None = None
    day_first: bool | None = None
    glossary: str | Path | Mapping[str, Any] | None = None
    random_state: int | np.random.RandomState | None = None

    _presets: ClassVar[tuple[str, ...]] = ("default", "thesis")

    def using_schema(self, schema: Schema, structure: Structure | None = None) -> Self:
        """Make `fit` take these decisions about the columns, in place of making its own.

        Parameters
        ----------
        schema : Schema
            The `schema_` of another estimator, for the same columns.
        structure : Structure, default=None
            Which of the rows that `fit` will get belong together, if that is known already.

        Returns
        -------
        self : object
            The estimator.
        """
        self._given_schema, self._given_structure = schema, structure
        return self

    def check_settings(self) -> None:
        """Check the parameters, as `fit` does first.

        Raises
        ------
        InputError
            If a parameter has a value that is not allowed.
        """
        validation.check_choice("preset", self.preset, self._presets)
        validation.check_count("generations", self.generations, least=self._least_generations)
        for name in ("population", "candidates"):
            validation.check_count(name, getattr(self, name))
        for seconds in self._time_budgets():
            validation.check_positive("time_budget", seconds)

    @property
    def _least_generations(self) -> int:
        return 1

    def _time_budgets(self) -> list[float | None]:
        return [self.time_budget]

    def _infer_schema(
        self, frame: pd.DataFrame, version: int | None = None, keys: Iterable[str] = ()
    ) -> Schema:
        """Decide the columns but the `keys`, as a checkpoint of this `version` did, if given."""
        if hasattr(self, "_given_schema") and version not in (1, 2, 3):
            return self._given_schema.embedding(None)
        drop = [*checked_columns(self.drop, frame.columns), *keys]
        decided = (self.categorical, drop, self.day_first, self.text)
        glossary = read_glossary(self.glossary, list(frame.columns))
        schema = infer_schema(
            frame, *decided, self._detail, as_version_2=version in (1, 2), as_version_3=version == 3
        )
        return with_glossary(schema, glossary) if glossary else schema

    @property
    def _detail(self) -> Detail:
        """Whether the schema tells many categories apart, and whether it reads words."""
        return "plain"

    def _training_frame(self, X: ArrayLike) -> pd.DataFrame:
        """Return the training rows as a frame, and remember their columns."""
        frame = as_frame(X)
        if len(frame) < 2:
            raise InputError(f"There are too few rows (n_samples={len(frame)}). Give more.")
        check_size("The table", rows=len(frame), columns=frame.shape[1])
        self.n_features_in_ = frame.shape[1]
        self._column_names = list(frame.columns)
        self._has_names = has_names(X)
        given_names = X.columns if isinstance(X, pd.DataFrame) else ()
        if self._has_names and all(isinstance(name, str) for name in given_names):
            self.feature_names_in_ = np.array(self._column_names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return frame

    def _notebook_svg(self) -> str:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self._notebook_svg() if hasattr(self, "model_") else estimator_html_repr(self)

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add those of parameters that are estimators. Those of `start_from` are left
            out: it is finished, and may be this estimator itself.

        Returns
        -------
        params : dict
            The values by name.
        """
        params: dict[str, Any] = super().get_params(deep=False)
        for name, value in list(params.items()) if deep else ():
            if name != "start_from" and isinstance(value, BaseEstimator):
                params |= {f"{name}__{key}": item for key, item in value.get_params().items()}
        return params

    @recursive_repr()
    def __repr__(self) -> str:
        return str(super().__repr__())

    def _afresh(self) -> Self:
        """Return a shallow copy that starts from nothing, and so does not refer to itself."""
        twin = copy.copy(self)
        twin.__dict__["start_from"] = None
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
