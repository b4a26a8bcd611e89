"""What any model predicts for some rows, in the user's own labels and units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from evogrove.components.tables.parsing.cells import category_text

OutputKind = Literal["labels", "probabilities", "regression"]
ScoreFunction = Callable[[pd.DataFrame], pd.DataFrame]
"""Maps rows to a model's scores: a column for each class, or one for a regressor's number."""

_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's predictions for `n_samples` rows.

    Attributes
    ----------
    values : ndarray of shape (n_samples,)
        The labels, or a regressor's numbers.
    kind : {"labels", "probabilities", "regression"}
        What the model returned. With "probabilities", the labels were derived from them.
    probabilities : DataFrame of shape (n_samples, n_classes) or None
        Its columns are named by the labels.
    intervals : ndarray of shape (n_samples, 2) or None
        The lower and the upper ends of a regressor's prediction intervals.
    """

    values: np.ndarray
    kind: OutputKind = "labels"
    probabilities: pd.DataFrame | None = None
    intervals: np.ndarray | None = None

    @classmethod
    def from_probabilities(cls, probabilities: pd.DataFrame) -> "Predictions":
        """Predict the most probable class of each row."""
        labels = np.array(probabilities.columns.tolist())
        values = labels[probabilities.to_numpy(float).argmax(axis=1)]
        return cls(values, "probabilities", probabilities)

    @classmethod
    def concatenate(cls, batches: Sequence["Predictions"]) -> "Predictions":
        """Join batches of rows. Probabilities and intervals are kept if every batch has them."""
        values = np.concatenate([batch.values for batch in batches])
        tables = [batch.probabilities for batch in batches]
        complete = all(table is not None for table in tables)
        intervals = [batch.intervals for batch in batches if batch.intervals is not None]
        return cls(
            values,
            batches[-1].kind,
            pd.concat(tables).fillna(0) if complete else None,
            np.concatenate(intervals) if len(intervals) == len(batches) else None,
        )

    @property
    def are_numbers(self) -> bool:
        return self.kind == "regression"

    @cached_property
    def classes(self) -> list[object]:
        """All the labels that these predictions show the model to have; none for a regressor."""
        if self.are_numbers:
            return []
        named = [] if self.probabilities is None else self.probabilities.columns.tolist()
        labels = [*named, *pd.unique(self.values).tolist()]
        return list({category_text(label): label for label in labels}.values())

    def take(self, rows: np.ndarray) -> "Predictions":
        """Select the rows at the given positions."""
        return replace(
            self,
            values=self.values[rows],
            probabilities=None if self.probabilities is None else self.probabilities.iloc[rows],
            intervals=None if self.intervals is None else self.intervals[rows],
        )


def finest_score(
    predict: Callable[[pd.DataFrame], np.ndarray],
    predict_proba: ScoreFunction | None,
    gives_numbers: bool,
) -> ScoreFunction:
    """Choose a model's most detailed output: its number, its probabilities, or one-hot labels."""
    if gives_numbers:
        return lambda rows: pd.DataFrame({"prediction": predict(rows)})
    return predict_proba or (lambda rows: pd.get_dummies(predict(rows)))


def within_0_and_1(values: np.ndarray) -> bool:
    return bool(((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all())
