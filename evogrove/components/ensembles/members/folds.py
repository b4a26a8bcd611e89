"""Cross-validation folds that are fewer and smaller when the table is large."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evogrove.components.tables.splitting import Fold, make_folds, stratified_sample

_FOLDS = 5
_ENOUGH_VALIDATION_ROWS = 3500
_MAX_VALIDATION_ROWS = 25_000
_MAX_FITTED_CELLS = 3_000_000
_MIN_FITTED_ROWS, _MAX_FITTED_ROWS = 5000, 100_000


def affordable_folds(
    cv: Any, y: np.ndarray, groups: ArrayLike | None, features: int, seed: int
) -> list[Fold]:
    """Return the folds of `cv`, with large ones cut down to a stratified sample.

    Without a `cv`, return only as many of five folds as give enough validation rows.
    """
    folds = make_folds(_FOLDS if cv is None else cv, y, groups, seed)
    if cv is None:
        folds = folds[: math.ceil(_ENOUGH_VALIDATION_ROWS / len(folds[0][1]))]
    max_fitted = min(_MAX_FITTED_ROWS, max(_MIN_FITTED_ROWS, _MAX_FITTED_CELLS // features))
    return [
        (
            train[stratified_sample(y[train], max_fitted, seed)],
            validation[stratified_sample(y[validation], _MAX_VALIDATION_ROWS, seed)],
        )
        for train, validation in folds
    ]
