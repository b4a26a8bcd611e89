"""Samples, test rows and cross-validation folds that respect classes, groups or time."""

import math
import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evogrove.components.base.errors import InputError

if TYPE_CHECKING:
    from sklearn.model_selection import BaseCrossValidator

Fold = tuple[np.ndarray, np.ndarray]
"""The positions of the rows to fit on, and of the rows to score."""
CrossValidation: TypeAlias = "int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]"
"""A number of folds, a scikit-learn splitter, or pairs of (train, validation) positions."""


def evenly_spaced(rows: int, most: int) -> slice:
    """Return a slice that takes every nth of `rows` rows, so that at most `most` remain."""
    return slice(None, None, math.ceil(rows / most))


def stratified_sample(strata: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Return the sorted positions of `size` rows, in proportion to the strata and from each."""
    if size >= len(strata):
        return np.arange(len(strata))
    return _sample(strata, size, seed, power=1.0)


def sample_keeping_rare(
    classes: np.ndarray, size: int, seed: int, least: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Take a `stratified_sample`, but with up to `least` rows of each class.

    Return their sorted positions. If that changed the classes' shares, also return a weight for
    each class that restores them.
    """
    kept, counts = stratified_sample(classes, size, seed), np.bincount(classes)
    short = np.flatnonzero(np.bincount(classes[kept]) < np.minimum(counts, least))
    if not len(short):
        return kept, None
    rng = np.random.default_rng(seed)
    rare = [rng.permutation(np.flatnonzero(classes == code))[:least] for code in short]
    kept = np.sort(np.concatenate([kept[~np.isin(classes[kept], short)], *rare]))
    return kept, counts / len(classes) * len(kept) / np.maximum(np.bincount(classes[kept]), 1)


def sample_favouring_rare(
    strata: np.ndarray, size: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sample `size` rows in proportion to the square root of each stratum's size.

    Return their sorted positions, and weights with a mean of 1 that restore the true proportions.
    """
    kept = _sample(strata, size, seed, power=0.5)
    weights = np.bincount(strata)[strata[kept]] / np.bincount(strata[kept])[strata[kept]]
    return kept, weights / weights.mean()


def _sample(strata: np.ndarray, size: int, seed: int, power: float) -> np.ndarray:
    """Sample rows in proportion to each stratum's size raised to `power`."""
    order = np.random.default_rng(seed).permutation(len(strata))
    shuffled = pd.factorize(strata)[0][order]
    places = pd.Series(shuffled).groupby(shuffled, sort=False).cumcount().to_numpy()
    quantile = places / (np.bincount(shuffled) ** power)[shuffled]
    return np.sort(order[np.argsort(quantile, kind="stable")[:size]])


def hold_out(
    strata: np.ndarray,
    share: float,
    seed: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> Fold:
    """Split the rows into training and test positions, with about `share` of them for the test.

    The test rows are the latest if `times` are given, else whole `groups` if those are given, and
    otherwise a stratified sample.
    """
    rows = np.arange(len(strata))
    kept_count = min(len(rows) - 1, round(len(rows) * (1 - share)))
    if times is not None:
        held = times >= np.sort(times)[kept_count]
    elif groups is not None:
        codes = pd.factorize(groups, use_na_sentinel=False)[0]
        shuffled = np.random.default_rng(seed).permutation(codes.max() + 1)[codes]
        held = shuffled >= max(1, np.sort(shuffled)[kept_count])
    else:
        held = ~np.isin(rows, stratified_sample(strata, kept_count, seed))
    if held.all() or not held.any():
        raise InputError(
            "No rows can be held out, since all share one group or time. Pass `test_data`."
        )
    return rows[~held], rows[held]


def make_folds(
    cv: CrossValidation, y: np.ndarray, groups: ArrayLike | None, seed: int
) -> list[Fold]:
    """Return the folds that `cv` describes. `y` holds the code of each row's class or stratum."""
    from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold  # slow to load

    if isinstance(cv, Integral):
        if groups is not None:
            groups = pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
            splitter, max_folds = GroupKFold, np.max(groups) + 1
        elif (largest_class := np.bincount(y).max()) > 1:
            splitter, max_folds = StratifiedKFold, largest_class
        else:
            splitter, max_folds = KFold, len(y)
        n_splits = min(int(cv), max_folds)
        if n_splits < 2:
            raise InputError("Cross-validation needs 2 folds or more, and so 2 groups or more.")
        cv = splitter(n_splits, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # rare classes
        try:
            splits: Any = cv.split(np.empty((len(y), 0)), y, groups) if hasattr(cv, "split") else cv
            pairs = list(splits)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Cannot make folds: {error}. Check `cv`, or give more rows."
            ) from error
    if not pairs:
        raise InputError("`cv` gives no folds. Give a count, a splitter or a list of them.")
    return [(_positions(train, len(y)), _positions(held, len(y))) for train, held in pairs]


def _positions(chosen: ArrayLike, rows: int) -> np.ndarray:
    """Return one side of a fold as positions. It may be given as positions or as a mask."""
    try:
        positions: np.ndarray = np.arange(rows)[np.asarray(chosen)]
    except IndexError as error:
        raise InputError(
            f"A fold of `cv` does not fit the {rows} rows: {error}. Give positions from 0."
        ) from error
    if not positions.size:
        raise InputError("A fold of `cv` has no rows on one side. Leave it out.")
    return positions
