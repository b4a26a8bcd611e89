"""The few typical rows that a row is compared with."""

import hashlib
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from evogrove.components.tables.parsing.cells import OTHER
from evogrove.components.tables.parsing.dates import day_text
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.schema import Column, Schema
from evogrove.components.tables.splitting import evenly_spaced

ROWS = 32
CROWD = 10
"""No made-up value stands for fewer training rows."""
MIN_ROWS = 2 * CROWD
RARE_CATEGORY = "(a rare category)"
_FILLER = "qzxjq "
"""No word of any language, and unlike "xxx" nobody's way to mask one."""
_STATISTIC_ROWS = 5000
_BINS = 8
_TABLES = 8
_QUANTILES = (np.arange(ROWS) + 0.5) / ROWS


def sampled_rows(rows: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
    """Real rows that are spread like all `rows` and their `scores`, for a background that is not
    stored: somebody else's model may refuse a value that we made up."""
    if len(rows) <= ROWS:
        return rows.reset_index(drop=True)
    answers = [pd.Series(scores.max(axis=1)), pd.Series(scores.argmax(axis=1)).astype(str)]
    bins = np.column_stack([_bins(cells) for cells in (*answers, *(c for _, c in rows.items()))])
    bins += np.r_[0, np.cumsum(bins.max(axis=0) + 1)[:-1]]
    weights = np.r_[[np.sqrt(rows.shape[1])] * 2, np.ones(rows.shape[1])]
    shares = np.bincount(bins.ravel()) / len(rows)
    owed, chosen = np.zeros_like(shares), []
    for _ in range(ROWS):  # herding: take the row whose bins are furthest behind their shares
        owed += shares
        chosen.append((owed[bins] @ weights).argmax())
        owed[bins[chosen[-1]]] -= 1
    return rows.iloc[chosen].reset_index(drop=True)


def _bins(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "iufM":
        cells = np.ceil(_BINS * cells.rank(pct=True))
    return np.asarray(factorize(cells)[0] + 1)


def made_up_rows(
    schema: Schema, X: np.ndarray, miss: Callable[[pd.DataFrame], np.ndarray] | None = None
) -> pd.DataFrame | None:
    """Raw rows that are spread like the encoded `X`, column by column, and are nobody's record.

    Of a few such tables, the one where the model's scores `miss` their true means least on
    average. None if there are too few rows to hide among.
    """
    if len(X) < MIN_ROWS:
        return None
    single = [feature for feature in schema.features if not feature.slot]
    X = schema.without_slots(X[evenly_spaced(len(X), _STATISTIC_ROWS)])
    parts: dict[Column, dict[str | None, np.ndarray]] = {column: {} for column in schema.used}
    for feature, values, ranks in zip(single, X.T, _correlated_ranks(X).T, strict=True):
        typical = _typical_codes if feature.categories else _typical_numbers
        parts[feature.column][feature.date_part] = typical(values)[ranks]
    rows = pd.DataFrame({column.name: _cells(column, part) for column, part in parts.items()})
    best = (
        np.abs(miss(rows).reshape(_TABLES, ROWS, -1).mean(axis=1)).sum(axis=1).argmin()
        if miss
        else 0
    )
    return rows.iloc[best * ROWS : (best + 1) * ROWS].reset_index(drop=True)


def _correlated_ranks(X: np.ndarray) -> np.ndarray:
    """Per feature and table an order of the made-up rows, so that features move together."""
    # Seeded by all rows, so that nobody who lacks them can repeat the draws and undo them.
    rng = np.random.default_rng(list(hashlib.sha256(X.tobytes()).digest()))
    ranks = rankdata(np.nan_to_num(X, nan=np.inf), axis=0)
    ranks = (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1e-12)
    rows, features = X.shape
    blends = rng.normal(size=(_TABLES, ROWS, rows)) @ ranks
    # With few rows a feature, correlations would describe single rows, and noise drowns them.
    blends += rng.normal(scale=np.sqrt(CROWD * features), size=blends.shape)
    return np.asarray(blends.argsort(axis=1).argsort(axis=1)).reshape(-1, features)


def _typical_codes(codes: np.ndarray) -> np.ndarray:
    """Rare categories are pooled; a pool, or gaps, that are still rare are left out."""
    kept = codes[~np.isnan(codes)]
    kept = np.where(_holders(kept) >= CROWD, kept, OTHER)
    kept = np.sort(kept[_holders(kept) >= CROWD])
    return _with_gaps(kept, np.isnan(codes).sum())[0]


def _typical_numbers(numbers: np.ndarray) -> np.ndarray:
    """Quantiles. One that few rows share is rounded as far as its neighbours in rank allow."""
    known = np.sort(numbers[~np.isnan(numbers)])
    if len(known) <= CROWD:
        return np.full(ROWS, np.nan)
    typical, ranks = _with_gaps(known, len(numbers) - len(known))
    reach = CROWD // 2
    inner = np.clip(ranks, reach, len(known) - 1 - reach)
    shared = _holders(known) >= CROWD
    ranks = np.where(shared[ranks], ranks, inner)
    # By way of text, which makes 0.1 of single precision's 0.10000000149.
    value, low, high = known[[ranks, inner - reach, inner + reach]].astype(str).astype(float)
    rounded = np.where(shared[ranks], value, _roundest(value, low, high))
    return np.where(np.isnan(typical), np.nan, rounded)


def _roundest(value: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Each value with the fewest digits that keep it from `low` to `high`."""
    magnitude = np.floor(np.log10(np.where(value == 0, 1, np.abs(value))))
    decimals = np.arange(9)[:, None] - magnitude
    up, down = 10 ** np.maximum(decimals, 0), 10 ** np.maximum(-decimals, 0)
    ways = [way(value * up / down) * down / up for way in (np.round, np.floor, np.ceil)]
    roundings = np.stack(ways, axis=1).reshape(-1, len(value))
    fewest = ((low <= roundings) & (roundings <= high)).argmax(axis=0)
    return np.asarray(roundings[fewest, np.arange(len(value))])


def _with_gaps(ordered: np.ndarray, gaps: int) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles of sorted values followed by their gaps, and the quantiles' ranks."""
    ranks = (_QUANTILES * (len(ordered) + (gaps if gaps >= CROWD else 0))).astype(int)
    return np.r_[ordered, np.nan][ranks.clip(max=len(ordered))], ranks.clip(max=len(ordered) - 1)


def _holders(values: np.ndarray) -> np.ndarray:
    """For each value, how many equal it."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[positions]


def _cells(column: Column, parts: dict[str | None, np.ndarray]) -> np.ndarray | list[str | None]:
    if column.kind == "number":
        return parts[None] + column.origin
    if column.kind == "text":  # as long as the real ones, and saying nothing
        return [None if np.isnan(words) else _FILLER * max(1, int(words)) for words in parts[None]]
    if column.kind == "date":
        days = parts["date"] + column.origin
        if not column.origin:
            days = np.floor(days) + np.nan_to_num(parts.get("hour", 0)) / 24
        return [None if np.isnan(day) else day_text(day) for day in days]
    names = dict(enumerate(column.categories)) | {OTHER: RARE_CATEGORY}
    return [None if np.isnan(code) else names[int(code)] for code in parts[None]]
