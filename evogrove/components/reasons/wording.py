"""Puts a row's largest contributions into words, such as "debt is high (59,980)"."""

import re
import textwrap

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import number_text
from evogrove.components.base.validation import check_count
from evogrove.components.reasons.attribution import Attribution
from evogrove.components.tables.parsing.cells import OTHER, RETYPED, category_text

DEFAULT_REASONS = 3
_TAIL = 0.3
"""A value is low or high if at most this share of the background lies beyond it."""
_NOISE = 1e-5
"""A contribution below this share of a row's total may be a rounding error, and counts as 0."""
_MAX_QUOTED_CHARACTERS = 60
_TAIL_WORDS = {"number": ("low", "high"), "date": ("early", "late")}


def reasons_table(
    attribution: Attribution, rows: pd.DataFrame, count: int, of_classes: bool = True
) -> pd.DataFrame:
    """Tabulate the `count` largest contributions of each row, of either sign.

    A column that contributes nothing is not given as a reason, and its cells are left empty.
    """
    check_count("reasons", count)
    subjects, features = attribution.subject(rows), attribution.features(rows)
    values, baselines = attribution.explain_each(features, subjects)
    table = {"explained_class": subjects.tolist()} if of_classes else {}
    table |= {"baseline": baselines, "score": baselines + values.sum(axis=1)}
    noise = _NOISE * (np.abs(values).sum(axis=1, keepdims=True))
    values = np.where(np.abs(values) > noise, values, 0.0)
    ranked = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    named = np.unique(ranked).tolist()
    rows = rows[[attribution.columns[column] for column in named]]
    rows = attribution.schema.typed(rows) if attribution.schema else rows
    words = {column: _cell_words(attribution, column, rows, features) for column in named}
    for place, columns in enumerate(ranked.T, start=1):
        table[f"reason_{place}"] = [
            words[column][row] if values[row, column] else "" for row, column in enumerate(columns)
        ]
        table[f"reason_{place}_column"] = [
            attribution.columns[column] if values[row, column] else ""
            for row, column in enumerate(columns)
        ]
        table[f"reason_{place}_contribution"] = values[np.arange(len(rows)), columns]
    return pd.DataFrame(table, index=rows.index)


def _cell_words(
    attribution: Attribution, column: int, rows: pd.DataFrame, features: pd.DataFrame
) -> list[str]:
    """Describe each row's cell in one column."""
    name, feature = attribution.columns[column], attribution.first_features[column]
    typical = attribution.background_features.iloc[:, feature].dropna()
    if attribution.schema:
        kind = attribution.schema.used[column].kind
    else:
        kind = "number" if typical.dtype.kind in "iuf" else "category"
    background_values = typical.to_numpy()

    def words(cell: object, encoded: float) -> str:
        if pd.api.types.is_scalar(encoded) and pd.isna(encoded):
            return "missing"
        text = category_text(cell)
        if kind == "text":
            return f'"{_start_of(text)}"'
        if kind not in _TAIL_WORDS or isinstance(encoded, str):
            unseen = attribution.schema is not None and encoded == OTHER
            return f"{text} (a rare or new value)" if unseen else text
        if kind == "number" and not isinstance(cell, str) and re.fullmatch(RETYPED, text):
            text = number_text(float(text), 15)
        text = text.removesuffix(" 00:00:00")
        if not len(background_values):
            return text
        share_below = np.sign(encoded - background_values).mean() / 2 + 0.5  # a tie counts half
        if _TAIL < share_below < 1 - _TAIL:
            return text
        low, high = _TAIL_WORDS[kind]
        return f"{high if share_below > 0.5 else low} ({text})"

    cells = zip(rows[name], features.iloc[:, feature], strict=True)
    return [f"{name} is {words(cell, encoded)}" for cell, encoded in cells]


def _start_of(text: str) -> str:
    """Shorten a text at a space, or inside a word if there is none, as in Chinese."""
    first, *rest = textwrap.wrap(" ".join(text.split()), _MAX_QUOTED_CHARACTERS)
    return f"{first} …" if rest else first
