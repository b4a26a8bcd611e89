"""The predicting methods that all our estimators share. They need no scikit-learn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evogrove.components.base.errors import InputError
from evogrove.components.tables.frames import as_frame, has_names
from evogrove.components.tables.names import renamings
from evogrove.components.tables.schema import Schema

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


class Predicting:
    """Predicts with a `model_`, from frames of any library by name and from arrays by position."""

    model_: Any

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
        self._check_fitted()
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

    def _new_frame(self, X: ArrayLike) -> pd.DataFrame:
        """Return rows to predict as a frame. Unnamed columns get the training columns' names."""
        self._check_fitted()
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

    def _check_fitted(self) -> None:
        if not hasattr(self, "model_"):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self, "model_")
