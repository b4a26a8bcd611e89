"""How one fit serves members that differ only in size: trees in a forest, or neighbours."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evogrove.components.ensembles.tree import Step

Stages = Iterator[np.ndarray]


@dataclass(frozen=True)
class Sharing:
    """`stages(model, X, sizes)` yields the probabilities at each of the rising `sizes`;
    `cut(model, size)` is the model that a separate fit of that size would give.
    `rungs` is how many halvings of the size are worth comparing."""

    parameter: str
    stages: Callable[[Any, np.ndarray, Sequence[int]], Stages]
    cut: Callable[[Any, int], Any]
    applies: Callable[[Step], bool] = lambda step: True
    rungs: int = 4


def _forest_stages(forest: Any, X: np.ndarray, sizes: Sequence[int]) -> Stages:
    total = np.zeros((len(X), forest.n_classes_))
    for count, tree in enumerate(forest.estimators_, start=1):
        total += tree.predict_proba(X, check_input=False)
        if count in sizes:
            yield total / count


def _boosting_stages(booster: Any, X: np.ndarray, sizes: Sequence[int]) -> Stages:
    count, probabilities = 0, np.empty(0)
    for count, probabilities in enumerate(booster.staged_predict_proba(X), start=1):
        if count in sizes:
            yield probabilities
    # AdaBoost stops early once it fits perfectly.
    yield from (probabilities for size in sizes if size > count)


def _cut_estimators(model: Any, size: int) -> Any:
    smaller = copy.copy(model)
    for name in ("estimators_", "estimator_weights_", "estimator_errors_", "train_score_"):
        if hasattr(model, name):
            setattr(smaller, name, getattr(model, name)[:size])
    if hasattr(model, "n_estimators_"):
        smaller.n_estimators_ = size
    return smaller.set_params(n_estimators=size)


def _xgboost_stages(model: Any, X: np.ndarray, sizes: Sequence[int]) -> Stages:
    return (model.predict_proba(X, iteration_range=(0, size)) for size in sizes)


def _cut_xgboost(model: Any, size: int) -> Any:
    smaller = copy.copy(model)
    smaller._Booster = model.get_booster()[:size]
    smaller.n_estimators = size
    return smaller


def _neighbour_stages(model: Any, X: np.ndarray, sizes: Sequence[int]) -> Stages:
    distances, neighbours = model.kneighbors(X)
    weights = np.ones(distances.shape)
    if model.weights == "distance":
        exact = distances == 0
        weights = np.where(
            exact.any(axis=1, keepdims=True), exact, 1 / np.where(exact, 1, distances)
        )
    votes = np.zeros((len(X), len(model.classes_)))
    rows = np.arange(len(X))
    counted = 0
    for size in sizes:
        for rank in range(counted, min(size, model.n_neighbors)):
            votes[rows, model._y[neighbours[:, rank]]] += weights[:, rank]
        counted = size
        yield votes / votes.sum(axis=1, keepdims=True)


def _cut_neighbours(model: Any, size: int) -> Any:
    return copy.copy(model).set_params(n_neighbors=min(size, model.n_neighbors))


FOREST = Sharing("n_estimators", _forest_stages, _cut_estimators, rungs=1)
BOOSTING = Sharing(
    "n_estimators", _boosting_stages, _cut_estimators, lambda step: not step.get("n_iter_no_change")
)
XGBOOST = Sharing(
    "n_estimators",
    _xgboost_stages,
    _cut_xgboost,
    lambda step: step.get("booster", "gbtree") == "gbtree",
)
NEIGHBOURS = Sharing("n_neighbors", _neighbour_stages, _cut_neighbours, rungs=6)
