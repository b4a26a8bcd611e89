"""Finds test rows that are copies of training rows."""

import numpy as np
import pandas as pd

from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import evenly_spaced

_MANY = 0.1
_CELLS = 5_000_000


def copied_share(schema: Schema, train: pd.DataFrame, test: pd.DataFrame) -> float:
    """0 unless there are many, and far more than columns with so few values give by chance."""
    most = _CELLS // len(schema.features)
    known, tested = (
        schema.encode(rows.iloc[evenly_spaced(len(rows), most)]) for rows in (train, test)
    )

    def share(of: np.ndarray, among: np.ndarray) -> float:
        first, second = (
            pd.util.hash_pandas_object(pd.DataFrame(X), index=False) for X in (of, among)
        )
        return float(first.isin(second).mean())

    if (found := share(tested, known)) < _MANY:
        return 0.0
    rng = np.random.default_rng(0)
    return found * (found > 2 * share(rng.permuted(tested, axis=0), rng.permuted(known, axis=0)))
