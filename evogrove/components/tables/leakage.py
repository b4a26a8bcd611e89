"""Finds columns that alone give the label away."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import stratified_sample

_ROWS = 2000
_MIN_ROWS = 30
_MAX_FEATURES = 1000
_ERRORS_LEFT = 0.02


def leaking_columns(schema: Schema, frame: pd.DataFrame, y: np.ndarray) -> list[str]:
    """Columns from which a tree removes 98% of the majority rule's errors on unseen rows."""
    rows = stratified_sample(y, _ROWS, seed=0)
    rows = rows[np.argsort(y[rows], kind="stable")]
    if len(rows) < _MIN_ROWS:
        return []
    X = np.nan_to_num(schema.encode(frame.iloc[rows], np.float32), nan=-1e30)
    y = y[rows]
    allowed = _ERRORS_LEFT * (len(y[1::2]) - np.bincount(y[1::2]).max())
    # On very wide tables only the features that follow the label most closely are tried.
    jumps = (X[1:] != X[:-1]).sum(axis=0) + len(y) * (np.ptp(X, axis=0) == 0)
    leaking = []
    for position in np.sort(np.argsort(jumps, kind="stable")[:_MAX_FEATURES]):
        values = X[:, [position]]
        tree = DecisionTreeClassifier(max_depth=12, random_state=0).fit(values[::2], y[::2])
        if (tree.predict(values[1::2]) != y[1::2]).sum() < allowed:
            leaking.append(schema.features[position].column.name)
    return list(dict.fromkeys(leaking))
