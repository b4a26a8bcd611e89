"""Durations and times of day, as seconds."""

import re

import numpy as np
import pandas as pd

HOURS_FIRST, MINUTES_FIRST = "h:m", "m:s"
_CLOCK = r"(?i)^(-)?(\d+):([0-5]\d)(?::([0-5]\d))?(\.\d+)? ?(?:([ap])m)?$"
_PART = r"\d+(\.\d+)? ?(days?|d|hours?|hr|h|minutes?|min|m|seconds?|sec|s|ms)\b ?"
_WORDED = re.compile(rf"-?(P(?=[\dT])[\d.YWDTHMS]+|\d+ days?,? \+?\d+:\d\d:[\d.]+|({_PART})+)")
_FEW_WORDED = 20
# pandas takes P1M for a minute, and misreads fractions.
_ISO = "^(-?)P{}(?:T{})?$".format(
    *("".join(rf"(?:([\d.]+){u})?" for u in us) for us in ("YMWD", "HMS"))
)
_ISO_SECONDS = np.array([365.25 * 86400, 30.4375 * 86400, 7 * 86400, 86400, 3600, 60, 1])


def find_clock(texts: list[str]) -> str | None:
    """How to read `texts`, or None if they are not all durations or times of day."""
    if not all(re.match(_CLOCK, text) or _WORDED.fullmatch(_spaced(text)) for text in texts):
        return None
    if len(texts) <= (2 if ":" in texts[0] else _FEW_WORDED):
        return None
    parts = pd.Series(texts).str.extract(_CLOCK)
    short = parts[parts[3].isna()]
    hours = 1 + parts[1][parts[3].notna()].astype(float).max()
    laps = short[4].notna().any() or (
        parts[3].notna().any() and short[1].astype(float).max() > min(23, hours)
    )
    return MINUTES_FIRST if laps else HOURS_FIRST


def seconds(texts: pd.Series, clock: str) -> np.ndarray:
    """NaN for what cannot be read. A plain number is seconds already."""
    parts = texts.str.extract(_CLOCK)
    first, second, third, fraction = (parts[n].astype(float) for n in range(1, 5))
    first = first.where(parts[5].isna(), first % 12 + 12 * (parts[5].str.lower() == "p"))
    whole = (60 * first + second) * np.where(third.isna() & (clock == MINUTES_FIRST), 1, 60)
    read = (whole + third.fillna(0) + fraction.fillna(0)) * np.where(parts[0].isna(), 1, -1)
    read = read.fillna(pd.to_numeric(texts[read.isna()], errors="coerce"))
    iso = texts[read.isna()].str.extract(_ISO).dropna(how="all")
    lengths = iso.iloc[:, 1:].astype(float).fillna(0) @ _ISO_SECONDS
    read = read.fillna(lengths * np.where(iso[0] == "-", -1, 1))
    worded = pd.to_timedelta(texts[read.isna()].str.replace(",", ""), errors="coerce")
    return np.asarray(read.fillna(worded.dt.total_seconds()), float)


def _spaced(text: str) -> str:
    return text if "P" in text else re.sub(r"(?<=[a-z])(?=\d)", " ", text)
