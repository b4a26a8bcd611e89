"""Tells a grid's data from empty rows, repeated headers and totals."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.tables.files.layout import Grid
from evogrove.components.tables.files.options import ReadOptions
from evogrove.components.tables.spelling import Cells, without_missing

_TOTAL = r"(?i)^((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|totale|totaal|average|mean|合計):?$"
_GROUP_TOTAL = r"(?i)^((grand|sub)[ -]?)?total\b|\S (sub)?total$"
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
    """Rows that start with such a word, and leave a usual cell empty or end the file."""
    rows, width = filled.shape
    used = np.flatnonzero(filled.any(axis=1))
    if width < 2 or len(used) < 3:
        return used[:0]
    first = text.take(np.arange(rows) * width + filled.argmax(axis=1)).dictionary_encode()
    word, group = (
        np.asarray(pc.match_substring_regex(first.dictionary, pattern).take(first.indices))
        for pattern in (_TOTAL, _GROUP_TOTAL)
    )
    named = word | group
    if not named.any() or not (ordinary := ~named & filled.any(axis=1)).any():
        return used[:0]
    gapped = (~filled[:, filled[ordinary].all(axis=0)]).any(axis=1)
    found = named & gapped
    found[used[-1]] |= is_last and word[used[-1]] and word.sum() == 1
    return np.flatnonzero(found)


def ends_in_sums(table: pd.DataFrame) -> bool:
    """Whether each number of the last row is the sum of its column, whatever the row is called."""
    if len(table) <= _FEWEST_SUMMED:
        return False
    numbers = table.select_dtypes("number")
    numbers = numbers.loc[:, numbers.iloc[-1].notna().to_numpy()]
    if numbers.empty:
        return False
    last, rest = numbers.iloc[-1].to_numpy(float), numbers.iloc[:-1]
    summed = np.isclose(last, rest.sum(), rtol=1e-4, atol=0)
    return bool(
        summed.all() and ((rest != 0) & rest.notna()).sum().max() >= _FEWEST_SUMMED and last.any()
    )
