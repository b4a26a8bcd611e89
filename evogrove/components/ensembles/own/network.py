"""A small neural network for tables, quick on one core."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

Layers = list[tuple[np.ndarray, np.ndarray]]
MOST_RAMPS, GATE_SPEED, AVERAGED_SHARE = 256, 4.0, 0.15


class Network(BaseEstimator):
    """Each number also enters as `ramps` between its quantiles, a piecewise linear embedding, and
    each column has a learnt gate. The result is a running average of Adam's weights, so that any
    number of `updates` is a good place to stop.
    """

    def __init__(
        self,
        updates: int = 1000,
        width: int = 64,
        depth: int = 3,
        ramps: int = 0,
        learning_rate: float = 0.01,
        weight_decay: float = 0.01,
        dropout: float = 0.0,
        random_state: int | None = None,
    ) -> None:
        self.updates, self.width, self.depth, self.ramps = updates, width, depth, ramps
        self.learning_rate, self.weight_decay, self.dropout = learning_rate, weight_decay, dropout
        self.random_state = random_state

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: Any = None,
        sizes: Sequence[int] = (),
        stops: Callable[[int, Layers], bool] = lambda updates, layers: False,
    ) -> Self:
        """`snapshots_` keeps the layers at each of the `sizes`. `stops` is asked now and then."""
        rng, truth = np.random.default_rng(self.random_state), self._truth(np.asarray(y))
        owners = self._place_ramps(X := np.asarray(X, np.float32))
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight)
        weights = (weights / max(weights.mean(), 1e-12)).astype(np.float32)[:, None]
        widths = [len(owners), *[self.width] * self.depth, truth.shape[1]]
        state = _Training(widths, owners, self._first_bias(truth, weights), rng)
        batch = min(len(X), int(np.clip(len(X) // 16, 64, 256)))
        kept = rng.random((4 * batch, self.width)) >= self.dropout
        masks = (kept / (1 - self.dropout)).astype(np.float32) if self.dropout else None
        order = np.empty(0, int)
        self.snapshots_: dict[int, Layers] = {}
        for update in range(1, self.updates + 1):
            order = rng.permutation(len(X)) if len(order) < batch else order
            rows, order = order[:batch], order[batch:]
            outputs = state.forward(self.embedded(X[rows]), masks, rng)
            state.backward((self._answer(outputs) - truth[rows]) * (weights[rows] / batch))
            state.step(update, self.learning_rate * min(1, update / 20), self.weight_decay)
            if update in sizes or update % 40 == 0 or update == self.updates:
                self.layers_ = state.averaged_layers()
                self.snapshots_ |= {update: self.layers_} if update in sizes else {}
                if stops(update, self.layers_):
                    break
        return self

    def embedded(self, X: np.ndarray) -> np.ndarray:
        X = np.clip(X, -20, 20)
        if not len(self.ramp_columns_):
            return X
        ramps = (X[:, self.ramp_columns_] - self.ramp_middles_) * self.ramp_slopes_
        return np.hstack([X, np.clip(ramps, -0.5, 0.5, out=ramps)])

    def outputs(self, X: np.ndarray, layers: Layers | None = None) -> np.ndarray:
        *hidden, (matrix, bias) = layers or self.layers_
        values = self.embedded(np.asarray(X, np.float32))
        for own_matrix, own_bias in hidden:
            values = values @ own_matrix + own_bias
            values *= 0.5 + 0.5 * np.tanh(0.5 * values)
        return np.asarray(values @ matrix + bias, float)

    def _place_ramps(self, X: np.ndarray) -> np.ndarray:
        """Gives for each input of the first layer the column that it comes from."""
        self.n_features_in_, sample = X.shape[1], np.sort(X[:: 1 + len(X) // 5000], axis=0)
        numbers = np.flatnonzero((np.diff(sample, axis=0) > 0).sum(axis=0) > 2)
        count = min(self.ramps, MOST_RAMPS // max(len(numbers), 1))
        ramps = []
        for column in numbers if count > 1 else ():
            edges = np.unique(np.quantile(sample[:, column], np.linspace(0, 1, count + 1)).round(4))
            ramps += [(column, (a + b) / 2, 1 / (b - a)) for a, b in pairwise(edges)]
        columns, self.ramp_middles_, self.ramp_slopes_ = np.reshape(
            np.array(ramps, np.float32), (-1, 3)
        ).T.copy()
        self.ramp_columns_ = columns.astype(int)
        return np.r_[np.arange(X.shape[1]), self.ramp_columns_]

    def _truth(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _first_bias(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray((weights * truth).mean(axis=0))

    def _answer(self, outputs: np.ndarray) -> np.ndarray:
        return outputs


class NetworkRegressor(RegressorMixin, Network):
    def predict(self, X: np.ndarray, layers: Layers | None = None) -> np.ndarray:
        return self.outputs(X, layers)[:, 0]

    def losses(self, X: np.ndarray, y: np.ndarray, layers: Layers) -> np.ndarray:
        return np.asarray((self.predict(X, layers) - y) ** 2)

    def _truth(self, y: np.ndarray) -> np.ndarray:
        return y[:, None].astype(np.float32)


class NetworkClassifier(ClassifierMixin, Network):
    def predict_proba(self, X: np.ndarray, layers: Layers | None = None) -> np.ndarray:
        return np.asarray(softmax(self.outputs(X, layers), axis=1))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(self.classes_[self.outputs(X).argmax(axis=1)])

    def losses(self, X: np.ndarray, codes: np.ndarray, layers: Layers) -> np.ndarray:
        return np.asarray(-log_softmax(self.outputs(X, layers), axis=1)[np.arange(len(X)), codes])

    def _truth(self, y: np.ndarray) -> np.ndarray:
        self.classes_ = np.unique(y)
        return np.asarray(y[:, None] == self.classes_, np.float32)

    def _first_bias(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(super()._first_bias(truth, weights) + 1e-4))

    def _answer(self, outputs: np.ndarray) -> np.ndarray:
        # The floor keeps subnormal numbers, which are very slow, out of the gradients.
        shares = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), -30))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


class _Training:
    """All parameters are views of one array, so that an update is a few operations."""

    def __init__(self, widths: list[int], owners: np.ndarray, bias: np.ndarray, rng: Any) -> None:
        pairs = list(pairwise(widths))
        self._shapes = [*pairs, *((width,) for width in widths[1:]), (owners.max() + 1,)]
        self._owners, self._depth = owners, len(pairs)
        self._flat, self._gradient, self._speed, self._square, self._average, self._rates = (
            np.zeros((6, sum(int(np.prod(shape)) for shape in self._shapes)), np.float32)
        )
        self._matrices, self._biases, self._gates = self._parts(self._flat)
        self._gradients, rates = self._parts(self._gradient), self._parts(self._rates)
        self._decayed = self._flat[: sum(matrix.size for matrix in self._matrices)]
        self._rates[:], self._gates[:], self._biases[-1][:], rates[2][:] = 1, 1, bias, GATE_SPEED
        for matrix, rate in zip(self._matrices, rates[0], strict=True):
            matrix[:] = rng.normal(size=matrix.shape) / len(matrix) ** 0.5
            rate[:] = min(1, 8 / len(matrix) ** 0.5)
        self._matrices[-1] *= 0.3

    def forward(self, X: np.ndarray, masks: np.ndarray | None, rng: Any) -> np.ndarray:
        self._inputs, self._slopes = [X], []
        sums = X @ (self._matrices[0] * self._gates[self._owners, None]) + self._biases[0]
        for matrix, bias in zip(self._matrices[1:], self._biases[1:], strict=True):
            gate = 0.5 + 0.5 * np.tanh(0.5 * sums)
            values = sums * gate
            slope = gate + values * (1 - gate)
            if masks is not None:
                mask = masks[rng.integers(len(masks) - len(X)) :][: len(X)]
                values *= mask
                slope *= mask
            self._inputs.append(values)
            self._slopes.append(slope)
            sums = values @ matrix + bias
        return np.asarray(sums)

    def backward(self, error: np.ndarray) -> None:
        matrices, biases, gates = self._gradients
        for layer in reversed(range(self._depth)):
            np.matmul(self._inputs[layer].T, error, out=matrices[layer])
            error.sum(axis=0, out=biases[layer])
            if layer:
                error = (error @ self._matrices[layer].T) * self._slopes[layer - 1]
        gates[:] = np.bincount(self._owners, np.einsum("ij,ij->i", matrices[0], self._matrices[0]))
        matrices[0] *= self._gates[self._owners, None]

    def step(self, update: int, rate: float, decay: float) -> None:
        self._speed += 0.1 * (self._gradient + 1e-15 - self._speed)
        self._square += max(0.02, 1 / update) * (self._gradient**2 + 1e-14 - self._square)
        self._decayed *= 1 - rate * decay
        self._flat -= rate * self._rates * self._speed / np.sqrt(self._square)
        self._average += min(1, 1 / (AVERAGED_SHARE * update)) * (self._flat - self._average)

    def averaged_layers(self) -> Layers:
        matrices, biases, gates = self._parts(self._average.copy())
        matrices[0] *= gates[self._owners, None]
        return list(zip(matrices, biases, strict=True))

    def _parts(self, flat: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        views = [v.reshape(s) for v, s in zip(np.split(flat, ends[:-1]), self._shapes, strict=True)]
        return views[: self._depth], views[self._depth : -1], views[-1]
