"""Support vector machines with a kernel."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from evogrove.components.ensembles.learners.base import Learner, Params, has_only
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph


_SAFE = frozenset(
    [
        "C",
        "gamma",
        "relative_gamma",
        "degree",
        "coef0",
        "epsilon",
        "tol",
        "max_iter",
        "shrinking",
        "cache_size",
        "class_weight",
        "random_state",
        "target",
    ]
)


class Svm(Learner):
    classes = ("sklearn.svm.SVC", "sklearn.svm.SVR")
    defaults: ClassVar = {"max_iter": 50_000}
    holds_rows = True
    max_rows = 12_000

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        if "relative_gamma" in params:
            params["gamma"] = params.pop("relative_gamma") / max(float(X.var(axis=0).sum()), 1e-9)
        return params

    def complexity(self, model: BaseEstimator) -> int:
        return len(model.support_)

    def faithful_in_onnx(self, step: Step) -> bool:
        return has_only(
            step, _SAFE, kernel=["rbf", "poly", "linear"], decision_function_shape=["ovr"]
        )

    def to_onnx(self, graph: Graph, model: BaseEstimator, X: str) -> str:
        kernel = _kernel_matrix(graph, model, graph.doubles(X))
        if is_regressor(model):
            return graph.affine(kernel, model.dual_coef_.T, model.intercept_)
        classes = len(model.classes_)
        pairs = list(itertools.combinations(range(classes), 2))
        vector_class = np.repeat(np.arange(classes), model.n_support_)
        duals = [
            model.dual_coef_[j - 1] * (vector_class == i)
            + model.dual_coef_[i] * (vector_class == j)
            for i, j in pairs
        ]
        margins = graph.affine(kernel, np.transpose(duals), model.intercept_)
        if classes == 2:
            return graph.softmax(margins, 1)
        # scikit-learn's one-vs-rest score: the pairs won, plus the margins squeezed under a third.
        first, second = np.eye(classes)[np.transpose(pairs)]
        first_wins = graph.doubles(graph.op("GreaterOrEqual", margins, 0.0))
        wins = graph.affine(first_wins, first - second, second.sum(axis=0))
        total = graph.op("MatMul", margins, first - second)
        divisor = graph.op("Mul", graph.op("Add", graph.op("Abs", total), 1.0), 3.0)
        return graph.softmax(graph.op("Add", wins, graph.op("Div", total, divisor)), classes)


def _kernel_matrix(graph: Graph, model: BaseEstimator, X: str) -> str:
    """Add the kernel between the rows and the support vectors to the graph."""
    vectors = model.support_vectors_
    gamma = float(model._gamma)  # the public `gamma` may be "scale" or "auto"
    if model.kernel == "rbf":
        exponent = graph.affine(X, 2 * gamma * vectors.T, -gamma * (vectors**2).sum(axis=1))
        row_terms = graph.op("Mul", graph.op("ReduceSumSquare", X, [1]), gamma)
        return graph.op("Exp", graph.op("Sub", exponent, row_terms))
    if model.kernel == "poly":
        return graph.op("Pow", graph.affine(X, gamma * vectors.T, model.coef0), float(model.degree))
    if model.kernel == "linear":
        return graph.op("MatMul", X, vectors.T)
    raise NotImplementedError(f"the {model.kernel} kernel has no converter")
