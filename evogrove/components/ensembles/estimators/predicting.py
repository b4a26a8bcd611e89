"""The predicting methods of the ensemble searches and of loaded ensembles, free of scikit-learn."""

from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evogrove.components.base.docstrings import fill_docstring
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble, NumberEnsemble
from evogrove.components.reasons.actionable_columns import Changeable
from evogrove.components.reasons.counterfactuals import DEFAULT_COUNTERFACTUALS, Aim
from evogrove.components.reasons.wording import DEFAULT_REASONS
from evogrove.components.tables.predicting import COUNTERFACTUAL_ENTRIES, Predicting


class VotePredicting(Predicting):
    """What every ensemble can do."""

    @fill_docstring(COUNTERFACTUAL_ENTRIES)
    def counterfactuals(
        self,
        X: ArrayLike,
        changeable: Changeable,
        n: int = DEFAULT_COUNTERFACTUALS,
        *,
        for_class: Hashable | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> pd.DataFrame:
        """Find small changes to each row that get another answer from the model.

        $counterfactuals
        """
        frame = self._new_frame(X)
        search = self.model_.counterfactuals(changeable, Aim(for_class, at_least, at_most))
        return search.changed_rows(frame, n)

    @property
    def feature_importances_(self) -> np.ndarray:
        if self.model_.background is None:
            raise AttributeError("This model stores no typical rows to measure importance on.")
        sizes = self.model_.column_importances.reindex(self._column_names, fill_value=0)
        return np.asarray(sizes / (sizes.sum() or 1), float)

    @classmethod
    def holding(cls, model: Ensemble) -> Self:
        """Make an estimator that predicts with a stored model."""
        estimator = cls()
        estimator._take_columns(model.schema)
        estimator._keep(model)
        return estimator

    def _keep(self, model: Ensemble) -> None:
        """Set the attributes that describe the model."""
        self.model_ = model
        self.tree_ = model.tree


class ClassPredicting(VotePredicting):
    """What an ensemble of classes can do."""

    def predict(self, X: ArrayLike, threshold: float | None = None) -> np.ndarray:
        """Predict a label for each row.

        The labels follow the stored `decision_`, so they need not be the likeliest classes.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        threshold : float, default=None
            Predict the positive class from this probability on, in place of the stored decision.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The labels, of the type that `fit` was given.
        """
        frame = self._new_frame(X)
        return self.model_.predict(frame, threshold)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Predict calibrated class probabilities.

        Hard votes and the thesis preset give their vote shares instead.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        frame = self._new_frame(X)
        return self.model_.predict_proba(frame)

    def contributions(self, X: ArrayLike, for_class: Hashable | None = None) -> pd.DataFrame:
        """Compute how much each column adds to each row's probability, as Shapley values.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        for_class : label, default=None
            The class whose probability is explained. By default it is the positive class of two,
            and among more the class that `predict` gives the row.

        Returns
        -------
        contributions : DataFrame of shape (n_samples, n_features)
            A row's values add up to its probability less the `baseline` of `predict_reasons`.
        """
        frame = self._new_frame(X)
        return self.model_.contributions(frame, for_class)

    def predict_reasons(
        self,
        X: ArrayLike,
        reasons: int = DEFAULT_REASONS,
        for_class: Hashable | None = None,
        supporting: bool = False,
    ) -> pd.DataFrame:
        """Predict each row, and put its largest `contributions` into words.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        reasons : int, default=3
            The number of reasons for each row.
        for_class : label, default=None
            The class whose probability is explained, as for `contributions`.
        supporting : bool, default=False
            Whether to give only reasons that speak for the row's answer. That is then the class
            which is explained.

        Returns
        -------
        table : DataFrame with n_samples rows
            Its columns are `prediction`, `explained_class`, `baseline` and `score`, and then
            `reason_1`, `reason_1_column`, `reason_1_contribution` and so on.
        """
        frame = self._new_frame(X)
        return self.model_.predict_reasons(frame, reasons, for_class, supporting)

    def _keep(self, model: Ensemble) -> None:
        assert isinstance(model, ClassEnsemble)
        super()._keep(model)
        self.model_: ClassEnsemble
        self.classes_ = model.target.labels
        self.positive_class_ = self.classes_.tolist()[model.decision.positive]
        self.decision_ = model.decision_words
        self.threshold_ = model.decision.threshold


class NumberPredicting(VotePredicting):
    """What an ensemble of numbers can do."""

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict a number for each row.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.

        Returns
        -------
        predictions : ndarray of shape (n_samples,)
            The numbers, in the unit of the target.
        """
        frame = self._new_frame(X)
        return self.model_.predict(frame)

    def predict_interval(self, X: ArrayLike) -> np.ndarray:
        """Predict an interval for each row.

        Of rows like the training rows, about the share `coverage` lie within their intervals.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2)
            The lower and the upper ends.
        """
        frame = self._new_frame(X)
        return self.model_.predict_interval(frame)

    def contributions(self, X: ArrayLike) -> pd.DataFrame:
        """Compute how much each column adds to each row's prediction, as Shapley values.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.

        Returns
        -------
        contributions : DataFrame of shape (n_samples, n_features)
            A row's values add up to its prediction less the `baseline` of `predict_reasons`.
        """
        frame = self._new_frame(X)
        return self.model_.contributions(frame)

    def predict_reasons(
        self, X: ArrayLike, reasons: int = DEFAULT_REASONS, supporting: bool = False
    ) -> pd.DataFrame:
        """Predict each row, and put its largest `contributions` into words.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        reasons : int, default=3
            The number of reasons for each row.
        supporting : bool, default=False
            Whether to give only reasons on the prediction's side of the baseline.

        Returns
        -------
        table : DataFrame with n_samples rows
            Its columns are `prediction`, `baseline` and `score`, and then `reason_1`,
            `reason_1_column`, `reason_1_contribution` and so on.
        """
        frame = self._new_frame(X)
        return self.model_.predict_reasons(frame, reasons, supporting=supporting)

    def _keep(self, model: Ensemble) -> None:
        assert isinstance(model, NumberEnsemble)
        super()._keep(model)
        self.model_: NumberEnsemble
