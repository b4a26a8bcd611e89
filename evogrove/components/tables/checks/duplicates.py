"""Finds test rows that are copies of training rows."""

import numpy as np
import pandas as pd

from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import evenly_spaced

_MIN_SHARE = 0.1
_MAX_CELLS = 5_000_000


def copied_share(schema: Schema, train: pd.DataFrame, test: pd.DataFrame) -> float:
    """Return the share of test rows that duplicate a training row, or 0 if it is unremarkable.

    Columns with few values give duplicates by chance. So the share must be over twice what is
    found after shuffling each column on its own.
    """
    max_rows = _MAX_CELLS // len(schema.features)
    X_train = schema.encode(train.iloc[evenly_spaced(len(train), max_rows)])
    X_test = schema.encode(test.iloc[evenly_spaced(len(test), max_rows)])
    share = _share_among(X_test, X_train)
    if share < _MIN_SHARE:
        return 0.0
    rng = np.random.default_rng(0)
    by_chance = _share_among(rng.permuted(X_test, axis=0), rng.permuted(X_train, axis=0))
    return share if share > 2 * by_chance else 0.0


def _share_among(X: np.ndarray, others: np.ndarray) -> float:
    hashes = pd.util.hash_pandas_object(pd.DataFrame(X), index=False)
    return float(hashes.isin(pd.util.hash_pandas_object(pd.DataFrame(others), index=False)).mean())
