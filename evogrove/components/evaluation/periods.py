"""Scores rows period by period."""

import numpy as np
import pandas as pd

from evogrove.components.evaluation.scores import Scores

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


def period_table(scores: Scores, days: np.ndarray, period: str) -> pd.DataFrame:
    """Give the main score and its interval in each calendar period that has rows."""
    periods = pd.Series(pd.to_datetime(days, unit="D").to_period(PERIODS[period]))
    metric = scores.main
    return pd.DataFrame(
        [
            (str(name), len(rows), *scores.estimate(metric, rows))
            for name, rows in sorted(periods.groupby(periods).indices.items())
        ],
        columns=[period, "rows", metric.name, "low", "high"],
    )
