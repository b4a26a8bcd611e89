"""Predicts held-out rows with the baselines that a model is read against."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from evogrove.components.ensembles.members.preprocessing import fit_preprocessing
from evogrove.components.ensembles.model import decided
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import stratified_sample
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.decision import Decision
from evogrove.components.targets.goal import Goal
from evogrove.components.targets.predictions import Predictions

BASELINE_TITLES = {
    "random_forest": "random forest",
    "majority": "majority class",
    "cheapest": "the cheapest single answer",
    "mean": "always predicting the mean",
}
"""The baselines in words, by their logged names."""

_MAX_FOREST_ROWS = 50_000
_MAX_TREE_ROWS, _MAX_TREE_CELLS = 15_000, 100_000
"""A tree's time grows with its rows times the features that a split tries, so both are limited."""
_MIN_FEATURES_PER_SPLIT = 40


def baseline_predictions(
    goal: Goal,
    schema: Schema,
    train: pd.DataFrame,
    labels: np.ndarray,
    weights: np.ndarray | None,
    test: pd.DataFrame,
    seed: int,
    n_jobs: int | None,
) -> dict[str, Predictions]:
    """Predict `test` by a default random forest, and by the class shares or the mean.

    The forest decides by the goal's costs or threshold, if it has any. With costs, a third
    baseline gives every row the one answer that costs least.
    """
    target = goal.target
    y = target.encode(labels)
    rows = stratified_sample(target.strata(y), _MAX_FOREST_ROWS, seed)
    X = schema.encode(train.iloc[rows], np.float32)
    preprocessing = fit_preprocessing(X, schema.category_counts, "median", None)
    X, X_test = preprocessing.apply(X), preprocessing.apply(schema.encode(test, np.float32))
    sample_weight = None if weights is None else weights[rows]
    tried = int(X.shape[1] ** 0.5)
    if target.labels is None:  # it would try every feature at each split, which is slow on many
        tried = min(X.shape[1], max(_MIN_FEATURES_PER_SPLIT, tried))
    drawn = min(_MAX_TREE_ROWS, _MAX_TREE_CELLS // tried)
    kind = RandomForestRegressor if target.labels is None else RandomForestClassifier
    forest = kind(
        max_features=tried,
        max_samples=drawn if drawn < len(rows) else None,
        random_state=seed,
        n_jobs=n_jobs,
    ).fit(X, y[rows], sample_weight)
    by_forest = (
        forest.predict(X_test)[:, None] if target.labels is None else forest.predict_proba(X_test)
    )
    constant = np.tile(target.baseline(y, weights), (len(test), 1))
    baselines = {"random_forest": decided(by_forest, target, goal.given)}
    if not isinstance(goal, ClassGoal):
        return baselines | {"mean": decided(constant, target, goal.given)}
    baselines["majority"] = decided(constant, target, Decision())
    if goal.cost:
        by_cost = Decision(weights=tuple(goal.cost.per_class.tolist()))
        baselines["cheapest"] = decided(constant, target, by_cost)
    return baselines
