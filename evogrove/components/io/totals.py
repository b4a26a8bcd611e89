"""Finds the rows of totals in a table. A row counts as one only if its numbers prove it."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.io.layout import Grid
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.spelling import (
    NumberText,
    looks_numeric,
    plain_numbers,
    without_missing,
)

_WORD = r"((grand|sub)[ -]?)?(totals?|sums?|summe|gesamt(summe)?|totale|totaal)"
_TOTAL = rf"(?i)^({_WORD}|合計):?$"
_MAY_BE_TOTAL = rf"(?i)^({_WORD}|all|overall)\b|^合計|\S {_WORD}:?$"
_FOOTER = r"(?i)(average|mean|median|min(imum)?|max(imum)?|count|sd|std.*):?"
_MAX_FOOTER_ROWS = 4
_MIN_SUMMED_ROWS = 5
_SUMMED_COLUMNS = 6


class TotalRows:
    """Finds the totals in one file, grid after grid.

    A total may sum the rows of earlier grids, so running sums are kept. Of a grid in which no
    caption suggests a total, only a few columns are added up.
    """

    def __init__(self, file_name: str, options: ReadOptions) -> None:
        self._file_name, self._options = file_name, options
        self._summed: list[int] | None = None
        self._data_captions = set[str]()
        self._has_totals = False
        # Each column's sum and count of summands: over all data rows, and since the last total.
        self._grand = self._group = np.zeros((2, 1))

    def among(self, grid: Grid, filled: np.ndarray, is_last: bool, notes: int) -> list[int]:
        """Return the positions of the rows of totals, and of statistics or notes below the last.

        `filled` is the cells' mask, of shape (rows, columns), and the last few rows that are
        filled are `notes`. A row's caption is its first filled cell.
        """
        rows = np.flatnonzero(filled.any(axis=1))
        if len(grid.names) < 2 or len(rows) <= notes:
            return []
        last = rows[-1 - notes]
        if self._summed is None:
            numeric = [n for n, cell in enumerate(grid.row(last)) if looks_numeric(cell)]
            self._summed = numeric[:_SUMMED_COLUMNS]
        captions = pc.coalesce(*grid.columns).fill_null("")
        candidates = np.asarray(pc.match_substring_regex(captions, _MAY_BE_TOTAL))
        is_total = np.zeros(len(filled), bool)
        if candidates.any():
            numbers, names = self._numbers(grid, range(len(grid.names))), np.asarray(captions)
            is_total = self._proven(numbers, filled, names, candidates)
            if is_last:
                self._mark_footer(grid, is_total, filled, names, candidates)
        else:
            self._add(numbers := self._numbers(grid, self._summed))
        if is_last and not (self._options.every_row or is_total[last]):
            is_total[last] = self._holds_sums(grid, numbers[last], last)
        return list(np.flatnonzero(is_total))

    def _add(self, numbers: np.ndarray) -> None:
        added = np.array([np.nansum(numbers, axis=0), (np.abs(numbers) > 0).sum(axis=0)])
        self._grand, self._group = self._grand + added, self._group + added

    def _numbers(self, grid: Grid, columns: Iterable[int]) -> np.ndarray:
        """Return the numbers in these columns, of shape (rows, columns), and else NaN."""
        numbers = np.full((len(grid.row_numbers), len(grid.names)), np.nan, order="F")
        for column in columns:
            cells, decimal = grid.columns[column], self._options.decimal
            if decimal == "," or (parsed := plain_numbers(cells)) is None:
                text = NumberText.of(without_missing(cells)).valid_only()
                parsed = text.numbers(
                    decimal if decimal and decimal in text.marks else text.marks[0]
                )
            floats = np.asarray(parsed.cast(pa.float64(), safe=False))
            numbers[:, column] = np.where(np.isfinite(floats), floats, np.nan)
        return numbers

    def _holds_sums(self, grid: Grid, values: np.ndarray, row: int) -> bool:
        """Tell whether each of a last row's `values`, which are added already, sums its column."""
        known = np.isfinite(values)
        sums, counts = self._grand[:, known] - [values[known], values[known] != 0]
        if counts.max(initial=0) < _MIN_SUMMED_ROWS or not values[known].any():
            return False
        # One sum may be chance, so the row's other cells must then all differ from those above.
        others = (
            cells for cells, is_known in zip(grid.columns, known, strict=True) if not is_known
        )
        return bool(np.isclose(values[known], sums, rtol=1e-4, atol=0).all()) and (
            known.sum() > 1 or not any(pc.equal(c[:row], c[row]).true_count for c in others)
        )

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
