"""Fitted estimators as plain arrays, which predict without their library's checks.

A predictor maps preprocessed float32 rows of shape (rows, columns) to outputs of shape (rows, k).
A regressor's single output is its number. A classifier's outputs are logits, and a single one is
the log-odds of the second class. Each `Learner.compile` makes one of these, or `Trees`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from evogrove.components.runtime.outputs import shares_of_margins

INPUT_LIMIT = 20.0
"""Our network and our kernel clip their inputs to plus or minus this."""
_BLOCK_CELLS = 50_000
"""Large intermediate matrices are computed in blocks of this size, which stay in the cache."""
_FEW_ROWS = 100


class Predictor(ABC):
    @abstractmethod
    def outputs(self, X: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Affine(Predictor):
    """A linear model, or with zero weights a constant one. A `transform` is applied to its sums."""

    weights: np.ndarray
    bias: np.ndarray
    transform: Literal["exp", "log_sigmoid"] | None = None

    def outputs(self, X: np.ndarray) -> np.ndarray:
        sums = X @ self.weights + self.bias
        if self.transform is None:
            return sums
        return np.exp(sums) if self.transform == "exp" else -np.logaddexp(0, -sums)


@dataclass(frozen=True, eq=False)
class DiagonalGaussians(Predictor):
    """Gaussian naive Bayes, as a polynomial in each column's distance from its `centre`."""

    centre: np.ndarray
    squares: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def outputs(self, X: np.ndarray) -> np.ndarray:
        centred = X - self.centre
        return centred**2 @ self.squares + centred @ self.weights + self.bias


@dataclass(frozen=True, eq=False)
class Gaussians(Predictor):
    """Quadratic discriminant analysis. `whitening` has a block of columns for each class."""

    whitening: np.ndarray
    offsets: np.ndarray
    bias: np.ndarray

    def outputs(self, X: np.ndarray) -> np.ndarray:
        def log_densities(rows: np.ndarray) -> np.ndarray:
            whitened = (rows @ self.whitening + self.offsets).reshape(len(rows), len(self.bias), -1)
            return self.bias - 0.5 * np.einsum("rkc,rkc->rk", whitened, whitened)

        return _in_blocks(log_densities, X, len(self.offsets))


@dataclass(frozen=True, eq=False)
class Network(Predictor):
    """Our network. Several of one shape run together as a `NetworkBatch`.

    Input i reads the column `columns[i]`, less `centres[i]`, times `slopes[i]`, and is clipped to
    plus or minus `limits[i]`. That describes both a plain column and a ramp.
    """

    columns: np.ndarray
    centres: np.ndarray
    slopes: np.ndarray
    limits: np.ndarray
    matrices: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    def outputs(self, X: np.ndarray) -> np.ndarray:
        return NetworkBatch([self], [np.arange(X.shape[1])]).outputs(X.T)[0].T


class NetworkBatch:
    """Networks of one shape, as one batched product. Each reads its own `columns` of the inputs."""

    def __init__(self, networks: Sequence[Network], columns: Sequence[np.ndarray]) -> None:
        inputs = max(len(network.columns) for network in networks)

        def padded(arrays: Iterable[np.ndarray]) -> np.ndarray:
            """Stack arrays whose first axis is the inputs. An added input has no weight."""
            return np.stack([np.pad(a, [(0, inputs - len(a)), (0, 0)]) for a in arrays])

        def per_input(field: str) -> np.ndarray:
            return padded(getattr(network, field)[:, None] for network in networks)

        read = (own[net.columns, None] for net, own in zip(networks, columns, strict=True))
        self._columns, self._centres = padded(read)[..., 0], per_input("centres")
        # Both clips become one, ahead of the slopes, which then join the first matrix.
        slopes = per_input("slopes")
        reach = per_input("limits") / np.maximum(slopes, np.float32(1e-30))
        self._low = np.clip(-INPUT_LIMIT - self._centres, -reach, reach)
        self._high = np.clip(INPUT_LIMIT - self._centres, -reach, reach)
        first, *later = zip(*(network.matrices for network in networks), strict=True)
        matrices = [padded(first) * slopes, *map(np.stack, later)]
        biases = map(np.stack, zip(*(network.biases for network in networks), strict=True))
        *hidden, self._last = [
            (np.ascontiguousarray(matrix.swapaxes(1, 2)), bias[..., None])
            for matrix, bias in zip(matrices, biases, strict=True)
        ]
        self._halved = [(matrix / 2, bias / 2) for matrix, bias in hidden]

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """Map inputs of shape (columns, rows) to outputs of shape (networks, k, rows)."""
        size = max(32, _BLOCK_CELLS // self._columns.size)
        if inputs.shape[1] > size:
            blocks = np.split(inputs, range(size, inputs.shape[1], size), axis=1)
            return np.concatenate(list(map(self.outputs, blocks)), axis=2)
        values = inputs[self._columns]
        values -= self._centres
        np.minimum(np.maximum(values, self._low, out=values), self._high, out=values)
        for matrix, bias in self._halved:
            halves = matrix @ values
            halves += bias
            values = np.tanh(halves)  # SiLU(2h) is h * (1 + tanh(h))
            values *= halves
            values += halves
        matrix, bias = self._last
        return matrix @ values + bias


@dataclass(frozen=True, eq=False)
class _KernelMachine(Predictor):
    """A weighted sum of a kernel between a row and each of the stored `points`."""

    points: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @cached_property
    def _distance_matrix(self) -> np.ndarray:
        """Maps a row, followed by its squared norm and a 1, to its squared distances."""
        norms = (self.points**2).sum(axis=1)
        return np.vstack([-2 * self.points.T, np.ones_like(norms), norms])

    def _squared_distances(self, rows: np.ndarray) -> np.ndarray:
        extended = np.empty((len(rows), rows.shape[1] + 2))
        extended[:, :-2] = rows
        extended[:, -2] = np.add.reduce(np.square(extended[:, :-2]), axis=1)
        extended[:, -1] = 1
        return extended @ self._distance_matrix

    @abstractmethod
    def _kernel(self, rows: np.ndarray) -> np.ndarray: ...

    def outputs(self, X: np.ndarray) -> np.ndarray:
        sums = _in_blocks(lambda rows: self._kernel(rows) @ self.weights, X, len(self.points))
        return sums + self.bias


@dataclass(frozen=True, eq=False)
class Matern(_KernelMachine):
    """Our Gaussian process. The `points` are already multiplied by the columns' `scales`.

    They are `made_up`, except in models of format 3 or lower, where they are training rows.
    """

    scales: np.ndarray
    smooth: bool
    made_up: bool = False

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        scaled = np.minimum(np.maximum(rows, -INPUT_LIMIT), INPUT_LIMIT) * self.scales
        distances = self._squared_distances(scaled)
        distances += 1e-9
        np.sqrt(np.abs(distances, out=distances), out=distances)
        growth = np.exp(distances)  # far away it overflows to infinity, and the kernel is 0
        if not self.smooth:
            return np.reciprocal(growth, out=growth)
        distances += 1
        return np.divide(distances, growth, out=growth)


@dataclass(frozen=True, eq=False)
class SupportVectors(_KernelMachine):
    """A support vector machine. Its kernel is polynomial, or radial if the `degree` is None.

    With more than two classes it has an output for each pair, whose `pairs` row has 1 for the first
    class and -1 for the second. Otherwise `pairs` is None.
    """

    gamma: float
    degree: int | None
    coef0: float
    pairs: np.ndarray | None

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        if self.degree is None:
            return np.exp(np.maximum(-self.gamma * self._squared_distances(rows), -60))
        return (self.gamma * (rows @ self.points.T) + self.coef0) ** self.degree

    def outputs(self, X: np.ndarray) -> np.ndarray:
        margins = super().outputs(X)
        if self.pairs is None:
            return margins
        # scikit-learn's one-vs-rest score: the pairs won, plus the margins squeezed under a third.
        wins = (margins >= 0) @ self.pairs + (self.pairs < 0).sum(axis=0)
        totals = margins @ self.pairs
        return wins + totals / (3 * (np.abs(totals) + 1))


@dataclass(frozen=True, eq=False)
class Library(Predictor):
    """An estimator that is left to its own library. It has no classes if it is a regressor.

    `categories` are the columns that it takes as integers, as CatBoost does.
    """

    estimator: Any
    n_classes: int
    categories: tuple[int, ...] = ()

    def outputs(self, X: np.ndarray) -> np.ndarray:
        if self.categories and len(X) < _FEW_ROWS:  # a frame and threads would cost the most
            rows = X.astype(object)
            codes = X[:, self.categories]
            rows[:, self.categories] = np.where(np.isnan(codes), -2, codes).astype(int)
            predict = self.estimator.predict_proba if self.n_classes else self.estimator.predict
            scores = predict(rows, thread_count=1)
        else:
            rows = with_whole_codes(X, self.categories)
            scores = estimator_outputs(self.estimator, rows, self.n_classes)
        scores = np.reshape(scores, (len(X), -1))
        return np.log(np.maximum(scores, 0), dtype=float) if self.n_classes else scores


def estimator_outputs(estimator: Any, rows: object, n_classes: int) -> np.ndarray:
    """Return numbers, probabilities, a softmax of decision values, or else one-hot labels."""
    if not n_classes:
        return estimator.predict(rows)
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(rows)
    if not hasattr(estimator, "decision_function"):
        return np.eye(n_classes)[estimator.predict(rows)]
    return shares_of_margins(estimator.decision_function(rows).astype(float))


def with_whole_codes(
    X: np.ndarray, categories: tuple[int, ...] | None
) -> np.ndarray | pd.DataFrame:
    """Turn the columns at `categories` into integers, since CatBoost refuses float categories."""
    if not categories:
        return X
    codes = {n: np.nan_to_num(X[:, n], nan=-2).astype(int) for n in categories}
    return pd.DataFrame({n: codes.get(n, X[:, n]) for n in range(X.shape[1])})


def replace_params(model: Any, params: dict[str, Any]) -> None:
    """Set what a fitted CatBoost model's `get_params` returns. Its `set_params` refuses that."""
    model._init_params = params


def _in_blocks(
    compute: Callable[[np.ndarray], np.ndarray], X: np.ndarray, width: int
) -> np.ndarray:
    size = max(32, _BLOCK_CELLS // max(width, 1))
    if len(X) <= size:
        return compute(X)
    return np.vstack([compute(X[start : start + size]) for start in range(0, len(X), size)])
