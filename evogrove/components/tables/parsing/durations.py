"""Reads durations and times of day as seconds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

HOURS_FIRST, MINUTES_FIRST = "h:m", "m:s"
"""The two ways to read 12:30. A `Spelling` stores one of them as its `clock`."""
_CLOCK = (
    r"(?i)^(?P<minus>-)?(?P<first>\d+):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?"
    r"(?P<fraction>\.\d+)? ?(?:(?P<meridiem>[ap])m)?$"
)
_PART = r"\d+(\.\d+)? ?(days?|d|hours?|hr|h|minutes?|min|m|seconds?|sec|s|ms) ?"
_WORDED = rf"^-?(P[\dT][\d.YWDTHMS]*[YWDHMS]|\d+ days?,? \+?\d+:\d\d:[\d.]+|({_PART})+)$"
# ISO 8601 durations are parsed here because pandas takes P1M for a minute, and misreads fractions.
_ISO = (
    r"^(-?)P(?:([\d.]+)Y)?(?:([\d.]+)M)?(?:([\d.]+)W)?(?:([\d.]+)D)?"
    r"(?:T(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?)?$"
)
_ISO_SECONDS = np.array([365.25 * 86400, 30.4375 * 86400, 7 * 86400, 86400, 3600, 60, 1])


def are_durations(cells: pa.Array) -> np.ndarray:
    """Return a mask of the cells that are durations or times of day."""
    return np.asarray(pc.match_substring_regex(cells, f"{_WORDED}|{_CLOCK}"))


def find_clock(texts: list[str]) -> str | None:
    """Return `HOURS_FIRST` or `MINUTES_FIRST` if all `texts` are durations or times, else None."""
    if not texts or not are_durations(pa.array(texts, pa.string())).all():
        return None
    parts = pd.Series(texts).str.extract(_CLOCK)
    short, long = parts[parts["third"].isna()], parts[parts["third"].notna()]
    if short["fraction"].notna().any():  # as in 1:23.4
        return MINUTES_FIRST
    if long.empty:
        return HOURS_FIRST
    # Beside 1:02:10, the 58 of 58:30 is too large to be hours.
    max_hours = min(23, 1 + long["first"].astype(float).max())
    return MINUTES_FIRST if short["first"].astype(float).max() > max_hours else HOURS_FIRST


def read_seconds(texts: pd.Series, clock: str) -> np.ndarray:
    """Return each text in seconds, or NaN if it cannot be read. A plain number is seconds."""
    seconds = _clock_seconds(texts, clock)
    seconds = seconds.fillna(pd.to_numeric(texts[seconds.isna()], errors="coerce"))
    seconds = seconds.fillna(_iso_seconds(texts[seconds.isna()]))
    # pandas would skip the comma of 1,5 h, and take digits without a unit for nanoseconds.
    rest = texts[seconds.isna()]
    rest = rest.mask(rest.str.contains(r"\d,\d(?!\d\d(?!\d))|^[^a-zA-Z:]*$", na=False))
    worded = pd.to_timedelta(rest.str.replace(",", ""), errors="coerce")
    return np.asarray(seconds.fillna(worded.dt.total_seconds()), float)


def _clock_seconds(texts: pd.Series, clock: str) -> pd.Series:
    parts = texts.str.extract(_CLOCK)
    first, second, third, fraction = (
        parts[name].astype(float) for name in ("first", "second", "third", "fraction")
    )
    afternoon = parts["meridiem"].str.lower() == "p"
    first = first.where(parts["meridiem"].isna(), first % 12 + 12 * afternoon)
    whole = (60 * first + second) * np.where(third.isna() & (clock == MINUTES_FIRST), 1, 60)
    return (whole + third.fillna(0) + fraction.fillna(0)) * np.where(parts["minus"].isna(), 1, -1)


def _iso_seconds(texts: pd.Series) -> pd.Series:
    parts = texts.str.extract(_ISO).dropna(how="all")
    seconds = parts.iloc[:, 1:].astype(float).fillna(0) @ _ISO_SECONDS
    return seconds * np.where(parts[0] == "-", -1, 1)
