"""Measures how far new rows have drifted from reference rows, column by column.

Numbers are compared by the Kolmogorov-Smirnov distance, and categories by the total variation
distance. Both run from 0 to 1, and are reduced by what two samples of one source would differ by.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from evogrove.components.tables.parsing.cells import OTHER, category_text
from evogrove.components.tables.schema import Column, Schema
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Target

ALARM = 0.1
MIN_ROWS = 50
_SIGNIFICANCE = 0.01
_MOST_ROWS = 100_000
_FEWEST_EXPECTED = 5
_CHANCE_KS = 0.87
"""The mean of the Kolmogorov distribution."""
_UNIMPORTANT = 0.25
"""Is added to each importance, so that an unimportant column still ranks by its drift."""


class Shift(NamedTuple):
    """The distance between two samples, from 0 to 1, and the p-value of its test."""

    size: float
    p: float

    def if_significant(self, tests: int = 1) -> float:
        """Give the size, or 0 if it is not significant after Bonferroni's correction."""
        return self.size if self.p < _SIGNIFICANCE / tests else 0.0


def shift_of_numbers(then: np.ndarray, now: np.ndarray) -> Shift:
    """Give the Kolmogorov-Smirnov distance, or the change in missing values if that is larger."""
    gaps = shift_of_codes(np.isnan(then), np.isnan(now))
    then, now = then[~np.isnan(then)], now[~np.isnan(now)]
    if min(len(then), len(now)) < 2:
        return gaps
    test = stats.ks_2samp(then, now, method="asymp")
    size = test.statistic - _CHANCE_KS * np.sqrt(1 / len(then) + 1 / len(now))
    return Shift(float(max(size, gaps.size)), float(min(1.0, 2 * test.pvalue, 2 * gaps.p)))


def shift_of_codes(then: np.ndarray, now: np.ndarray) -> Shift:
    """Give the total variation distance. Categories that are too rare to test are pooled."""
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
    """Give a shift for each class whose share halved or doubled, relative to its own size.

    A rare class that vanishes moves too few rows to show in the total variation distance.
    """
    shifts = []
    for code in np.union1d(then, now):
        low, high = sorted((np.mean(then == code), np.mean(now == code)))
        if high >= 2 * low:
            table = [[np.sum(side == code), np.sum(side != code)] for side in (then, now)]
            shifts.append(Shift(float(1 - low / high), float(stats.fisher_exact(table).pvalue)))
    return shifts


def prediction_drift(target: Target, then: Predictions, now: Predictions) -> float:
    """Give the largest drift of a model's predictions, and of any class's probability."""
    before, after = target.encode(then.values), target.encode(now.values)
    if now.are_numbers:
        shifts = [shift_of_numbers(before, after)]
    else:
        shifts = [shift_of_codes(before, after), *shifts_of_classes(before, after)]
    if then.probabilities is not None and now.probabilities is not None:
        shifts += [
            shift_of_numbers(then.probabilities[label].to_numpy(), probabilities.to_numpy())
            for label, probabilities in now.probabilities.items()
            if label in then.probabilities
        ]
    return max(shift.if_significant(len(shifts)) for shift in shifts)


def watched(
    schema: Schema, rows: pd.DataFrame, unwatched: Collection[str], all_given: bool
) -> Schema:
    """Make the schema of the columns to watch.

    If the model is given all columns, even one that is constant in the reference `rows` counts.
    """

    def column(known: Column) -> Column:
        if known.name in unwatched:
            return Column(known.name, "left out")
        if not all_given or known.note not in ("constant", "empty"):
            return known
        seen = tuple(map(category_text, rows[known.name].dropna().head(1)))
        return Column(known.name, "category", categories=seen or ("",))

    return Schema(tuple(map(column, schema.columns)))


def sampled(rows: int) -> np.ndarray:
    """Pick the positions of as many of so many rows as drift is measured on."""
    if rows <= _MOST_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))


def drift_table(
    schema: Schema, then: pd.DataFrame, now: pd.DataFrame, importance: pd.Series | None = None
) -> pd.DataFrame:
    """Make a table with a row for each column, the drifted and important ones first.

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
                "drift": shift.if_significant(len(schema.used)),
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
