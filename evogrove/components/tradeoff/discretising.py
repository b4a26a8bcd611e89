"""Discretises features into a few numbered states, for the white boxes that count rows.

State 0 means missing or unknown. The other states are a feature's categories, or the intervals
between the cuts of a number.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from sklearn.feature_selection import f_classif
from sklearn.tree import DecisionTreeClassifier

from evogrove.components.base.number_text import number_text
from evogrove.components.tables.parsing.dates import day_text
from evogrove.components.tables.schema import Feature
from evogrove.components.tables.splitting import evenly_spaced

_MAX_FEATURES = 300
_FITTED_ROWS = 10_000

States = dict[str, np.ndarray]
"""A fitted discretisation. It is stored with the model, and so holds only arrays.

For each feature that is kept, "features" has its position in X, "edges" its cuts (padded with
infinity), "counts" its number of states, and "ordered" whether it is a number.
"""


def fit_states(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, category_counts: Sequence[int], bins: int
) -> States:
    """Cut each number into at most `bins` intervals. Leave out a number that no cut helps."""
    rows = evenly_spaced(len(y), _FITTED_ROWS)
    X, y, weights = X[rows], y[rows], weights[rows]
    features = np.arange(X.shape[1])
    if len(features) > _MAX_FEATURES:
        f_statistics, _ = f_classif(np.nan_to_num(X), y)
        features = np.sort(np.argsort(-np.nan_to_num(f_statistics))[:_MAX_FEATURES])
    kept: list[int] = []
    edges, counts = [], []
    for feature in features.tolist():
        categories = category_counts[feature]
        cuts = np.empty(0) if categories else _entropy_cuts(X[:, feature], y, weights, bins)
        last_chance = not kept and feature == features[-1]  # a model needs one feature
        if categories or len(cuts) or last_chance:
            kept.append(feature)
            edges.append(np.r_[cuts, np.full(bins - 1 - len(cuts), np.inf)])
            counts.append(1 + (categories or len(cuts) + 1))
    return {
        "features": np.array(kept),
        "edges": np.array(edges),
        "counts": np.array(counts),
        "ordered": np.array([not category_counts[feature] for feature in kept]),
    }


def _entropy_cuts(values: np.ndarray, y: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """Return the thresholds of a small decision tree on this one feature."""
    present = ~np.isnan(values)
    if not present.any():
        return np.empty(0)
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=bins,
        min_samples_leaf=3,
        min_impurity_decrease=np.log2(len(y)) / len(y) / 2,
    )
    nodes = tree.fit(values[present, None], y[present], weights[present]).tree_
    thresholds = nodes.threshold[nodes.feature >= 0]
    # Rounded as displayed, and to single precision like the rows, so that a value that equals a
    # displayed cut falls on the side that the display says.
    return np.unique([np.float32(f"{cut:.6g}") for cut in thresholds]).astype(float)


def to_states(X: np.ndarray, states: States) -> np.ndarray:
    """Return the state of each cell, of shape (rows, features that were kept)."""
    columns = []
    for position, feature in enumerate(states["features"]):
        values = codes = X[:, feature]
        if states["ordered"][position]:
            codes = np.searchsorted(states["edges"][position], values, side="right")
        columns.append(np.where(np.isnan(values), -1, codes))
    return np.array(columns, dtype=np.int64).T + 1


def cut_names(states: States, position: int, features: Sequence[Feature]) -> list[str]:
    """Format the cuts of the kept feature at `position`, as numbers or dates."""
    cuts = [float(f"{cut:.6g}") for cut in states["edges"][position] if np.isfinite(cut)]
    if features[states["features"][position]].date_part == "date":
        return list(map(day_text, cuts))
    return list(map(number_text, cuts))


def state_names(states: States, position: int, features: Sequence[Feature]) -> list[str]:
    """Name each state of the kept feature at `position`."""
    feature = features[states["features"][position]]
    if feature.categories:
        return ["missing or other", *feature.categories]
    cuts = cut_names(states, position, features)
    if not cuts:
        return ["missing", "any"]
    return [
        "missing",
        f"< {cuts[0]}",
        *(f"≥ {low} and < {high}" for low, high in pairwise(cuts)),
        f"≥ {cuts[-1]}",
    ]
