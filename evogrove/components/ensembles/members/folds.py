"""Cross-validation folds that are fewer and smaller when the table is large."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from evogrove.components.tables.splitting import Fold, make_folds, sample_keeping_rare
from evogrove.components.tables.structure.structure import Structure

_FOLDS, _MIN_FORWARD_FOLDS = 5, 3
_ENOUGH_VALIDATION_ROWS = 3500
_MAX_VALIDATION_ROWS = 25_000
_MAX_FITTED_CELLS = 3_000_000
_MIN_FITTED_ROWS, _MAX_FITTED_ROWS = 5000, 100_000
_FLOOR = 0.1
"""A sample keeps of each class this share of the rows that it would have if all were as common."""


class SampledFold(tuple[np.ndarray, np.ndarray]):
    """A fold that was cut down. `restoring` weighs each class on each side, if it has to."""

    restoring: tuple[np.ndarray | None, ...] = (None, None)


def folds_of(cv: Any, y: np.ndarray, structure: Structure, seed: int) -> list[Fold]:
    """Return the user's own folds, or else so many that follow the rows' structure."""
    if isinstance(cv, Integral):
        return structure.folds(int(cv), y, seed)
    return make_folds(cv, y, structure.groups, seed)


def affordable_folds(
    cv: Any, y: np.ndarray, structure: Structure, features: int, seed: int, classes: int
) -> list[Fold]:
    """Return the folds of `cv`, with large ones cut down to a stratified sample.

    If `y` holds so many `classes`, and not 0, the rare ones keep more than their share of rows.

    Without a `cv`, return only as many of five folds as give enough validation rows. One period
    can mislead, so rows in time get at least three.
    """
    folds = folds_of(_FOLDS if cv is None else cv, y, structure, seed)
    if cv is None:
        fewest = 1 if structure.times is None else _MIN_FORWARD_FOLDS
        folds = folds[: max(fewest, math.ceil(_ENOUGH_VALIDATION_ROWS / len(folds[0][1])))]
    max_fitted = min(_MAX_FITTED_ROWS, max(_MIN_FITTED_ROWS, _MAX_FITTED_CELLS // features))

    def sampled(rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray | None]:
        kept, weights = sample_keeping_rare(
            y[rows], size, seed, classes and int(_FLOOR * size / classes)
        )
        return rows[kept], weights

    cut: list[Fold] = []
    for train, validation in folds:
        sides = sampled(train, max_fitted), sampled(validation, _MAX_VALIDATION_ROWS)
        cut.append(fold := SampledFold(rows for rows, _ in sides))
        fold.restoring = tuple(weights for _, weights in sides)
    return cut
