"""Tells a grid's data from empty rows, repeated headers and totals."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.io.layout import Grid
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.spelling import Cells, NumberText, without_missing

_TOTAL = r"(?i)^((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|totale|totaal|合計):?$"
_MAY_BE_TOTAL = r"(?i)^((grand|sub)[ -]?)?(total|sum)|^(all|overall|gesamt|合計)|\S (sub)?total$"
_FOOTER = r"(?i)(average|mean|median|min(imum)?|max(imum)?|count|sd|std.*):?"
_FOOTER_ROWS = 4
_FEWEST_SUMMED = 5


def data_columns(file_name: str, grid: Grid, options: ReadOptions, is_last: bool) -> list[Cells]:
    width = len(grid.names)
    text = pc.utf8_trim_whitespace(grid.cells)
    filled = np.asarray(pc.not_equal(text, "")).reshape(-1, width)
    headers, totals = _headers(text, grid.names), _totals(text, filled, is_last)
    for kind, rows in (("a repeated header", headers), ("totals", totals)):
        if len(rows):
            more = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
            options.tell(f"Skipped row {grid.numbers[rows[0]]}{more} of {file_name}, as {kind}.")
    kept = np.asarray(filled.any(axis=1) | options.every_row)
    kept[headers] = kept[totals] = False
    rows = np.flatnonzero(kept)
    cells = without_missing(text.take((rows * width + np.arange(width)[:, None]).ravel()))
    return [cells.slice(position * len(rows), len(rows)) for position in range(width)]


def _headers(text: pa.Array, names: list[str]) -> np.ndarray:
    width, named = len(names), [n for n, name in enumerate(names) if name]
    last = text.take(np.arange(named[-1], len(text), width)) if named else text[:0]
    candidates = np.flatnonzero(pc.equal(last, names[named[-1]] if named else "")).tolist()
    wanted = list(filter(None, names))

    def repeats(row: int) -> bool:
        cells = (
            cell.lstrip("\ufeff") for cell in text[row * width : (row + 1) * width].to_pylist()
        )
        return list(filter(None, cells)) == wanted

    return np.array(list(filter(repeats, candidates)), int)


def _totals(text: pa.Array, filled: np.ndarray, is_last: bool) -> np.ndarray:
    """Rows with a name such as "Total" that hold a sum, or end the file and leave a usual cell
    empty; and the statistics or notes after them. Not if other rows of that name hold none."""
    width = filled.shape[1]
    used = np.flatnonzero(filled.any(axis=1))
    first = text.take(used * width + filled[used].argmax(axis=1)).dictionary_encode()
    word, named = (
        np.asarray(pc.match_substring_regex(first.dictionary, pattern).take(first.indices))
        for pattern in (_TOTAL, _MAY_BE_TOTAL)
    )
    if width < 2 or not named.any() or (~named).sum() < 2:
        return used[:0]
    names = first.to_pylist()
    end = len(used)
    while is_last and end > max(len(used) - _FOOTER_ROWS, 1) and not named[end - 1]:
        if filled[used[end - 1]].sum() > 1 and not re.fullmatch(_FOOTER, names[end - 1]):
            break
        end -= 1
    found = named & _hold_sums(text, used, named, width)
    usual = filled[used[:end]][~named[:end]].all(axis=0)
    found[end - 1] |= is_last and word[end - 1] and not filled[used[end - 1], usual].all()
    found &= ~np.isin(first.indices, np.asarray(first.indices)[named & ~found])
    found[end:] = found[end - 1]
    return used[found]


def _hold_sums(text: pa.Array, used: np.ndarray, named: np.ndarray, width: int) -> np.ndarray:
    """Whether a number reaches the sum of the two or more rows since the last named one, or of all.
    It may exceed that, since a chunk may not have them all."""
    holds = np.zeros(len(used), bool)
    since = np.r_[0, np.maximum.accumulate(np.where(named, np.arange(len(used)), 0))[:-1]]
    counts = (~named).cumsum()
    for column in range(width):
        cells = NumberText.of(without_missing(text.take(used * width + column)))
        cells = NumberText.of(pc.if_else(cells.strays, None, cells.bare))
        if cells.marks:
            numbers = np.nan_to_num(
                np.asarray(cells.numbers(cells.marks[0]).cast("float64", False))
            )
            sums = (numbers * ~named).cumsum()
            for part, rows in (
                (sums - sums[since] * named[since], counts - counts[since]),
                (sums, counts),
            ):
                near = np.isclose(numbers, part, rtol=1e-3)
                holds |= (
                    (rows >= 2)
                    & (part != 0)
                    & (near | (rows >= 100) & (numbers > part) & (part > 0))
                )
    return holds


def ends_in_sums(table: pd.DataFrame) -> bool:
    """Whether each number of the last row is the sum of its column, whatever the row is called."""
    if len(table) <= _FEWEST_SUMMED:
        return False
    numbers = table.select_dtypes("number")
    numbers = numbers.loc[:, numbers.iloc[-1].notna().to_numpy()]
    if numbers.empty:
        return False
    others = table.drop(columns=numbers.columns)
    ordinary = [cells.iloc[:-1].eq(cells.iloc[-1]).any() for _, cells in others.items()]
    if numbers.shape[1] == 1 and (not ordinary or any(ordinary)):  # one sum may be chance
        return False
    last, rest = numbers.iloc[-1].to_numpy(float), numbers.iloc[:-1]
    summed = np.isclose(last, rest.sum(), rtol=1e-4, atol=0)
    return bool(
        summed.all() and ((rest != 0) & rest.notna()).sum().max() >= _FEWEST_SUMMED and last.any()
    )
