"""Chooses the words that a tree may test a text column for."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from evogrove.components.tables.parsing.cells import (
    MIN_ROWS_TO_NAME,
    MISSING_TEXT,
    category_text,
    words_in,
)
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.target import Target

_MAX_WORDS = 30
_MAX_ROWS = 20_000
_MIN_WORD_ROWS = 2 * MIN_ROWS_TO_NAME
"""Among thousands of words, some rarer one would predict well by chance."""


def with_informative_words(
    schema: Schema, frame: pd.DataFrame, target: Target, y: np.ndarray
) -> Schema:
    """Return the plain schema, with the words of each text column that best predict `y`."""
    rows = evenly_spaced(len(y), _MAX_ROWS)
    outputs = target.truth(y[rows]).astype(float)
    outputs = (outputs - outputs.mean(axis=0)) / np.maximum(outputs.std(axis=0), 1e-300)
    columns = []
    for column in schema.columns:
        cells = frame[column.name].iloc[rows]
        words = _best_words(cells, outputs, column.emoji) if any(column.slots) else ()
        columns.append(replace(column.plain, words=words))
    return Schema(tuple(columns))


def _best_words(cells: pd.Series, outputs: np.ndarray, emoji: bool) -> tuple[str, ...]:
    """Return the words whose presence correlates most with any column of `outputs`.

    `outputs` has the shape (rows, classes), or (rows, 1) for numbers, and is standardised.
    """
    texts = map(category_text, cells.astype(object).fillna(""))
    documents = ["" if text in MISSING_TEXT else text for text in texts]
    vectorizer = CountVectorizer(analyzer=lambda text: words_in(text, emoji), binary=True)
    # The extra document keeps the vocabulary from being empty, which scikit-learn refuses.
    presence = vectorizer.fit_transform(["0", *documents])[1:]
    counts = np.asarray(presence.sum(axis=0))[0]
    eligible = np.flatnonzero((counts >= _MIN_WORD_ROWS) & (counts < len(outputs)))
    squared_sums = ((presence.T @ outputs) ** 2).max(axis=1)
    r_squared = squared_sums[eligible] / (counts * (len(outputs) - counts))[eligible]
    best = eligible[np.argsort(-r_squared, kind="stable")[:_MAX_WORDS]]
    return tuple(vectorizer.get_feature_names_out()[best].tolist())
