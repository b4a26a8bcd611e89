"""Our neural network."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import Growing, Stages
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.tables.splitting import evenly_spaced

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph

_HOME = "evogrove.components.ensembles.own.network"
_WATCHED_ROWS, _PATIENCE = 2000, 120


class Network(Growing):
    classes = (f"{_HOME}.NetworkClassifier", f"{_HOME}.NetworkRegressor")
    size_parameter = "updates"
    rungs = 17
    takes_batches = averaged = True

    def grow(
        self, model: Any, X: np.ndarray, y: np.ndarray, weights: Any, watch: EarlyStopping
    ) -> None:

        def stops(updates: int, layers: Any) -> bool:
            if watch.rows is None:
                return watch.stops(updates, None)
            some = evenly_spaced(len(watch.rows[0]), _WATCHED_ROWS)
            held, truth, own = (None if part is None else part[some] for part in watch.rows)
            losses = model.losses(held, truth, layers)
            return watch.stops(updates, np.mean(losses * (1 if own is None else own)), _PATIENCE)

        model.fit(X, y, weights, watch.sizes, stops)
        model.updates = watch.reached

    def stages(self, model: Any, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        predict = model.predict if is_regressor(model) else model.predict_proba
        return (predict(X, model.snapshots_.get(size)) for size in sizes)

    def cut(self, model: Any, size: int) -> Any:
        smaller = copy.copy(model)
        smaller.layers_, smaller.snapshots_ = model.snapshots_.get(size, model.layers_), {}
        return smaller.set_params(updates=min(size, model.updates))

    def complexity(self, model: Any) -> int:
        return sum(matrix.size for matrix, _ in model.layers_)

    def to_onnx(self, graph: Graph, model: Any, X: str) -> Any:
        values = graph.op("Clip", graph.doubles(X), -20.0, 20.0)
        if len(model.ramp_columns_):
            middles, slopes = model.ramp_middles_.astype(float), model.ramp_slopes_.astype(float)
            centred = graph.op("Sub", graph.columns(values, model.ramp_columns_), middles)
            ramps = graph.op("Clip", graph.op("Mul", centred, slopes), -0.5, 0.5)
            values = graph.op("Concat", values, ramps, axis=1)
        for matrix, bias in model.layers_[:-1]:
            sums = graph.affine(values, matrix, bias)
            # Older runtimes fuse `x * Sigmoid(x)` into an operator that lacks doubles.
            falling = graph.op("Exp", graph.op("Neg", sums))
            values = graph.op("Div", sums, graph.op("Add", falling, 1.0))
        outputs = graph.affine(values, *model.layers_[-1])
        return outputs if is_regressor(model) else graph.op("Softmax", outputs, axis=1)
