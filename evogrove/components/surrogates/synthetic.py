"""Rows near the real ones, for the black box to label."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from evogrove.components.tables.schema import Schema

NEIGHBOURS = 10
SWAP_RATE = 0.5
SPREAD = 0.5
_MAX_DISTANCE_FEATURES = 300


def synthetic_rows(
    frame: pd.DataFrame, X: np.ndarray, schema: Schema, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Each row mixes a real row with one of its neighbours, cell by cell.

    Numbers are also moved by a share of the gap between the two, within the column's range and at
    its precision. Every other cell is a real one, so types and categories stay valid.
    """
    bases = rng.permutation(np.resize(rng.permutation(len(frame)), count))
    neighbours = _neighbours(X, schema.category_counts, rng)
    partners = neighbours[bases, rng.integers(neighbours.shape[1], size=count)]
    positions = {
        feature.column.name: n
        for n, feature in enumerate(schema.features)
        if feature.column.kind == "number"
    }
    columns = {}
    for name, values in frame.items():
        donors = np.where(rng.random(count) < SWAP_RATE, partners, bases)
        cells = values.take(donors).reset_index(drop=True)
        if name in positions and pd.api.types.is_numeric_dtype(values):
            numbers = X[:, positions[name]]
            gaps = np.nan_to_num(np.abs(numbers[bases] - numbers[partners]))
            moved = _like(numbers[donors] + SPREAD * gaps * rng.standard_normal(count), numbers)
            cells = pd.Series(moved).astype(values.dtype)
        columns[name] = cells
    return pd.DataFrame(columns)


def _neighbours(X: np.ndarray, category_counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By ranks, which outliers do not distort; differing categories count as far apart."""
    features = rng.permutation(X.shape[1])[:_MAX_DISTANCE_FEATURES]
    blocks = [
        0.4 * (X[:, [feature]] == np.arange(min(category_counts[feature], 20)))
        if category_counts[feature]
        else np.nan_to_num(rankdata(X[:, [feature]], axis=0, nan_policy="omit") / len(X), nan=0.5)
        for feature in features
    ]
    index = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(X) - 1), algorithm="brute")
    found: np.ndarray = index.fit(np.hstack(blocks, dtype=np.float32)).kneighbors(
        return_distance=False
    )
    return found


def _like(moved: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Onto the real values if there are few, and else into their range and number of decimals."""
    known = np.unique(real[~np.isnan(real)])
    if not len(known):
        return moved
    if len(known) <= 20:
        nearest = known[
            np.searchsorted((known[1:] + known[:-1]) / 2, moved).clip(max=len(known) - 1)
        ]
        return np.where(np.isnan(moved), np.nan, nearest)
    decimals = next(
        (d for d in range(7) if np.allclose(known.round(d), known, rtol=2e-7, atol=0)), None
    )
    like: np.ndarray = np.clip(
        moved if decimals is None else moved.round(decimals), known[0], known[-1]
    )
    return like
