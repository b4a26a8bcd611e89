"""A row's largest contributions, in words."""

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
"""The share of a score's size that single precision can fake."""
_QUOTED = 60
_ENDS = {"number": ("low", "high"), "date": ("early", "late")}


def reasons_table(
    attribution: Attribution, rows: pd.DataFrame, count: int, of_classes: bool = True
) -> pd.DataFrame:
    """The `count` largest contributions of each row, of either sign.

    A column that makes no difference is no reason, and leaves its place empty.
    """
    check_count("reasons", count)
    subjects = attribution.subject(rows)
    values, baselines = attribution.one_by_one(rows, subjects)
    table = {"explained_class": subjects.tolist()} if of_classes else {}
    table |= {"baseline": baselines, "score": baselines + values.sum(axis=1)}
    noise = _NOISE * (np.abs(values).sum(axis=1, keepdims=True))
    values = np.where(np.abs(values) > noise, values, 0.0)
    ranked = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    features = attribution.features(rows)
    rows = attribution.schema.typed(rows) if attribution.schema else rows
    words = {c: _cell_words(attribution, c, rows, features) for c in np.unique(ranked).tolist()}
    for place, columns in enumerate(ranked.T, start=1):
        sizes = values[np.arange(len(rows)), columns]
        named = [(words[c][row], attribution.columns[c]) for row, c in enumerate(columns)]
        for ending, part in (("", 0), ("_column", 1)):
            texts = [pair[part] if size else "" for pair, size in zip(named, sizes, strict=True)]
            table[f"reason_{place}{ending}"] = texts
        table[f"reason_{place}_contribution"] = sizes
    return pd.DataFrame(table, index=rows.index)


def _cell_words(
    attribution: Attribution, column: int, rows: pd.DataFrame, features: pd.DataFrame
) -> list[str]:
    name, feature = attribution.columns[column], attribution.first_features[column]
    typical = attribution.background_features.iloc[:, feature].dropna()
    if attribution.schema:
        kind = attribution.schema.used[column].kind
    else:
        kind = "number" if typical.dtype.kind in "iuf" else "category"
    known = typical.to_numpy()

    def words(cell: object, read: float) -> str:
        if pd.isna(read):
            return "missing"
        text = category_text(cell)
        if kind == "text":
            return f'"{_start_of(text)}"'
        if kind not in _ENDS or isinstance(read, str):
            unseen = attribution.schema and read == OTHER
            return f"{text} (a rare or new value)" if unseen else text
        if kind == "number" and not isinstance(cell, str) and re.fullmatch(RETYPED, text):
            text = number_text(float(text), 15)
        text = text.removesuffix(" 00:00:00")
        below = np.sign(read - known).mean() / 2 + 0.5 if len(known) else 0.5
        return text if _TAIL < below < 1 - _TAIL else f"{_ENDS[kind][int(below > 0.5)]} ({text})"

    cells = zip(rows[name], features.iloc[:, feature], strict=True)
    return [f"{name} is {words(cell, read)}" for cell, read in cells]


def _start_of(text: str) -> str:
    """Cut between words, or within one that is too long, as in Chinese."""
    first, *rest = textwrap.wrap(" ".join(text.split()), _QUOTED)
    return f"{first} …" if rest else first
