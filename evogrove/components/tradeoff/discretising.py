"""Turns every feature into a few numbered states, for the learners that count."""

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


def fit_states(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, category_counts: Sequence[int], bins: int
) -> dict[str, np.ndarray]:
    """Numbers are cut where a small entropy tree cuts them; one that no cut helps is left out.

    The result holds only arrays, so that it can be stored. State 0 is missing or unknown.
    """
    rows = evenly_spaced(len(y), _FITTED_ROWS)
    X, y, weights = X[rows], y[rows], weights[rows]
    features = np.arange(X.shape[1])
    if len(features) > _MAX_FEATURES:
        features = np.sort(
            np.argsort(-np.nan_to_num(f_classif(np.nan_to_num(X), y)[0]))[:_MAX_FEATURES]
        )
    kept: list[int] = []
    edges, counts = [], []
    for feature in features.tolist():
        known, cuts = ~np.isnan(X[:, feature]), np.empty(0)
        if not category_counts[feature] and known.any():
            least_gain = np.log2(len(y)) / len(y) / 2
            tree = DecisionTreeClassifier(
                criterion="entropy",
                max_leaf_nodes=bins,
                min_samples_leaf=3,
                min_impurity_decrease=least_gain,
            )
            arrays = tree.fit(X[known, feature, None], y[known], weights[known]).tree_
            # In the rows' own precision, so that a value equal to a cut as shown reaches it.
            found = arrays.threshold[arrays.feature >= 0]
            cuts = np.unique([np.float32(f"{cut:.6g}") for cut in found]).astype(float)
        if category_counts[feature] or len(cuts) or (not kept and feature == features[-1]):
            kept.append(feature)
            edges.append(np.r_[cuts, np.full(bins - 1 - len(cuts), np.inf)])
            counts.append(1 + (category_counts[feature] or len(cuts) + 1))
    return {
        "features": np.array(kept),
        "edges": np.array(edges),
        "counts": np.array(counts),
        "ordered": np.array([not category_counts[feature] for feature in kept]),
    }


def to_states(X: np.ndarray, states: dict[str, np.ndarray]) -> np.ndarray:
    columns = [
        np.where(
            np.isnan(X[:, feature]),
            -1,
            np.searchsorted(edges, X[:, feature], side="right") if ordered else X[:, feature],
        )
        for feature, edges, ordered in zip(
            states["features"], states["edges"], states["ordered"], strict=True
        )
    ]
    return np.array(columns, dtype=np.int64).T + 1


def cut_names(
    states: dict[str, np.ndarray], position: int, features: Sequence[Feature]
) -> list[str]:
    cuts = [float(f"{cut:.6g}") for cut in states["edges"][position] if np.isfinite(cut)]
    if features[states["features"][position]].date_part == "date":
        return list(map(day_text, cuts))
    return list(map(number_text, cuts))


def state_names(
    states: dict[str, np.ndarray], position: int, features: Sequence[Feature]
) -> list[str]:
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
