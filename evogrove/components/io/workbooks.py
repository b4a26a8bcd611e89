"""Reads a sheet of an Excel workbook as text cells."""

import datetime
import re

import numpy as np
import openpyxl
import pyarrow as pa
from openpyxl.worksheet.worksheet import Worksheet

from evogrove.components.base.errors import InputError, quoted_list, unknown_name
from evogrove.components.base.limits import check_emptiness, check_expansion
from evogrove.components.io.layout import SAMPLE_ROWS, Grid, find_layout
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.parts import Part

_WITH_COMMA = re.compile(r"-?[\d.]+,(\d{1,2}|\d{4,})")
_DOTTED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
"""A cell of text such as 45.300 has a thousands mark, if other such cells have a decimal comma."""


def workbook_cells(part: Part, options: ReadOptions) -> Grid:
    with part.open() as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # the size that a file declares cannot be trusted
        name = options.sheet or _only_filled_sheet(part, book)
        if name not in book.sheetnames:
            raise unknown_name("sheet", name, book.sheetnames)
        filled = _filled_cells(part, book[name], options.decimal)
    columns = sorted({column for row in filled.values() for column in row})
    end = max(filled, default=-1) + 1
    top = range(min(end, SAMPLE_ROWS + (options.skip_rows or 0)))
    head = [[filled.get(row, {}).get(column, "") for column in columns] for row in top]
    layout = find_layout(part.name, head, options)
    rows = np.arange(layout.first_data_row, end)
    cells = [[filled.get(row, {}).get(column) for row in rows.tolist()] for column in columns]
    return Grid(layout.names, [pa.chunked_array([each], pa.string()) for each in cells], rows + 1)


def _filled_cells(part: Part, sheet: Worksheet, decimal: str | None) -> dict[int, dict[int, str]]:
    """Return the text of the filled cells by row and column, checking the limits as they grow."""
    filled: dict[int, dict[int, str]] = {}
    count = width = characters = 0
    texts = []
    for position, values in enumerate(sheet.iter_rows(values_only=True)):
        if row := {n: _cell_text(v) for n, v in enumerate(values) if v is not None and v != ""}:
            filled[position] = row
            texts += [(row, n) for n in row if isinstance(values[n], str) and not decimal]
            count, width = count + len(row), max(width, max(row) + 1)
            characters += sum(map(len, row.values()))
            check_expansion(part.name, characters, part.size)
            check_emptiness(part.name, position + 1, width, count)
    if any(_WITH_COMMA.fullmatch(row[n]) for row, n in texts):
        for row, n in texts:
            row[n] = row[n].replace(".", "") if _DOTTED.fullmatch(row[n]) else row[n]
    return filled


def _only_filled_sheet(part: Part, book: openpyxl.Workbook) -> str:
    """Return the name of the one visible sheet with content, or raise if there are several."""
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    tops = {sheet.title: sheet.iter_rows(max_row=50, values_only=True) for sheet in visible}
    filled = [name for name, rows in tops.items() if any(set(row) - {None} for row in rows)]
    if len(filled) > 1:
        raise InputError(
            f"{part.name} has the sheets {quoted_list(filled)}. Choose one with `sheet`."
        )
    return filled[0] if filled else (visible or book.worksheets)[0].title


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
