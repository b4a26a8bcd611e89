"""Finds the rows of totals in a table. A row counts as one only if its numbers prove it."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.io.layout import Grid
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.spelling import NumberText, clean

_WORD = r"((grand|sub)[ -]?)?(totals?|sums?|summe|gesamt(summe)?|totale|totaal)"
_TOTAL = rf"(?i)^({_WORD}|合計):?$"
_MAY_BE_TOTAL = rf"(?i)^({_WORD}|all|overall)\b|^合計|\S {_WORD}:?$"
_FOOTER = r"(?i)(average|mean|median|min(imum)?|max(imum)?|count|sd|std.*):?"
_MAX_FOOTER_ROWS = 4
_MIN_SUMMED_ROWS = 5


class TotalRows:
    """Finds the totals in one file, grid after grid.

    A total may sum the rows of earlier grids. Few files need that, so those rows are added up only
    when it is needed, from `grids`, which lazily gives the file's grids once more.
    """

    def __init__(self, file_name: str, grids: Iterable[Grid], options: ReadOptions) -> None:
        self._file_name, self._grids, self._options = file_name, iter(grids), options
        self._passed = self._unsummed = 0
        """How many of `grids` are already in the sums, and how many after those are not yet."""
        self._data_captions = set[str]()
        self._has_totals = False
        # Each column's sum and count of summands: over all data rows, and since the last total.
        self._grand = self._group = np.zeros((2, 1))

    def among(self, grid: Grid, text: pa.Array, filled: np.ndarray, is_last: bool) -> np.ndarray:
        """Return the positions of the rows of totals, and of statistics or notes below the last.

        `text` is the grid's trimmed cells, and `filled` their mask, of shape (rows, columns). A
        row's caption is its first filled cell.
        """
        width = filled.shape[1]
        captions = text.take(np.arange(len(filled)) * width + filled.argmax(axis=1))
        candidates = np.asarray(pc.match_substring_regex(captions, _MAY_BE_TOTAL))
        if width < 2 or not candidates.any():
            self._unsummed += 1
            return np.array([], int)
        self._add_earlier_grids()
        names = captions.to_numpy(zero_copy_only=False)
        is_total = self._proven(self._numbers(grid), filled, names, candidates)
        if is_last and filled.any():
            self._mark_footer(grid, is_total, filled, names, candidates)
        return np.flatnonzero(is_total)

    def _add_earlier_grids(self) -> None:
        if self._unsummed:
            for grid in islice(self._grids, self._passed, self._passed + self._unsummed):
                self._add(self._numbers(grid))
            self._passed = self._unsummed = 0
        self._passed += 1

    def _add(self, numbers: np.ndarray) -> None:
        added = np.array([np.nansum(numbers, axis=0), (np.abs(numbers) > 0).sum(axis=0)])
        self._grand, self._group = self._grand + added, self._group + added

    def _numbers(self, grid: Grid) -> np.ndarray:
        """Return the grid's numbers, of shape (rows, columns), with NaN for any other cell."""
        width = len(grid.names)
        numbers = np.empty((len(grid.row_numbers), width))
        for column in range(width):
            cells = clean(grid.cells.take(np.arange(column, len(grid.cells), width)))
            text = NumberText.of(cells).valid_only()
            mark = self._options.decimal if self._options.decimal in text.marks else None
            parsed = text.numbers(mark or text.marks[0])
            numbers[:, column] = np.asarray(parsed.cast(pa.float64(), safe=False))
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def _proven(
        self, numbers: np.ndarray, filled: np.ndarray, captions: np.ndarray, candidates: np.ndarray
    ) -> np.ndarray:
        """Return a mask of the `candidates` that hold sums. No row of data may share the caption.

        One sum of a few rows may be chance. So most of the row's numbers must be sums, or it must
        leave a cell empty that all data rows fill, or one must be a sum of many and like no other.
        Even that is no proof for a row that sums a few rows, amid data that has no other total.
        """
        before = self._grand, self._group, set(self._data_captions)
        most_summands = 0
        data = filled.any(axis=1) & ~candidates
        has_gap = np.asarray((filled[data].all(axis=0) & ~filled).any(axis=1))
        proven, repeats = np.zeros((2, len(numbers)), bool)
        start = 0
        for row in np.flatnonzero(candidates).tolist():
            if captions[row] in self._data_captions:
                continue
            self._add(numbers[start:row])
            values = numbers[row]
            summands = np.maximum(_summands(values, self._grand), _summands(values, self._group))
            mostly_sums = 2 * (summands > 0).sum() > np.isfinite(values).sum()
            of_many = np.flatnonzero(summands >= _MIN_SUMMED_ROWS)
            proven[row] = (summands.max() > 1 and (mostly_sums or has_gap[row])) or any(
                values[column] not in numbers[data, column] for column in of_many
            )
            repeats[row] = mostly_sums  # as the subtotal of a single row does
            if proven[row] or repeats[row]:
                start, self._group = row + 1, np.zeros((2, 1))
                most_summands = summands.max()
            else:
                start = row
                self._data_captions.add(captions[row])
        self._add(numbers[start:])
        found = np.flatnonzero(proven | repeats)
        is_alone = len(found) == 1 and data[found[0] :].sum() > _MAX_FOOTER_ROWS
        is_alone &= not self._has_totals
        if is_alone and most_summands < _MIN_SUMMED_ROWS:
            self._grand, self._group, self._data_captions = before
            self._data_captions.add(captions[found[0]])
            return self._proven(numbers, filled, captions, candidates)
        self._has_totals |= bool(proven.any())
        is_data = pd.Index(captions).isin(self._data_captions)
        return np.asarray((proven | (repeats & proven.any())) & ~is_data)

    def _mark_footer(
        self,
        grid: Grid,
        is_total: np.ndarray,
        filled: np.ndarray,
        captions: np.ndarray,
        candidates: np.ndarray,
    ) -> None:
        """Mark the notes below a final total, or warn if a final "Total" is not proven."""
        rows = np.flatnonzero(filled.any(axis=1))
        for row in rows[::-1][: _MAX_FOOTER_ROWS + 1].tolist():
            is_note = filled[row].sum() == 1
            if candidates[row] or not (is_note or re.fullmatch(_FOOTER, captions[row])):
                break
        is_only_total = re.match(_TOTAL, captions[row]) and (captions == captions[row]).sum() == 1
        if is_total[row] or (is_only_total and is_note):
            is_total[rows[rows >= row]] = True
        elif is_only_total:
            self._options.tell(
                f"Row {grid.row_numbers[row]} of {self._file_name} starts with {captions[row]!r}, "
                "but does not hold the sums of the rows above, so it is kept. If it is no data, "
                "delete it."
            )


def _summands(values: np.ndarray, running: np.ndarray) -> np.ndarray:
    """Return for each value the number of cells whose sum it is, or 0 if it is not that sum."""
    sums, counts = running
    return np.where(np.isclose(values, sums, rtol=1e-3, atol=0) & (sums != 0), counts, 0)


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
