"""Compares a column's old and new distributions, in a table, in words and by the PSI."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.errors import quoted_list
from evogrove.components.base.number_text import percent_text
from evogrove.components.reasons.wording import amount_text
from evogrove.components.tables.parsing.cells import MIN_ROWS_TO_NAME, category_text
from evogrove.components.tables.parsing.dates import day_text
from evogrove.components.tables.schema import Column

_BINS, _MAX_CATEGORIES, _NAMED_NEW = 14, 8, 5
_DECILES = np.arange(1, 10) / 10
_RARE = 0.01
_UNNAMED = -3
_ROUNDING = 1e-6
_LEAST_SHARE = 1e-4
"""Stands in for the share of an empty bin, whose logarithm would be infinite."""
_NOTABLE_MISSING_SHARE = 0.02


class Movement(NamedTuple):
    """`shares` has the columns `value`, `then` and `now`. A histogram's values are in order."""

    title: str
    words: str
    shares: pd.DataFrame
    is_histogram: bool
    psi: float
    new_values: tuple[str, ...] = ()


def of_numbers(column: Column, then: np.ndarray, now: np.ndarray) -> Movement:
    """Compare numbers, dates or the lengths of texts. The index bins by the reference's deciles."""

    def text(value: float) -> str:
        return day_text(round(value)) if column.kind == "date" else amount_text(column, value)

    old, new = (side[np.isfinite(side)] for side in (then, now))
    if not len(old) or not len(new):
        old, new = (np.where(np.isfinite(side), 0, np.nan) for side in (then, now))
        return of_categories(column.shown, old, new, {0: "known"})
    cuts, pooled = _decile_cuts(old), np.r_[old, new]
    deciles = (np.where(np.isfinite(side), np.searchsorted(cuts, side), -1) for side in (then, now))
    low, high = np.quantile(pooled, [0.005, 0.995])
    edges = np.linspace(low, high if high > low else low + 1, _BINS + 1)
    if (pooled == pooled.round()).all():  # equal numbers of whole values in each bar
        step = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(np.floor(low), high + step + 1, step)
    shares = {
        name: np.histogram(side.clip(low, high), edges)[0] / len(side)
        for name, side in (("then", old), ("now", new))
    }
    values = [text((left + right) / 2 if left % 1 else left) for left, right in pairwise(edges)]
    subject = "number of words" if column.kind == "text" else ""
    words = _quantiles_text(
        subject, [np.quantile(side, [0.5, 0.1, 0.9]) for side in (old, new)], text
    )
    table = pd.DataFrame({"value": values} | shares)
    return Movement(column.shown, words + _missing_text(then, now), table, True, _psi(*deciles))


def _decile_cuts(reference: np.ndarray) -> np.ndarray:
    """Cut the reference at its deciles. A tied value that fills a tenth gets a bin to itself.

    No cut lies on a value, so that rounding moves none across it.
    """
    distinct, counts = np.unique(reference, return_counts=True)
    half_gaps = np.diff(distinct, prepend=-np.inf, append=np.inf) / 2
    below, above = half_gaps[:-1], half_gaps[1:]
    is_tied = counts >= np.clip(len(reference) / 10, min(2, len(reference)), None)
    at_decile = np.isin(distinct, np.quantile(reference, _DECILES, method="lower"))
    nearest = np.minimum(below, above)
    scale = np.maximum(np.abs(distinct), np.nan_to_num(nearest, posinf=1e-9))
    margin = np.minimum(_ROUNDING * scale, nearest)
    around_ties = np.r_[(distinct - margin)[is_tied], (distinct + margin)[is_tied]]
    return np.union1d((distinct + above)[at_decile & ~is_tied], around_ties)


def of_categories(title: str, then: np.ndarray, now: np.ndarray, names: dict[int, str]) -> Movement:
    """Compare codes, of which NaN is missing. The index pools rare values, and new ones.

    The codes that have no name are shown as one.
    """
    names = names | {-1: "(missing)", _UNNAMED: "(rare values)"}
    sides = [pd.Series(side).fillna(-1).astype(int) for side in (then, now)]
    counted = [side.value_counts(normalize=True) for side in sides]
    shares = pd.concat(counted, axis="columns", keys=["then", "now"]).fillna(0.0)
    common = shares.index[shares.max(axis=1) >= _RARE]
    bins = (side.where(side.isin(common), -2).to_numpy() for side in sides)
    new = shares[(shares.then == 0) & (shares.index >= 0)].now.sort_values(ascending=False)
    new_values = tuple(names[code] for code in new.index if code in names)
    shares = shares.groupby(
        shares.index.where(shares.index.isin(names), _UNNAMED), sort=False
    ).sum()
    change = (shares.now - shares.then).sort_values()
    words = " ".join(
        f"The share of {names[code]} {_change_text(*map(percent_text, shares.loc[code]))}."
        for code in ([change.index[-1], change.index[0]] if len(shares) > 2 else [])
        or [shares.then.idxmin()]
    )
    if len(new):
        listed = [quoted_list(new_values, _NAMED_NEW)] if new_values else []
        listed += ["rare values"] if len(new) > len(new_values) else []
        words += f" New, in {percent_text(new.sum())}: {' and '.join(listed)}."
    shown = shares.loc[shares.max(axis=1).nlargest(_MAX_CATEGORIES).index]
    table = shown.assign(value=[names[code] for code in shown.index])
    if len(shown) < len(shares):
        table.loc[-2] = {"value": "(all others)", **(1 - shown.sum()).clip(lower=0)}
    return Movement(title, words, table, False, _psi(*bins), new_values)


def names_of_codes(cells: pd.Series, codes: np.ndarray) -> dict[int, str]:
    """Name each code that enough rows have, by the first cell that has it."""
    whole = np.nan_to_num(codes, nan=-1).astype(int)
    _, firsts, counts = np.unique(whole, return_index=True, return_counts=True)
    firsts = firsts[counts >= MIN_ROWS_TO_NAME]
    return dict(zip(whole[firsts], map(category_text, cells.iloc[firsts]), strict=True))


def _psi(then: np.ndarray, now: np.ndarray) -> float:
    bins = np.union1d(then, now)
    counts = (np.bincount(bins.searchsorted(side), minlength=len(bins)) for side in (then, now))
    old, new = (np.maximum(count / count.sum(), _LEAST_SHARE) for count in counts)
    return float((new - old) @ np.log(new / old))


def _quantiles_text(subject: str, quantiles: list[np.ndarray], text: Callable[[float], str]) -> str:
    (median, *ends), (new_median, *new_ends) = (list(map(text, side)) for side in quantiles)
    moved = _change_text(median, new_median)
    return (
        f"{f'The median {subject}'.strip()} {moved}. The middle 80% lay from "
        f"{' to '.join(ends)}, and now lie from {' to '.join(new_ends)}."
    )


def _change_text(then: str, now: str) -> str:
    return f"stayed at {then}" if then == now else f"went from {then} to {now}"


def _missing_text(then: np.ndarray, now: np.ndarray) -> str:
    old, new = np.isnan(then).mean(), np.isnan(now).mean()
    if abs(new - old) < _NOTABLE_MISSING_SHARE:
        return ""
    return f" Missing values went from {percent_text(old)} to {percent_text(new)}."
