"""Partial dependence: how the model's mean score changes along one column."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.reasons.attribution import Attribution, scores_for
from evogrove.components.reasons.domain import multiples, round_unit, values_of
from evogrove.components.reasons.importance import Importance
from evogrove.components.reasons.wording import amount_text
from evogrove.components.tables.parsing.cells import MIN_ROWS_TO_NAME, MISSING_TEXT, category_text
from evogrove.components.tables.schema import Column
from evogrove.components.tables.splitting import evenly_spaced

_MAX_COLUMNS, _MAX_POINTS, _MAX_CATEGORIES = 6, 12, 8
_MIN_ROWS, _MAX_ROWS, _SCORED_ROWS = 10, 150, 2000
USUAL_QUERIES = _MAX_COLUMNS * (_MAX_POINTS + 1) * _MAX_ROWS
MISSING = "(missing)"


class Dependence(NamedTuple):
    """The mean score for the class `subject`, were every row to have each value of a column.

    `table` has each `value` in words, its `mean_score`, and the `share` of rows that lie nearest
    to it. `positions` are the values as numbers, or None for categories. If some rows have no
    value, the table ends with a row for `MISSING`, which has no position.
    """

    column: Column
    subject: Hashable
    table: pd.DataFrame
    positions: np.ndarray | None


def top_columns(attribution: Attribution, importance: Importance) -> list[Column]:
    """List the columns by importance. Those of a group share its place."""
    places = (place for name in importance.means.index for place in attribution.players[name])
    return [attribution.inputs[place] for place in places]


def dependences(
    attribution: Attribution, rows: pd.DataFrame, columns: Iterable[Column], queries: int | None
) -> list[Dependence]:
    """Trace the first few columns of numbers or categories, with at most `queries` made-up rows."""
    rows = rows.iloc[evenly_spaced(len(rows), _SCORED_ROWS)].reset_index(drop=True)
    rows = attribution.schema.typed(rows) if attribution.schema else rows
    usable = (c for c in columns if c.kind in ("number", "category", "boolean"))
    grids = [(column, *_grid(column, rows[column.name])) for column in list(usable)[:_MAX_COLUMNS]]
    grids = [grid for grid in grids if len(grid[1]) > 1]
    queries = USUAL_QUERIES if queries is None else queries
    while grids and queries < _MIN_ROWS * sum(len(cells) for _, cells, _ in grids):
        grids.pop()
    if not grids:
        return []
    # Among many classes, the commonest answer stands for all.
    subject = pd.Series(attribution.subject(rows)).mode().tolist()[0]

    def score(frame: pd.DataFrame) -> np.ndarray:
        scores = attribution.score(attribution.features(frame))
        return scores_for(scores, np.full(len(frame), subject, object))

    count = min(_MAX_ROWS, len(rows), queries // sum(len(cells) for _, cells, _ in grids))
    middles = ((np.arange(count) + 0.5) / count * len(rows)).astype(int)
    sample = np.argsort(score(rows), kind="stable")[middles]
    found = []
    for column, cells, shares in grids:
        made_up = rows.iloc[np.tile(sample, len(cells))].reset_index(drop=True)
        made_up[column.name] = cells.repeat(count).reset_index(drop=True)
        known = cells[~_is_missing(cells)]
        positions = known.to_numpy(float) if _is_number(column, cells) and len(known) else None
        texts = [category_text(x) if positions is None else amount_text(column, x) for x in known]
        texts += [MISSING] * (len(cells) - len(known))
        means = score(made_up).reshape(len(cells), count).mean(axis=1)
        table = pd.DataFrame({"value": texts, "mean_score": means, "share": shares})
        found.append(Dependence(column, subject, table, positions))
    return found


def dependence_table(found: Iterable[Dependence]) -> pd.DataFrame:
    tables = {each.column.name: each.table for each in found}
    return pd.concat(tables, names=["column", None]).reset_index(level=0)


def _is_number(column: Column, cells: pd.Series) -> bool:
    return column.kind == "number" and cells.dtype.kind in "iuf"


def _is_missing(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "iuf":
        return cells.isna()
    return cells.isna() | cells.astype(object).map(category_text).isin(MISSING_TEXT)


def _grid(column: Column, cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Choose cells to trace along, and give the share of rows that lie nearest to each.

    Reports are stored, so no cell is one that only a few rows have.
    """
    is_missing = _is_missing(cells)
    known = cells[~is_missing]
    grid, counts = _numbers(column, known) if _is_number(column, cells) else _categories(known)
    if is_missing.any():
        grid, counts = pd.concat([grid, cells[is_missing].head(1)]), np.r_[counts, is_missing.sum()]
    return grid, counts / len(cells)


def _categories(known: pd.Series) -> tuple[pd.Series, np.ndarray]:
    texts = known.astype(object).map(category_text)
    counts = texts.value_counts().head(_MAX_CATEGORIES)
    counts = counts[counts >= MIN_ROWS_TO_NAME]
    return known.iloc[[int((texts == text).argmax()) for text in counts.index]], counts.to_numpy()


def _numbers(column: Column, known: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Space round values evenly, and move each to the nearest one that the column takes."""
    values = known[np.isfinite(known)].to_numpy(float)
    stretches = values_of(column, values)
    if not stretches or not len(values):
        return known.head(0), np.empty(0)
    low, high = np.quantile(values, [0.01, 0.99])
    evenly = np.linspace(low, high, _MAX_POINTS)
    evenly = multiples(evenly, round_unit((high - low) / (2 * _MAX_POINTS) or 1))
    within = np.array(
        [(multiples(evenly, s.step) if s.step else evenly).clip(s.low, s.high) for s in stretches]
    )
    grid = np.unique(within[np.abs(within - evenly).argmin(axis=0), np.arange(len(evenly))])
    nearest = np.abs(values[:, None] - grid).argmin(axis=1)
    return pd.Series(grid).astype(known.dtype), np.bincount(nearest, minlength=len(grid))
