"""Finds where the table starts among rows of cells, and what its columns are named."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_size
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.cells import MISSING_TEXT
from evogrove.components.tables.parsing.spelling import PLACEHOLDER, Cells, looks_numeric

SAMPLE_ROWS = 1000
_MAX_EXTRA_HEADERS = 3


class Layout(NamedTuple):
    """Where a table's data starts, and its column names. A column without a name has ""."""

    first_data_row: int
    names: list[str]


class Grid(NamedTuple):
    """A chunk of a table as text, with nulls for empty cells, and its rows' numbers from 1."""

    names: list[str]
    columns: list[Cells]
    row_numbers: np.ndarray

    def row(self, position: int) -> list[str]:
        return [cells[position].as_py() or "" for cells in self.columns]


def find_layout(file_name: str, grid: Sequence[Sequence[str]], options: ReadOptions) -> Layout:
    """Find the header and the first row of data in `grid`, the first rows of a file."""
    rows = {
        position: [cell.strip() for cell in row]
        for position, row in enumerate(grid)
        if position >= (options.skip_rows or 0) and any(cell.strip() for cell in row)
    }
    if not rows:
        raise InputError(f"{file_name} holds no rows. Give a file with a table in it.")
    widths = Counter(map(len, rows.values()))
    width = max(widths, key=lambda width: (widths[width], width))
    check_size(file_name, columns=width)
    start = min(rows)
    if options.skip_rows is None:
        max_filled = max(sum(map(bool, row)) for row in rows.values())
        start = next(n for n, row in rows.items() if not _is_title(row, width, max_filled))
    first, *body = (row for position, row in rows.items() if position >= start)
    if len(first) == width - 1:
        # Either the data rows end in a delimiter, or they begin with R's row names.
        first = [*first, ""] if not any(row[-1] for row in body) else ["", *first]

    has_header = options.header
    if has_header is None:
        has_header = _has_header(file_name, first, _without_repeats(first, body, width))
        has_header = has_header or _names_needed_columns(file_name, first, body, options)
    if not has_header:
        _refuse_unclear_title(file_name, rows, start, width)
        return Layout(start, [f"column_{position + 1}" for position in range(width)])

    below = [position for position in rows if position > start]
    extra = below[: _count_extra_headers(body)] if options.skip_rows is None else []
    if extra:
        options.tell(
            f"Skipped row {' and '.join(str(n + 1) for n in extra)} of {file_name} as a "
            f"further header. `skip_rows={start}` keeps it as data; `skip_rows={extra[-1]}` "
            "names the columns by it."
        )
    return Layout(max([start, *extra]) + 1, first + [""] * (width - len(first)))


def _names_needed_columns(
    file_name: str, first: list[str], body: list[list[str]], options: ReadOptions
) -> bool:
    """Return whether a first row that looks like data names all of a model's columns."""
    if not options.needed or not options.needed <= set(first):
        return False
    if all(any(row[n : n + 1] == [cell] for row in body) for n, cell in enumerate(first)):
        raise InputError(
            f"The first row of {file_name} may be data, or name the model's columns. "
            "Pass `header=True` or `header=False`."
        )
    return True


def _without_repeats(first: list[str], body: list[list[str]], width: int) -> list[list[str]]:
    """Drop copies of the first row from `body`, since they would make a header look like data."""
    if width == 1 or any(map(looks_numeric, first)):
        return body
    return [row for row in body if row != first] or body


def _refuse_unclear_title(
    file_name: str, rows: dict[int, list[str]], start: int, width: int
) -> None:
    """Raise if the last title above a table without a header could also be a row of data."""
    above = [row for position, row in rows.items() if position < start]
    if above and len(above[-1]) == width and any(map(looks_numeric, above[-1])):
        raise InputError(
            f"The top of {file_name} ({', '.join(filter(None, above[-1]))[:60]}) may be a title or "
            f"a row of data with missing values. Pass `skip_rows={start}` to leave it out, "
            "or `skip_rows=0`."
        )


def unique_names(names: Iterable[str]) -> list[str]:
    """Name unnamed columns by position, and number repeats as pandas does: a, a.1, a.2."""
    given = list(names)
    reserved = set(given)
    result: dict[str, None] = {}
    for position, name in enumerate(given):
        base = candidate = name or f"column_{position + 1}"
        repeat = 0
        while candidate in result or (candidate != name and candidate in reserved):
            repeat += 1
            candidate = f"{base}.{repeat}"
        result[candidate] = None
    return list(result)


def _count_extra_headers(body: list[list[str]]) -> int:
    """Count the rows at the top of `body` that continue the header, such as one of units.

    Such a row has words above most columns of numbers, and none of its other text recurs below.
    """
    data = body[_MAX_EXTRA_HEADERS:]
    if len(data) < _MAX_EXTRA_HEADERS:
        return 0
    columns = [{row[n] for row in data if n < len(row)} - MISSING_TEXT for n in range(len(body[0]))]
    numeric = [bool(cells) and all(map(looks_numeric, islice(cells, 20))) for cells in columns]
    for count, row in enumerate(body[:_MAX_EXTRA_HEADERS]):
        cells = [
            (cell, values, is_numeric)
            for cell, values, is_numeric in zip(row, columns, numeric, strict=False)
            if cell not in MISSING_TEXT and not re.match(PLACEHOLDER, cell)
        ]
        are_words = [not _is_measurement(cell) for cell, _, is_numeric in cells if is_numeric]
        recurs = any(cell in values for cell, values, is_numeric in cells if not is_numeric)
        is_underline = len(row) > 1 and all(re.fullmatch("[-=]*", cell) for cell in row)
        if not is_underline and (recurs or 2 * sum(are_words) <= len(are_words)):
            return count
    return _MAX_EXTRA_HEADERS


def _is_measurement(cell: str) -> bool:
    """Return whether a cell is a number or a bound such as <0.5, and not a unit such as $000."""
    return looks_numeric(cell.lstrip("<>≤≥~ ")) and not re.fullmatch(r"\D*000", cell)


def _is_title(row: list[str], width: int, max_filled: int) -> bool:
    filled = sum(map(bool, row))
    if filled == max_filled:
        return False
    is_mostly_empty = filled <= max(1, max_filled // 4) or (filled == 2 and max_filled > 4)
    is_comment = row[0].startswith("#") and len(row) != width
    return len(row) < width - 1 or is_comment or is_mostly_empty


def _has_header(file_name: str, first: list[str], body: list[list[str]]) -> bool:
    """Return whether the first row is a header, or raise if that is unclear.

    A word above a column of numbers shows a header. A value that recurs in a column of categories
    shows data.
    """
    names = list(filter(None, first))
    if not body or names == [str(n) for n in range(len(names))]:  # pandas's default names
        return True
    numbers: list[str] = []
    recurring: list[bool] = []
    for position, cell in enumerate(first):
        below = [row[position] for row in body if position < len(row)]
        values = {value for value in below if value not in MISSING_TEXT}
        if cell in MISSING_TEXT or not values:
            continue
        if sum(map(looks_numeric, values)) > 0.8 * len(values):
            if not looks_numeric(cell) and cell not in values:
                return True
            numbers.append(cell)
        elif len(values) <= len(below) / 2:
            recurring.append(cell in values)
    if not recurring:
        return not numbers
    share = sum(recurring) / len(recurring)
    if share == 1 or (numbers and share > 0):
        return False
    if share < 0.5 and all(number.isdigit() for number in numbers):
        return True
    raise InputError(
        f"The first row of {file_name} ({', '.join(first[:4])}, ...) may be a header or data. "
        "Pass `header=True` or `header=False`."
    )
