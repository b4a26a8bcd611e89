"""The family of our own Gaussian process, which is in `own/kernel.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import Learner
from evogrove.components.ensembles.own.kernel import INPUT_LIMIT, KernelClassifier, KernelRegressor

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph

_HOME = "evogrove.components.ensembles.own.kernel"
_Model = KernelClassifier | KernelRegressor


class Kernel(Learner):
    classes = (f"{_HOME}.KernelClassifier", f"{_HOME}.KernelRegressor")
    holds_rows = True
    max_rows = 30_000

    def complexity(self, model: _Model) -> int:
        return len(model.points_)

    def to_onnx(self, graph: Graph, model: _Model, X: str) -> str:
        clipped = graph.op("Clip", graph.doubles(X), -INPUT_LIMIT, INPUT_LIMIT)
        scaled = graph.op("Mul", clipped, model.scales_)
        crossed = graph.affine(scaled, -2 * model.points_.T, np.sum(model.points_**2, 1) + 1e-9)
        squares = graph.op("Add", crossed, graph.op("ReduceSumSquare", scaled, [1]))
        distances = graph.op("Sqrt", graph.op("Abs", squares))
        kernel = graph.op("Exp", graph.op("Neg", distances))
        if model.smooth:
            kernel = graph.op("Mul", kernel, graph.op("Add", distances, 1.0))
        outputs = graph.affine(kernel, model.coef_, model.mean_)
        if is_regressor(model):
            return outputs
        return graph.op("Softmax", graph.op("Mul", outputs, model.sharpness), axis=1)
