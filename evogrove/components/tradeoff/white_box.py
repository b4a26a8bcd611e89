"""What our own white boxes share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin


@dataclass(frozen=True)
class Display:
    """A model as people read it: a sentence on how, then a picture, a table or both."""

    caption: str
    svg: str | None = None
    table: pd.DataFrame | None = None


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


def outcome_columns(
    counts: np.ndarray, shares: np.ndarray, classes: Sequence[Any]
) -> dict[str, Any]:
    return {
        "prediction": [str(classes[code]) for code in shares.argmax(axis=1)],
        "probability": shares.max(axis=1).round(2),
        "training rows": counts.sum(axis=1),
    }
