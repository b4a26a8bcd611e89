"""A model's score and error rates in each group of rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import number_text
from evogrove.components.evaluation.scores import Scores, rate
from evogrove.components.tables.parsing.cells import MIN_ROWS_TO_NAME, MISSING_TEXT, category_text
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.targets.target import Classes

_MOST_GROUPS, _RANGES = 20, 5


def slice_table(
    frame: pd.DataFrame, columns: Iterable[str], scores: Scores | None, flagged: np.ndarray | None
) -> pd.DataFrame:
    """Make a table with a row for each group of each column.

    `flagged` marks the rows for which a classifier predicts the positive class. Without `scores`,
    their share is the only figure.
    """
    records = []
    for column in columns:
        for name, rows in groups_of(frame[column]):
            record = {"column": column, "group": name, "rows": len(rows)}
            if flagged is not None:
                record |= rate("positive_rate", flagged[rows].sum(), len(rows))
            if scores:
                record |= _group_scores(scores, rows)
            records.append(record)
    return pd.DataFrame(records)


def _group_scores(scores: Scores, rows: np.ndarray) -> dict[str, float]:
    y, predicted = scores.y[rows], scores.predicted[rows]
    estimate = scores.estimate(scores.main, rows)
    figures = {"score": estimate.value, "score_low": estimate.low, "score_high": estimate.high}
    if not isinstance(scores.target, Classes):
        if len(rows) < 2:  # one error says nothing about the spread of errors
            figures |= {"score_low": np.nan, "score_high": np.nan}
        if scores.intervals is not None:
            figures |= rate("coverage", scores.covered[rows].sum(), len(rows))
        return figures | {"mean_error": float((predicted - y).mean())}
    if scores.main.needs_two_classes and not np.ptp(y):
        figures = dict.fromkeys(figures, np.nan)
    positive, flagged = y == scores.scorer.positive, predicted == scores.scorer.positive
    return (
        figures
        | rate("true_rate", positive.sum(), len(rows))
        | rate("error_rate", (y != predicted).sum(), len(rows))
        | rate("false_negative_rate", (positive & ~flagged).sum(), positive.sum())
        | rate("false_positive_rate", (flagged & ~positive).sum(), (~positive).sum())
    )


def groups_of(cells: pd.Series, most: int = _MOST_GROUPS) -> list[tuple[str, np.ndarray]]:
    """Give each group's name and the positions of its rows. Every row is in one group."""
    many_ordered = cells.dtype.kind in "iufM" and cells.nunique() > _MOST_GROUPS
    codes, names = _by_quantile(cells) if many_ordered else _by_value(cells, most)
    rows = pd.Series(codes).groupby(np.where(codes < 0, len(names), codes)).indices
    return [([*names, "(missing)"][code], rows[code]) for code in sorted(rows)]


def _by_quantile(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    ranks = cells.rank(method="min").astype(float)
    bins = (ranks - 1) * _RANGES // cells.count()
    ends = cells.groupby(bins).agg(["min", "max"])
    show = _distinct_texts(list(dict.fromkeys([*ends["min"], *ends["max"]])))
    names = [
        show[low] if low == high else f"{show[low]} to {show[high]}"
        for low, high in zip(ends["min"], ends["max"], strict=True)
    ]
    return ends.index.get_indexer(pd.Index(bins)), names


def _distinct_texts(values: list[Any]) -> dict[object, str]:
    """Write each value with six digits, or with as many more as it takes to tell them apart."""
    if not isinstance(values[0], pd.Timestamp):
        for digits in range(6, 16):
            texts = {value: number_text(value, digits) for value in values}
            if len(set(texts.values())) == len(values):
                return texts
    return {value: category_text(value) for value in values}


def _by_value(cells: pd.Series, most: int) -> tuple[np.ndarray, list[str]]:
    """Give each of the commonest values a group, and the others and the rare one together."""
    positions, distinct = factorize(cells)
    texts = [None if text in MISSING_TEXT else text for text in map(category_text, distinct)]
    codes_of_texts, names = pd.factorize(np.array([*texts, None], object))
    codes = codes_of_texts[positions]
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    commonest = np.argsort(-counts, kind="stable")
    named = min(most, int((counts >= MIN_ROWS_TO_NAME).sum()))
    ranks = np.r_[commonest.argsort().clip(max=named), -1]
    return ranks[codes], [*names[commonest[:named]], "(all others)"]
