"""How much each column matters to a model: the mean size of its contributions."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.reasons.attribution import Attribution, scores_for
from evogrove.components.tables.splitting import evenly_spaced

MAX_COLUMNS = 300
_MIXTURES = 80_000
_FEWEST_ROWS, _MOST_ROWS, _SCORED_ROWS = 10, 64, 5000


class Importance(NamedTuple):
    """`means` are by column, largest first, from so many `rows`. They are about the score in the
    column `subject`, or if that is None, about each row's own class."""

    means: pd.Series
    rows: int
    subject: Any

    @property
    def table(self) -> pd.DataFrame:
        return self.means.rename_axis("column").reset_index(name="mean_contribution")


def mean_contributions(
    attribution: Attribution, rows: pd.DataFrame, queries: int | None = None
) -> Importance | None:
    """Estimated on a sample of `rows`. None for so many columns that it would take minutes,
    or more than `queries` made-up rows."""
    width = len(attribution.columns)
    per_row = 2 * max(width, 20) * len(attribution.background)
    if width > MAX_COLUMNS or (queries is not None and queries < _FEWEST_ROWS * per_row):
        return None
    rows = rows.iloc[evenly_spaced(len(rows), _SCORED_ROWS)]
    features, subjects = attribution.features(rows), attribution.subject(rows)
    affordable = min(queries or _MIXTURES, _MIXTURES) // per_row
    chosen, weights = _sample(
        scores_for(attribution.score(features), subjects),
        min(max(affordable, _FEWEST_ROWS), _MOST_ROWS),
    )
    values, _ = attribution.together(features.iloc[chosen], subjects[chosen])
    means = pd.Series(np.average(np.abs(values), axis=0, weights=weights), attribution.columns)
    subject = subjects[0] if len(set(subjects)) == 1 else None
    return Importance(means.sort_values(ascending=False, kind="stable"), len(chosen), subject)


def _sample(scores: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions and weights. Unusual scores, as of a rare class, hold the largest contributions,
    so those rows are drawn more often and weigh less."""
    if len(scores) <= size:
        return np.arange(len(scores)), np.ones(len(scores))
    distances = np.abs(scores - scores.mean())
    chances = distances + (distances.mean() or 1)
    order = np.argsort(scores, kind="stable")
    marks = (np.arange(size) + 0.5) / size * chances.sum()
    drawn = order[np.searchsorted(chances[order].cumsum(), marks)]
    chosen, times = np.unique(drawn, return_counts=True)
    return chosen, times / chances[chosen]
