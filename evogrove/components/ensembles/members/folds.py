"""Cross-validation folds that are fewer and smaller when the table is large."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from evogrove.components.tables.splitting import Fold, make_folds, stratified_sample
from evogrove.components.tables.structure.structure import Structure

_FOLDS, _MIN_FORWARD_FOLDS = 5, 3
_ENOUGH_VALIDATION_ROWS = 3500
_MAX_VALIDATION_ROWS = 25_000
_MAX_FITTED_CELLS = 3_000_000
_MIN_FITTED_ROWS, _MAX_FITTED_ROWS = 5000, 100_000


def folds_of(cv: Any, y: np.ndarray, structure: Structure, seed: int) -> list[Fold]:
    """Return the user's own folds, or else so many that follow the rows' structure."""
    if isinstance(cv, Integral):
        return structure.folds(int(cv), y, seed)
    return make_folds(cv, y, structure.groups, seed)


def affordable_folds(
    cv: Any, y: np.ndarray, structure: Structure, features: int, seed: int
) -> list[Fold]:
    """Return the folds of `cv`, with large ones cut down to a stratified sample.

    Without a `cv`, return only as many of five folds as give enough validation rows. One period
    can mislead, so rows in time get at least three.
    """
    folds = folds_of(_FOLDS if cv is None else cv, y, structure, seed)
    if cv is None:
        fewest = 1 if structure.times is None else _MIN_FORWARD_FOLDS
        folds = folds[: max(fewest, math.ceil(_ENOUGH_VALIDATION_ROWS / len(folds[0][1])))]
    max_fitted = min(_MAX_FITTED_ROWS, max(_MIN_FITTED_ROWS, _MAX_FITTED_CELLS // features))
    return [
        (
            train[stratified_sample(y[train], max_fitted, seed)],
            validation[stratified_sample(y[validation], _MAX_VALIDATION_ROWS, seed)],
        )
        for train, validation in folds
    ]
