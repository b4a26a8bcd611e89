"""The family of our own neural network, which is in `own/network.py`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import IterativeLearner, Stages
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.own.network import (
    INPUT_LIMIT,
    Layers,
    NetworkClassifier,
    NetworkRegressor,
)
from evogrove.components.tables.splitting import evenly_spaced

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph

_HOME = "evogrove.components.ensembles.own.network"
_MAX_VALIDATION_ROWS = 2000
_PATIENCE = 120  # in updates
_Model = NetworkClassifier | NetworkRegressor


class Network(IterativeLearner):
    classes = (f"{_HOME}.NetworkClassifier", f"{_HOME}.NetworkRegressor")
    size_parameter = "updates"
    rungs = 17
    uses_minibatches = True
    averaged = True

    def fit_until_stopped(
        self,
        model: _Model,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        early_stopping: EarlyStopping,
    ) -> None:
        def should_stop(updates: int, layers: Layers) -> bool:
            if early_stopping.validation is None:
                return early_stopping.should_stop(updates, None)
            X_valid, y_valid, valid_weights = early_stopping.validation
            sample = evenly_spaced(len(y_valid), _MAX_VALIDATION_ROWS)
            losses = model.losses(X_valid[sample], y_valid[sample], layers)
            if valid_weights is not None:
                losses = losses * valid_weights[sample]
            return early_stopping.should_stop(updates, np.mean(losses), _PATIENCE)

        model.fit(X, y, weights, early_stopping.sizes, should_stop)
        model.updates = early_stopping.reached

    def stages(self, model: _Model, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        predict = model.predict if isinstance(model, NetworkRegressor) else model.predict_proba
        return (predict(X, model.snapshots_.get(size)) for size in sizes)

    def truncate(self, model: _Model, size: int) -> _Model:
        smaller = copy.copy(model)
        smaller.layers_ = model.snapshots_.get(size, model.layers_)
        smaller.snapshots_ = {}
        return smaller.set_params(updates=min(size, model.updates))

    def complexity(self, model: _Model) -> int:
        return sum(matrix.size for matrix, _ in model.layers_)

    def to_onnx(self, graph: Graph, model: _Model, X: str) -> str:
        values = graph.op("Clip", graph.doubles(X), -INPUT_LIMIT, INPUT_LIMIT)
        if len(model.ramp_columns_):
            middles, slopes = model.ramp_middles_.astype(float), model.ramp_slopes_.astype(float)
            centred = graph.op("Sub", graph.columns(values, model.ramp_columns_), middles)
            ramps = graph.op("Clip", graph.op("Mul", centred, slopes), -0.5, 0.5)
            values = graph.op("Concat", values, ramps, axis=1)
        for matrix, bias in model.layers_[:-1]:
            sums = graph.affine(values, matrix, bias)
            # SiLU as a division: older runtimes fuse `x * Sigmoid(x)` into a float-only operator.
            decay = graph.op("Exp", graph.op("Neg", sums))
            values = graph.op("Div", sums, graph.op("Add", decay, 1.0))
        outputs = graph.affine(values, *model.layers_[-1])
        return outputs if is_regressor(model) else graph.op("Softmax", outputs, axis=1)
