"""Measures how far new rows have drifted from reference rows, column by column.

Numbers are compared by the Kolmogorov-Smirnov distance, and categories by the total variation
distance. Both run from 0 to 1, and are reduced by what two samples of one source would differ by.
Categories that are too rare for that are judged by how many values are new, against the Good-Turing
estimate of how many should be. A text is judged by its length, and by one word from each row.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from evogrove.components.base.number_text import percent_text
from evogrove.components.evaluation import distributions
from evogrove.components.evaluation.alarm import ALARM
from evogrove.components.evaluation.alarm import MIN_ROWS as MIN_ROWS
from evogrove.components.evaluation.distributions import Movement
from evogrove.components.tables.parsing.cells import OTHER, category_text, folded, words_in
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.schema import NO_CATEGORIES, Column, LeftOut, Schema
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Target

_SIGNIFICANCE = 0.01
_MOST_ROWS = 100_000
_MOST_TEXTS = 20_000
_MAX_NEW_CATEGORIES = 20
_FEWEST_EXPECTED = 5
_CHANCE_KS = 0.87
"""The mean of the Kolmogorov distribution."""
_ROUNDING = 1e-6
"""Numbers within this share of each other may be one number in two precisions."""
_LARGE_PSI = 0.25
_UNIMPORTANT = 0.25
"""Is added to each importance, so that an unimportant column still ranks by its drift."""


class Shift(NamedTuple):
    """The distance between two samples, from 0 to 1, and the p-value of its test."""

    size: float
    p: float

    def if_significant(self, tests: int = 1) -> float:
        """Give the size, or 0 if it is not significant after Bonferroni's correction."""
        return self.size if self.p < _SIGNIFICANCE / tests else 0.0


def _largest(*shifts: Shift) -> Shift:
    """Combine tests of one column: the largest size that is significant, or else the largest."""
    corrected = [Shift(shift.size, min(1.0, shift.p * len(shifts))) for shift in shifts]
    return max(corrected, key=lambda shift: (shift.if_significant(), shift.size))


def shift_of_numbers(then: np.ndarray, now: np.ndarray) -> Shift:
    """Give the Kolmogorov-Smirnov distance, or the change in missing values if that is larger."""
    gaps = shift_of_codes(np.isnan(then), np.isnan(now))
    then, now = then[~np.isnan(then)], now[~np.isnan(now)]
    if min(len(then), len(now)) < 2:
        return gaps
    then, now = np.sort(then), np.sort(now)
    slack = _rounding_tolerance(then, now)

    def excess(first: np.ndarray, second: np.ndarray) -> float:
        """Give how far the first distribution function rises above the second."""
        below = np.searchsorted(second, first + slack(first), side="right") / len(second)
        return float((np.arange(1, len(first) + 1) / len(first) - below).max())

    distance = max(excess(then, now), excess(now, then), 0.0)
    rows = 1 / (1 / len(then) + 1 / len(now))
    size = max(0.0, distance - _CHANCE_KS / np.sqrt(rows))
    return _largest(Shift(float(size), float(stats.kstwo.sf(distance, round(rows)))), gaps)


def _rounding_tolerance(then: np.ndarray, now: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Make the function that says how far rounding may have moved each value.

    Among large, close values that is capped, unless one side really has single precision.
    """
    spread = float(np.subtract(*np.quantile(np.r_[then, now], [0.75, 0.25])))
    cap = spread / 100 or np.inf
    if any((side == side.astype(np.float32)).all() for side in (then, now)):
        cap = max(cap, float(np.spacing(np.abs(np.r_[then, now]).max().astype(np.float32))))
    return lambda values: np.minimum(_ROUNDING * (np.abs(values) + spread), cap)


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


def shift_of_new_values(then: np.ndarray, now: np.ndarray) -> Shift:
    """Estimate the share of rows that come from a source with other values altogether.

    Such rows never have a value of the reference. A row of the same source has one as often as a
    reference row shares its value with another reference row.
    """
    then, now = then[~np.isnan(then)], now[~np.isnan(now)]
    counts = np.unique(then, return_counts=True)[1]
    if not len(now) or not (counts > 1).any():
        return Shift(0.0, 1.0)
    expected, observed = counts[counts > 1].sum() / len(then), np.isin(now, then).mean()
    # Shared values come in pairs, so the reference counts as half as many independent rows.
    pairs = round(len(then) / 2)
    hits = np.array([round(expected * pairs), round(observed * len(now))])
    table = np.c_[hits, [pairs, len(now)] - hits]
    error = np.sqrt(expected * (1 - expected) * (1 / pairs + 1 / len(now)))
    size = max(0.0, (expected - observed - error) / (expected - min(error, expected / 2)))
    return Shift(float(size), float(stats.fisher_exact(table).pvalue))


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


def _outcome_shifts(then: np.ndarray, now: np.ndarray, are_numbers: bool) -> list[Shift]:
    if are_numbers:
        return [shift_of_numbers(then, now)]
    return [shift_of_codes(then, now), *shifts_of_classes(then, now)]


def label_drift(target: Target, then: np.ndarray, now: np.ndarray) -> float:
    """Give the largest drift of the true labels, as the `target` encodes them."""
    shifts = _outcome_shifts(then, now, target.labels is None)
    return max(shift.if_significant(len(shifts)) for shift in shifts)


def prediction_drift(target: Target, then: Predictions, now: Predictions) -> float:
    """Give the largest drift of a model's predictions, and of any class's probability."""
    shifts = _outcome_shifts(target.encode(then.values), target.encode(now.values), now.are_numbers)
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

    A model that is given all columns may read even a constant, a free text or an identifier.
    """

    def column(known: Column) -> Column:
        if known.name in unwatched:
            return Column(known.name, "left out")
        if not all_given or known.kind != "left out":
            return known
        is_number = pd.api.types.is_numeric_dtype(rows[known.name])
        if known.note == LeftOut.RARE_VALUES:
            return Column(known.name, "category", categories=NO_CATEGORIES, coded=is_number)
        if not known.never_varied:
            return known if is_number else Column(known.name, "text")
        seen = tuple(map(category_text, rows[known.name].dropna().head(1)))
        return Column(known.name, "category", categories=seen or NO_CATEGORIES)

    return Schema(tuple(map(column, schema.columns)))


def sampled(rows: int) -> np.ndarray:
    """Return the positions of the rows to measure drift on: all, or a sample if they are many."""
    if rows <= _MOST_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))


def drift_table(
    schema: Schema, then: pd.DataFrame, now: pd.DataFrame, importance: pd.Series | None = None
) -> pd.DataFrame:
    """Make a table with a row for each column, the drifted and important ones first.

    `drift` is the `size` unless chance could explain it. `unseen` is the share of new values
    that neither the model nor a reference row has. `psi` is the population stability index, and
    `movement` holds both distributions.
    """
    then, now = (rows.iloc[sampled(len(rows))] for rows in (then, now))
    records = []
    for column in schema.used:
        shift, old, new, unseen = _column_shift(column, then[column.name], now[column.name])
        movement = column_movement(column, then[column.name], now[column.name])
        records.append(
            {
                "column": column.name,
                "size": shift.size,
                "drift": shift.if_significant(len(schema.used)),
                "unseen": unseen,
                "missing_then": np.isnan(old).mean(),
                "missing_now": np.isnan(new).mean(),
                "psi": movement.psi,
                "new_categories": ", ".join(movement.new_values[:_MAX_NEW_CATEGORIES]),
                "movement": movement,
            }
        )
    table = pd.DataFrame(records)
    weights = pd.Series() if importance is None else importance / (importance.max() or 1)
    table.insert(3, "importance", weights.reindex(table.column).to_numpy(float))
    table.insert(1, "drifted", table.drift >= ALARM)
    priority = table["size"] * (_UNIMPORTANT + table.importance.fillna(1))
    return table.iloc[np.lexsort((-priority, ~table.drifted))].reset_index(drop=True)


def why_not_drifted(size: float, drift: float, psi: float) -> str:
    """Explain a row of `drift_table` that looks large, and yet is not marked as drifted."""
    if drift >= ALARM or (size < ALARM and psi <= _LARGE_PSI):
        return ""
    if not drift:
        return "Not drifted: chance could explain it, given the number of rows."
    return f"Not drifted: only {percent_text(size)} of rows moved. PSI magnifies rare values."


def column_movement(column: Column, then: pd.Series, now: pd.Series) -> Movement:
    column = column.bare
    if not column.categories:
        return distributions.of_numbers(column, column.encode(then)[0], column.encode(now)[0])
    if column.kind == "boolean":
        [old], [new] = column.encode(then), column.encode(now)
        new = np.where(new == OTHER, 2 + factorize(now)[0], new)
    else:
        old, new = _shared_codes(then, now, column.coded)
    names = distributions.names_of_codes(now, new) | distributions.names_of_codes(then, old)
    return distributions.of_categories(column.shown, old, new, names)


def _column_shift(
    column: Column, then: pd.Series, now: pd.Series
) -> tuple[Shift, np.ndarray, np.ndarray, float]:
    """Give a column's shift, both sides as numbers, and the share of unseen values."""
    column = column.bare
    old, new = (column.encode(cells)[0] for cells in (then, now))
    if column.kind == "text":
        words = _shared_codes(_one_word_each(then), _one_word_each(now), coded=False)
        shifts = shift_of_numbers(old, new), shift_of_codes(*words), shift_of_new_values(*words)
        return _largest(*shifts), old, new, np.nan
    if not column.categories:
        return shift_of_numbers(old, new), old, new, np.nan
    if column.kind == "boolean":
        return shift_of_codes(old, new), old, new, (new == OTHER).mean()
    # The model's own list will not do: it was made from these very rows, and lumps all others.
    codes = _shared_codes(then, now, column.coded)
    unseen = ((new == OTHER) & ~np.isin(codes[1], codes[0])).mean()
    return _largest(shift_of_codes(*codes), shift_of_new_values(*codes)), old, new, unseen


def _shared_codes(then: pd.Series, now: pd.Series, coded: bool) -> tuple[np.ndarray, np.ndarray]:
    """Give every value a code, the same on both sides however a file spells it. NaN is missing."""
    spellings = {folded(text): text for text in map(category_text, factorize(then)[1])}
    known = Column("", "category", categories=tuple(spellings.values()), coded=coded)
    [old], [new] = known.encode(then), known.encode(now)
    return old, np.where(new == OTHER, len(spellings) + factorize(now)[0], new)


def _one_word_each(texts: pd.Series) -> pd.Series:
    """Draw one word from each text, so that the draws are independent as rows are."""
    rng = np.random.default_rng(0)
    sample = texts.iloc[evenly_spaced(len(texts), _MOST_TEXTS)].dropna()
    documents = (words_in(category_text(text), emoji=True) for text in sample)
    return pd.Series(
        [f"#{words[rng.integers(len(words))]}" for words in documents if words] or [""]
    )
