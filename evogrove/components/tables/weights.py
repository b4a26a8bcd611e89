"""Sample weights and class weights."""

from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.errors import InputError, unknown_name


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
