"""The words that a tree may ask a text column about."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text, words_in
from evogrove.components.tables.schema import Column, Schema
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.target import Target

_WORDS, _JUDGED_ROWS = 30, 20_000
_CROWD = 10
"""A rarer word could be somebody's name."""


def with_informative_words(
    schema: Schema, frame: pd.DataFrame, target: Target, y: np.ndarray
) -> Schema:
    """The plain schema; each text gets the words that best tell the answers `y` apart."""
    rows = evenly_spaced(len(y), _JUDGED_ROWS)
    truth = target.truth(y[rows]).astype(float)
    truth = (truth - truth.mean(axis=0)) / np.maximum(truth.std(axis=0), 1e-300)

    def telling(column: Column) -> tuple[str, ...]:
        cells = map(category_text, frame[column.name].iloc[rows].astype(object).fillna(""))
        counter = CountVectorizer(analyzer=words_in, binary=True)
        held = counter.fit_transform(["0", *("" if t in MISSING_TEXT else t for t in cells)])[1:]
        counts = np.asarray(held.sum(axis=0))[0]
        common = np.flatnonzero((counts >= _CROWD) & (counts < len(truth)))
        gains = ((held.T @ truth) ** 2).max(axis=1)[common] / (counts * (len(truth) - counts))[
            common
        ]
        best = common[np.argsort(-gains, kind="stable")[:_WORDS]]
        return tuple(counter.get_feature_names_out()[best].tolist())

    return Schema(
        tuple(replace(c.plain, words=telling(c) if any(c.slots) else ()) for c in schema.columns)
    )
