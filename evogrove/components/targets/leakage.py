"""Finds target leakage: columns that predict the label almost perfectly by themselves."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import stratified_sample
from evogrove.components.targets.target import Target

_SAMPLE_ROWS = 2000
_MIN_ROWS = 30
_MAX_FEATURES = 1000
_MAX_RELATIVE_ERROR = 0.02
"""A column leaks if a tree on it has less than this share of a constant prediction's error."""


def leaking_columns(
    schema: Schema, frame: pd.DataFrame, target: Target, y: np.ndarray
) -> list[str]:
    """Return the names of the columns from which a decision tree predicts `y` almost perfectly.

    One tree is fitted for each feature on half of a sample, and scored on the other half.
    """
    rows = stratified_sample(target.strata(y), _SAMPLE_ROWS, seed=0)
    rows = rows[np.argsort(y[rows], kind="stable")]
    if len(rows) < _MIN_ROWS:
        return []
    X = np.nan_to_num(schema.encode(frame.iloc[rows], np.float32), nan=-1e30)
    y_train, y_test = y[rows][::2], y[rows][1::2]
    constant = target.point_prediction(target.baseline(y_test)[None])
    max_error = _MAX_RELATIVE_ERROR * target.distances(y_test, constant).sum()
    # The rows are sorted by label, so a leaking feature changes seldom from one row to the next.
    # On very wide tables only the features with the fewest changes are tried, constant ones last.
    changes = (X[1:] != X[:-1]).sum(axis=0)
    changes[np.ptp(X, axis=0) == 0] += len(rows)
    tree_class = DecisionTreeRegressor if target.labels is None else DecisionTreeClassifier
    leaking = []
    for position in np.sort(np.argsort(changes, kind="stable")[:_MAX_FEATURES]):
        values = X[:, [position]]
        tree = tree_class(max_depth=12, random_state=0).fit(values[::2], y_train)
        if target.distances(y_test, tree.predict(values[1::2])).sum() < max_error:
            leaking.append(schema.features[position].column.name)
    return list(dict.fromkeys(leaking))
