"""The one way that rows enter an estimator."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from evogrove.components.errors import InputError, listing, unknown_name
from evogrove.components.limits import check_size


class TableEstimator(BaseEstimator):
    """Base of the estimators: takes DataFrames by column name, and arrays by position."""

    def _training_frame(self, X: Any) -> pd.DataFrame:
        frame = _as_frame(X)
        if len(frame) < 2:
            raise InputError(f"There are too few rows (n_samples={len(frame)}). Give more.")
        check_size("The table", rows=len(frame), columns=frame.shape[1])
        self.n_features_in_ = frame.shape[1]
        self._column_names = list(frame.columns)
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(self._column_names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return frame

    def _new_frame(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "model_")
        frame = _as_frame(X)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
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
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _as_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        array = check_array(X, dtype=None, ensure_all_finite=False)
        return pd.DataFrame(array, columns=[f"x{n}" for n in range(array.shape[1])], copy=False)
    frame = X.rename(columns=str)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"Several columns are named {listing(repeated)}. Rename them.")
    return frame


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    """Weights scaled to a mean of 1, so that they do not change learners' regularisation."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (rows,):
        raise InputError(
            f"Sample weights have shape {weights.shape}. Give one for each of {rows} rows."
        )
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise InputError("Sample weights must be numbers of 0 or more, and not all zero.")
    scaled: np.ndarray = weights / weights.mean()
    return scaled


def class_weighted(
    class_weight: Any, labels: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """`weights` times a weight per class: from a mapping, or "balanced" for equal totals."""
    if class_weight is None:
        return weights
    codes, classes = pd.factorize(labels)
    if class_weight == "balanced":
        factors = 1 / np.maximum(np.bincount(codes, weights), 1e-12)
    else:
        for label in set(class_weight) - set(classes):
            raise unknown_name("class in class_weight", label, classes)
        factors = np.array([class_weight.get(label, 1.0) for label in classes])
    return checked_weights(factors[codes] * (1 if weights is None else weights), len(labels))
