"""How much each column matters to a model: the mean size of its contributions."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.reasons.attribution import Attribution, scores_for
from evogrove.components.tables.splitting import evenly_spaced

MAX_COLUMNS = 300
_USUAL_QUERIES = 80_000
_MIN_EXPLAINED_ROWS = 10
_MAX_EXPLAINED_ROWS = 64
_SCORED_ROWS = 5000


class Importance(NamedTuple):
    """The columns' mean absolute contributions, largest first, over this many `rows`.

    `subject` is the column of the scores that was explained, or None for each row's own class.
    `titles` are the glossary's names for readers.
    """

    means: pd.Series
    rows: int
    subject: Hashable
    titles: dict[str, str]

    @property
    def table(self) -> pd.DataFrame:
        return self.means.rename_axis("column").reset_index(name="mean_contribution")


def mean_contributions(
    attribution: Attribution, rows: pd.DataFrame, queries: int | None = None
) -> Importance | None:
    """Estimate the columns' importance on a sample of `rows`.

    Return None if there are so many columns that it would take minutes, or if the model would
    have to score more than `queries` rows.
    """
    width = len(attribution.columns)
    per_row = 2 * max(width, 20) * len(attribution.background)
    too_few_queries = queries is not None and queries < _MIN_EXPLAINED_ROWS * per_row
    if width > MAX_COLUMNS or too_few_queries:
        return None
    rows = rows.iloc[evenly_spaced(len(rows), _SCORED_ROWS)]
    features, subjects = attribution.features(rows), attribution.subject(rows)
    affordable = min(queries or _USUAL_QUERIES, _USUAL_QUERIES) // per_row
    chosen, weights = _importance_sample(
        scores_for(attribution.score(features), subjects),
        min(max(affordable, _MIN_EXPLAINED_ROWS), _MAX_EXPLAINED_ROWS),
    )
    comparisons = attribution.compare(features.iloc[chosen], subjects[chosen])
    values = [each.contributions for each in comparisons]
    means = pd.Series(np.average(np.abs(values), axis=0, weights=weights), attribution.columns)
    subject = subjects[0] if len(set(subjects)) == 1 else None
    titles = {column.name: column.shown for column in attribution.inputs if not column.group}
    means = means.sort_values(ascending=False, kind="stable")
    return Importance(means, len(chosen), subject, titles)


def _importance_sample(scores: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw about `size` rows by systematic importance sampling; return positions and weights.

    Rows with unusual scores, such as those of a rare class, have the largest contributions. So
    they are drawn more often, and weigh less.
    """
    if len(scores) <= size:
        return np.arange(len(scores)), np.ones(len(scores))
    distances = np.abs(scores - scores.mean())
    propensities = distances + (distances.mean() or 1)
    order = np.argsort(scores, kind="stable")
    marks = (np.arange(size) + 0.5) / size * propensities.sum()
    drawn = order[np.searchsorted(propensities[order].cumsum(), marks)]
    chosen, repeats = np.unique(drawn, return_counts=True)
    return chosen, repeats / propensities[chosen]
