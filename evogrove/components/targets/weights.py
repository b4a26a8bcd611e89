"""Sample weights and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evogrove.components.base.errors import InputError
from evogrove.components.targets.target import Classes


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> np.ndarray | None:
    """Check sample weights, and scale them to a mean of 1 so that regularisation is unchanged."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (rows,):
        raise InputError(
            f"Sample weights have shape {weights.shape}. Give one for each of {rows} rows."
        )
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise InputError("Sample weights must be numbers of 0 or more, and not all zero.")
    return weights / weights.mean()


def class_factors(
    class_weight: Mapping[Any, float] | str | None,
    target: Classes,
    y: np.ndarray,
    weights: np.ndarray | None,
) -> np.ndarray | None:
    """Return a weight for each class. "balanced" gives all classes the same total weight."""
    if class_weight is None:
        return None
    if class_weight == "balanced":
        return 1 / np.maximum(np.bincount(y, weights, target.width), 1e-12)
    assert not isinstance(class_weight, str)
    factors = np.ones(target.width)
    for label, factor in class_weight.items():
        factors[target.code_of(label, "class in class_weight")] = factor
    return factors


def class_weighted(
    factors: np.ndarray | None, y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """Return the sample weights multiplied by the factor of each row's class."""
    if factors is None:
        return weights
    return checked_weights(factors[y] * (1 if weights is None else weights), len(y))
