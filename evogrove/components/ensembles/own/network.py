"""A multilayer perceptron for tables, in NumPy, that is quick on one core.

The hidden layers use SiLU. Each column is multiplied by a learnt gate, and a numeric column can
also enter as "ramps" between its quantiles, which is a piecewise linear embedding. Training is by
AdamW. The fitted weights are a running (Polyak) average, so any update is a good place to stop.

`X` has shape (rows, columns), and `targets` (rows, outputs): one output for a number, or one for
each class. A layer is a matrix of shape (inputs, units) and a bias of shape (units,).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

Layers = list[tuple[np.ndarray, np.ndarray]]
INPUT_LIMIT = 20.0  # inputs are clipped to plus or minus this
MAX_RAMPS = 256  # over all columns
GATE_RATE_FACTOR = 4.0  # the gates learn this many times as fast as the biases
AVERAGED_FRACTION = 0.15  # the running average spans about this last fraction of the updates


@dataclass(eq=False, repr=False)
class Network(BaseEstimator):
    """The network that `NetworkRegressor` and `NetworkClassifier` share."""

    updates: int = 1000
    width: int = 64
    depth: int = 3
    ramps: int = 0
    learning_rate: float = 0.01
    weight_decay: float = 0.01
    dropout: float = 0.0
    random_state: int | None = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        snapshot_at: Sequence[int] = (),
        should_stop: Callable[[int, Layers], bool] | None = None,
    ) -> Self:
        """Train the network from new random weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standardised numbers, with no missing values.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each row's loss.
        snapshot_at : sequence of int, default=()
            The numbers of updates after which the layers are kept in `snapshots_`.
        should_stop : callable, default=None
            It is called with the number of updates and the layers, every 40 updates and at each
            snapshot. Training ends when it returns true.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        rng = np.random.default_rng(self.random_state)
        targets = self._encode_targets(np.asarray(y))
        X = np.asarray(X, np.float32)
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight)
        weights = (weights / max(weights.mean(), 1e-12)).astype(np.float32)[:, None]
        self.n_features_in_ = X.shape[1]
        self.snapshots_: dict[int, Layers] = {}
        self._place_ramps(X)
        input_columns = np.r_[np.arange(X.shape[1]), self.ramp_columns_]
        widths = [len(input_columns), *[self.width] * self.depth, targets.shape[1]]
        trainer = _Trainer(widths, input_columns, self._initial_bias(targets, weights), rng)
        batch = min(len(X), int(np.clip(len(X) // 16, 64, 256)))
        # Dropout masks are drawn once, and each batch takes a random window of them.
        kept = rng.random((4 * batch, self.width)) >= self.dropout
        masks = (kept / (1 - self.dropout)).astype(np.float32) if self.dropout else None
        order = np.empty(0, int)
        for update in range(1, self.updates + 1):
            if len(order) < batch:
                order = rng.permutation(len(X))
            rows, order = order[:batch], order[batch:]
            outputs = trainer.forward(self._embed(X[rows]), masks, rng)
            trainer.backward((self._activate(outputs) - targets[rows]) * (weights[rows] / batch))
            trainer.step(update, self.learning_rate * min(1, update / 20), self.weight_decay)
            if update in snapshot_at or update % 40 == 0 or update == self.updates:
                self.layers_ = trainer.averaged_layers()
                if update in snapshot_at:
                    self.snapshots_[update] = self.layers_
                if should_stop and should_stop(update, self.layers_):
                    break
        return self

    def losses(self, X: ArrayLike, y: np.ndarray, layers: Layers | None = None) -> np.ndarray:
        """Compute each row's squared error or log loss, as early stopping does.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, scaled as in `fit`.
        y : ndarray of shape (n_samples,)
            The true numbers, or the true classes as positions in `classes_`.
        layers : list of (ndarray, ndarray), default=None
            Layers to use in place of `layers_`.

        Returns
        -------
        losses : ndarray of shape (n_samples,)
            The loss of each row.
        """
        return self._loss(self._outputs(X, layers), y)

    def _place_ramps(self, X: np.ndarray) -> None:
        """Put a ramp between each pair of neighbouring quantiles of each numeric column."""
        sample = np.sort(X[:: 1 + len(X) // 5000], axis=0)
        numeric = np.flatnonzero((np.diff(sample, axis=0) > 0).sum(axis=0) > 2)
        count = min(self.ramps, MAX_RAMPS // max(len(numeric), 1))
        ramps = []
        if count > 1:
            for column in numeric:
                quantiles = np.quantile(sample[:, column], np.linspace(0, 1, count + 1))
                edges = np.unique(quantiles.round(4))
                ramps += [(column, (a + b) / 2, 1 / (b - a)) for a, b in pairwise(edges)]
        table = np.array(ramps, np.float32).reshape(-1, 3)
        columns, self.ramp_middles_, self.ramp_slopes_ = table.T.copy()
        self.ramp_columns_ = columns.astype(int)

    def _embed(self, X: np.ndarray) -> np.ndarray:
        """Return the first layer's inputs: the clipped columns, then the ramps."""
        X = np.clip(X, -INPUT_LIMIT, INPUT_LIMIT)
        if not len(self.ramp_columns_):
            return X
        ramps = (X[:, self.ramp_columns_] - self.ramp_middles_) * self.ramp_slopes_
        return np.hstack([X, np.clip(ramps, -0.5, 0.5, out=ramps)])

    def _outputs(self, X: ArrayLike, layers: Layers | None = None) -> np.ndarray:
        *hidden, (output_matrix, output_bias) = layers or self.layers_
        values = self._embed(np.asarray(X, np.float32))
        for matrix, bias in hidden:
            values = values @ matrix + bias
            values *= _sigmoid(values)
        return np.asarray(values @ output_matrix + output_bias, float)

    def _encode_targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, None].astype(np.float32)

    def _initial_bias(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (weights * targets).mean(axis=0)

    def _loss(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (outputs[:, 0] - y) ** 2

    def _activate(self, outputs: np.ndarray) -> np.ndarray:
        """Apply the output activation. Its difference from the targets is the loss's gradient."""
        return outputs


class NetworkRegressor(RegressorMixin, Network):
    """A small neural network for a numeric target, which is quick on one core.

    It is a multilayer perceptron with SiLU units, a learnt gate for each column and an optional
    piecewise linear embedding, trained on the squared error by AdamW with weight averaging.
    Standardise the columns and the target first: inputs are clipped to the range from -20 to 20.

    Parameters
    ----------
    updates : int, default=1000
        The number of weight updates. Each uses a batch of up to 256 rows, so the time to fit hardly
        depends on the size of the table.
    width : int, default=64
        The number of units in each hidden layer.
    depth : int, default=3
        The number of hidden layers.
    ramps : int, default=0
        The number of pieces in the piecewise linear embedding of each column with more than three
        values. It is lowered to keep the total to 256, and below 2 there is no embedding.
    learning_rate : float, default=0.01
        Adam's step size, which is reached after a warm-up of 20 updates.
    weight_decay : float, default=0.01
        The decoupled weight decay, as in AdamW.
    dropout : float, default=0.0
        The probability that a hidden unit is dropped during training.
    random_state : int or None, default=None
        The seed for the initial weights, the batches and the dropout.

    Attributes
    ----------
    layers_ : list of (ndarray, ndarray)
        Each layer's weight matrix and bias. The gates are folded into the first matrix.
    snapshots_ : dict of int to list
        The layers as they were after each number of updates in `fit`'s `snapshot_at`.
    ramp_columns_ : ndarray of shape (n_ramps,)
        The column that each ramp of the embedding reads.
    ramp_middles_ : ndarray of shape (n_ramps,)
        The value at which each ramp is 0.
    ramp_slopes_ : ndarray of shape (n_ramps,)
        Each ramp's slope, with which it rises from -0.5 to 0.5 between two quantiles.
    n_features_in_ : int
        The number of columns seen in `fit`.

    See Also
    --------
    NetworkClassifier : The same model for classes.
    KernelRegressor : A Gaussian process.

    Examples
    --------
    >>> import numpy as np
    >>> from evogrove import NetworkRegressor
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> y = X[:, 0] * X[:, 1]
    >>> model = NetworkRegressor(updates=200, random_state=0).fit(X[:200], y[:200])
    >>> model.score(X[200:], y[200:]) > 0.9
    True
    """

    def predict(self, X: ArrayLike, layers: Layers | None = None) -> np.ndarray:
        """Predict a number for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, scaled as in `fit`.
        layers : list of (ndarray, ndarray), default=None
            Layers to use in place of `layers_`, such as one of the `snapshots_`.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predictions.
        """
        return self._outputs(X, layers)[:, 0]


class NetworkClassifier(ClassifierMixin, Network):
    """A small neural network for classes, which is quick on one core.

    It is a multilayer perceptron with SiLU units, a learnt gate for each column and an optional
    piecewise linear embedding, trained on the log loss by AdamW with weight averaging.
    Standardise the columns first: values are clipped to the range from -20 to 20.

    Parameters
    ----------
    updates : int, default=1000
        The number of weight updates. Each uses a batch of up to 256 rows, so the time to fit hardly
        depends on the size of the table.
    width : int, default=64
        The number of units in each hidden layer.
    depth : int, default=3
        The number of hidden layers.
    ramps : int, default=0
        The number of pieces in the piecewise linear embedding of each column with more than three
        values. It is lowered to keep the total to 256, and below 2 there is no embedding.
    learning_rate : float, default=0.01
        Adam's step size, which is reached after a warm-up of 20 updates.
    weight_decay : float, default=0.01
        The decoupled weight decay, as in AdamW.
    dropout : float, default=0.0
        The probability that a hidden unit is dropped during training.
    random_state : int or None, default=None
        The seed for the initial weights, the batches and the dropout.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    layers_ : list of (ndarray, ndarray)
        Each layer's weight matrix and bias. The gates are folded into the first matrix.
    snapshots_ : dict of int to list
        The layers as they were after each number of updates in `fit`'s `snapshot_at`.
    ramp_columns_ : ndarray of shape (n_ramps,)
        The column that each ramp of the embedding reads.
    ramp_middles_ : ndarray of shape (n_ramps,)
        The value at which each ramp is 0.
    ramp_slopes_ : ndarray of shape (n_ramps,)
        Each ramp's slope, with which it rises from -0.5 to 0.5 between two quantiles.
    n_features_in_ : int
        The number of columns seen in `fit`.

    See Also
    --------
    NetworkRegressor : The same model for numbers.
    KernelClassifier : A Gaussian process.

    Examples
    --------
    >>> import numpy as np
    >>> from evogrove import NetworkClassifier
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    >>> model = NetworkClassifier(updates=200, random_state=0).fit(X, y)
    >>> model.predict([[1.0, 1.0], [1.0, -1.0]]).tolist()
    ['same', 'opposite']
    """

    def predict_proba(self, X: ArrayLike, layers: Layers | None = None) -> np.ndarray:
        """Predict each class's probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, scaled as in `fit`.
        layers : list of (ndarray, ndarray), default=None
            Layers to use in place of `layers_`, such as one of the `snapshots_`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return softmax(self._outputs(X, layers), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, scaled as in `fit`.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        return self.classes_[self._outputs(X).argmax(axis=1)]

    def _loss(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -log_softmax(outputs, axis=1)[np.arange(len(y)), y]

    def _encode_targets(self, y: np.ndarray) -> np.ndarray:
        self.classes_ = np.unique(y)
        return np.asarray(y[:, None] == self.classes_, np.float32)

    def _initial_bias(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(super()._initial_bias(targets, weights) + 1e-4)

    def _activate(self, outputs: np.ndarray) -> np.ndarray:
        # A softmax whose floor keeps subnormal numbers, which are very slow, out of the gradients.
        odds = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), -30))
        return odds / odds.sum(axis=1, keepdims=True)


class _Trainer:
    """The parameters during training, with backpropagation and AdamW.

    The matrices, biases and gates are views of one flat array, so that an update takes only a few
    operations. `input_columns` gives, for each input of the first layer, the column whose gate it
    passes through.
    """

    def __init__(
        self,
        widths: list[int],
        input_columns: np.ndarray,
        output_bias: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._input_columns = input_columns
        self._n_layers = len(widths) - 1
        bias_shapes = [(width,) for width in widths[1:]]
        self._shapes = [*pairwise(widths), *bias_shapes, (input_columns.max() + 1,)]
        size = sum(int(np.prod(shape)) for shape in self._shapes)
        self._parameters, self._gradient, self._average = np.zeros((3, size), np.float32)
        self._momentum, self._second_moment = np.zeros((2, size), np.float32)
        self._rate_factors = np.ones(size, np.float32)
        self._matrices, self._biases, self._gates = self._views(self._parameters)
        self._gradient_views = self._views(self._gradient)
        self._decayed = self._parameters[: sum(matrix.size for matrix in self._matrices)]

        matrix_factors, _, gate_factors = self._views(self._rate_factors)
        for matrix, factors in zip(self._matrices, matrix_factors, strict=True):
            matrix[:] = rng.normal(size=matrix.shape) / len(matrix) ** 0.5
            factors[:] = min(1, 8 / len(matrix) ** 0.5)  # a layer with many inputs learns slower
        self._matrices[-1] *= 0.3
        self._biases[-1][:] = output_bias
        self._gates[:] = 1
        gate_factors[:] = GATE_RATE_FACTOR

    def forward(
        self, X: np.ndarray, masks: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a batch's outputs, and keep the inputs and derivatives that `backward` needs."""
        self._inputs = [X]
        self._derivatives = []
        sums = X @ (self._matrices[0] * self._gates[self._input_columns, None]) + self._biases[0]
        for matrix, bias in zip(self._matrices[1:], self._biases[1:], strict=True):
            sigmoid = _sigmoid(sums)
            values = sums * sigmoid
            derivative = sigmoid + values * (1 - sigmoid)
            if masks is not None:
                mask = masks[rng.integers(len(masks) - len(X)) :][: len(X)]
                values *= mask
                derivative *= mask
            self._inputs.append(values)
            self._derivatives.append(derivative)
            sums = values @ matrix + bias
        return sums

    def backward(self, error: np.ndarray) -> None:
        """Compute the parameters' gradient from `error`, the gradient at the outputs."""
        matrices, biases, gates = self._gradient_views
        for layer in reversed(range(self._n_layers)):
            np.matmul(self._inputs[layer].T, error, out=matrices[layer])
            error.sum(axis=0, out=biases[layer])
            if layer:
                error = (error @ self._matrices[layer].T) * self._derivatives[layer - 1]
        by_input = np.einsum("ij,ij->i", matrices[0], self._matrices[0])
        gates[:] = np.bincount(self._input_columns, by_input)
        matrices[0] *= self._gates[self._input_columns, None]

    def step(self, update: int, rate: float, decay: float) -> None:
        """Take one step of AdamW, and update the running average of the parameters."""
        gradient = self._gradient
        self._momentum += 0.1 * (gradient + 1e-15 - self._momentum)
        self._second_moment += max(0.02, 1 / update) * (gradient**2 + 1e-14 - self._second_moment)
        self._decayed *= 1 - rate * decay
        rates = rate * self._rate_factors
        self._parameters -= rates * self._momentum / np.sqrt(self._second_moment)
        newest_weight = min(1, 1 / (AVERAGED_FRACTION * update))
        self._average += newest_weight * (self._parameters - self._average)

    def averaged_layers(self) -> Layers:
        """Return a copy of the running average, with the gates folded into the first matrix."""
        matrices, biases, gates = self._views(self._average.copy())
        matrices[0] *= gates[self._input_columns, None]
        return list(zip(matrices, biases, strict=True))

    def _views(self, flat: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
        """Split a flat array into views of the matrices, the biases and the gates."""
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        pieces = np.split(flat, ends[:-1])
        views = [piece.reshape(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return views[: self._n_layers], views[self._n_layers : -1], views[-1]


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)
