"""Features that are learnt from a fold's rows: means by category, and scores and topics of texts.

An exported script carries a copy of this.
"""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import randomized_svd

SPLITTABLE, MANY_CATEGORIES = 250, 12
INNER_FOLDS, MOST_CLASSES = 5, 8
VOCABULARY, TOPICS, TEXT_ROWS = 20_000, 12, 30_000
PENALTIES = (0.3, 3.0)


class LearntFeatures(TransformerMixin, BaseEstimator):
    """Gives the encoded features without tokens, and the learnt ones after them.

    `category_counts` are 0 for a number. `texts` has for each text the position of its first
    feature, and how many slots for words and for letters follow. A training row's features come
    from other rows' labels, as a new row's do.
    """

    rows_name_ = ""

    def __init__(self, category_counts: Any, texts: Any, seed: int) -> None:
        self.category_counts, self.texts, self.seed = category_counts, texts, seed

    @classmethod
    def needed(cls, category_counts: np.ndarray, texts: Any, seed: int) -> Self | None:
        learns = texts or category_counts.max() > MANY_CATEGORIES
        return cls(tuple(category_counts.tolist()), texts, seed) if learns else None

    @property
    def passed(self) -> np.ndarray:
        """The positions of the features that are no tokens."""
        slots = [first + n + 1 for first, *rooms in self.texts for n in range(sum(rooms))]
        return np.setdiff1d(np.arange(len(self.category_counts)), slots)

    @property
    def many_valued(self) -> list[int]:
        return [n for n, count in enumerate(self.category_counts) if count > MANY_CATEGORIES]

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        self.fit_transform(X, y, sample_weight)
        return self

    def fit_transform(
        self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None, groups: Any = None
    ) -> np.ndarray:
        """`y` is floats, or the codes of classes. Rows of one of the `groups` stay together."""
        rng = np.random.default_rng(self.seed)
        groups = np.unique(np.arange(len(y)) if groups is None else groups, return_inverse=True)[1]
        fold = rng.permutation(groups.max() + 1)[groups] % INNER_FOLDS
        # A column for each inner fold's training rows, and a last one for all.
        shares = (fold[:, None] != np.arange(INNER_FOLDS + 1)) * (
            1.0 if sample_weight is None else np.asarray(sample_weight)[:, None]
        )
        answers, learnt = _answers(y), []
        self.tables_ = []
        for feature in self.many_valued:
            slots = self._slots(X, feature)
            tables = _mean_tables(slots, self.category_counts[feature] + 2, answers, shares)
            self.tables_.append(tables[-1])
            learnt.append(tables[fold, slots])
        self.vocabularies_: list[tuple[np.ndarray, np.ndarray]] = []
        self.projections_: list[np.ndarray] = []
        if self.texts:
            learnt += self._fit_texts(X, answers, shares, fold, rng)
        return self._joined(X, learnt)

    def transform(self, X: np.ndarray) -> np.ndarray:
        pairs = zip(self.many_valued, self.tables_, strict=True)
        learnt = [table[self._slots(X, feature)] for feature, table in pairs]
        if self.texts:
            parts = zip(self.texts, self.vocabularies_, self.projections_, strict=True)
            projected = [_weighted(_tokens(X, *text), *known) @ onto for text, known, onto in parts]
            learnt += [*projected, np.sum([part[:, TOPICS:] for part in projected], axis=0)]
        return self._joined(X, learnt)

    def _slots(self, X: np.ndarray, feature: int) -> np.ndarray:
        """An unlisted category comes first, and a gap last."""
        gap = self.category_counts[feature]
        return np.nan_to_num(X[:, feature], nan=gap).astype(int) + 1

    def _joined(self, X: np.ndarray, learnt: list[np.ndarray]) -> np.ndarray:
        plain = X[:, self.passed]
        capped = np.array(self.category_counts)[self.passed] > SPLITTABLE
        plain[:, capped] = np.where(plain[:, capped] >= SPLITTABLE, -1, plain[:, capped])
        return np.hstack([plain, *learnt], dtype=np.float32)

    def _fit_texts(
        self, X: np.ndarray, answers: np.ndarray, shares: np.ndarray, fold: np.ndarray, rng: Any
    ) -> list[np.ndarray]:
        """Each text's topics, and its part in a linear model of all columns; then their sum."""
        some = np.sort(rng.permutation(len(X))[:TEXT_ROWS])
        matrices = []
        for text in self.texts:
            found = _tokens(X, *text)
            self.vocabularies_.append(_vocabulary(found[some]))
            matrices.append(_weighted(found, *self.vocabularies_[-1]))
        design = sparse.hstack([*(m[some] for m in matrices), self._controls(X[some])], "csr")
        effects = _ridge(design, _evened(answers[some]), shares[some])
        starts = np.cumsum([0, *(matrix.shape[1] for matrix in matrices)])
        projected = []
        for matrix, start in zip(matrices, starts, strict=False):
            own = effects[start : start + matrix.shape[1]]
            topics = np.zeros((matrix.shape[1], TOPICS), np.float32)
            found = randomized_svd(matrix[some[:5000]], TOPICS, n_iter=2, random_state=0)[2].T
            topics[:, : found.shape[1]] = found
            self.projections_.append(np.hstack([topics, own[:, -1]]))
            scores = np.empty((len(X), own.shape[2]), np.float32)
            for inner in range(INNER_FOLDS):
                scores[fold == inner] = matrix[fold == inner] @ own[:, inner]
            projected.append(np.hstack([matrix @ topics, scores]))
        return [*projected, np.sum([part[:, TOPICS:] for part in projected], axis=0)]

    def _controls(self, X: np.ndarray) -> Any:
        """The other columns, so that a word gets no credit for what they explain."""
        blocks, rows = [], np.arange(len(X))
        for feature in self.passed[:100]:
            if count := self.category_counts[feature]:
                cells = (np.ones(len(X)), (rows, self._slots(X, feature)))
                blocks.append(sparse.csr_array(cells, shape=(len(X), count + 2)))
            else:
                order = np.unique(np.nan_to_num(X[:, feature]), return_inverse=True)[1]
                ranks = np.bincount(order).cumsum()[order] / len(X)
                blocks.append(sparse.csr_array((ranks - ranks.mean())[:, None]))
        return sparse.hstack(blocks, dtype=np.float32)


def _answers(y: np.ndarray) -> np.ndarray:
    """The numbers, or a column for each of the commonest classes; of two, for one."""
    if y.dtype.kind == "f":
        return y[:, None]
    classes, counts = np.unique(y, return_counts=True)
    kept = classes[np.argsort(-counts, kind="stable")][:MOST_CLASSES]
    return 1.0 * (y[:, None] == (classes[-1:] if len(classes) <= 2 else kept))


def _evened(answers: np.ndarray) -> np.ndarray:
    """Skewed amounts on a log scale, where words multiply them."""
    low, middle = answers.min(), np.median(answers)
    skewed = np.mean((answers - answers.mean()) ** 3) > answers.std() ** 3
    return np.log(answers - low + (middle - low) / 10) if skewed and middle > low else answers


def _mean_tables(
    slots: np.ndarray, size: int, answers: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Of shape (columns of `shares`, size, answers + 1): each slot's means, drawn towards those
    of all rows as far as chance explains the differences, and the logarithm of its weight."""
    member = sparse.csr_array(
        (np.ones(len(slots)), (slots, np.arange(len(slots)))), (size, len(slots))
    )
    tables = []
    for weights in shares.T:
        total = max(weights.sum(), 1e-12)
        centred = answers - weights @ answers / total
        sizes, sums = (member @ weights)[:, None], member @ (weights[:, None] * centred)
        variance = weights @ centred**2 / total + 1e-12
        explained = (sums**2 / np.maximum(sizes, 1e-12)).sum(axis=0) / total
        between = np.maximum(explained - variance * np.count_nonzero(sizes) / total, variance / 100)
        means = sums / (sizes + np.maximum((variance - between) / between, 0.5))
        tables.append(np.hstack([means, np.log1p(sizes * len(slots) / total)]))
    # Else a row's fold could be told from its size, and with it something of its label.
    stacked = np.array(tables, dtype=np.float32)
    stacked[:-1, :, -1] = np.where(stacked[:-1, :, -1], stacked[-1, :, -1], 0)
    return stacked


def _tokens(X: np.ndarray, first: int, words: int, triples: int) -> np.ndarray:
    """With a number for each pair of neighbouring words."""
    found = X[:, first + 1 : first + 1 + words + triples].astype(np.int64)
    left, right = found[:, : words - 1], found[:, 1:words]
    return np.hstack([found, np.where(right, (left << 24) + right, 0)])


def _vocabulary(found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest tokens that occur twice or more, sorted, and their inverse frequencies."""
    known, counts = np.unique(np.append(found[found > 0], [-1, -1]), return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(VOCABULARY, (counts > 1).sum())])
    return known[kept], np.log1p(len(found) / counts[kept]).astype(np.float32)


def _weighted(found: np.ndarray, known: np.ndarray, rarity: np.ndarray) -> Any:
    """TF-IDF, of shape (rows, known tokens)."""
    rows, slots = np.nonzero(found)
    places = np.searchsorted(known, found[rows, slots]).clip(max=len(known) - 1)
    hit = known[places] == found[rows, slots]
    cells = (np.ones(hit.sum(), np.float32), (rows[hit], places[hit]))
    matrix = sparse.csr_array(cells, shape=(len(found), len(known)))
    matrix.data = np.sqrt(matrix.data) * rarity[matrix.indices]
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
    return matrix


def _ridge(design: Any, answers: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of shape (columns, columns of `shares`, penalties * answers), all by conjugate gradients."""
    penalties = PENALTIES if answers.shape[1] == 1 else (1.0,)
    each = len(penalties) * answers.shape[1]
    weights = np.repeat(shares, each, axis=1).astype(np.float32)
    penalty = np.resize(np.array(penalties, np.float32), weights.shape[1])
    targets = np.tile(answers, (1, weights.shape[1] // answers.shape[1])).astype(np.float32)
    targets -= (weights * targets).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-12)
    turned = design.T.tocsr()
    scaling = 1 / np.sqrt(turned.multiply(turned) @ weights + penalty)
    residual = turned @ (weights * targets)
    effects, step = np.zeros_like(residual), scaling * residual
    size = (residual * step).sum(axis=0)
    for _ in range(30):
        image = turned @ (weights * (design @ step)) + penalty * step
        length = size / np.maximum((step * image).sum(axis=0), 1e-30)
        effects += length * step
        residual -= length * image
        scaled, before = scaling * residual, np.maximum(size, 1e-30)
        size = (residual * scaled).sum(axis=0)
        step = scaled + size / before * step
    return np.asarray(effects).reshape(len(effects), shares.shape[1], each)
