"""Fits encoders on the training rows: target encoding for categories, and TF-IDF for texts.

A column with many categories gets a target encoding with empirical Bayes shrinkage, and a count.
A text becomes TF-IDF over its hashed words, pairs of words and triples of letters. From that come
a few topics by truncated SVD, and the text's contribution to a ridge regression on all columns.
An embedding is one more text, with its principal components in place of the TF-IDF.

Both are cross-fitted: a training row's features come from the other inner folds, so its own label
is not in them. Of rows in time, they come from earlier rows alone.

`fold_weights` has shape (rows, inner folds + 1), and holds the row weights for each inner
fit and then for the fit on all rows. `targets` has shape (rows, outputs).

An exported script carries a copy of this module.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import randomized_svd

from evogrove.components.runtime.learnt import (
    MANY_CATEGORIES,
    TOPICS,
    Embeddings,
    LearntTables,
    TextLayout,
    Tokens,
    hashed_tokens,
    with_total,
)
from evogrove.components.tables.parsing.cells import MIN_ROWS_TO_NAME

INNER_FOLDS = 5
FORWARD_FOLDS = 12
Timeline = tuple[np.ndarray, float]  # each row's time, and how long after it its label is known
MAX_CLASSES = 8  # only the commonest classes are encoded
MAX_VOCABULARY = 20_000
MAX_TEXT_ROWS = 30_000  # the vocabulary and the ridge regression are fitted on a sample
MAX_COMPONENTS = 128  # of an embedding
RIDGE_PENALTIES = (0.3, 3.0)  # with a single output, each gives a feature


@dataclass(eq=False, repr=False)
class LearntFeatures(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that fits `LearntTables`. See that class for the parameters."""

    rows_name_ = ""  # names the rows that it was fitted on, so that equal copies can be merged

    category_counts: tuple[int, ...]
    texts: TextLayout
    seed: int

    @classmethod
    def needed(cls, category_counts: np.ndarray, texts: TextLayout, seed: int) -> Self | None:
        """Return an unfitted transformer, or None if no column calls for one."""
        if texts or category_counts.max() > MANY_CATEGORIES:
            return cls(tuple(category_counts.tolist()), texts, seed)
        return None

    @property
    def layout(self) -> LearntTables:
        """Tables that are not fitted, but know which features are passed on or encoded."""
        return LearntTables(self.category_counts, self.texts)

    @property
    def tables(self) -> LearntTables:
        fitted = (self.tables_, self.vocabularies_, self.projections_)
        return LearntTables(self.category_counts, self.texts, *map(tuple, fitted))

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: ArrayLike | None = None) -> Self:
        self.fit_transform(X, y, sample_weight)
        return self

    def fit_transform(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        timeline: Timeline | None = None,
    ) -> np.ndarray:
        """Fit, and return the training rows with cross-fitted features.

        `y` holds floats or class codes.
        """
        rng = np.random.default_rng(self.seed)
        fold, fold_weights = inner_folds(len(y), sample_weight, groups, rng, timeline)
        targets = _target_columns(y)
        self.tables_ = []
        self.vocabularies_: list[tuple[np.ndarray, np.ndarray]] = []
        self.projections_: list[np.ndarray] = []
        learnt = []
        for feature in self.layout.many_valued:
            slots = self._slots(X, feature)
            n_slots = self.category_counts[feature] + 2
            tables = target_encodings(slots, n_slots, targets, fold_weights)
            self.tables_.append(tables[-1])
            learnt.append(tables[fold, slots])
        if self.texts:
            learnt += with_total(self._fit_texts(X, targets, fold_weights, fold, rng))
        return np.hstack([self.layout.passed_columns(X), *learnt], dtype=np.float32)

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.tables.transform(X)

    def _slots(self, X: np.ndarray, feature: int) -> np.ndarray:
        """Return each row's index in a table: unlisted categories first, missing values last."""
        missing_code = self.category_counts[feature]
        return np.nan_to_num(X[:, feature], nan=missing_code).astype(int) + 1

    def _fit_texts(
        self,
        X: np.ndarray,
        targets: np.ndarray,
        fold_weights: np.ndarray,
        fold: np.ndarray,
        rng: np.random.Generator,
    ) -> list[np.ndarray]:
        """Return a block of columns for each text: its topics, then its ridge scores."""
        sample = np.sort(rng.permutation(len(X))[:MAX_TEXT_ROWS])
        matrices, axes = [], {}
        for n, (first, words, others) in enumerate(self.texts):
            if words:
                known = _vocabulary(hashed_tokens(X[sample], first, words, others))
                matrices.append(Tokens(X, first, words, others).tf_idf(*known))
            else:
                known, axes[n] = _principal_axes(Embeddings(X[sample], first, others))
                components = Embeddings(X, first, others).projected(*known, axes[n])
                matrices.append(sparse.csr_array(components))
            self.vocabularies_.append(known)
        design = sparse.hstack([*(m[sample] for m in matrices), self._controls(X[sample])], "csr")
        coefficients = _ridge(design, _log_if_skewed(targets[sample]), fold_weights[sample])
        starts = np.cumsum([0, *(matrix.shape[1] for matrix in matrices)])
        blocks = []
        for n, (matrix, start) in enumerate(zip(matrices, starts, strict=False)):
            by_token = coefficients[start : start + matrix.shape[1]]
            if n in axes:
                topics = np.eye(matrix.shape[1], TOPICS, dtype=np.float32)
                by_token = by_token * _is_shared(targets[sample], by_token.shape[2])
            else:
                topics = _topics(matrix[sample[:5000]])
            projection = np.hstack([topics, by_token[:, -1]])
            self.projections_.append(axes[n] @ projection if n in axes else projection)
            scores = np.empty((len(X), by_token.shape[2]), np.float32)
            for inner in range(fold_weights.shape[1] - 1):
                scores[fold == inner] = matrix[fold == inner] @ by_token[:, inner]
            blocks.append(np.hstack([matrix @ topics, scores]))
        return blocks

    def _controls(self, X: np.ndarray) -> sparse.csr_array:
        """Return the other columns, one-hot or ranked, so that no word takes their credit."""
        blocks = []
        for feature in self.layout.passed[:100]:
            if count := self.category_counts[feature]:
                cells = (np.ones(len(X)), (np.arange(len(X)), self._slots(X, feature)))
                blocks.append(sparse.csr_array(cells, shape=(len(X), count + 2)))
            else:
                order = np.unique(np.nan_to_num(X[:, feature]), return_inverse=True)[1]
                ranks = np.bincount(order).cumsum()[order] / len(X)
                blocks.append(sparse.csr_array((ranks - ranks.mean())[:, None]))
        return sparse.hstack(blocks, dtype=np.float32)


def inner_folds(
    rows: int,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    rng: np.random.Generator,
    timeline: Timeline | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's inner fold, and the `fold_weights`.

    The folds are periods if there is a `timeline`. Otherwise a group's rows share their fold.
    """
    weights = 1.0 if sample_weight is None else np.asarray(sample_weight)[:, None]
    if timeline:
        times, gap = timeline
        starts = np.r_[
            np.unique(np.sort(times)[np.arange(FORWARD_FOLDS) * rows // FORWARD_FOLDS]), np.inf
        ]
        is_known = (times[:, None] < starts) & (times[:, None] + gap <= starts)
        return starts.searchsorted(times, "right") - 1, is_known * weights
    codes = np.unique(np.arange(rows) if groups is None else groups, return_inverse=True)[1]
    fold = rng.permutation(codes.max() + 1)[codes] % INNER_FOLDS
    return fold, (fold[:, None] != np.arange(INNER_FOLDS + 1)) * weights


def _target_columns(y: np.ndarray) -> np.ndarray:
    """Return the numbers, or an indicator for each common class. Two classes need only one."""
    if y.dtype.kind == "f":
        return y[:, None]
    classes, counts = np.unique(y, return_counts=True)
    kept = classes[np.argsort(-counts, kind="stable")][:MAX_CLASSES]
    return 1.0 * (y[:, None] == (classes[-1:] if len(classes) <= 2 else kept))


def _log_if_skewed(targets: np.ndarray) -> np.ndarray:
    """Put a skewed target on a log scale, since words tend to multiply such amounts."""
    low, median = targets.min(), np.median(targets)
    skewed = np.mean((targets - targets.mean()) ** 3) > targets.std() ** 3
    return np.log(targets - low + (median - low) / 10) if skewed and median > low else targets


def target_encodings(
    slots: np.ndarray, n_slots: int, targets: np.ndarray, fold_weights: np.ndarray
) -> np.ndarray:
    """Return a table for each fit, together of shape (inner folds + 1, slots, outputs + 1).

    A slot's row has its mean centred targets, shrunk towards 0 by the ratio of the variance within
    categories to that between them, and then the logarithm of its count.
    """
    n_rows = len(slots)
    one_hot = sparse.csr_array((np.ones(n_rows), (slots, np.arange(n_rows))), (n_slots, n_rows))
    tables = []
    for weights in fold_weights.T:
        total = max(weights.sum(), 1e-12)
        centred = targets - weights @ targets / total
        counts = (one_hot @ weights)[:, None]
        sums = one_hot @ (weights[:, None] * centred)
        variance = weights @ centred**2 / total + 1e-12
        explained = (sums**2 / np.maximum(counts, 1e-12)).sum(axis=0) / total
        by_chance = variance * np.count_nonzero(counts) / total
        between = np.maximum(explained - by_chance, variance / 100)
        means = sums / (counts + np.maximum((variance - between) / between, 0.5))
        tables.append(np.hstack([means, np.log1p(counts * n_rows / total)]))
    # All folds use the counts of all rows. A fold's own would reveal it, and so leak the label.
    stacked = np.array(tables, dtype=np.float32)
    stacked[:-1, :, -1] = np.where(stacked[:-1, :, -1], stacked[-1, :, -1], 0)
    return stacked


def _vocabulary(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the commonest tokens that enough rows have, sorted, and their IDF weights.

    A hash hides nothing from someone who can guess the word, so rare ones are not kept.
    """
    ordered = np.sort(tokens, axis=1)
    once_per_row = ordered[np.diff(ordered, axis=1, prepend=0) > 0]
    # The made-up token -1 keeps the vocabulary from being empty.
    distinct, counts = np.unique(np.r_[once_per_row, [-1] * MIN_ROWS_TO_NAME], return_counts=True)
    size = min(MAX_VOCABULARY, (counts >= MIN_ROWS_TO_NAME).sum())
    kept = np.sort(np.argsort(-counts, kind="stable")[:size])
    return distinct[kept], np.log1p(len(tokens) / counts[kept]).astype(np.float32)


def _topics(tf_idf: sparse.csr_array) -> np.ndarray:
    components = randomized_svd(tf_idf, TOPICS, n_iter=2, random_state=0)[2]
    topics = np.zeros((tf_idf.shape[1], TOPICS), np.float32)
    topics[:, : len(components)] = components.T
    return topics


def _principal_axes(embeddings: Embeddings) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Return the mean and the scale of the distinct vectors, and their axes as columns.

    A text can be guessed from its vector. So there are several texts to each axis, which leaves
    too few axes to span any one vector, and a handful of texts leave no trace at all.
    """
    vectors = embeddings.vectors[embeddings.present[:, 0]]
    size = vectors.shape[1]
    vectors = vectors[np.unique((vectors * np.arange(1, size + 1)).sum(1), return_index=True)[1]]
    count = min(MAX_COMPONENTS, len(vectors) // MIN_ROWS_TO_NAME - 1)
    if count < 1:
        return (np.zeros(size, np.float32), np.zeros(1)), np.zeros((size, 1), np.float32)
    mean = vectors.mean(axis=0)
    centred = vectors - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    scale = 1 / np.sqrt(variances.sum(keepdims=True))  # to the length of a row of TF-IDF
    return (mean, scale), np.ascontiguousarray(axes[:, ::-1][:, :count])


def _is_shared(targets: np.ndarray, scores: int) -> np.ndarray:
    """Tell for each score if enough rows stand out in its target. Else it would point at them."""
    standing_out = (targets != np.median(targets, axis=0)).sum(axis=0)
    return np.resize(standing_out >= MIN_ROWS_TO_NAME, scores)


def _ridge(design: sparse.csr_array, targets: np.ndarray, fold_weights: np.ndarray) -> np.ndarray:
    """Solve all the ridge regressions at once, by preconditioned conjugate gradients.

    The coefficients have shape (columns, inner folds + 1, penalties * outputs).
    """
    penalties = RIDGE_PENALTIES if targets.shape[1] == 1 else (1.0,)
    per_fold = len(penalties) * targets.shape[1]
    weights = np.repeat(fold_weights, per_fold, axis=1).astype(np.float32)
    penalty = np.resize(np.array(penalties, np.float32), weights.shape[1])
    centred = np.tile(targets, (1, weights.shape[1] // targets.shape[1])).astype(np.float32)
    centred -= (weights * centred).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-12)
    transposed = design.T.tocsr()
    preconditioner = 1 / np.sqrt(transposed.multiply(transposed) @ weights + penalty)
    residual = transposed @ (weights * centred)
    coefficients = np.zeros_like(residual)
    direction = preconditioner * residual
    norm = (residual * direction).sum(axis=0)
    for _ in range(30):
        product = transposed @ (weights * (design @ direction)) + penalty * direction
        step = norm / np.maximum((direction * product).sum(axis=0), 1e-30)
        coefficients += step * direction
        residual -= step * product
        preconditioned = preconditioner * residual
        previous_norm = np.maximum(norm, 1e-30)
        norm = (residual * preconditioned).sum(axis=0)
        direction = preconditioned + norm / previous_norm * direction
    return np.asarray(coefficients).reshape(len(coefficients), fold_weights.shape[1], per_fold)
