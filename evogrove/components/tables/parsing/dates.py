"""Recognises dates in text, and derives numeric features from them."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text
from evogrove.components.tables.parsing.numbers import factorize, unreadable
from evogrove.components.tables.parsing.spelling import YEAR_AND_MONTH

ISO = "ISO8601"
_EPOCH = pd.Timestamp(0).as_unit("us")
PLACEHOLDER = r"^(9999|000[01])[-/.]\d|^\d\d?[-/.]\d\d?[-/.](9999|000[01])\b|^(NaT|-?infinity)$"
"""Matches the dates that databases write for "never" and "not yet"."""
_MONTH_FORMATS = ("%m/%Y", "%Y/%m", "%b %Y", "%b-%Y", "%B %Y")
_WEEK = "%G-W%V%u"
_YEAR = r"(?<!\d)\d{4}(?!\d)"
_FOUR_CENTURIES = np.timedelta64(146_097, "D").astype("timedelta64[us]")
UTC_COLUMNS = "evogrove.utc_columns"
"""The key in a frame's `attrs` that lists columns which are in UTC though their type omits it."""
_TIME_WITH_ZONE = r"\d:\d\d(?:[.,]\d+)? ?(?:[AaPp][Mm] ?)?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"
_SAMPLE_SIZE = 2000
_NUMERIC_DATE = re.compile(r"\d{1,2}([./-])\d{1,2}\1(\d{4}|\d{2})(?=$| \d)")

YEAR_DAY = "day of the year"
"""Only the column that says when a row happened has this part."""
DATE_PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "date": lambda timestamps: (timestamps - _EPOCH) / np.timedelta64(1, "D"),
    "month": lambda timestamps: timestamps.dt.month,
    "weekday": lambda timestamps: timestamps.dt.day_of_week + 1,
    "hour": lambda timestamps: timestamps.dt.hour,
    YEAR_DAY: lambda timestamps: timestamps.dt.day_of_year,
}
"""The features of a date. `date` counts days since 1970, and `weekday` is 1 for Monday."""


def read_dates(values: pd.Series, date_format: str) -> pd.Series:
    """Parse `values` as timestamps in UTC, by `date_format` or else as ISO 8601.

    A period stands for its start, and a placeholder such as 9999-12-31 is missing.
    """
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    if not pd.api.types.is_datetime64_any_dtype(values):
        positions, distinct = factorize(values)
        texts = _without_missing(pd.Series(list(map(category_text, distinct)), dtype="str"))
        timestamps = _parse(texts, date_format)
        timestamps = timestamps.fillna(_parse(texts[timestamps.isna()], ISO))
        if timestamps.hasnans:
            raise unreadable(
                str(values.name), texts[timestamps.isna()].iloc[0], "a date such as 2024-12-31"
            )
        values = timestamps.reindex(positions).set_axis(values.index)
    timestamps = pd.to_datetime(values, utc=True).dt.tz_localize(None).dt.as_unit("us")
    return timestamps.where(timestamps.dt.year.between(2, 9998))


def _without_missing(texts: pd.Series) -> pd.Series:
    return texts[~texts.isin(MISSING_TEXT) & ~texts.str.match(PLACEHOLDER)]


def _parse(texts: pd.Series, date_format: str) -> pd.Series:
    """Parse texts by one format, with NaT for those that do not fit it."""
    if date_format == _WEEK:
        texts = texts + "1"  # the week's Monday
    if date_format == ISO and texts.str.contains("[Q/]").any():
        # A quarter (Q1 2024, 2024Q1) or a range (2024-01-01/2024-01-07) becomes its start.
        texts = texts.str.replace(r"^(Q[1-4])[- ](\d{4})$", r"\2\1", regex=True)
        texts = texts.str.replace(r"/\d{4}-\d\d-\d\d$", "", regex=True).str.replace(
            r"^(\d{4})[- ]?Q([1-4])$", lambda q: f"{q[1]}-{3 * int(q[2]) - 2:02}", regex=True
        )
    timestamps = _to_datetime(texts, date_format)
    if not timestamps.hasnans:
        return timestamps
    # pandas 2 reads only the years 1677 to 2262. The calendar repeats, so others are moved there.
    failed = texts[timestamps.isna()]
    years = failed.str.extract(f"({_YEAR})", expand=False).dropna().astype(int)
    moved = failed[years.index].map(_into_range).astype("str")
    cycles = (years - 1800) // 400
    far = _to_datetime(moved, date_format) + cycles.to_numpy() * _FOUR_CENTURIES
    return timestamps.fillna(far)


def _to_datetime(texts: pd.Series, date_format: str) -> pd.Series:
    return pd.to_datetime(texts, format=date_format, errors="coerce", utc=True).dt.as_unit("us")


def _into_range(text: str) -> str:
    """Move a date by whole cycles of 400 years, into the years 1800 to 2199."""
    return re.sub(_YEAR, lambda year: str(1800 + (int(year[0]) - 1800) % 400), text, count=1)


def find_date_format(name: str, texts: list[str], day_first: bool | None) -> str | None:
    """Return the format that all `texts` have, or None if they are not dates."""
    sample = _without_missing(pd.Series(texts[:: max(1, len(texts) // _SAMPLE_SIZE)], dtype="str"))
    if sample.empty:
        return None
    texts = sample.tolist()
    fitting = [
        candidate
        for candidate in _candidate_formats(texts[0]) or _candidate_formats(texts[-1])
        if _parse(sample, candidate).notna().all()
    ]
    if len(fitting) > 1 and "%d" in fitting[0]:
        if day_first is None:
            raise InputError(
                f"In column {name!r}, {texts[0]!r} may have the day or the month first. "
                "Pass `day_first=True` or `day_first=False`."
            )
        return next(candidate for candidate in fitting if candidate.startswith("%d") == day_first)
    return fitting[0] if fitting else None


def first_odd_date(texts: list[str]) -> str | None:
    """Return the first of `texts` that lacks the date format which most of them have, if any."""
    formats = dict.fromkeys(form for text in texts[:3] for form in _candidate_formats(text))
    if not formats:
        return None
    cells = _without_missing(pd.Series(texts[:_SAMPLE_SIZE], dtype="str"))
    misfits = min((cells[_parse(cells, form).isna()] for form in formats), key=len)
    return str(misfits.iloc[0]) if 0 < len(misfits) < len(cells) / 2 else None


def day_text(days: float) -> str:
    """Format a number of days since 1970 as a date, with the time unless it is midnight."""
    moment = np.datetime64(round(days * 86400), "s")
    return str(moment).replace("T", " ").removesuffix(" 00:00:00")


def _candidate_formats(text: str) -> list[str]:
    """Return the date formats that `text` may have."""
    if not re.search(r"\d\d", text):
        return []
    if re.match(r"\d{4}-\d\d-\d\d|(19|20)\d\d(-\d\d|[- ]?Q[1-4])$|Q[1-4][- ]\d{4}$", text):
        return [ISO]
    if re.fullmatch(r"(\d\d?/|[A-Za-z]{3,9}[ -])(19|20)\d\d|(19|20)\d\d/\d\d", text):
        return list(_MONTH_FORMATS)
    if re.fullmatch(r"(\d\d?-)?[A-Za-z]{3}-\d\d", text):  # as spreadsheets show days and months
        return ["%d-%b-%y" if text[0].isdigit() else "%b-%y"]
    if re.match(YEAR_AND_MONTH, text):
        return ["%Y.%m"]
    if sas := re.fullmatch(r"\d\d?[A-Za-z]{3}\d{4}(([: ])\d\d:\d\d:\d\d)?", text):  # and Stata
        return ["%d%b%Y" + (f"{sas[2]}%H:%M:%S" if sas[2] else "")]
    if re.fullmatch(r"\d{4}-W\d\d", text):
        return [_WEEK]
    with warnings.catch_warnings(action="ignore"):
        if date := _NUMERIC_DATE.match(text):
            separator = date[1]
            year = "%Y" if len(date[2]) == 4 else "%y"
            # pandas guesses the format of the time, but needs a clear date and a morning hour.
            morning = re.sub("(?i)pm$", "AM", text[date.end() :]).replace(" 12:", " 11:")
            time = (guess_datetime_format("2001-12-25" + morning) or "")[len("%Y-%m-%d") :]
            orders = (("%d", "%m"), ("%m", "%d"))
            return [separator.join([*order, year]) + time for order in orders]
        guess = None if text.isdigit() else guess_datetime_format(_into_range(text))
    if not guess or "%d" not in guess or "%Y" not in guess:
        return []
    return [guess]


def has_zone(dates: pd.Series) -> bool:
    """Return whether a column of dates, as timestamps or as text, states a time zone."""
    if dates.name in dates.attrs.get(UTC_COLUMNS, ()):
        return True
    texts = dates.dropna().head(_SAMPLE_SIZE).astype(str)
    return bool(texts.str.contains(_TIME_WITH_ZONE).any())
