"""Our Gaussian process."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import Learner

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph

_HOME = "evogrove.components.ensembles.own.kernel"


class Kernel(Learner):
    classes = (f"{_HOME}.KernelClassifier", f"{_HOME}.KernelRegressor")
    holds_rows = True
    max_rows = 30_000

    def complexity(self, model: Any) -> int:
        return len(model.points_)

    def to_onnx(self, graph: Graph, model: Any, X: str) -> Any:
        scaled = graph.op("Mul", graph.op("Clip", graph.doubles(X), -20.0, 20.0), model.scales_)
        crossed = graph.affine(scaled, -2 * model.points_.T, np.sum(model.points_**2, 1) + 1e-9)
        squares = graph.op("Add", crossed, graph.op("ReduceSumSquare", scaled, [1]))
        distances = graph.op("Sqrt", graph.op("Abs", squares))
        similar = graph.op("Exp", graph.op("Neg", distances))
        if model.smooth:
            similar = graph.op("Mul", similar, graph.op("Add", distances, 1.0))
        outputs = graph.affine(similar, model.coef_, model.mean_)
        if is_regressor(model):
            return outputs
        return graph.op("Softmax", graph.op("Mul", outputs, model.sharpness), axis=1)
