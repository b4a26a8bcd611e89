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

ISO = "ISO8601"
_EPOCH = pd.Timestamp(0).as_unit("us")
PLACEHOLDER = r"^(9999|000[01])[-/.]\d|^\d\d?[-/.]\d\d?[-/.](9999|000[01])\b|^NaT$"
"""Databases write these for "never" and "not yet"."""
_MONTH_FORMATS = ("%m/%Y", "%Y/%m", "%b %Y", "%b-%Y", "%B %Y")
_WEEK = "%G-W%V%u"
_SAMPLE = 2000
_NUMERIC_DATE = re.compile(r"\d{1,2}([./-])\d{1,2}\1(\d{4}|\d{2})(?=$| \d)")

DATE_PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "date": lambda moments: (moments - _EPOCH) / np.timedelta64(1, "D"),
    "month": lambda moments: moments.dt.month,
    "weekday": lambda moments: moments.dt.day_of_week + 1,
    "hour": lambda moments: moments.dt.hour,
}
"""`date` is days since 1970; `weekday` is 1 for Monday."""


def read_dates(values: pd.Series, date_format: str) -> pd.Series:
    """Moments in UTC, from the stored format or ISO 8601. A period stands for its start, and a
    placeholder is missing."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    if not pd.api.types.is_datetime64_any_dtype(values):
        positions, distinct = factorize(values)
        texts = _dated(pd.Series(list(map(category_text, distinct)), dtype="str"))
        moments = _parsed(texts, date_format)
        moments = moments.fillna(_parsed(texts[moments.isna()], ISO))
        if moments.hasnans:
            raise unreadable(
                str(values.name), texts[moments.isna()].iloc[0], "a date such as 2024-12-31"
            )
        values = moments.reindex(positions).set_axis(values.index)
    moments = pd.to_datetime(values, utc=True).dt.tz_localize(None).dt.as_unit("us")
    return moments.where(moments.dt.year.between(2, 9998))


def _dated(texts: pd.Series) -> pd.Series:
    """Those that name a day."""
    return texts[~texts.isin(MISSING_TEXT) & ~texts.str.match(PLACEHOLDER)]


def _parsed(texts: pd.Series, date_format: str) -> pd.Series:
    if date_format == _WEEK:
        texts = texts + "1"
    if date_format == ISO and texts.str.contains("[Q/]").any():
        texts = texts.str.replace(r"^(Q[1-4])[- ](\d{4})$", r"\2\1", regex=True)
        texts = texts.str.replace(r"/\d{4}-\d\d-\d\d$", "", regex=True).str.replace(
            r"^(\d{4})[- ]?Q([1-4])$", lambda q: f"{q[1]}-{3 * int(q[2]) - 2:02}", regex=True
        )
    return pd.to_datetime(texts, format=date_format, errors="coerce", utc=True).dt.as_unit("us")


def find_date_format(name: str, texts: list[str], day_first: bool | None) -> str | None:
    """The format that all of `texts` have, or None if they are not dates."""
    sample = _dated(pd.Series(texts[:: max(1, len(texts) // _SAMPLE)], dtype="str"))
    if sample.empty:
        return None
    texts = sample.tolist()
    fitting = [
        candidate
        for candidate in _candidate_formats(texts[0])
        if _parsed(sample, candidate).notna().all()
    ]
    if len(fitting) > 1 and "%d" in fitting[0]:
        if day_first is None:
            raise InputError(
                f"In column {name!r}, {texts[0]!r} may have the day or the month first. "
                "Pass --day-first true or --day-first false."
            )
        return next(candidate for candidate in fitting if candidate.startswith("%d") == day_first)
    return fitting[0] if fitting else None


def day_text(days: float) -> str:
    """The `date` feature as people write it."""
    moment = np.datetime64(round(days * 86400), "s")
    return str(moment).replace("T", " ").removesuffix(" 00:00:00")


def _candidate_formats(text: str) -> list[str]:
    if re.match(r"\d{4}-\d\d-\d\d|(19|20)\d\d(-\d\d|[- ]?Q[1-4])$|Q[1-4][- ]\d{4}$", text):
        return [ISO]
    if re.fullmatch(r"(\d\d?/|[A-Za-z]{3,9}[ -])(19|20)\d\d|(19|20)\d\d/\d\d", text):
        return list(_MONTH_FORMATS)
    if re.fullmatch(r"(\d\d?-)?[A-Za-z]{3}-\d\d", text):  # as spreadsheets show days and months
        return ["%d-%b-%y" if text[0].isdigit() else "%b-%y"]
    if re.fullmatch(r"\d{4}-W\d\d", text):
        return [_WEEK]
    with warnings.catch_warnings(action="ignore"):
        if date := _NUMERIC_DATE.match(text):
            mark, year = date[1], "%Y" if len(date[2]) == 4 else "%y"
            morning = re.sub("(?i)pm$", "AM", text[date.end() :]).replace(" 12:", " 11:")
            clock = (guess_datetime_format("2001-12-25" + morning) or "")[8:]
            return [
                mark.join(order) + mark + year + clock for order in (("%d", "%m"), ("%m", "%d"))
            ]
        guess = None if text.isdigit() else guess_datetime_format(text)
    if not guess or "%d" not in guess or "%Y" not in guess:
        return []
    return [guess]
