"""Models whose log-odds, margins or numbers are a weighted sum."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from evogrove.components.ensembles.learners.base import BoxType, Learner, Params
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph


class Linear(Learner):
    classes: ClassVar[tuple[str, ...]] = (
        "sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
    )
    box: ClassVar[BoxType] = "white"
    additive = True

    def can_be_monotone(self, step: Step) -> bool:
        return True

    def violations(self, model: BaseEstimator, signs: np.ndarray) -> np.ndarray:
        return model.coef_.ravel() * signs < 0

    def complexity(self, model: BaseEstimator) -> int:
        return int(np.count_nonzero(model.coef_))

    def to_onnx(self, graph: Graph, model: BaseEstimator, X: str) -> str:
        margins = graph.affine(graph.doubles(X), model.coef_.T, model.intercept_)
        return graph.softmax(margins, len(model.coef_))


class Logistic(Linear):
    classes = ("sklearn.linear_model.LogisticRegression",)
    defaults: ClassVar = {"max_iter": 200}

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        return ({"solver": "saga", "tol": 1e-3} | params) if params.get("l1_ratio") else params


class LinearSvm(Linear):
    classes = ("sklearn.svm.LinearSVC",)
    box = "black"
    defaults: ClassVar = {"max_iter": 300}


class Ridge(Linear):
    classes = tuple(
        f"sklearn.linear_model.{name}"
        for name in ("Ridge", "LinearRegression", "Lasso", "ElasticNet", "HuberRegressor")
    )

    def to_onnx(self, graph: Graph, model: BaseEstimator, X: str) -> str:
        return graph.affine(graph.doubles(X), model.coef_[:, None], model.intercept_)
