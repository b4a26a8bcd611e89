"""Nearest neighbours. One query for the largest k serves every smaller k."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from evogrove.components.ensembles.learners.base import Learner, Params, Stages
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.neighbours import NearestRows, stored_rows

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph


class Neighbours(Learner):
    classes = ("sklearn.neighbors.KNeighborsClassifier", "sklearn.neighbors.KNeighborsRegressor")
    box = "white"
    holds_rows = True
    defaults: ClassVar = {"algorithm": "brute"}
    max_rows = 50_000
    size_parameter = "n_neighbors"
    rungs = 6

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        return params | {"n_neighbors": min(params.get("n_neighbors", 5), len(X))}

    def stages(self, model: BaseEstimator, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        distances, neighbours = model.kneighbors(X)
        weights = np.ones(distances.shape)
        if model.weights == "distance":
            exact = distances == 0
            weights = np.where(
                exact.any(axis=1, keepdims=True), exact, 1 / np.where(exact, 1, distances)
            )
        targets = _stored_targets(model)
        votes = np.zeros((len(X), targets.shape[1]))
        counted = 0
        for size in sizes:
            for rank in range(counted, min(size, model.n_neighbors)):
                votes += weights[:, [rank]] * targets[neighbours[:, rank]]
            counted = size
            yield votes / weights[:, :size].sum(axis=1, keepdims=True)

    def truncate(self, model: BaseEstimator, size: int) -> BaseEstimator:
        return copy.copy(model).set_params(n_neighbors=min(size, model.n_neighbors))

    def complexity(self, model: BaseEstimator) -> int:
        return int(model.n_samples_fit_)

    def compile(self, model: BaseEstimator, step: Step) -> NearestRows | None:
        if model.effective_metric_ != "euclidean" or callable(model.weights):
            return None
        return NearestRows(model, 0 if is_regressor(model) else len(model.classes_))

    def faithful_in_onnx(self, step: Step) -> bool:
        return False  # it converts, but breaks ties between neighbours differently

    def to_onnx(self, graph: Graph, model: BaseEstimator, X: str) -> str:
        reduction = {"euclidean": "ReduceL2", "manhattan": "ReduceL1"}[model.effective_metric_]
        stored = graph.constant(stored_rows(model)[0].astype(np.float32))
        targets = graph.constant(_stored_targets(model).astype(np.float32))

        def predict_row(body: Graph, row: str) -> str:
            distances = body.op(reduction, body.op("Sub", stored, row), [1], keepdims=0)
            nearest, indices = body.op("TopK", distances, [model.n_neighbors], largest=0, outputs=2)
            weights = (
                body.op("Reciprocal", body.op("Max", nearest, np.float32(1e-12)))
                if model.weights == "distance"
                else np.ones(model.n_neighbors, np.float32)
            )
            votes = body.op("MatMul", weights, body.op("Gather", targets, indices))
            return body.op("Div", votes, body.op("ReduceSum", weights))

        return graph.each_row(X, predict_row)


def _stored_targets(model: BaseEstimator) -> np.ndarray:
    """Return each training row's number, or its class in one-hot form."""
    y = stored_rows(model)[1][:, None]
    return y if is_regressor(model) else y == np.arange(len(model.classes_))
