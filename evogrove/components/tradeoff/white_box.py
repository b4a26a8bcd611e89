"""The base class of our own interpretable classifiers, and the form in which one is shown."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin

from evogrove.components.drawing.diagram import Card, draw


@dataclass(frozen=True)
class Display:
    """A model as people read it: a caption on how to apply it, and a picture, a table or both."""

    caption: str
    card: Card | None = None
    table: pd.DataFrame | None = None
    picture_repeats: Literal["table", "conditions"] | None = None

    @property
    def svg(self) -> str | None:
        return draw(self.card, "The white box") if self.card else None

    @property
    def beside_picture(self) -> pd.DataFrame | None:
        """The part of the table that the picture does not already show."""
        if self.table is None or self.picture_repeats == "table":
            return None
        return self.table.drop(columns="if") if self.picture_repeats == "conditions" else self.table


class WhiteBox(ClassifierMixin, BaseEstimator):
    """An interpretable classifier that is fitted on encoded rows and class codes.

    Its learned attributes are stored with the model, so they must be types that skops can store.
    `size_` counts what there is to read: conditions, table rows, splits or coefficients.
    """

    classes_: np.ndarray
    size_: int

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def smoothed(counts: np.ndarray, prior: np.ndarray, strength: float = 2.0) -> np.ndarray:
    """Turn class counts into probabilities, after adding `strength` rows from the `prior`."""
    return (counts + strength * prior) / (counts.sum(axis=-1, keepdims=True) + strength)


def row_weights(sample_weight: np.ndarray | None, rows: int) -> np.ndarray:
    """Scale the weights to a mean of 1, so that their sums count rows, and keep them above 0."""
    if sample_weight is None:
        return np.ones(rows)
    return np.maximum(sample_weight / sample_weight.mean(), 1e-9)
