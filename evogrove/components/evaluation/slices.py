"""A model's score and error rates in each group of rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import number_text
from evogrove.components.evaluation.scores import Scored, rate
from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.targets.target import Classes

_MOST_GROUPS, _RANGES = 20, 5


def slice_table(
    frame: pd.DataFrame, columns: Iterable[str], scored: Scored | None, positive: np.ndarray | None
) -> pd.DataFrame:
    """`positive` marks the rows where the model says that class. Without labels, that is all."""
    records = []
    for column in columns:
        for name, rows in _groups(frame[column]).items():
            record = {"column": column, "group": name, "rows": len(rows)}
            if positive is not None:
                record |= rate("positive_rate", positive[rows].sum(), len(rows))
            records.append(record | (_judged(scored, rows) if scored else {}))
    return pd.DataFrame(records)


def _judged(scored: Scored, rows: np.ndarray) -> dict[str, float]:
    y, said = scored.y[rows], scored.said[rows]
    figures = dict(
        zip(("score", "score_low", "score_high"), scored.bounded(scored.main, rows), strict=True)
    )
    if not isinstance(scored.target, Classes):
        if scored.bounds is not None:
            figures |= rate("coverage", scored.covered[rows].sum(), len(rows))
        return figures | {"mean_error": float((said - y).mean())}
    if len(np.unique(y)) < 2 and "roc_auc" in scored.main:
        figures = dict.fromkeys(figures, np.nan)
    true, claimed = y == scored.positive, said == scored.positive
    return (
        figures
        | rate("true_rate", true.sum(), len(rows))
        | rate("error_rate", (y != said).sum(), len(rows))
        | rate("false_negative_rate", (true & ~claimed).sum(), true.sum())
        | rate("false_positive_rate", (claimed & ~true).sum(), (~true).sum())
    )


def _groups(cells: pd.Series) -> dict[str, np.ndarray]:
    """The commonest values, or of many numbers or dates, ranges with about as many rows."""
    if cells.dtype.kind in "iufM" and cells.nunique() > _MOST_GROUPS:
        bins = pd.qcut(cells, _RANGES, labels=False, duplicates="drop")
        ends = cells.groupby(bins).agg(["min", "max"])
        show = category_text if cells.dtype.kind == "M" else lambda value: number_text(value, 6)
        names = [f"{show(low)} to {show(high)}" for low, high in ends.itertuples(index=False)]
        codes = ends.index.get_indexer(pd.Index(bins))
    else:
        positions, distinct = factorize(cells)
        texts = [None if (text := category_text(v)) in MISSING_TEXT else text for v in distinct]
        merged, found = pd.factorize(np.array([*texts, None], object))
        codes, names = merged[positions], found.tolist()
        common = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(names)), kind="stable")
        place = np.r_[common.argsort().clip(max=_MOST_GROUPS), -1]
        codes, names = place[codes], [*(names[n] for n in common[:_MOST_GROUPS]), "(all others)"]
    groups = {
        name: np.flatnonzero(codes == code) for code, name in [*enumerate(names), (-1, "(missing)")]
    }
    return {name: rows for name, rows in groups.items() if len(rows)}
