"""A model's score and error rates in each group of rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import number_text
from evogrove.components.evaluation.scores import Scores, rate
from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text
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
        for name, rows in _groups(frame[column]).items():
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


def _groups(cells: pd.Series) -> dict[str, np.ndarray]:
    """Give the positions of each group's rows, by the group's name."""
    many_ordered = cells.dtype.kind in "iufM" and cells.nunique() > _MOST_GROUPS
    codes, names = _by_quantile(cells) if many_ordered else _by_value(cells)
    groups = {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}
    groups["(missing)"] = np.flatnonzero(codes == -1)
    return {name: rows for name, rows in groups.items() if len(rows)}


def _by_quantile(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    bins = pd.qcut(cells, _RANGES, labels=False, duplicates="drop")
    ends = cells.groupby(bins).agg(["min", "max"])
    show = category_text if cells.dtype.kind == "M" else lambda value: number_text(value, 6)
    names = [f"{show(low)} to {show(high)}" for low, high in ends.itertuples(index=False)]
    return ends.index.get_indexer(pd.Index(bins)), names


def _by_value(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Give each of the commonest values a group, and the others one together."""
    positions, distinct = factorize(cells)
    texts = [None if text in MISSING_TEXT else text for text in map(category_text, distinct)]
    codes_of_texts, names = pd.factorize(np.array([*texts, None], object))
    codes = codes_of_texts[positions]
    commonest = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(names)), kind="stable")
    ranks = np.r_[commonest.argsort().clip(max=_MOST_GROUPS), -1]
    return ranks[codes], [*names[commonest[:_MOST_GROUPS]], "(all others)"]
