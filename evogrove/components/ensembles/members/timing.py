"""How a member treats time: what it takes from the time column, and how recent rows weigh.

A timing is a `Step`. It takes "nothing", the "calendar", or the calendar and the "trend". A row's
weight halves with every `half_life`, which is a share of the rows that came after it.
"""

import numpy as np
from scipy import stats

from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.tables.parsing.dates import YEAR_DAY
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.structure.structure import Structure

_REPEATED_YEAR_DAYS = 380
_KEPT_HALF_LIVES = 6
_MIN_HALF_LIFE_ROWS = 100


def timing(takes: str, half_life: float = 0.0) -> Step:
    return Step.of(takes, {"half_life": half_life} if half_life else {})


FOR_TREES = (
    timing("trend"),
    timing("calendar"),
    timing("trend", 0.1),
    timing("nothing"),
    timing("nothing", 0.15),
)
FOR_LINES = (timing("trend"), timing("nothing", 0.3), timing("trend", 0.04))
"""A linear member extends a trend, which no tree can."""


def hidden_features(time: Step, schema: Schema, rows: Structure) -> np.ndarray:
    """Mark the features of the time column that a member with this timing does not see.

    Until the `rows` show a year repeat, its parts pass for a trend, which would end at New Year.
    """
    hidden = {None, "date"} if time.name == "calendar" else set()
    if rows.times is not None and np.ptp(rows.times) < _REPEATED_YEAR_DAYS:
        hidden |= {"month", YEAR_DAY}
    return np.array(
        [
            each.column.name == rows.time_column
            and (time.name == "nothing" or each.date_part in hidden)
            for each in schema.features
        ]
    )


def hiding(preprocessing: Preprocessing, hidden: np.ndarray, takes_codes: bool) -> Preprocessing:
    """Leave out the columns that come from `hidden` features, unless no other would be left."""
    if not takes_codes:
        blocks = (preprocessing.numbers, preprocessing.indicator_features, preprocessing.flagged)
        hidden = hidden[np.concatenate(blocks)]
    if hidden.all() or not hidden.any():
        return preprocessing
    return preprocessing.keeping(np.flatnonzero(hidden == 0))


def recency(time: Step | None, times: np.ndarray | None) -> np.ndarray | None:
    """Weigh rows by their `times`, or return None if all weigh the same. The oldest may get 0."""
    if times is None or not time or not (half_life := time.get("half_life")):
        return None
    later = len(times) - stats.rankdata(times, "max")
    halvings = later / max(half_life * len(times), _MIN_HALF_LIFE_ROWS)
    return np.where(halvings <= _KEPT_HALF_LIVES, 0.5**halvings, 0.0)
