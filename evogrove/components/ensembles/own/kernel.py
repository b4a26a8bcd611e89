"""Gaussian process regression with a Matérn kernel and automatic relevance determination.

Each column gets its own scale. The scales and the noise are chosen by gradient ascent on the
marginal likelihood of small batches. The process is then solved by a Nyström approximation. Its
centres are made up, so that a fitted model holds no training row.

`X` has shape (rows, columns), and `targets` (rows, outputs): one output for a number, or one for
each class.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

INPUT_LIMIT = 20.0  # inputs are clipped to plus or minus this
ASCENT_STEPS, ASCENT_BATCH_ROWS = 40, 200
CHUNK_ROWS = 1000  # the kernel matrix is computed for this many rows at a time
GROUP_ROWS, CENTRES_PER_GROUP = 5, 4  # the fewest rows in a group, and the most centres for it


@dataclass(eq=False, repr=False)
class Kernel(BaseEstimator):
    """The Gaussian process that `KernelRegressor` and `KernelClassifier` share."""

    smooth: bool = True
    centres: int = 1000
    random_state: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the columns' scales and the noise, then solve for the coefficients.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standardised numbers, with no missing values.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each row, which divides its noise. Rows of weight 0 are ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        rng = np.random.default_rng(self.random_state)
        X = np.clip(np.asarray(X, float), -INPUT_LIMIT, INPUT_LIMIT)
        targets = self._encode_targets(np.asarray(y))
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        used = weights > 0
        X, targets, weights = X[used], targets[used], weights[used]
        self.n_features_in_ = X.shape[1]
        self.mean_ = np.average(targets, axis=0, weights=weights)
        targets = targets - self.mean_
        self.scales_, noise = self._maximise_likelihood(X, targets, rng)
        self.points_ = _made_up_centres(X, self.scales_, self.centres, rng)
        self.made_up_ = True
        system, right_side = self._nystroem_system(X, targets, weights, noise)
        self.coef_ = linalg.cho_solve(linalg.cho_factor(system, check_finite=False), right_side)
        return self

    def _nystroem_system(
        self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray, noise: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return both sides of the normal equations for the centres' coefficients."""
        jitter = 1e-4 * np.eye(len(self.points_))
        system = noise * (self._matern(self.points_, self.points_)[0] + jitter)
        right_side = np.zeros((len(self.points_), targets.shape[1]))
        root_weights = np.sqrt(weights)[:, None]
        for rows in _chunks(len(X)):
            block = self._kernel_matrix(X[rows]) * root_weights[rows]
            system += block.T @ block
            right_side += block.T @ (root_weights[rows] * targets[rows])
        return system, right_side

    def _kernel_matrix(self, X: np.ndarray) -> np.ndarray:
        """Return the kernel between the rows and `points_`, of shape (rows, points)."""
        return self._matern(np.clip(X, -INPUT_LIMIT, INPUT_LIMIT) * self.scales_, self.points_)[0]

    def _posterior_mean(self, X: ArrayLike) -> np.ndarray:
        X = np.asarray(X, float)
        blocks = [self._kernel_matrix(X[rows]) @ self.coef_ for rows in _chunks(len(X))]
        return np.concatenate(blocks) + self.mean_

    def _matern(self, A: np.ndarray, B: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the kernel between two sets of scaled rows, their distances d, and exp(-d)."""
        distances = A @ (-2 * B.T)
        distances += (A**2).sum(axis=1)[:, None] + 1e-9
        distances += (B**2).sum(axis=1)
        np.sqrt(np.abs(distances, out=distances), out=distances)
        decay = np.exp(-np.minimum(distances, 60))
        kernel = (distances + 1) * decay if self.smooth else decay
        return kernel, distances, decay

    def _maximise_likelihood(
        self, X: np.ndarray, targets: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Return the columns' scales and the noise, found by Adam on their logarithms.

        Batches alternate between one row's nearest neighbours, which show the fine detail, and
        random rows.
        """
        pool = rng.permutation(len(X))[: 20 * ASCENT_BATCH_ROWS]
        initial_log_scale = np.log(0.5 / np.sqrt(X[pool].var(axis=0).sum() + 1e-12))
        logs = np.r_[np.full(X.shape[1], initial_log_scale), -2.5]  # the last is the noise's
        momentum, second_moment = np.zeros_like(logs), np.zeros_like(logs)
        for step in range(1, ASCENT_STEPS + 1):
            scaled = X[pool] * np.exp(logs[:-1])
            distances = ((scaled - rng.choice(scaled)) ** 2).sum(axis=1)
            rows = np.argsort(distances if step % 2 else rng.random(len(pool)))[:ASCENT_BATCH_ROWS]
            gradient = self._gradient(scaled[rows], targets[pool[rows]], np.exp(logs[-1]))
            # A prior draws the scales towards each other. It counts for less on more rows.
            deviations = logs[:-1] - logs[:-1].mean()
            gradient[:-1] -= 0.3 * deviations * ASCENT_BATCH_ROWS / max(len(X), ASCENT_BATCH_ROWS)
            momentum += 0.3 * (gradient - momentum)
            second_moment += max(0.1, 1 / step) * (gradient**2 - second_moment)
            learning_rate = 0.3 * (1.1 - step / ASCENT_STEPS)
            logs += learning_rate * momentum / np.sqrt(second_moment + 1e-12)
        return np.exp(logs[:-1]), float(max(np.exp(logs[-1]), 1e-6))

    def _gradient(self, X: np.ndarray, targets: np.ndarray, noise: float) -> np.ndarray:
        """Return the log likelihood's gradient with respect to the log scales and log noise."""
        kernel, distances, decay = self._matern(X, X)
        inverse = linalg.inv(kernel + max(noise, 1e-6) * np.eye(len(X)), check_finite=False)
        alpha = inverse @ targets
        # Twice the gradient with respect to the kernel matrix, at the best signal variance.
        by_kernel = len(X) * alpha @ alpha.T / max(float((targets * alpha).sum()), 1e-12) - inverse
        slopes = by_kernel * (decay if self.smooth else decay / distances * (distances > 1e-4))
        by_scale = ((slopes @ X) * X).sum(axis=0) - slopes.sum(axis=1) @ X**2
        return np.r_[by_scale, noise * np.trace(by_kernel) / 2]

    def _encode_targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, None].astype(float)


class KernelRegressor(RegressorMixin, Kernel):
    """A Gaussian process regressor that learns how much each column matters.

    It has a Matérn kernel with a scale for each column, and a Nyström approximation with made-up
    centres. Standardise the columns first: values are clipped to the range from -20 to 20.

    Parameters
    ----------
    smooth : bool, default=True
        If true, the kernel is Matérn 3/2. Otherwise it is Matérn 1/2, the exponential kernel.
    centres : int, default=1000
        The most centres of the Nyström approximation. Each is drawn at random around a group of at
        least five similar rows, and a group gets at most four.
    random_state : int or None, default=None
        The seed for the batches and the centres.

    Attributes
    ----------
    scales_ : ndarray of shape (n_features,)
        Each column's inverse length scale. A column with a larger one matters more.
    points_ : ndarray of shape (n_points, n_features)
        The centres, multiplied by `scales_`.
    made_up_ : bool
        Always true. The points of a stored estimator without this attribute are training rows.
    coef_ : ndarray of shape (n_points, 1)
        The coefficient of each point.
    mean_ : ndarray of shape (1,)
        The target's weighted mean, which is the prediction far from all points.
    n_features_in_ : int
        The number of columns seen in `fit`.

    See Also
    --------
    KernelClassifier : The same model for classes.
    NetworkRegressor : A small neural network.

    Examples
    --------
    >>> import numpy as np
    >>> from evogrove import KernelRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> model = KernelRegressor(random_state=0).fit(X, np.sin(2 * X[:, 1]))
    >>> int(model.scales_.argmax())
    1
    >>> model.predict([[0.0, 0.8, 0.0]]).round(1)
    array([1.])
    """

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict a number for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, scaled as in `fit`.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The posterior mean.
        """
        return self._posterior_mean(X)[:, 0]


class KernelClassifier(ClassifierMixin, Kernel):
    """A classifier by Gaussian process regression on one-hot classes.

    It has a Matérn kernel with a learnt scale for each column, and a Nyström approximation with
    made-up centres. Standardise the columns first: values are clipped to the range from -20 to 20.
    Its probabilities are not calibrated; a search calibrates them.

    Parameters
    ----------
    smooth : bool, default=True
        If true, the kernel is Matérn 3/2. Otherwise it is Matérn 1/2, the exponential kernel.
    centres : int, default=1000
        The most centres of the Nyström approximation. Each is drawn at random around a group of at
        least five similar rows, and a group gets at most four.
    random_state : int or None, default=None
        The seed for the batches and the centres.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    scales_ : ndarray of shape (n_features,)
        Each column's inverse length scale. A column with a larger one matters more.
    points_ : ndarray of shape (n_points, n_features)
        The centres, multiplied by `scales_`.
    made_up_ : bool
        Always true. The points of a stored estimator without this attribute are training rows.
    coef_ : ndarray of shape (n_points, n_classes)
        The coefficient of each point for each class.
    mean_ : ndarray of shape (n_classes,)
        The weighted frequency of each class.
    n_features_in_ : int
        The number of columns seen in `fit`.

    See Also
    --------
    KernelRegressor : The same model for numbers.
    NetworkClassifier : A small neural network.

    Examples
    --------
    >>> import numpy as np
    >>> from evogrove import KernelClassifier
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> y = np.where(abs(X[:, 0]) < 0.7, "inner", "outer")
    >>> model = KernelClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0.0, 0.0, 0.0], [1.5, 0.0, 0.0]]).tolist()
    ['inner', 'outer']
    """

    sharpness = 6.0  # the inverse temperature of the softmax

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Predict each class's probability, as a softmax of the posterior means.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, scaled as in `fit`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Uncalibrated probabilities, in the order of `classes_`.
        """
        return softmax(self.sharpness * self._posterior_mean(X), axis=1)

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
        return self.classes_[self._posterior_mean(X).argmax(axis=1)]

    def _encode_targets(self, y: np.ndarray) -> np.ndarray:
        self.classes_ = np.unique(y)
        return np.asarray(y[:, None] == self.classes_, float)


def _made_up_centres(
    X: np.ndarray, scales: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw scaled centres around groups of similar rows, so that no row can be read off them.

    In each group and column, the lowest and the highest value are replaced by the next ones. So an
    outlier, or a category that only one of the rows has, leaves no trace even without the noise.
    """
    if len(X) < GROUP_ROWS:
        return rng.normal(size=(min(most, CENTRES_PER_GROUP), X.shape[1])) * scales
    groups = _similar_groups(X * scales, min(most, len(X) // GROUP_ROWS))
    groups = [np.clip(group, *np.sort(group, axis=0)[[1, -2]]) for group in groups]
    means = np.array([group.mean(axis=0) for group in groups])
    # The second term keeps a group of equal rows from giving that row.
    spreads = np.hypot([group.std(axis=0) for group in groups], 0.1 * np.vstack(groups).std(axis=0))
    chosen = np.resize(rng.permutation(len(groups)), min(most, CENTRES_PER_GROUP * len(groups)))
    return rng.normal(means[chosen], 0.6 * spreads[chosen] + 1e-3 * scales)


def _similar_groups(X: np.ndarray, count: int) -> list[np.ndarray]:
    """Split the rows into `count` groups of equal size, by cuts across their principal axis."""
    if count == 1:
        return [X]
    centred = X - X.mean(axis=0)
    axis = centred[(centred**2).sum(axis=1).argmax()]
    for _ in range(3):  # power iteration
        axis = centred.T @ (centred @ axis)
        axis /= np.linalg.norm(axis) + 1e-30
    half = count // 2
    low, high = np.split(np.argsort(centred @ axis, kind="stable"), [len(X) * half // count])
    return _similar_groups(X[low], half) + _similar_groups(X[high], count - half)


def _chunks(rows: int) -> list[slice]:
    return [slice(start, start + CHUNK_ROWS) for start in range(0, max(rows, 1), CHUNK_ROWS)]
