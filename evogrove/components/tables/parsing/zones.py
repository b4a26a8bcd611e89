"""Tells instants, which have a time zone, from times on a clock, which have none."""

import pandas as pd

UTC_COLUMNS = "evogrove.utc_columns"
"""The key in a frame's `attrs` that lists columns which are in UTC though their type omits it."""
_TIME_WITH_ZONE = r"\d:\d\d(?:[.,]\d+)? ?(?:[AaPp][Mm] ?)?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"
_SAMPLE_SIZE = 2000


def has_zone(dates: pd.Series) -> bool:
    """Return whether a column of dates, as timestamps or as text, states a time zone."""
    if dates.name in dates.attrs.get(UTC_COLUMNS, ()):
        return True
    texts = dates.dropna().head(_SAMPLE_SIZE).astype(str)
    return bool(texts.str.contains(_TIME_WITH_ZONE).any())
