"""The half of the explainer that queries the black box, and needs no tree."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from evogrove.components.base import validation
from evogrove.components.base.docstrings import fill_docstring
from evogrove.components.base.errors import InputError, SettingError
from evogrove.components.reasons.actionable_columns import Changeable
from evogrove.components.reasons.any_model import attribution_of, counterfactuals_of
from evogrove.components.reasons.counterfactuals import DEFAULT_COUNTERFACTUALS, Aim
from evogrove.components.surrogates.sampling.queries import (
    LABELS_ARE_NO_SCORES,
    ask,
    given_predictions,
)
from evogrove.components.surrogates.subject import Subject
from evogrove.components.tables.estimator import TableEstimator
from evogrove.components.tables.frames import Form
from evogrove.components.tables.predicting import COUNTERFACTUAL_ENTRIES
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.labels import declared_output
from evogrove.components.targets.predictions import Predictions, finest_score
from evogrove.components.targets.target import Classes, Numbers, Target, is_continuous

_TYPICAL_ROWS = 2000
"""The number of training rows that are kept as a background for contributions."""


@dataclass(kw_only=True, eq=False, repr=False)
class BlackBoxEstimator(TableEstimator):
    """An estimator that learns from a black box. `SurrogateExplainer` documents the parameters."""

    black_box: Any = field(default=None, kw_only=False)
    task: str = "auto"
    imitate: str = "labels"
    for_class: Hashable | None = None
    label_name: str | None = None

    def contributions(self, X: ArrayLike, for_class: Hashable | None = None) -> pd.DataFrame:
        """Compute how much each column adds to the black box's own score, as Shapley values.

        The tree plays no part. Each row is compared with typical rows of those given to `fit`.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        for_class : label, default=None
            The class whose score is explained. By default it is the class that the tree is about,
            or else the second of two, and among more the row's likeliest class.

        Returns
        -------
        contributions : DataFrame of shape (n_samples, n_features)
            A row's values add up to its score less the mean score of the typical rows.
        """
        frame = self._new_frame(X)
        if self.black_box is None:
            raise InputError("Contributions come from asking the model. Pass it as black_box.")

        def score(rows: pd.DataFrame) -> pd.DataFrame:
            if hasattr(self.black_box, "predict_proba"):
                return self._ask(rows, "probabilities").probabilities
            numbers = self.model_.classes is None
            return finest_score(lambda each: self._ask(each, "labels").values, None, numbers)(rows)

        explained_class = self._subject.of_class if for_class is None else for_class
        attribution = attribution_of(score, self._typical, explained_class, described=self.schema_)
        return attribution.contributions(frame)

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
        """Find small changes to each row that get another answer from the black box itself.

        $counterfactuals
        """
        frame = self._new_frame(X)
        if self.black_box is None:
            raise InputError("Counterfactuals come from asking the model. Pass it as black_box.")
        gives_numbers = self.model_.classes is None and not self._subject.is_probability

        def answers(rows: pd.DataFrame) -> Predictions:
            values = self._ask(rows, "labels").values
            if gives_numbers or not hasattr(self.black_box, "predict_proba"):
                return Predictions(values, "regression" if gives_numbers else "labels")
            return replace(self._ask(rows, "probabilities"), values=values)

        aim = Aim(for_class, at_least, at_most)
        search = counterfactuals_of(answers, self._typical, self.schema_, changeable, aim)
        return search.changed_rows(frame, n)

    def check_settings(self) -> None:
        super().check_settings()
        validation.check_choice("task", self.task, ("auto", "classification", "regression"))
        validation.check_choice("imitate", self.imitate, ("labels", "probabilities"))

    def _training_frame(self, X: ArrayLike) -> pd.DataFrame:
        frame = super()._training_frame(X)
        self._form = Form(X)
        self._typical = frame.iloc[evenly_spaced(len(frame), _TYPICAL_ROWS)]
        return frame

    def _first_answers(
        self, frame: pd.DataFrame, y: ArrayLike | None
    ) -> tuple[np.ndarray, type[Target]]:
        """Decide which output to imitate. Return it for the training rows, and its kind."""
        predictions = self._predictions(frame, y if self.black_box is None else None)
        kind, for_class = self._target_kind(predictions), self.for_class
        if for_class is None and self.imitate == "probabilities":
            binary = len(getattr(self.black_box, "classes_", ())) == 2
            for_class = getattr(self.black_box, "positive_class_", None) if binary else None
        self._subject = Subject.of(predictions, self.label_name, for_class)
        return self._subject.answers(predictions), kind

    def _answers(self, frame: pd.DataFrame, predictions: ArrayLike | None = None) -> np.ndarray:
        """Return what a perfectly faithful tree would predict for the rows."""
        return self._subject.answers(self._predictions(frame, predictions))

    def _predictions(self, frame: pd.DataFrame, predictions: ArrayLike | None) -> Predictions:
        """Return the black box's output for the rows: the given `predictions`, or else ask it."""
        if self.black_box is None or predictions is not None:
            classes = getattr(self.black_box, "classes_", None)
            return given_predictions(predictions, len(frame), self.imitate, classes)
        return self._ask(frame, self.imitate)

    def _ask(self, frame: pd.DataFrame, output: str) -> Predictions:
        """Query the black box, with the rows in the form in which `fit` got them."""
        return ask(self.black_box, frame[self._column_names], output, self._form.of)

    def _target_kind(self, predictions: Predictions) -> type[Target]:
        """Decide whether the output is classes or numbers, and refuse settings that clash."""
        if predictions.probabilities is not None:
            return Numbers
        declared = declared_output(self.black_box)
        if (self.task, declared) == ("regression", "labels"):
            raise InputError(LABELS_ARE_NO_SCORES)
        task = declared if self.task == "auto" else self.task
        regression = is_continuous(predictions.values) if task == "auto" else task == "regression"
        if regression and self.for_class is not None:
            raise SettingError("for_class", "is for classifiers. Leave it out.")
        return Numbers if regression else Classes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.black_box is None
        return tags
