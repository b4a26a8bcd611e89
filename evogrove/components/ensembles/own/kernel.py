"""A Gaussian process that learns how far each column matters."""

from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

STEPS, STEP_ROWS, CHUNK_ROWS = 40, 200, 1000


class Kernel(BaseEstimator):
    """Matérn's kernel, with the columns' scales and the noise of highest likelihood in small
    batches. It answers from at most `centres` of the training rows. `smooth` is 3/2, and else 1/2.
    """

    def __init__(
        self, smooth: bool = True, centres: int = 1000, random_state: int | None = None
    ) -> None:
        self.smooth, self.centres, self.random_state = smooth, centres, random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        rng, X = np.random.default_rng(self.random_state), np.clip(np.asarray(X, float), -20, 20)
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        X, truth, weights = (
            X[weights > 0],
            self._truth(np.asarray(y))[weights > 0],
            weights[weights > 0],
        )
        self.n_features_in_, self.mean_ = X.shape[1], np.average(truth, axis=0, weights=weights)
        truth = truth - self.mean_
        self.scales_, noise = self._likeliest_scales(X, truth, rng)
        if len(X) <= 1.5 * self.centres:
            self.points_ = X * self.scales_
            system = self.similarity(X) + np.diag(noise / weights)
        else:
            self.points_ = X[rng.choice(len(X), self.centres, replace=False)] * self.scales_
            system = noise * (
                self._matern(self.points_, self.points_)[0] + 1e-4 * np.eye(self.centres)
            )
            roots, sums = np.sqrt(weights)[:, None], np.zeros((self.centres, truth.shape[1]))
            for rows in _chunks(len(X)):
                part = self.similarity(X[rows]) * roots[rows]
                system += part.T @ part
                sums += part.T @ (roots[rows] * truth[rows])
            truth = sums
        self.coef_ = linalg.cho_solve(linalg.cho_factor(system, check_finite=False), truth)
        return self

    def similarity(self, X: np.ndarray) -> np.ndarray:
        return self._matern(np.clip(X, -20, 20) * self.scales_, self.points_)[0]

    def outputs(self, X: np.ndarray) -> np.ndarray:
        parts = [self.similarity(X[rows]) @ self.coef_ for rows in _chunks(len(X))]
        return np.asarray(np.concatenate(parts) + self.mean_)

    def _matern(self, A: np.ndarray, B: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Also the distances, and their decay."""
        distances = A @ (-2 * B.T)
        distances += (A**2).sum(axis=1)[:, None] + 1e-9
        distances += (B**2).sum(axis=1)
        np.sqrt(np.abs(distances, out=distances), out=distances)
        decay = np.exp(-np.minimum(distances, 60))
        return (distances + 1) * decay if self.smooth else decay, distances, decay

    def _likeliest_scales(
        self, X: np.ndarray, truth: np.ndarray, rng: Any
    ) -> tuple[np.ndarray, float]:
        """By Adam. Every other batch is one row's neighbours, which show the fine detail."""
        pool = rng.permutation(len(X))[: 20 * STEP_ROWS]
        first = np.log(0.5 / np.sqrt(X[pool].var(axis=0).sum() + 1e-12))
        logs = np.r_[np.full(X.shape[1], first), -2.5]
        speed, square = np.zeros_like(logs), np.zeros_like(logs)
        for step in range(1, STEPS + 1):
            scaled = X[pool] * np.exp(logs[:-1])
            apart = ((scaled - rng.choice(scaled)) ** 2).sum(axis=1)
            rows = np.argsort(apart if step % 2 else rng.random(len(pool)))[:STEP_ROWS]
            gradient = self._gradient(scaled[rows], truth[pool[rows]], np.exp(logs[-1]))
            gradient[:-1] -= (
                0.3 * (logs[:-1] - logs[:-1].mean()) * STEP_ROWS / max(len(X), STEP_ROWS)
            )
            speed += 0.3 * (gradient - speed)
            square += max(0.1, 1 / step) * (gradient**2 - square)
            logs += 0.3 * (1.1 - step / STEPS) * speed / np.sqrt(square + 1e-12)
        return np.exp(logs[:-1]), float(max(np.exp(logs[-1]), 1e-6))

    def _gradient(self, X: np.ndarray, truth: np.ndarray, noise: float) -> np.ndarray:
        """Of the log likelihood, by the logarithms of the scales and of the noise."""
        similar, distances, decay = self._matern(X, X)
        inverse = linalg.inv(similar + max(noise, 1e-6) * np.eye(len(X)), check_finite=False)
        solved = inverse @ truth
        pull = len(X) * solved @ solved.T / max(float((truth * solved).sum()), 1e-12) - inverse
        slopes = pull * (decay if self.smooth else decay / distances * (distances > 1e-4))
        by_scale = ((slopes @ X) * X).sum(axis=0) - slopes.sum(axis=1) @ X**2
        return np.r_[by_scale, noise * np.trace(pull) / 2]

    def _truth(self, y: np.ndarray) -> np.ndarray:
        return y[:, None].astype(float)


class KernelRegressor(RegressorMixin, Kernel):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.outputs(X)[:, 0]


class KernelClassifier(ClassifierMixin, Kernel):
    """It regresses on one-hot classes, so its probabilities need calibrating."""

    sharpness = 6.0

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(softmax(self.sharpness * self.outputs(X), axis=1))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(self.classes_[self.outputs(X).argmax(axis=1)])

    def _truth(self, y: np.ndarray) -> np.ndarray:
        self.classes_ = np.unique(y)
        return np.asarray(y[:, None] == self.classes_, float)


def _chunks(rows: int) -> list[slice]:
    return [slice(start, start + CHUNK_ROWS) for start in range(0, max(rows, 1), CHUNK_ROWS)]
