"""Fewer and smaller folds for large data, by its shape alone."""

import math
from typing import Any

import numpy as np

from evogrove.components.tables.splitting import Fold, make_folds, stratified_sample

_FOLDS = 5
_ENOUGH_VALIDATION_ROWS = 3500
_MAX_VALIDATION_ROWS = 25_000
_MAX_FITTED_CELLS = 3_000_000
_MIN_FITTED_ROWS = 5000


def affordable_folds(cv: Any, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
    """Without a `cv`, as many of five as give enough validation rows. Large ones are sampled."""
    folds = make_folds(_FOLDS if cv is None else cv, y, groups, seed)
    if cv is None:
        folds = folds[: math.ceil(_ENOUGH_VALIDATION_ROWS / len(folds[0][1]))]
    max_fitted = min(100_000, max(_MIN_FITTED_ROWS, _MAX_FITTED_CELLS // features))
    return [
        (
            train[stratified_sample(y[train], max_fitted, seed)],
            held[stratified_sample(y[held], _MAX_VALIDATION_ROWS, seed)],
        )
        for train, held in folds
    ]
