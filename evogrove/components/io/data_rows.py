"""Drops the rows of a grid that are not data: empty rows, repeated headers and totals."""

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
_MAX_FOOTER_ROWS = 4
_MIN_SUMMED_ROWS = 5


def data_columns(file_name: str, grid: Grid, options: ReadOptions, is_last: bool) -> list[Cells]:
    """Return the grid's data rows as trimmed columns, with nulls for missing cells.

    `is_last` says that the grid is the last chunk of its file.
    """
    width = len(grid.names)
    text = pc.utf8_trim_whitespace(grid.cells)
    filled = np.asarray(pc.not_equal(text, "")).reshape(-1, width)
    kept = np.asarray(filled.any(axis=1) | options.every_row)
    for kind, skipped in (
        ("a repeated header", _repeated_headers(text, grid.names)),
        ("totals", _total_rows(text, filled, is_last)),
    ):
        if len(skipped):
            kept[skipped] = False
            first = grid.row_numbers[skipped[0]]
            more = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
            options.tell(f"Skipped row {first}{more} of {file_name}, as {kind}.")
    rows = np.flatnonzero(kept)
    by_column = without_missing(text.take((rows * width + np.arange(width)[:, None]).ravel()))
    return [by_column.slice(position * len(rows), len(rows)) for position in range(width)]


def _repeated_headers(text: pa.Array, names: list[str]) -> np.ndarray:
    """Return the positions of the rows whose filled cells are the header's names."""
    width = len(names)
    header = list(filter(None, names))
    if not header:
        return np.array([], int)
    # Only the rows that match in the last named column are compared in full.
    last = max(position for position, name in enumerate(names) if name)
    candidates = np.flatnonzero(pc.equal(text.take(np.arange(last, len(text), width)), names[last]))

    def repeats_header(row: int) -> bool:
        cells = text[row * width : (row + 1) * width].to_pylist()
        # Files that were concatenated may each start with a byte order mark.
        return list(filter(None, (cell.lstrip("\ufeff") for cell in cells))) == header

    return np.array(list(filter(repeats_header, candidates.tolist())), int)


def _total_rows(text: pa.Array, filled: np.ndarray, is_last: bool) -> np.ndarray:
    """Return the positions of the rows of totals, and of the statistics or notes below the last.

    A row's caption is its first filled cell. A row with a caption such as "Total" counts if it
    holds a sum, or if it ends the file and leaves a cell empty that all data rows fill. But it does
    not count if another row with the same caption is data.
    """
    width = filled.shape[1]
    rows = np.flatnonzero(filled.any(axis=1))
    captions = text.take(rows * width + filled[rows].argmax(axis=1)).dictionary_encode()
    codes = np.asarray(captions.indices)

    def caption_matches(pattern: str) -> np.ndarray:
        return np.asarray(pc.match_substring_regex(captions.dictionary, pattern).take(codes))

    candidates = caption_matches(_MAY_BE_TOTAL)
    if width < 2 or not candidates.any() or (~candidates).sum() < 2:
        return rows[:0]
    is_total = candidates & _hold_sums(text, rows, candidates, width)
    end = len(rows)
    if is_last:
        end = _footer_start(captions, filled[rows], candidates)
        always_filled = filled[rows[:end]][~candidates[:end]].all(axis=0)
        if caption_matches(_TOTAL)[end - 1] and not filled[rows[end - 1], always_filled].all():
            is_total[end - 1] = True
    is_total &= ~np.isin(codes, codes[candidates & ~is_total])
    is_total[end:] = is_total[end - 1]
    return rows[is_total]


def _footer_start(captions: pa.Array, filled: np.ndarray, candidates: np.ndarray) -> int:
    """Return where the last rows begin that are notes of one cell or statistics such as "Mean"."""
    start = len(captions)
    while start > max(len(captions) - _MAX_FOOTER_ROWS, 1) and not candidates[start - 1]:
        if filled[start - 1].sum() > 1 and not re.fullmatch(_FOOTER, captions[start - 1].as_py()):
            break
        start -= 1
    return start


def _hold_sums(text: pa.Array, rows: np.ndarray, candidates: np.ndarray, width: int) -> np.ndarray:
    """Return a mask of the `rows` in which some number is a subtotal or a grand total.

    A subtotal sums the rows since the previous one of the `candidates`, and a grand total sums all
    rows above. The candidates themselves are not summed.
    """
    holds_sum = np.zeros(len(rows), bool)
    previous = np.r_[0, np.maximum.accumulate(np.where(candidates, np.arange(len(rows)), 0))[:-1]]
    counts = (~candidates).cumsum()
    for column in range(width):
        cells = NumberText.of(without_missing(text.take(rows * width + column))).valid_only()
        if not cells.marks:
            continue
        numbers = cells.numbers(cells.marks[0]).cast(pa.float64(), safe=False)
        numbers = np.nan_to_num(np.asarray(numbers))
        totals = (numbers * ~candidates).cumsum()
        subtotals = totals - totals[previous] * candidates[previous]
        for sums, summed_rows in ((subtotals, counts - counts[previous]), (totals, counts)):
            equals = np.isclose(numbers, sums, rtol=1e-3)
            # In a long file, some of the summed rows may be in an earlier chunk.
            exceeds = (summed_rows >= 100) & (numbers > sums) & (sums > 0)
            holds_sum |= (summed_rows >= 2) & (sums != 0) & (equals | exceeds)
    return holds_sum


def ends_in_sums(table: pd.DataFrame) -> bool:
    """Return whether each number in the last row is the sum of its column, whatever its caption."""
    if len(table) <= _MIN_SUMMED_ROWS:
        return False
    numbers = table.select_dtypes("number")
    numbers = numbers.loc[:, numbers.iloc[-1].notna().to_numpy()]
    if numbers.empty:
        return False
    if numbers.shape[1] == 1:
        # One sum may be chance, so the row's other cells must all differ from those above.
        others = table.drop(columns=numbers.columns)
        recurs = [cells.iloc[:-1].eq(cells.iloc[-1]).any() for _, cells in others.items()]
        if not recurs or any(recurs):
            return False
    last, above = numbers.iloc[-1].to_numpy(float), numbers.iloc[:-1]
    are_sums = np.isclose(last, above.sum(), rtol=1e-4, atol=0).all()
    summed_rows = ((above != 0) & above.notna()).sum().max()
    return bool(are_sums and summed_rows >= _MIN_SUMMED_ROWS and last.any())
