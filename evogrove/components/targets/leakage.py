"""Finds columns that alone give the label away."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import stratified_sample
from evogrove.components.targets.target import Target

_ROWS = 2000
_MIN_ROWS = 30
_MAX_FEATURES = 1000
_ERRORS_LEFT = 0.02


def leaking_columns(
    schema: Schema, frame: pd.DataFrame, target: Target, y: np.ndarray
) -> list[str]:
    """Columns from which a tree removes 98% of a constant answer's misses on unseen rows."""
    rows = stratified_sample(target.strata(y), _ROWS, seed=0)
    rows = rows[np.argsort(y[rows], kind="stable")]
    if len(rows) < _MIN_ROWS:
        return []
    X = np.nan_to_num(schema.encode(frame.iloc[rows], np.float32), nan=-1e30)
    fitted, held = y[rows][::2], y[rows][1::2]
    constant = target.point_prediction(target.baseline(held)[None])
    allowed = _ERRORS_LEFT * target.distances(held, constant).sum()
    # On very wide tables only the features that follow the label most closely are tried.
    jumps = (X[1:] != X[:-1]).sum(axis=0) + len(rows) * (np.ptp(X, axis=0) == 0)
    kind = DecisionTreeRegressor if target.labels is None else DecisionTreeClassifier
    leaking = []
    for position in np.sort(np.argsort(jumps, kind="stable")[:_MAX_FEATURES]):
        values = X[:, [position]]
        tree = kind(max_depth=12, random_state=0).fit(values[::2], fitted)
        if target.distances(held, tree.predict(values[1::2])).sum() < allowed:
            leaking.append(schema.features[position].column.name)
    return list(dict.fromkeys(leaking))
