"""The background of Shapley values: a few typical rows that an explained row is compared with.

Our own models store their background, so it is synthetic and reveals no training row. Its columns
hold rounded quantiles, in an order drawn from a Gaussian copula. Other models get real rows that
are chosen by herding, and are never stored. So few rows cannot mirror a rare class, so they may be
weighted, with a few more of that class.
"""

import hashlib
from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from evogrove.components.tables.encoder import standing_for
from evogrove.components.tables.parsing.cells import FILLER, OTHER, RARE_CATEGORY
from evogrove.components.tables.parsing.dates import day_text
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.schema import Column, Schema
from evogrove.components.tables.splitting import evenly_spaced

ROWS = 32
MIN_GROUP_SIZE = 10
"""Each synthetic value stands for at least this many training rows."""
MIN_ROWS = 2 * MIN_GROUP_SIZE
_STATISTIC_ROWS = 5000
_BINS = 8
_CANDIDATE_TABLES = 8
_QUANTILES = (np.arange(ROWS) + 0.5) / ROWS
_MAX_BIAS = 0.1
"""A background is weighted if its mean score is off by more than this share of a score's scale."""
_EXTRA_ROWS, _MAX_EXTENDED_CLASSES = 3, 4


def with_true_mean(
    background: pd.DataFrame,
    score: Callable[[pd.DataFrame], np.ndarray],
    mean: np.ndarray,
    rows_of_class: Callable[[int], pd.DataFrame | None] | None,
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """Weigh a background so that its mean score is the model's `mean`, if it is far from that.

    `score` gives an array of shape (rows, outputs). For classes, `rows_of_class` gives more rows
    of one that the background lacks. Return the rows, and their weights or None.
    """
    scores = score(background)
    scale = np.maximum(np.minimum(mean, 1 - mean), 1e-4) if rows_of_class else scores.std() + 1e-12
    bias = (scores.mean(axis=0) - mean) / scale
    if np.abs(bias).max() <= _MAX_BIAS:
        return background, None
    usual = np.full(len(background), 1 / len(background))
    for output in np.argsort(bias)[:_MAX_EXTENDED_CLASSES]:
        more = rows_of_class(int(output)) if rows_of_class and bias[output] < -_MAX_BIAS else None
        if more is not None:
            theirs = score(more)
            best = np.argsort(-theirs[:, output], kind="stable")[: 3 * _EXTRA_ROWS : 3]
            background = pd.concat([background, more.iloc[best]], ignore_index=True)
            scores, usual = np.vstack([scores, theirs[best]]), np.r_[usual, np.zeros(len(best))]
    # The weights stay near the usual ones, add up to 1, and leave little bias.
    biases = ((scores - mean) / scale).T / np.sqrt(scores.shape[1])
    system = np.vstack([np.eye(len(usual)), biases, np.full(len(usual), 100)])
    weights, _ = scipy.optimize.nnls(system, np.r_[usual, np.zeros(len(biases)), 100])
    kept = weights > 1e-9
    return background[kept].reset_index(drop=True), weights[kept] / weights[kept].sum()


def sampled_background(rows: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
    """Choose real rows that are distributed like all `rows` and their `scores`.

    Somebody else's model gets real rows, because it may refuse a synthetic value.
    """
    if len(rows) <= ROWS:
        return rows.reset_index(drop=True)
    outputs = [pd.Series(scores.max(axis=1)), pd.Series(scores.argmax(axis=1)).astype(str)]
    columns = [cells for _, cells in rows.items()]
    bins = np.column_stack([_bins(cells) for cells in outputs + columns])
    bins += np.r_[0, np.cumsum(bins.max(axis=0) + 1)[:-1]]  # number the bins across all columns
    weights = np.r_[[np.sqrt(rows.shape[1])] * 2, np.ones(rows.shape[1])]
    frequencies = np.bincount(bins.ravel()) / len(rows)
    deficit = np.zeros_like(frequencies)
    chosen = []
    for _ in range(ROWS):  # herding: take the row whose bins are the most under-represented
        deficit += frequencies
        chosen.append((deficit[bins] @ weights).argmax())
        deficit[bins[chosen[-1]]] -= 1
    return rows.iloc[chosen].reset_index(drop=True)


def _bins(cells: pd.Series) -> np.ndarray:
    """Number each cell's quantile bin, or its category. Missing cells get 0."""
    if cells.dtype.kind in "iufM":
        cells = np.ceil(_BINS * cells.rank(pct=True))
    return np.asarray(factorize(cells)[0] + 1)


def synthetic_background(
    schema: Schema, X: np.ndarray, deviations: Callable[[pd.DataFrame], np.ndarray] | None = None
) -> pd.DataFrame | None:
    """Make raw rows whose columns are distributed like those of the encoded `X`.

    Several tables are drawn. `deviations` gives the model's scores for rows, less their true mean,
    and the table whose mean deviation is smallest wins. The result is None if `X` has too few rows
    to keep them private.
    """
    if len(X) < MIN_ROWS:
        return None
    plain_features = [feature for feature in schema.features if not feature.slot]
    encoded = X[evenly_spaced(len(X), _STATISTIC_ROWS)]
    X = schema.without_slots(encoded)
    # The seed is a hash of the rows, so only someone who has them can repeat the draws.
    rng = np.random.default_rng(list(hashlib.sha256(X.tobytes()).digest()))
    mix = rng.normal(size=(_CANDIDATE_TABLES, ROWS, len(X)))
    parts: dict[Column, dict[str | None, np.ndarray]] = {column: {} for column in schema.used}
    drawn = _correlated_ranks(X, mix, rng)
    for feature, values, ranks in zip(plain_features, X.T, drawn.T, strict=True):
        typical = _typical_codes if feature.categories else _typical_numbers
        parts[feature.column][feature.date_part] = typical(values)[ranks]
    rows = pd.DataFrame({column.name: _cells(column, part) for column, part in parts.items()})
    for name, features in zip(schema.embedded, schema.embedding_features, strict=True):
        rows[name] = _with_vectors(rows[name], encoded[:, features], mix.reshape(len(rows), -1))
    best = 0
    if deviations:
        bias = deviations(rows).reshape(_CANDIDATE_TABLES, ROWS, -1).mean(axis=1)
        best = int(np.abs(bias).sum(axis=1).argmin())
    return rows.iloc[best * ROWS : (best + 1) * ROWS].reset_index(drop=True)


def _with_vectors(cells: pd.Series, vectors: np.ndarray, mix: np.ndarray) -> pd.Series:
    """Give each stand-in a `mix` of all embeddings, which keeps their mean and covariance."""
    filled = vectors.any(axis=1)
    if filled.sum() < MIN_ROWS:
        return cells
    mean = vectors[filled].mean(axis=0)
    blends = mean + mix[:, filled] @ (vectors[filled] - mean) / np.sqrt(filled.sum())
    is_stand_in = cells.astype(str).str.startswith((FILLER, RARE_CATEGORY), na=False)
    return cells.mask(is_stand_in, pd.Series(map(standing_for, cells, blends)))


def _correlated_ranks(X: np.ndarray, mix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw ranks of shape (tables * ROWS, features), correlated as the features of `X` are."""
    ranks = scipy.stats.rankdata(np.nan_to_num(X, nan=np.inf), axis=0)
    ranks = (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1e-12)
    features, blends = X.shape[1], mix @ ranks
    # With few rows per feature, correlations would reveal single rows. This noise hides them.
    blends += rng.normal(scale=np.sqrt(MIN_GROUP_SIZE * features), size=blends.shape)
    return np.asarray(blends.argsort(axis=1).argsort(axis=1)).reshape(-1, features)


def _typical_codes(codes: np.ndarray) -> np.ndarray:
    """Return ROWS category codes in their usual proportions.

    Rare categories are pooled. If the pool or the missing values are still rare, they are left out.
    """
    kept = codes[~np.isnan(codes)]
    kept = np.where(_occurrences(kept) >= MIN_GROUP_SIZE, kept, OTHER)
    kept = np.sort(kept[_occurrences(kept) >= MIN_GROUP_SIZE])
    return _quantiles_with_missing(kept, np.isnan(codes).sum())[0]


def _typical_numbers(numbers: np.ndarray) -> np.ndarray:
    """Return ROWS quantiles. One that few rows have is rounded within its neighbouring values."""
    present = np.sort(numbers[~np.isnan(numbers)])
    if len(present) <= MIN_GROUP_SIZE:
        return np.full(ROWS, np.nan)
    typical, ranks = _quantiles_with_missing(present, len(numbers) - len(present))
    if typical[0] == typical[-1] and (present == typical[0]).sum() >= MIN_GROUP_SIZE:
        return np.full(ROWS, float(str(present[ranks[0]])))  # a shortcut for wide, sparse tables
    margin = MIN_GROUP_SIZE // 2
    inner = np.clip(ranks, margin, len(present) - 1 - margin)
    shared = _occurrences(present) >= MIN_GROUP_SIZE
    ranks = np.where(shared[ranks], ranks, inner)
    # Converting through text turns single precision's 0.10000000149 into 0.1.
    value, low, high = present[[ranks, inner - margin, inner + margin]].astype(str).astype(float)
    rounded = np.where(shared[ranks], value, _roundest(value, low, high))
    return np.where(np.isnan(typical), np.nan, rounded)


def _roundest(value: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Round each value to the fewest digits that keep it between `low` and `high`."""
    magnitude = np.floor(np.log10(np.where(value == 0, 1, np.abs(value))))
    decimals = np.arange(9)[:, None] - magnitude
    up, down = 10 ** np.maximum(decimals, 0), 10 ** np.maximum(-decimals, 0)
    scaled = value * up / down
    candidates = [rounding(scaled) * down / up for rounding in (np.round, np.floor, np.ceil)]
    roundings = np.stack(candidates, axis=1).reshape(-1, len(value))
    fewest = ((low <= roundings) & (roundings <= high)).argmax(axis=0)
    return np.asarray(roundings[fewest, np.arange(len(value))])


def _quantiles_with_missing(ordered: np.ndarray, missing: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ROWS quantiles of the sorted values, and their ranks.

    Missing values sort last and come out as NaN, unless there are too few to include.
    """
    total = len(ordered) + (missing if missing >= MIN_GROUP_SIZE else 0)
    ranks = (_QUANTILES * total).astype(int)
    return np.r_[ordered, np.nan][ranks.clip(max=len(ordered))], ranks.clip(max=len(ordered) - 1)


def _occurrences(values: np.ndarray) -> np.ndarray:
    """Count, for each value, the values that equal it."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[positions]


def _cells(column: Column, parts: dict[str | None, np.ndarray]) -> np.ndarray | list[str | None]:
    """Convert a column's synthetic features, keyed by date part, back to raw cells."""
    if column.kind == "number":
        return parts[None] + column.origin
    if column.kind == "text":  # as many words as a real text, but with no meaning
        return [None if np.isnan(n) else f"{FILLER} " * max(1, int(n)) for n in parts[None]]
    if column.kind == "date":
        days = parts["date"] + column.origin
        if not column.origin:
            days = np.floor(days) + np.nan_to_num(parts.get("hour", 0)) / 24
        return [None if np.isnan(day) else day_text(day) for day in days]
    names = dict(enumerate(column.categories)) | {OTHER: RARE_CATEGORY}
    return [None if np.isnan(code) else names[int(code)] for code in parts[None]]
