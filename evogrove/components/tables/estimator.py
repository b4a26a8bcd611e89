"""What all our estimators share: the limits of a search, and the one way that rows enter."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from evogrove.components.base import validation
from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_size
from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.tables.frames import as_frame, has_names
from evogrove.components.tables.inference import Detail, infer_schema
from evogrove.components.tables.schema import Schema


# As a dataclass it gets the explicit constructor that scikit-learn reads its parameters from.
@dataclass(kw_only=True, eq=False, repr=False)
class TableEstimator(PlainState, BaseEstimator):
    """Takes frames of any library by column name, and arrays by position."""

    preset: str = "default"
    time_budget: float | None = None
    generations: int | None = None
    population: int | None = None
    candidates: int | None = None
    categorical: Iterable[str] | None = None
    text: Iterable[str] | None = None
    drop: Iterable[str] | None = None
    day_first: bool | None = None
    random_state: Any = None

    _presets: ClassVar[tuple[str, ...]] = ("default", "thesis")

    def check_settings(self) -> None:
        validation.check_choice("preset", self.preset, self._presets)
        for name in ("generations", "population", "candidates"):
            validation.check_count(name, getattr(self, name))

    def _infer_schema(self, frame: pd.DataFrame) -> Schema:
        return infer_schema(
            frame, self.categorical, self.drop, self.day_first, self.text, self._detail
        )

    @property
    def _detail(self) -> Detail:
        return "plain"

    def _training_frame(self, X: Any) -> pd.DataFrame:
        frame = as_frame(X)
        if len(frame) < 2:
            raise InputError(f"There are too few rows (n_samples={len(frame)}). Give more.")
        check_size("The table", rows=len(frame), columns=frame.shape[1])
        self.n_features_in_ = frame.shape[1]
        self._column_names = list(frame.columns)
        self._has_names = has_names(X)
        labels = X.columns if isinstance(X, pd.DataFrame) else ()
        if self._has_names and all(isinstance(name, str) for name in labels):
            self.feature_names_in_ = np.array(self._column_names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return frame

    def _new_frame(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "model_")
        frame = as_frame(X)
        shared = getattr(self, "_has_names", False) and frame.columns.isin(self._column_names).any()
        if has_names(X) and (shared or hasattr(self, "feature_names_in_")):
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

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
