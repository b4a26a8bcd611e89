"""How far new rows have moved from reference rows, column by column."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from evogrove.components.tables.parsing.cells import OTHER, category_text
from evogrove.components.tables.schema import Column, Schema

ALARM = 0.1
MIN_ROWS = 50
_SIGNIFICANCE = 0.01
_MOST_ROWS = 100_000
_FEWEST_EXPECTED = 5
_CHANCE_KS = 0.87
_UNIMPORTANT = 0.25


class Shift(NamedTuple):
    """`size` is from 0 to 1: the share of the rows that would have to change, beyond what samples
    of these sizes differ by anyway. `p` is the chance of that much without any real change."""

    size: float
    p: float

    def real(self, tests: int = 1) -> float:
        """The size, or 0 if chance could explain it in one of so many `tests`."""
        return self.size * (self.p < _SIGNIFICANCE / tests)


def shift_of_numbers(then: np.ndarray, now: np.ndarray) -> Shift:
    """Kolmogorov and Smirnov's distance, or the change in missing values if that is larger."""
    gaps = shift_of_codes(1 * np.isnan(then), 1 * np.isnan(now))
    then, now = then[~np.isnan(then)], now[~np.isnan(now)]
    if min(len(then), len(now)) < 2:
        return gaps
    test = stats.ks_2samp(then, now, method="asymp")
    size = test.statistic - _CHANCE_KS * np.sqrt(1 / len(then) + 1 / len(now))
    return Shift(float(max(size, gaps.size)), float(min(1.0, 2 * test.pvalue, 2 * gaps.p)))


def shift_of_codes(then: np.ndarray, now: np.ndarray) -> Shift:
    """The total variation distance; categories too rare to count are pooled."""
    codes = pd.factorize(np.r_[then, now], use_na_sentinel=False)[0]
    table = np.array(
        [np.bincount(side, minlength=codes.max() + 1) for side in np.split(codes, [len(then)])]
    )
    rare = table.sum(axis=0) * min(len(then), len(now)) / len(codes) < _FEWEST_EXPECTED
    table = np.c_[table[:, ~rare], table[:, rare].sum(axis=1)]
    table = table[:, table.any(axis=0)]
    if table.shape[1] < 2:
        return Shift(0.0, 1.0)
    pooled = table.sum(axis=0) / len(codes)
    chance = np.sqrt(pooled * (1 - pooled) * (1 / len(then) + 1 / len(now)) / (2 * np.pi)).sum()
    size = np.abs(table[0] / len(then) - table[1] / len(now)).sum() / 2 - chance
    return Shift(float(max(size, 0)), float(stats.chi2_contingency(table).pvalue))


def shifts_of_classes(then: np.ndarray, now: np.ndarray) -> list[Shift]:
    """A rare class that vanishes moves few rows. So one whose share halves or doubles counts by
    the part of it that came or went."""
    shifts = []
    for code in np.union1d(then, now):
        low, high = sorted((np.mean(then == code), np.mean(now == code)))
        if high >= 2 * low:
            table = [[np.sum(side == code), np.sum(side != code)] for side in (then, now)]
            shifts.append(Shift(float(1 - low / high), float(stats.fisher_exact(table).pvalue)))
    return shifts


def watched(
    schema: Schema, rows: pd.DataFrame, unwatched: Collection[str], all_given: bool
) -> Schema:
    """If the model is given all columns, one that never varied in the reference `rows` counts."""

    def column(known: Column) -> Column:
        if known.name in unwatched:
            return Column(known.name, "left out")
        if not all_given or known.note not in ("constant", "empty"):
            return known
        seen = tuple(map(category_text, rows[known.name].dropna().head(1)))
        return Column(known.name, "category", categories=seen or ("",))

    return Schema(tuple(map(column, schema.columns)))


def sampled(rows: int) -> np.ndarray | slice:
    if rows <= _MOST_ROWS:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))


def drift_table(
    schema: Schema, then: pd.DataFrame, now: pd.DataFrame, importance: pd.Series | None = None
) -> pd.DataFrame:
    """Drifted columns first, by their `drift` and their `importance` as a share of the largest.

    `drift` is the `size` unless chance could explain it. `unseen` is the share of new values
    that are in no known category.
    """
    then, now = (rows.iloc[sampled(len(rows))] for rows in (then, now))
    records = []
    for column in schema.used:
        old, new = (column.encode(rows[column.name])[0] for rows in (then, now))
        shift = (shift_of_codes if column.categories else shift_of_numbers)(old, new)
        records.append(
            {
                "column": column.name,
                "size": shift.size,
                "drift": shift.real(len(schema.used)),
                "unseen": (new == OTHER).mean() if column.categories else np.nan,
                "missing_then": np.isnan(old).mean(),
                "missing_now": np.isnan(new).mean(),
            }
        )
    table = pd.DataFrame(records)
    weights = pd.Series() if importance is None else importance / (importance.max() or 1)
    table.insert(3, "importance", weights.reindex(table.column).to_numpy(float))
    table.insert(1, "drifted", table.drift >= ALARM)
    priority = table["size"] * (_UNIMPORTANT + table.importance.fillna(1))
    return table.iloc[np.lexsort((-priority, ~table.drifted))].reset_index(drop=True)
