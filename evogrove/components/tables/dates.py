"""Recognises dates in text, and derives numeric features from them."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from evogrove.components.errors import InputError

ISO = "ISO8601"
_EPOCH = pd.Timestamp(0)
_SAMPLE = 2000
_NUMERIC_DATE = re.compile(r"\d{1,2}([./-])\d{1,2}\1(\d{4}|\d{2})(?=$| \d)")

DATE_PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "date": lambda moments: (moments - _EPOCH) / pd.Timedelta(days=1),
    "month": lambda moments: moments.dt.month,
    "weekday": lambda moments: moments.dt.day_of_week + 1,
    "hour": lambda moments: moments.dt.hour,
}
"""`date` is days since 1970; `weekday` is 1 for Monday."""


def parse_dates(values: pd.Series, date_format: str) -> pd.Series:
    """Moments in UTC, from the stored format or ISO 8601; NaT for anything else."""
    if not pd.api.types.is_datetime64_any_dtype(values):
        text = values.astype("str").str.strip()
        values = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
        if date_format != ISO and values.isna().any():
            values = values.combine_first(
                pd.to_datetime(text, format=ISO, errors="coerce", utc=True)
            )
    return pd.to_datetime(values, utc=True).dt.tz_localize(None)


def find_date_format(name: str, texts: list[str], day_first: bool | None) -> str | None:
    """The format that all of `texts` have, or None if they are not dates."""
    sample = pd.Series(texts[:: max(1, len(texts) // _SAMPLE)])
    fitting = [
        candidate
        for candidate in _candidate_formats(texts[0])
        if pd.to_datetime(sample, format=candidate, errors="coerce", utc=True).notna().all()
    ]
    if len(fitting) > 1:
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
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return [ISO]
    with warnings.catch_warnings(action="ignore"):
        if date := _NUMERIC_DATE.match(text):
            mark, year = date[1], "%Y" if len(date[2]) == 4 else "%y"
            clock = (guess_datetime_format("2001-12-25" + text[date.end() :]) or "")[8:]
            return [
                mark.join(order) + mark + year + clock for order in (("%d", "%m"), ("%m", "%d"))
            ]
        guess = None if text.isdigit() else guess_datetime_format(text)
    if not guess or "%d" not in guess or "%Y" not in guess:
        return []
    return [guess]
