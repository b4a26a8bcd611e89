"""Finds the column that says when a row happened."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.tables.parsing.cells import category_text
from evogrove.components.tables.parsing.dates import DATE_PARTS, ISO, find_date_format, read_dates
from evogrove.components.tables.parsing.numbers import factorize, read_numbers
from evogrove.components.tables.parsing.spelling import PLAIN
from evogrove.components.tables.structure.evidence import (
    as_numbers,
    cell_signals,
    is_numeric,
    label_signals,
    likeness,
    words_of,
)

_OF_TIME = {
    "date", "time", "timestamp", "datetime", "ts", "dt", "ds", "day", "week", "month", "period",
    "yyyymm", "yyyymmdd", "created", "at",
}  # fmt: skip
_OF_OWNERS = {
    "signup", "sign", "join", "joined", "joining", "hire", "hired", "since", "first", "start",
    "registered", "registration", "open", "opened", "opening", "founded", "built", "enrolled",
}  # fmt: skip
"""Such a date is often one of the row's owner, and so is the time only if the labels show it."""
_NO_EVENT = {
    "birth", "born", "dob", "birthday", "birthdate", "expiry", "expiration", "expires", "due",
    "maturity", "last", "updated", "modified",
}  # fmt: skip
_YEAR, _OF_RECORDS = {"year", "yr", "fy"}, {"fiscal", "calendar", "report", "reporting", "survey"}
_MIN_YEARS, _EVEN = 3, 2
_CODED = {"%Y%m%d": (19000101, 21001231), "%Y%m": (190001, 210012)}
_EPOCH_SECONDS = (6e8, 4e9)
_MIN_ROWS, MIN_MOMENTS = 50, 3
_MAX_MISSING = 0.2
_LIFETIME_DAYS = 15 * 365
_PERIODS = (3, 12, 48, 192)
_MIN_PERIOD_ROWS = 8
_MAX_COLUMNS = 30
_SAME_ANSWER = 0.8
_BY_LABELS = "since rows that are close in it have similar labels"


class Times(NamedTuple):
    """A column's times, in days if they `are_dates`, and the `reason` to split by them."""

    name: str
    values: np.ndarray
    are_dates: bool = True
    reason: str = "as asked"


def named_times(values: pd.Series, day_first: bool | None) -> Times:
    """Read a column of dates or numbers that the user has named."""
    name, days = str(values.name), _days(values, day_first)
    times = np.full(len(values), np.nan) if days is None else days
    with suppress(InputError):
        times = read_numbers(values, PLAIN) if days is None else times
    if (~np.isfinite(times)).mean() > _MAX_MISSING:
        raise InputError(
            f"The time column {name!r} must hold a date or a number in {1 - _MAX_MISSING:.0%} of "
            "the rows. Fill it, or choose another."
        )
    times = _without_gaps(times)
    return Times(name, times, days is not None)


def find_times(frame: pd.DataFrame, y: np.ndarray, day_first: bool | None) -> Times | None:
    """Find the time of the rows' events, or ask if columns that differ could each be it."""
    found = list(_candidates(frame, y, day_first)) if len(frame) >= _MIN_ROWS else []
    found = [each for each in found if _names_an_event(each.name)] or found
    found = [each for each in found if each.reason == _BY_LABELS] or found
    if not found:
        return _years(frame, y) if len(frame) >= _MIN_ROWS else None
    first = min(found, key=lambda each: (np.median(each.values), each.name))
    latest = [each.values >= np.quantile(each.values, 0.8) for each in (first, *found)]
    if any((each & latest[0]).sum() < _SAME_ANSWER * (each | latest[0]).sum() for each in latest):
        if first.reason != _BY_LABELS:  # the labels move with neither, so any split will do
            return None
        raise InputError(
            f"Each of {quoted_list(each.name for each in found)} could say when a row happened, "
            "and they order the rows differently. Pass `time_column` with the right one, or with "
            "'none' if the rows have no order."
        )
    return first


def read_gap(gap: str | float | None, times: Times) -> float:
    """Convert a gap such as '30d' to the unit of the times. A plain number is in that unit."""
    length = np.nan
    with suppress(ValueError):
        try:
            length = float(gap or 0)
        except ValueError:
            if times.are_dates:
                text = str(gap).strip()
                length = pd.Timedelta(text[:-1] + text[-1].replace("d", "D").replace("w", "W")) / (
                    pd.Timedelta(days=1)
                )
                length = np.nan if text[-1] in "mM" else length  # months or minutes
    if not 0 <= length < np.inf:
        form = "'30d', '12h' or '2w'" if times.are_dates else f"a number, as {times.name!r} is"
        raise InputError(f"Cannot read `gap` {gap!r}. Write it as {form}.")
    return length


def _candidates(frame: pd.DataFrame, y: np.ndarray, day_first: bool | None) -> Iterator[Times]:
    for name, values in frame.items():
        days = None
        with suppress(InputError):  # if the column is in use, its reader names the problem
            days = None if words_of(name) & _NO_EVENT else _days(values, day_first)
        if days is None or np.isnan(days).mean() > _MAX_MISSING:
            continue
        days = _without_gaps(days)
        if len(np.unique(days)) < MIN_MOMENTS:
            continue
        is_named, is_log = _names_an_event(name), not _are_like_births(days)
        if (is_named or is_log) and _labels_move(days, frame.drop(columns=name), y):
            yield Times(name, days, reason=_BY_LABELS)
        elif is_named and is_log:
            yield Times(name, days, reason="since its name and its dates are those of events")


def _years(frame: pd.DataFrame, y: np.ndarray) -> Times | None:
    """Find a column of years that each have about as many rows, as a yearly record's do.

    The years in which cars or houses were made are spread far less evenly.
    """
    for name, values in frame.items():
        words = words_of(str(name))
        if not (is_numeric(values) and words & _YEAR and words <= _YEAR | _OF_RECORDS):
            continue
        years = as_numbers(values)
        counts = np.unique(years, return_counts=True)[1][:-1]  # the last may be unfinished
        are_years = np.isin(years, range(1900, 2101)).all() and len(counts) >= _MIN_YEARS
        is_even = are_years and counts.max() <= _EVEN * counts.min()
        if is_even and _labels_move(years, frame.drop(columns=name), y):
            return Times(str(name), years, False, _BY_LABELS)
    return None


def _without_gaps(times: np.ndarray) -> np.ndarray:
    """Count a row without a time as the oldest, so that it is never tested on."""
    is_known = np.isfinite(times)
    return np.where(is_known, times, times[is_known].min(initial=np.inf))


def _names_an_event(name: str) -> bool:
    words = words_of(name)
    return bool(words & _OF_TIME) and not words & _OF_OWNERS


def _days(values: pd.Series, day_first: bool | None) -> np.ndarray | None:
    """Read a column as days since 1970, or return None if it holds no dates."""
    if is_numeric(values):
        is_named = words_of(str(values.name)) & _OF_TIME
        dates = _coded_dates(as_numbers(values)) if is_named else None
    elif pd.api.types.infer_dtype(values) in ("datetime64", "datetime", "date", "period"):
        dates = read_dates(values, ISO)
    else:
        texts = list(map(category_text, factorize(values)[1]))
        date_format = find_date_format(str(values.name), texts, day_first)
        dates = read_dates(values, date_format) if date_format else None
    return None if dates is None else DATE_PARTS["date"](dates).to_numpy(float)


def _coded_dates(numbers: np.ndarray) -> pd.Series | None:
    """Read numbers such as 20240131 and 202401, or seconds or milliseconds since 1970."""
    present = pd.Series(numbers).dropna()
    dates = None
    for date_format, ends in _CODED.items():
        if present.between(*ends).all() and not (present % 1).any():
            dates = pd.to_datetime(
                present.astype(int).astype(str), format=date_format, errors="coerce"
            )
    for seconds in (present, present / 1000):
        if seconds.between(*_EPOCH_SECONDS).all():
            dates = pd.to_datetime(seconds, unit="s")
    if dates is None or dates.empty or dates.hasnans:
        return None
    return read_dates(dates.reindex(range(len(numbers))), ISO)


def _are_like_births(days: np.ndarray) -> bool:
    """Tell whether dates are scattered over decades, with no time of day and on no schedule."""
    moments, counts = np.unique(days, return_counts=True)
    if np.ptp(moments) < _LIFETIME_DAYS or np.ptp(moments % 1) > 0.1:
        return False
    steps = np.diff(moments)
    step = np.median(steps)
    is_regular = np.mean(np.abs(steps - step) <= 0.2 * step) > 0.75
    return not (is_regular and (step >= 7 or counts.var() < counts.mean() / 4))


def _labels_move(days: np.ndarray, others: pd.DataFrame, y: np.ndarray) -> bool:
    """Tell whether the label, or how it goes with another column, differs between periods."""
    labels, cells = label_signals(y), cell_signals(others.iloc[:, :_MAX_COLUMNS])
    links = (labels - labels.mean(axis=0))[:, :1] * (cells - cells.mean(axis=0))[:, : labels.size]
    ordered = np.sort(days)
    for count in (n for n in _PERIODS if n * _MIN_PERIOD_ROWS <= len(days)):
        periods = ordered[np.arange(count) * len(days) // count].searchsorted(days, "right")
        # A product has long tails, so it is tested only on large periods.
        if any(likeness(each, periods).is_sure for each in (labels, links)[: 1 + (count <= 12)]):
            return True
    return False
