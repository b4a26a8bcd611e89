"""Support vector machines with a kernel."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import Learner, Params

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph


class Svm(Learner):
    classes = ("sklearn.svm.SVC", "sklearn.svm.SVR")
    defaults: ClassVar = {"max_iter": 50_000}
    holds_rows = True
    max_rows = 12_000

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        if "relative_gamma" in params:
            params["gamma"] = params.pop("relative_gamma") / max(float(X.var(axis=0).sum()), 1e-9)
        return params

    def complexity(self, model: Any) -> int:
        return len(model.support_)

    def to_onnx(self, graph: Graph, model: Any, X: str) -> Any:
        X = graph.doubles(X)
        vectors = model.support_vectors_
        gamma = float(model._gamma)
        if model.kernel == "rbf":
            exponent = graph.affine(X, 2 * gamma * vectors.T, -gamma * (vectors**2).sum(axis=1))
            kernel = graph.op(
                "Exp",
                graph.op(
                    "Sub", exponent, graph.op("Mul", graph.op("ReduceSumSquare", X, [1]), gamma)
                ),
            )
        elif model.kernel == "poly":
            kernel = graph.op(
                "Pow", graph.affine(X, gamma * vectors.T, model.coef0), float(model.degree)
            )
        elif model.kernel == "linear":
            kernel = graph.op("MatMul", X, vectors.T)
        else:
            raise NotImplementedError(f"the {model.kernel} kernel has no converter")
        if is_regressor(model):
            return graph.affine(kernel, model.dual_coef_.T, model.intercept_)
        classes = len(model.classes_)
        pairs = list(itertools.combinations(range(classes), 2))
        owner = np.repeat(np.arange(classes), model.n_support_)
        duals = [
            model.dual_coef_[j - 1] * (owner == i) + model.dual_coef_[i] * (owner == j)
            for i, j in pairs
        ]
        margins = graph.affine(kernel, np.transpose(duals), model.intercept_)
        if classes == 2:
            return graph.softmax(margins, 1)
        # scikit-learn's one-against-rest score: pairs won, plus margins squeezed under a third.
        first, second = (np.eye(classes)[list(side)] for side in zip(*pairs, strict=True))
        wins = graph.affine(
            graph.doubles(graph.op("GreaterOrEqual", margins, 0.0)),
            first - second,
            second.sum(axis=0),
        )
        total = graph.op("MatMul", margins, first - second)
        squeezed = graph.op(
            "Div", total, graph.op("Mul", graph.op("Add", graph.op("Abs", total), 1.0), 3.0)
        )
        return graph.softmax(graph.op("Add", wins, squeezed), classes)
