"""Applies the fitted encoders: target encodings of categories, and scores of texts.

`ensembles/members/learnt.py` fits them. Exported scripts carry a copy of this module.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

SPLITTABLE = 250  # members see this many of a column's categories; rarer ones count as unlisted
MANY_CATEGORIES = 12  # a column with more gets a target encoding
TOPICS = 12

TextLayout = tuple[tuple[int, int, int], ...]


@dataclass(frozen=True, eq=False)
class LearntTables:
    """Drops the texts' token columns from encoded rows, and appends the learnt features.

    `category_counts` has each feature's number of categories, or 0 for a number. `texts` has, for
    each text, the position of its first feature and how many columns of words and of letter
    triples follow it. There is one of the `encodings` for each `many_valued` feature, and one of
    the `vocabularies` and `projections` for each text. A text of 0 words is an embedding, whose
    size stands in place of the triples, and whose vocabulary is its mean and its scale.
    """

    category_counts: tuple[int, ...]
    texts: TextLayout
    encodings: tuple[np.ndarray, ...] = ()
    vocabularies: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    projections: tuple[np.ndarray, ...] = ()

    @cached_property
    def passed(self) -> np.ndarray:
        """The positions of the features that are passed through: all but the tokens."""
        slots = [first + n + 1 for first, *widths in self.texts for n in range(sum(widths))]
        return np.setdiff1d(np.arange(len(self.category_counts)), slots)

    @cached_property
    def many_valued(self) -> np.ndarray:
        """The positions of the features that get a target encoding."""
        return np.flatnonzero(np.array(self.category_counts) > MANY_CATEGORIES)

    @cached_property
    def width(self) -> int:
        """The number of learnt columns."""
        blocks = learnt_columns([self], np.zeros((1, len(self.category_counts)), np.float32))
        return sum(block.shape[1] for block in blocks)

    @cached_property
    def _limits(self) -> np.ndarray:
        is_capped = np.array(self.category_counts)[self.passed] > SPLITTABLE
        return np.where(is_capped, SPLITTABLE, np.inf)

    @cached_property
    def _joined_encodings(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All encodings in one table, and each feature's rows for code 0 and a missing value."""
        sizes = np.array([len(table) for table in self.encodings])
        ends = sizes.cumsum()
        return np.concatenate(self.encodings), ends - sizes + 1, ends - 1

    def transform(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([self.passed_columns(X), *learnt_columns([self], X)], dtype=np.float32)

    def passed_columns(self, X: np.ndarray) -> np.ndarray:
        plain = X.take(self.passed, axis=1)
        plain[plain >= self._limits] = -1
        return plain

    def encoded_categories(self, X: np.ndarray) -> np.ndarray:
        table, firsts, missing = self._joined_encodings
        # fmin takes the missing value's row where the code is NaN.
        rows = np.fmin(X.take(self.many_valued, axis=1) + firsts, missing).astype(np.intp)
        return table.take(rows, axis=0).reshape(len(X), -1)


def learnt_columns(all_tables: Sequence[LearntTables], X: np.ndarray) -> list[np.ndarray]:
    """Return the learnt columns of each of a model's tables in turn. They share their texts."""
    texts = [text_in(X, *layout) for layout in all_tables[0].texts]
    blocks = []
    for tables in all_tables:
        if tables.encodings:
            blocks.append(tables.encoded_categories(X))
        if texts:
            by_text = zip(texts, tables.vocabularies, tables.projections, strict=True)
            blocks += with_total([text.projected(*known, onto) for text, known, onto in by_text])
    return blocks


class Tokens:
    """The tokens of one text column. Each distinct text, and each distinct token, is held once."""

    def __init__(self, X: np.ndarray, first: int, words: int, triples: int) -> None:
        self._is_one_row = len(X) == 1
        if self._is_one_row:
            tokens = hashed_tokens(X, first, words, triples)
            self._tokens, counts = np.unique(tokens[tokens != 0], return_counts=True)
            self._roots = np.sqrt(counts, dtype=np.float32)
            return
        slots = np.ascontiguousarray(X[:, first + 1 : first + 1 + words + triples])
        as_bytes = slots.view(f"V{slots.shape[1] * slots.itemsize}").ravel()
        _, distinct, self._texts = np.unique(as_bytes, return_index=True, return_inverse=True)
        tokens = hashed_tokens(X[distinct], first, words, triples)
        self._tokens, columns = np.unique(tokens[tokens != 0], return_inverse=True)
        cells = (np.ones(len(columns), np.float32), (np.nonzero(tokens)[0], columns))
        self._matrix = scipy.sparse.csr_array(cells, shape=(len(tokens), len(self._tokens))).sqrt()

    def tf_idf(self, vocabulary: np.ndarray, idf: np.ndarray) -> "scipy.sparse.csr_array":
        """Return the TF-IDF matrix of shape (rows, vocabulary), with rows of unit length."""
        return self._distinct_tf_idf(vocabulary, idf)[self._texts]

    def projected(self, vocabulary: np.ndarray, idf: np.ndarray, onto: np.ndarray) -> np.ndarray:
        """Multiply the TF-IDF matrix by the projection `onto`."""
        if not self._is_one_row:
            return np.asarray(self._distinct_tf_idf(vocabulary, idf) @ onto)[self._texts]
        # The sums run in the sparse matrix's order, since a last digit can decide a tree's split.
        is_known, columns = self._look_up(vocabulary)
        weights = self._roots[is_known] * idf[columns]
        if len(weights):
            weights /= np.sqrt(np.add.reduceat(weights * weights, [0]))
        return np.add.reduce(onto[columns] * weights[:, None], axis=0, keepdims=True)

    def _look_up(self, vocabulary: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which tokens are in the vocabulary, and their positions there."""
        columns = vocabulary.searchsorted(self._tokens)
        is_known = vocabulary.take(columns, mode="clip") == self._tokens
        return is_known, columns[is_known]

    def _distinct_tf_idf(self, vocabulary: np.ndarray, idf: np.ndarray) -> "scipy.sparse.csr_array":
        is_known, columns = self._look_up(vocabulary)
        known = self._matrix[:, np.flatnonzero(is_known)]
        indices, ends = columns[known.indices], known.indptr
        weights, counts = known.data * idf[indices], np.diff(ends)
        lengths = np.sqrt(np.add.reduceat(weights * weights, ends[:-1][counts > 0]))
        weights /= np.repeat(lengths, counts[counts > 0])
        return scipy.sparse.csr_array(
            (weights, indices, ends), shape=(len(counts), len(vocabulary))
        )


class Embeddings:
    """The vectors of one text column, with the methods of `Tokens`. Zeros stand for no text."""

    def __init__(self, X: np.ndarray, first: int, size: int) -> None:
        self.vectors = X[:, first + 1 : first + 1 + size]
        self.present = np.asarray(self.vectors.any(axis=1, keepdims=True))

    def projected(self, mean: np.ndarray, scale: np.ndarray, onto: np.ndarray) -> np.ndarray:
        # In single precision, the last digit would depend on the number of rows.
        centred = np.subtract(self.vectors, mean, dtype=float)
        return np.asarray(centred @ onto * (scale * self.present), np.float32)


def text_in(X: np.ndarray, first: int, words: int, others: int) -> Tokens | Embeddings:
    return Tokens(X, first, words, others) if words else Embeddings(X, first, others)


def with_total(blocks: list[np.ndarray]) -> list[np.ndarray]:
    """Append the sum of all texts' ridge scores to their blocks."""
    return [*blocks, np.sum([block[:, TOPICS:] for block in blocks], axis=0)]


def hashed_tokens(X: np.ndarray, first: int, words: int, triples: int) -> np.ndarray:
    """Return a text's hashed tokens, and one more for each pair of words. 0 is padding."""
    tokens = X[:, first + 1 : first + 1 + words + triples].astype(np.int64)
    left, right = tokens[:, : words - 1], tokens[:, 1:words]
    return np.hstack([tokens, np.where(right, (left << 24) + right, 0)])
