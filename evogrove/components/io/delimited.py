"""Reads CSV, TSV and other delimited text as chunks of text cells."""

import csv
import io
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_size
from evogrove.components.io.dialects import DELIMITERS, Dialect, find_dialect
from evogrove.components.io.layout import SAMPLE_ROWS, Grid, find_layout
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.streams import open_text
from evogrove.components.tables.parsing.spelling import NumberText, clean, looks_numeric

_SAMPLE_CHARACTERS = 4_000_000
_LONGEST_CELL = 2**28
_SAMPLE_CELLS = 2000
_MISFIT = -1000
"""The score of a field that does not fit its column. It outweighs all the fields that do."""
_END = "\0"
"""A line that is added after the file's last. If it ends up in a cell, a quote was left open."""


def delimited_cells(
    path: Path, encoding: str, options: ReadOptions, chunk_cells: int
) -> Iterator[Grid]:
    """Yield the rows below the header, in grids of about `chunk_cells` cells."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with open_text(path, encoding) as text:
        sample = text.read(_SAMPLE_CHARACTERS)
    if "\0" in sample:
        raise InputError(
            f"{path.name} is not a table in a known format. Save it as CSV, Parquet, xlsx, ARFF "
            "or JSON Lines, or name its `encoding`."
        )
    check_size(path.name, columns=max(map(sample.partition("\n")[0].count, DELIMITERS)))
    dialect = find_dialect(path.name, sample, options)
    head = list(islice(dialect.reader(io.StringIO(sample)), SAMPLE_ROWS + (options.skip_rows or 0)))
    layout = find_layout(path.name, head, options)
    width = len(layout.names)
    if dialect.delimiter == ";" and not options.decimal:
        _refuse_doubtful_dots(layout.names, head[layout.first_data_row :], options)
    checks = _RowChecks(path.name, dialect, width)
    with open_text(path, encoding) as text:
        reader = dialect.reader(chain(text, [_END]))
        rows = enumerate(islice(reader, layout.first_data_row, None), layout.first_data_row + 1)
        while True:
            # With a list for each row, half of the time would go on garbage collection.
            cells: list[str] = []
            numbers: list[int] = []
            first_line = reader.line_num
            for number, row in islice(rows, max(1000, chunk_cells // width)):
                if len(row) != width or row[-1][-1:] == _END:
                    row = checks.padded(row, number)
                if row:
                    cells += row
                    numbers.append(number)
            if reader.line_num == first_line:
                return
            grid = Grid(layout.names, pa.array(cells, pa.string()), np.array(numbers, int))
            if options.quote is None and reader.line_num - first_line > len(numbers):
                checks.refuse_stray_quotes(grid)  # some cell may span several lines
            yield grid


def _refuse_doubtful_dots(names: list[str], rows: list[list[str]], options: ReadOptions) -> None:
    """Ask what 45.300 is, unless a column shows the mark. Semicolons often go with 45300."""
    filled = [row for row in rows if len(row) == len(names)]
    doubtful = []
    for name, cells in zip(names, zip(*filled, strict=True), strict=False):
        text = NumberText.of(clean(pa.array(cells, pa.string())))
        if len(text.marks) == 1:
            return
        if text.marks and text.contains(".") and name not in options.text_columns:
            doubtful.append(text.ambiguity(name, "."))
    if doubtful:
        raise doubtful[0]


def _fit_scorer(cells: list[str]) -> Callable[[str], int]:
    """Return a function that scores whether a field fits a column with these cells.

    It gives 1 or `_MISFIT` if the column holds numbers or recurring values, and otherwise 0.
    """
    values = {cell.strip() for cell in cells}
    numeric = sum(map(looks_numeric, values)) > len(values) / 2
    if not numeric and len(values) > max(2, len(cells) / 2):
        return lambda field: 0
    return lambda field: 1 if field in values or (numeric and looks_numeric(field)) else _MISFIT


class _RowChecks:
    """Checks a file's rows. Messages number them as a spreadsheet does, from 1 at the top."""

    def __init__(self, file_name: str, dialect: Dialect, width: int) -> None:
        self._file, self._dialect, self._width = file_name, dialect, width

    def padded(self, row: list[str], number: int) -> list[str]:
        """Return `row` at the table's width, or an empty list if it is to be skipped.

        Blank lines and Markdown code fences are skipped, unless the table has only one column.
        """
        width = self._width
        if row == [_END] or (width > 1 and len(row) < 2 and not "".join(row).strip(" \t`")):
            return []
        if row and row[-1].endswith(_END):
            raise self._stray_quote(number)
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"Row {number} of {self._file} has more than {width} cells. Quote cells that hold "
                f"{self._dialect.delimiter!r}, or pass `delimiter` or `skip_rows`."
            )
        if self._dialect.lined_up and row:
            raise InputError(
                f"Row {number} of {self._file} has {len(row)} of {width} cells, and spaces cannot "
                "show which are missing. Write NA there, or pass `delimiter`."
            )
        return row[:width] + [""] * (width - len(row))

    def refuse_stray_quotes(self, grid: Grid) -> None:
        """Refuse a cell of several lines if those lines look like rows of the table."""
        width = self._width

        @cache
        def scorer(column: int) -> Callable[[str], int]:
            return _fit_scorer(grid.cells[column::width].to_pylist()[:_SAMPLE_CELLS])

        def fit(line: str, columns: range, ignored: int | None = None) -> int:
            """Count the fields of `line` that fit `columns`. One misfit makes it negative."""
            fields = line.split(self._dialect.delimiter)
            if len(fields) != len(columns):
                return _MISFIT
            pairs = zip(columns, fields, strict=True)
            return sum(scorer(n)(field.strip()) for n, field in pairs if n != ignored)

        for position in np.flatnonzero(pc.match_substring(grid.cells, "\n")).tolist():
            row, column = divmod(position, width)
            # After a stray quote, the first line would end a row, and the last would begin one.
            first, *inner, last = grid.cells[position].as_py().split("\n")
            ends = fit(first, range(column, width), column) + fit(last, range(column + 1), column)
            if ends > 0 or any(fit(line, range(width)) > 0 for line in inner):
                raise self._stray_quote(grid.row_numbers[row])

    def _stray_quote(self, row: int) -> InputError:
        return InputError(
            f"A quote in row {row} of {self._file} swallows the rows below it. Remove it, or pass "
            "`quote='none'` if quotes are plain text, or `quote='double'` if the cell is meant."
        )
