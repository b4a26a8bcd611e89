"""Finds target leakage: columns that predict the label almost perfectly by themselves."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import sample_favouring_rare
from evogrove.components.targets.target import Classes, Target

_SAMPLE_ROWS = 4000
_MIN_ROWS = 30
_MAX_FEATURES = 1000
_MAX_RELATIVE_ERROR = 0.02
"""A column leaks if a tree on it has less than this share of a constant prediction's error."""
_MIN_RECALL = 0.4
"""It also leaks if the tree finds this share of a rare class, with hardly any false alarm."""
_RARE_SHARE = 1 / 3
_MIN_HITS = 8


def leaking_columns(
    schema: Schema, frame: pd.DataFrame, target: Target, y: np.ndarray
) -> list[str]:
    """Return the names of the columns from which a decision tree predicts `y` almost perfectly.

    One tree is fitted for each feature on half of a sample, and scored on the other half.
    """
    rows, weights = sample_favouring_rare(target.strata(y), _SAMPLE_ROWS, seed=0)
    order = np.argsort(y[rows], kind="stable")
    rows, weights = rows[order], weights[order]
    if len(rows) < _MIN_ROWS:
        return []
    y_train, y_test = y[rows][::2], y[rows][1::2]
    tree_class = DecisionTreeRegressor if target.labels is None else DecisionTreeClassifier
    leaking = []
    for name, X in _features(schema, frame.iloc[rows]):
        tree = tree_class(max_depth=12, random_state=0).fit(X[::2], y_train, weights[::2])
        if _is_leak(target, y_test, tree.predict(X[1::2]), weights[1::2]):
            leaking.append(name)
    return list(dict.fromkeys(leaking))


def _features(schema: Schema, rows: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each feature, and then each text's words, with the name of the column."""
    X = np.nan_to_num(schema.encode(rows, np.float32), nan=-1e30)
    # The rows are sorted by label, so a leaking feature changes seldom from one row to the next.
    # On very wide tables only the features with the fewest changes are tried, constant ones last.
    changes = (X[1:] != X[:-1]).sum(axis=0)
    changes[np.ptp(X, axis=0) == 0] += len(rows)
    for position in np.sort(np.argsort(changes, kind="stable")[:_MAX_FEATURES]):
        yield schema.features[position].column.name, X[:, [position]]
    words = CountVectorizer(binary=True, min_df=2, max_features=_MAX_FEATURES)
    for column in schema.used:
        if column.kind == "text":
            with suppress(ValueError):  # no word recurs
                yield column.name, words.fit_transform(map(str, rows[column.name]))


def _is_leak(target: Target, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> bool:
    baseline = target.baseline(y, weights)
    constant = target.point_prediction(baseline[None])
    error, constant_error = (target.distances(y, each) @ weights for each in (predicted, constant))
    if error < _MAX_RELATIVE_ERROR * constant_error:
        return True
    # Among many classes of like size, one column may well tell one of them apart.
    if not isinstance(target, Classes) or baseline.max() < 0.5:
        return False
    matrix = target.confusion(y, predicted, weights)[:-1, :-1]
    hits, false_alarms = matrix.diagonal(), matrix.sum(axis=0) - matrix.diagonal()
    is_rare = (baseline < _RARE_SHARE) & (
        target.confusion(y, predicted).diagonal()[:-1] >= _MIN_HITS
    )
    is_found = hits >= _MIN_RECALL * matrix.sum(axis=1)
    return bool((is_rare & is_found & (false_alarms <= _MAX_RELATIVE_ERROR * hits)).any())
