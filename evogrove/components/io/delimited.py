"""CSV, TSV and their relatives, as chunks of text cells."""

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
from evogrove.components.io.streams import open_bytes
from evogrove.components.tables.parsing.spelling import looks_numeric

_SAMPLE_CHARACTERS = 4_000_000
_LONGEST_CELL = 2**28
_GLANCE, _UNLIKE = 2000, -1000
_END = "\0"
"""A last line of our own, which an open quote would swallow."""


def delimited_cells(
    path: Path, encoding: str, options: ReadOptions, chunk_cells: int
) -> Iterator[Grid]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        sample = text.read(_SAMPLE_CHARACTERS)
    if "\0" in sample:
        raise InputError(
            f"{path.name} is not a table in a known format. Save it as CSV, Parquet, xlsx, ARFF "
            "or JSON Lines, or name its --encoding."
        )
    check_size(path.name, columns=max(map(sample.partition("\n")[0].count, DELIMITERS)))
    dialect = find_dialect(path.name, sample, options)
    head = list(islice(dialect.reader(io.StringIO(sample)), SAMPLE_ROWS + (options.skip_rows or 0)))
    layout = find_layout(path.name, head, options)
    width, before = len(layout.names), layout.first_data_row
    checks = _Checks(path.name, dialect, width)
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        reader = dialect.reader(chain(text, [_END]))
        rows = enumerate(islice(reader, before, None), start=before + 1)
        while True:
            # One flat list, since the garbage collector would spend half the time on a list a row.
            flat, numbers, first_line = list[str](), list[int](), reader.line_num
            for number, row in islice(rows, max(1000, chunk_cells // width)):
                if len(row) != width or row[-1][-1:] == _END:
                    row = checks.filled_up(row, number)
                if row:
                    flat += row
                    numbers.append(number)
            if reader.line_num == first_line:
                return
            grid = Grid(layout.names, pa.array(flat, pa.string()), np.array(numbers, int))
            if options.quote is None and reader.line_num - first_line > len(numbers):
                checks.quotes(grid)
            yield grid


def _likeness(cells: list[str]) -> Callable[[str], int]:
    """Scores a field for a column of numbers or of recurring values; in other text, all is 0."""
    known = {cell.strip() for cell in cells}
    numeric = sum(map(looks_numeric, known)) > len(known) / 2
    telling = numeric or len(known) <= max(2, len(cells) / 2)
    return lambda field: (
        telling * (1 if field in known or (numeric and looks_numeric(field)) else _UNLIKE)
    )


class _Checks:
    """Rows are counted as a spreadsheet does, from 1 at the top of the file."""

    def __init__(self, file_name: str, dialect: Dialect, width: int) -> None:
        self._file, self._dialect, self._width = file_name, dialect, width

    def filled_up(self, row: list[str], number: int) -> list[str]:
        """Empty if it is no row: a blank line or code fence is one only if there is one column."""
        width = self._width
        if row == [_END] or (width > 1 and len(row) < 2 and not "".join(row).strip(" \t`")):
            return []
        if row and row[-1].endswith(_END):
            raise self._stray_quote(number)
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"Row {number} of {self._file} has more than {width} cells. Quote cells that hold "
                f"{self._dialect.delimiter!r}, or pass --delimiter or --skip-rows."
            )
        if self._dialect.lined_up and row:
            raise InputError(
                f"Row {number} of {self._file} has {len(row)} of {width} cells, and spaces cannot "
                "show which are missing. Write NA there, or pass --delimiter."
            )
        return row[:width] + [""] * (width - len(row))

    def quotes(self, grid: Grid) -> None:
        """A cell of several lines is refused if those read like the file's other rows."""
        width = self._width
        like = cache(lambda column: _likeness(grid.cells[column::width].to_pylist()[:_GLANCE]))

        def evidence(line: str, columns: range, own: int) -> int:
            """How many fields are like their columns; negative if any is not."""
            fields = line.split(self._dialect.delimiter)
            if len(fields) != len(columns):
                return _UNLIKE
            return sum(like(n)(f.strip()) for n, f in zip(columns, fields, strict=True) if n != own)

        for position in np.flatnonzero(pc.match_substring(grid.cells, "\n")).tolist():
            row, own = divmod(position, width)
            first, *inner, last = grid.cells[position].as_py().split("\n")
            ends = evidence(first, range(own, width), own) + evidence(last, range(own + 1), own)
            if ends > 0 or any(evidence(line, range(width), -1) > 0 for line in inner):
                raise self._stray_quote(grid.numbers[row])

    def _stray_quote(self, row: int) -> InputError:
        return InputError(
            f"A quote in row {row} of {self._file} swallows the rows below it. Remove it, or pass "
            "--quote none if quotes are plain text, or --quote double if the cell is meant."
        )
