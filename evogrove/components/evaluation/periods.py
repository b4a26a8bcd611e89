"""Scores rows period by period."""

import numpy as np
import pandas as pd

from evogrove.components.evaluation.scores import Scores
from evogrove.components.tables.structure.structure import Structure

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


def period_table(scores: Scores, structure: Structure, period: str) -> pd.DataFrame:
    """Give the main score and its interval in each calendar period that has rows."""
    periods = pd.Series(pd.to_datetime(structure.times, unit="D").to_period(PERIODS[period]))
    records = []
    for name, rows in sorted(periods.groupby(periods).indices.items()):
        own = scores.within(rows, structure.take(rows).units)
        records.append((str(name), len(rows), *own.estimate(own.main, np.arange(len(rows)))))
    return pd.DataFrame(records, columns=[period, "rows", scores.main.name, "low", "high"])
