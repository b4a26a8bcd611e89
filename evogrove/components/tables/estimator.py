"""The base of all our searches: it holds their limits, and turns `X` into a frame."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from evogrove.components.base import validation
from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_size
from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.tables.frames import as_frame, has_names
from evogrove.components.tables.glossary import read_glossary, with_glossary
from evogrove.components.tables.inference import Detail, checked_columns, infer_schema
from evogrove.components.tables.names import renamings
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
        feature_names_in_ : ndarray of shape (n_features_in_,)
            Their names. It is defined only if they are all strings.
        """,
}
"""Docstring entries for `fill_docstring`."""
COUNTERFACTUAL_ENTRIES = {
    "counterfactuals": """
        They describe the model, and promise nothing about the world.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        changeable : str, list of str, or mapping
            The columns that may change, each perhaps with a direction, a range or values:
            "debt=down,rate=5..9,term=36|60". A mapping gives "up", "down", a (low, high) tuple, a
            list or None.
        n : int, default=3
            The most counterfactuals for each row. Each changes another set of columns.
        for_class : label, default=None
            The class to aim at. Of two, it is by default the one that the row does not get.
        at_least, at_most : float, default=None
            For a number, the bound to aim at.

        Returns
        -------
        rows : DataFrame
            Changed rows with the index and the columns of `X`, best first. Then come `prediction`,
            the number of `changed_columns`, the `distance`, and the `counterfactual` in words. A
            row for which none is found is left out, with a warning.
        """
}


# As a dataclass it gets the explicit constructor that scikit-learn reads its parameters from.
@dataclass(kw_only=True, eq=False, repr=False)
class TableEstimator(PlainState, BaseEstimator):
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

    if TYPE_CHECKING:
        model_: Any = field(init=False)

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

    def predict_all(self, X: ArrayLike, threshold: float | None = None) -> pd.DataFrame:
        """Give each row's whole answer: the prediction, how sure it is, and any warnings.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        threshold : float, default=None
            For an ensemble of two classes, predict the positive one from this probability on.

        Returns
        -------
        answers : DataFrame with n_samples rows
            Its columns are `prediction`; then `probability_<class>` for each class, or a regression
            ensemble's `lower` and `upper`; and `warnings`. Those are a list of sentences on cells
            unlike the training rows', such as an unseen category.
        """
        frame = self._new_frame(X)
        return self.model_.predict_all(frame, threshold)

    def predict_row(
        self, record: Mapping[str, object], threshold: float | None = None
    ) -> dict[str, object]:
        """Give one row's whole answer, in the quickest way.

        Parameters
        ----------
        record : mapping of column names to raw values
            The row. None is a missing value. The columns of an array are named x0, x1 and so on.
        threshold : float, default=None
            For an ensemble of two classes, predict the positive one from this probability on.

        Returns
        -------
        answer : dict
            It has the columns of `predict_all` as keys, and plain Python values.
        """
        if not hasattr(self, "model_"):
            check_is_fitted(self, "model_")
        answer: dict[str, object] = self.model_.predict_row(record, threshold)
        return answer

    def _take_columns(self, schema: Schema) -> None:
        """Set what `fit` would know about the columns, from the schema of a stored model."""
        self.schema_ = schema
        self._column_names = [column.name for column in schema.columns]
        self.n_features_in_ = len(self._column_names)
        # x0, x1 and so on may be an array's columns or a frame's, so they too are matched by name.
        self._has_names = True
        if self._column_names != [f"x{n}" for n in range(self.n_features_in_)]:
            self.feature_names_in_ = np.array(self._column_names, dtype=object)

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
            return self._given_schema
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

    def _new_frame(self, X: ArrayLike) -> pd.DataFrame:
        """Return rows to predict as a frame. Unnamed columns get the training columns' names."""
        check_is_fitted(self, "model_")
        frame = as_frame(X)
        if has_names(X) and (names := renamings(frame.columns, set(self._column_names))):
            frame = frame.rename(columns=names)
        shares_names = (
            getattr(self, "_has_names", False) and frame.columns.isin(self._column_names).any()
        )
        if has_names(X) and (shares_names or hasattr(self, "feature_names_in_")):
            return frame
        if frame.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return frame.set_axis(self._column_names, axis="columns")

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
