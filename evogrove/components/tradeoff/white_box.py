"""What our own white boxes share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin

from evogrove.components.drawing.diagram import Card, draw


@dataclass(frozen=True)
class Display:
    """A model as people read it: a sentence on how, then a picture, a table or both."""

    caption: str
    card: Card | None = None
    table: pd.DataFrame | None = None

    @property
    def svg(self) -> str | None:
        return draw(self.card, "The white box") if self.card else None

    @property
    def beside_picture(self) -> pd.DataFrame | None:
        """The table, less the rules that the picture shows."""
        if self.table is None or not (self.card and "if" in self.table):
            return self.table
        return None if "prediction" in self.table else self.table.drop(columns="if")


class WhiteBox(ClassifierMixin, BaseEstimator):
    """Fits on encoded rows and class codes. What it learns is stored, so only arrays and text."""

    classes_: np.ndarray
    size_: int

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: np.ndarray) -> np.ndarray:
        labels: np.ndarray = self.classes_[self.predict_proba(X).argmax(axis=1)]
        return labels


def smoothed(counts: np.ndarray, prior: np.ndarray, strength: float = 2.0) -> np.ndarray:
    """Class shares drawn towards the prior, as if by `strength` more rows."""
    shares: np.ndarray = (counts + strength * prior) / (
        counts.sum(axis=-1, keepdims=True) + strength
    )
    return shares


def row_weights(sample_weight: np.ndarray | None, rows: int) -> np.ndarray:
    """With a mean of 1, so that weighted counts are still rows; none is quite zero."""
    if sample_weight is None:
        return np.ones(rows)
    weights: np.ndarray = np.maximum(sample_weight / sample_weight.mean(), 1e-9)
    return weights
