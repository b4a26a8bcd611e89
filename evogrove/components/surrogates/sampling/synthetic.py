"""Rows near the real ones, for the black box to label."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import sample_favouring_rare

NEIGHBOURS = 10
SWAP_RATE = 0.5
SPREAD = 0.5
_MAX_BASE_ROWS = 8000
_MAX_DISTANCE_FEATURES = 300


def synthetic_rows(
    frame: pd.DataFrame, real: LabelledRows, schema: Schema, count: int, seed: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows, and the weights that undo their leaning towards rare classes and the boundary.

    Each mixes a real row with one of its neighbours, cell by cell. Numbers are also moved by a
    share of the gap between the two, within the column's range and at its precision. Every other
    cell is a real one, so types and categories stay valid.
    """
    rng, X = np.random.default_rng(seed), real.X
    candidates, natural = sample_favouring_rare(real.strata, _MAX_BASE_ROWS, seed)
    neighbours = _neighbours(X, candidates, schema.category_counts, rng)
    odds = _odds(real, candidates, neighbours, natural)
    # Evenly spaced draws give each row its due, without the noise of independent ones.
    spaced = (np.arange(count) + rng.random()) / count
    drawn = rng.permutation(np.searchsorted(odds.cumsum(), spaced).clip(max=len(odds) - 1))
    bases, weights = candidates[drawn], (natural / odds)[drawn]
    partners = neighbours[drawn, rng.integers(neighbours.shape[1], size=count)]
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
    return pd.DataFrame(columns), weights / weights.mean()


def _odds(
    real: LabelledRows, rows: np.ndarray, neighbours: np.ndarray, natural: np.ndarray
) -> np.ndarray:
    """Half go by the rows' natural weights, a quarter to each class alike, and a quarter to rows
    whose neighbours get other answers."""
    strata = real.strata[rows]
    differing = real.target.errors(real.y[rows, None], real.y[neighbours]).mean(axis=1)
    parts = (natural, natural, 1 / np.bincount(strata)[strata], natural * (differing + 1e-30))
    odds: np.ndarray = np.mean([part / part.sum() for part in parts], axis=0)
    return odds


def _neighbours(
    X: np.ndarray, rows: np.ndarray, category_counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Of `rows`, among a fair sample of all: by ranks, which outliers do not distort; differing
    categories count as far apart."""
    pool = rng.permutation(len(X))[:_MAX_BASE_ROWS]
    involved = np.union1d(pool, rows)
    X = X[involved]
    features = rng.permutation(X.shape[1])[:_MAX_DISTANCE_FEATURES]
    blocks = [
        0.4 * (X[:, [feature]] == np.arange(min(category_counts[feature], 20)))
        if category_counts[feature]
        else np.nan_to_num(rankdata(X[:, [feature]], axis=0, nan_policy="omit") / len(X), nan=0.5)
        for feature in features
    ]
    points, count = np.hstack(blocks, dtype=np.float32), min(NEIGHBOURS, len(pool) - 1)
    index = NearestNeighbors(n_neighbors=count + 1, algorithm="brute")
    index.fit(points[np.searchsorted(involved, pool)])
    found = pool[index.kneighbors(points[np.searchsorted(involved, rows)], return_distance=False)]
    itself_last = np.argsort(found == rows[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, itself_last, axis=1)[:, :count]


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
