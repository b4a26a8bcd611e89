"""The family of our own neural network, which is in `own/network.py`."""

import copy
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from evogrove.components.ensembles.learners.base import IterativeLearner, Stages
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping, Rows
from evogrove.components.ensembles.own.network import Layers, NetworkClassifier, NetworkRegressor
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime import predictors
from evogrove.components.tables.splitting import evenly_spaced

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

    def fit_until_stopped(self, model: _Model, rows: Rows, early_stopping: EarlyStopping) -> None:
        def should_stop(updates: int, layers: Layers) -> bool:
            if early_stopping.validation is None:
                return early_stopping.should_stop(updates, None)
            X_valid, y_valid, valid_weights = early_stopping.validation
            sample = evenly_spaced(len(y_valid), _MAX_VALIDATION_ROWS)
            losses = model.losses(X_valid[sample], y_valid[sample], layers)
            if valid_weights is not None:
                losses = losses * valid_weights[sample]
            return early_stopping.should_stop(updates, np.mean(losses), _PATIENCE)

        model.fit(*rows, early_stopping.sizes, should_stop)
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

    def compile(self, model: _Model, step: Step) -> predictors.Network:
        plain = model.n_features_in_

        def per_input(of_plain: float, of_ramps: ArrayLike) -> np.ndarray:
            ramps = np.broadcast_to(of_ramps, model.ramp_columns_.shape)
            return np.r_[np.full(plain, of_plain), ramps].astype(np.float32)

        return predictors.Network(
            np.r_[np.arange(plain), model.ramp_columns_],
            per_input(0, model.ramp_middles_),
            per_input(1, model.ramp_slopes_),
            per_input(predictors.INPUT_LIMIT, 0.5),
            *zip(*model.layers_, strict=True),
        )
