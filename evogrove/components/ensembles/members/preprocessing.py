"""A member's preprocessing, fitted into plain arrays: imputing, one-hot coding and scaling."""

import numpy as np

from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.tables.parsing.cells import OTHER
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import evenly_spaced

SCALERS = ("standard", "robust", "minmax", "squash")
IMPUTERS = ("median", "mode")
ONE_HOT_CATEGORIES = 32
_MAX_STATISTIC_ROWS = 20_000
_COMMON_CATEGORY_ROWS = (5, 30)
"""A category is common if it has 1% of the rows, with that number clipped to this range."""


def fit_preprocessing(
    X: np.ndarray,
    category_counts: np.ndarray,
    impute: str,
    scaler: str | None,
    readable: bool = False,
    target_encoded: bool = False,
) -> Preprocessing:
    """Fit the imputing, scaling and one-hot coding of encoded rows.

    Imputing by "median" fills numbers, treats a missing category as unlisted, and flags both.
    "mode", as in the thesis, fills every column with its commonest value and flags nothing.

    If `readable`, no column is made that means nothing to a reader: no rank of a category, and no
    indicator for a rare category or for the first of two. If `target_encoded`, the rows already
    describe categories by numbers, so ranks and rare categories are left out too.
    """
    incomplete = np.flatnonzero(np.isnan(X).any(axis=0))
    sample = X[evenly_spaced(len(X), _MAX_STATISTIC_ROWS)]
    ordered = np.sort(sample, axis=0)  # NaN sorts last
    if impute == "mode":
        fills = _modes(ordered)
    else:
        middle = np.maximum((~np.isnan(sample)).sum(axis=0) - 1, 0) // 2
        fills = np.where(category_counts > 0, OTHER, ordered[middle, np.arange(X.shape[1])])
    fills = np.nan_to_num(fills).astype(np.float32)
    # Past the one-hot limit, a category's code (its rank by frequency) also serves as a number.
    ranked = (category_counts > ONE_HOT_CATEGORIES) & (not readable and not target_encoded)
    numbers = np.flatnonzero((category_counts == 0) | ranked)
    centre, scale = _centre_and_scale(np.where(np.isnan(sample), fills, sample)[:, numbers], scaler)
    indicators: list[tuple[int, int]] = []
    for feature, count in enumerate(np.minimum(category_counts, ONE_HOT_CATEGORIES).tolist()):
        only_common = readable or (target_encoded and count > 2)
        codes = _common_codes(sample[:, feature], count) if only_common else range(count)
        indicators += [(feature, code) for code in codes]
    nothing = np.empty(0, dtype=int)
    return Preprocessing(
        fills=fills,
        numbers=numbers,
        centre=centre.astype(np.float32),
        scale=np.where(scale > 1e-30, np.minimum(scale, 1e38), 1).astype(np.float32),
        squash=scaler == "squash",
        indicator_features=np.array([feature for feature, _ in indicators], int),
        indicator_codes=np.array([code for _, code in indicators], np.float32),
        flagged=incomplete if impute == "median" else nothing,
        kept=nothing,
        mean=np.empty(0),
        components=np.empty(0),
    )


def _common_codes(codes: np.ndarray, count: int) -> list[int]:
    """Return the codes of a column that deserve an indicator. Two categories need only one."""
    if count <= 2:
        return list(range(count))[-1:]
    min_rows = np.clip(len(codes) / 100, *_COMMON_CATEGORY_ROWS)
    return [code for code in range(count) if (codes == code).sum() >= min_rows] or [0]


def _modes(ordered: np.ndarray) -> np.ndarray:
    """Return each sorted column's commonest value, which is the one with the longest run."""
    positions = np.arange(len(ordered))[:, None]
    starts = np.vstack([np.ones((1, ordered.shape[1]), bool), ordered[1:] != ordered[:-1]])
    run_lengths = positions - np.maximum.accumulate(np.where(starts, positions, 0), axis=0)
    return ordered[run_lengths.argmax(axis=0), np.arange(ordered.shape[1])]


def _centre_and_scale(numbers: np.ndarray, scaler: str | None) -> tuple[np.ndarray, np.ndarray]:
    if scaler is None or not numbers.size:
        return np.zeros(numbers.shape[1]), np.ones(numbers.shape[1])
    if scaler == "minmax":
        return numbers.min(axis=0), np.ptp(numbers.astype(float), axis=0)
    deviation = numbers.std(axis=0, dtype=float)
    if scaler == "standard":
        return numbers.mean(axis=0, dtype=float), deviation
    low, median, high = np.percentile(numbers, [25, 50, 75], axis=0)
    if scaler == "robust":
        return median, high - low
    return median, np.where(high > low, 0.75 * (high - low), deviation)


def column_names(preprocessing: Preprocessing, schema: Schema) -> list[str]:
    """Return the output columns' names in the user's words, before any projection."""
    features = schema.features
    pairs = zip(preprocessing.indicator_features, preprocessing.indicator_codes, strict=True)
    names = [features[position].name for position in preprocessing.numbers]
    names += [f"{features[f].name} = {features[f].categories[int(code)]}" for f, code in pairs]
    names += [f"{features[position].name} is missing" for position in preprocessing.flagged]
    return (
        [names[position] for position in preprocessing.kept] if preprocessing.kept.size else names
    )
