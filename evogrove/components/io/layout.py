"""Finds the table in a grid of cells: titles above it, its header, its column names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_size
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.cells import MISSING_TEXT
from evogrove.components.tables.parsing.spelling import PLACEHOLDER, looks_numeric

SAMPLE_ROWS = 1000
_MAX_EXTRA_HEADERS = 3


@dataclass(frozen=True)
class Layout:
    """`names` is empty text where the header has no name for a column."""

    first_data_row: int
    names: list[str]


@dataclass(frozen=True)
class Grid:
    """Text `cells`, row after row, below the header's `names`; and the rows' `numbers`."""

    names: list[str]
    cells: pa.Array
    numbers: np.ndarray


def find_layout(file_name: str, grid: Sequence[Sequence[str]], options: ReadOptions) -> Layout:
    rows = {
        position: [cell.strip() for cell in row]
        for position, row in enumerate(grid)
        if position >= (options.skip_rows or 0) and any(cell.strip() for cell in row)
    }
    if not rows:
        raise InputError(f"{file_name} holds no rows. Give a file with a table in it.")
    width = max(Counter(map(len, rows.values())).items(), key=lambda item: item[::-1])[0]
    check_size(file_name, columns=width)
    start = min(rows)
    if options.skip_rows is None:
        fullest = max(sum(map(bool, row)) for row in rows.values())
        start = next(
            position for position, row in rows.items() if not _is_title(row, width, fullest)
        )
    first, *body = (row for position, row in rows.items() if position >= start)
    if len(first) == width - 1:
        # Either the data rows end in a delimiter, or they begin with R's row names.
        first = [*first, ""] if not any(row[-1] for row in body) else ["", *first]
    may_repeat = width > 1 and not any(map(looks_numeric, first))
    others = [row for row in body if row != first or not may_repeat] or body
    has_header = _has_header(file_name, first, others) if options.header is None else options.header
    if has_header:
        below = [position for position in rows if position > start]
        extra = below[: _extra_header_rows(body)] if options.skip_rows is None else []
        if extra:
            options.tell(
                f"Skipped row {' and '.join(str(n + 1) for n in extra)} of {file_name} as a "
                f"further header. --skip-rows {start} keeps it as data; --skip-rows {extra[-1]} "
                "names the columns by it."
            )
        return Layout(max([start, *extra]) + 1, first + [""] * (width - len(first)))
    above = [row for position, row in rows.items() if position < start]
    if above and len(above[-1]) == width and any(map(looks_numeric, above[-1])):
        raise InputError(
            f"The top of {file_name} ({', '.join(filter(None, above[-1]))[:60]}) may be a title or "
            f"a row of data with gaps. Pass --skip-rows {start} to leave it out, or --skip-rows 0."
        )
    return Layout(start, [f"column_{position + 1}" for position in range(width)])


def unique_names(names: Iterable[str]) -> list[str]:
    """Name unnamed columns by position, and number repeats as pandas does: a, a.1, a.2."""
    given = list(names)
    reserved, result = set(given), dict[str, None]()
    for position, name in enumerate(given):
        base = candidate = name or f"column_{position + 1}"
        repeat = 0
        while candidate in result or (candidate != name and candidate in reserved):
            repeat += 1
            candidate = f"{base}.{repeat}"
        result[candidate] = None
    return list(result)


def _extra_header_rows(body: list[list[str]]) -> int:
    """Rows such as units or descriptions: no text recurs below, and words stand above most
    numbers."""
    data = body[_MAX_EXTRA_HEADERS:]
    if len(data) < _MAX_EXTRA_HEADERS:
        return 0
    columns = [{row[n] for row in data if n < len(row)} - MISSING_TEXT for n in range(len(body[0]))]
    numeric = [bool(cells) and all(map(looks_numeric, islice(cells, 20))) for cells in columns]
    for count, row in enumerate(body[:_MAX_EXTRA_HEADERS]):
        cells = [
            (cell, values, above_numbers)
            for cell, values, above_numbers in zip(row, columns, numeric, strict=False)
            if cell not in MISSING_TEXT and not re.match(PLACEHOLDER, cell)
        ]
        words = [not _is_measurement(cell) for cell, _, above_numbers in cells if above_numbers]
        recurs = any(cell in values for cell, values, above in cells if not above)
        is_rule = len(row) > 1 and all(re.fullmatch("[-=]*", cell) for cell in row)
        if not is_rule and (recurs or 2 * sum(words) <= len(words)):
            return count
    return _MAX_EXTRA_HEADERS


def _is_measurement(cell: str) -> bool:
    """Also <0.5, but not the unit $000."""
    return looks_numeric(cell.lstrip("<>≤≥~ ")) and not re.fullmatch(r"\D*000", cell)


def _is_title(row: list[str], width: int, fullest: int) -> bool:
    filled = sum(map(bool, row))
    if filled == fullest:
        return False
    padded_title = filled <= max(1, fullest // 4) or (filled == 2 and fullest > 4)
    return len(row) < width - 1 or (row[0].startswith("#") and len(row) != width) or padded_title


def _has_header(file_name: str, first: list[str], body: list[list[str]]) -> bool:
    if not body or [cell for cell in first if cell] == [
        str(n) for n in range(sum(map(bool, first)))
    ]:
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
        "Pass --header true or --header false."
    )
