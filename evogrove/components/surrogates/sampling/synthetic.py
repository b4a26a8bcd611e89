"""Makes synthetic rows near the real ones, for the black box to label.

The method is a variant of MUNGE. A new row takes each cell from a real base row or from one of its
nearest neighbours. Numbers then get Gaussian noise in proportion to the gap between the two, and
keep their column's range and precision. Other cells stay real, so types and categories are valid.
"""

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import sample_favouring_rare

_NEIGHBOURS = 10
_SWAP_RATE = 0.5
_NOISE = 0.5
"""The noise's standard deviation, as a share of the gap between a row and its neighbour."""
_MAX_BASE_ROWS = 8000
_MAX_DISTANCE_FEATURES = 300
_MAX_DISTANCE_CATEGORIES = 20
_ONE_HOT_SCALE = 0.4
"""Puts different categories about as far apart as numbers that are half the ranks apart."""
_MAX_DISCRETE_VALUES = 20
"""A numeric column with at most this many distinct values gets no new ones."""


def synthetic_rows(
    frame: pd.DataFrame, real: LabelledRows, schema: Schema, count: int, seed: int
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return `count` synthetic rows, their importance weights, and each one's two real parents.

    The rows favour rare classes and the decision boundary, and the weights correct for that.
    """
    rng = np.random.default_rng(seed)
    bases, partners, weights = _draw_pairs(real, schema, count, seed, rng)
    numeric_features = {
        feature.column.name: position
        for position, feature in enumerate(schema.features)
        if feature.column.kind == "number"
    }
    columns = {}
    for name, values in frame.items():
        donors = np.where(rng.random(count) < _SWAP_RATE, partners, bases)
        if name in numeric_features and pd.api.types.is_numeric_dtype(values):
            numbers = real.X[:, numeric_features[name]]
            gaps = np.nan_to_num(np.abs(numbers[bases] - numbers[partners]))
            noisy = numbers[donors] + _NOISE * gaps * rng.standard_normal(count)
            columns[name] = pd.Series(_rounded_like(noisy, numbers)).astype(values.dtype)
        else:
            columns[name] = values.take(donors).reset_index(drop=True)
    return pd.DataFrame(columns), weights / weights.mean(), np.c_[bases, partners]


def _draw_pairs(
    real: LabelledRows, schema: Schema, count: int, seed: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw `count` base rows. Return them, a neighbour of each, and their importance weights."""
    candidates, weights = sample_favouring_rare(real.strata, _MAX_BASE_ROWS, seed)
    neighbours = _neighbours(real.X, candidates, schema.category_counts, rng)
    probabilities = _base_probabilities(real, candidates, neighbours, weights)
    # Systematic sampling: evenly spaced draws have less variance than independent ones.
    grid = (np.arange(count) + rng.random()) / count
    drawn = np.searchsorted(probabilities.cumsum(), grid).clip(max=len(probabilities) - 1)
    drawn = rng.permutation(drawn)
    partners = neighbours[drawn, rng.integers(neighbours.shape[1], size=count)]
    return candidates[drawn], partners, (weights / probabilities)[drawn]


def _base_probabilities(
    real: LabelledRows, rows: np.ndarray, neighbours: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the probability of each of `rows` to be drawn as a base.

    Half of the mass follows the rows' weights, a quarter is shared equally among the classes, and
    a quarter goes to rows whose neighbours get other predictions.
    """
    strata = real.strata[rows]
    balanced = 1 / np.bincount(strata)[strata]
    disagreement = real.target.errors(real.y[rows, None], real.y[neighbours]).mean(axis=1)
    quarters = (weights, weights, balanced, weights * (disagreement + 1e-30))
    probabilities: np.ndarray = np.mean([part / part.sum() for part in quarters], axis=0)
    return probabilities


def _neighbours(
    X: np.ndarray, rows: np.ndarray, category_counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the nearest neighbours of `rows` in a random sample of `X`, as (rows, neighbours)."""
    pool = rng.permutation(len(X))[:_MAX_BASE_ROWS]
    involved = np.union1d(pool, rows)
    X = X[involved]
    features = rng.permutation(X.shape[1])[:_MAX_DISTANCE_FEATURES]
    blocks = [_coordinates(X[:, [feature]], category_counts[feature]) for feature in features]
    points = np.hstack(blocks, dtype=np.float32)
    count = min(_NEIGHBOURS, len(pool) - 1)
    index = NearestNeighbors(n_neighbors=count + 1, algorithm="brute")
    index.fit(points[np.searchsorted(involved, pool)])
    nearest = pool[index.kneighbors(points[np.searchsorted(involved, rows)], return_distance=False)]
    # A row that is in the pool finds itself. Sorting it last lets the slice drop it.
    order = np.argsort(nearest == rows[:, None], axis=1, kind="stable")
    return np.take_along_axis(nearest, order, axis=1)[:, :count]


def _coordinates(column: np.ndarray, n_categories: int) -> np.ndarray:
    """Encode a (rows, 1) column for distances: one-hot, or as ranks, which resist outliers."""
    if n_categories:
        codes = np.arange(min(n_categories, _MAX_DISTANCE_CATEGORIES))
        return np.asarray(_ONE_HOT_SCALE * (column == codes))
    ranks = rankdata(column, axis=0, nan_policy="omit") / len(column)
    return np.asarray(np.nan_to_num(ranks, nan=0.5))


def _rounded_like(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Round and clip `values` to match a real column, or snap them to its few distinct values."""
    distinct = np.unique(real[~np.isnan(real)])
    if not len(distinct):
        return values
    if len(distinct) <= _MAX_DISCRETE_VALUES:
        midpoints = (distinct[1:] + distinct[:-1]) / 2
        return np.where(np.isnan(values), np.nan, distinct[np.searchsorted(midpoints, values)])
    for decimals in range(7):
        if np.allclose(distinct.round(decimals), distinct, rtol=2e-7, atol=0):
            values = values.round(decimals)
            break
    clipped: np.ndarray = np.clip(values, distinct[0], distinct[-1])
    return clipped
