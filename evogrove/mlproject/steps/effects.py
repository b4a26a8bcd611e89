"""Measures how much each column matters to a model, and which way the top ones act."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from evogrove.components.reasons.attribution import Attribution
from evogrove.components.reasons.dependence import (
    USUAL_QUERIES,
    Dependence,
    dependence_table,
    dependences,
    top_columns,
)
from evogrove.components.reasons.importance import Importance, mean_contributions
from evogrove.components.tables.schema import Column
from evogrove.tracking.progress import note

_DEPENDENCE_SHARE = 0.2
"""The share of the queries that go to the columns' directions, and not their importance."""


class Effects(NamedTuple):
    importance: Importance | None = None
    directions: Sequence[Dependence] = ()

    @property
    def files(self) -> dict[str, str | pd.DataFrame]:
        files = {"importance.csv": self.importance.table} if self.importance else {}
        return (
            files | {"dependence.csv": dependence_table(self.directions)}
            if self.directions
            else files
        )


def column_effects(
    attribution: Attribution,
    rows: pd.DataFrame,
    queries: int | None = None,
    fallback: Iterable[Column] = (),
) -> Effects:
    """Measure both. Another library's model gets at most `queries` made-up rows.

    If the importance cannot be measured, the directions are those of the `fallback` columns.
    """
    queries = None if attribution.schema else queries
    for_directions = queries and min(int(_DEPENDENCE_SHARE * queries), USUAL_QUERIES)
    importance = mean_contributions(attribution, rows, queries and queries - (for_directions or 0))
    if importance:
        columns = top_columns(attribution, importance)
        return Effects(importance, dependences(attribution, rows, columns, for_directions))
    if queries is not None:
        note("`query_budget` leaves too few rows to measure the columns' importance.")
    return Effects(None, dependences(attribution, rows, fallback, queries) if fallback else ())
