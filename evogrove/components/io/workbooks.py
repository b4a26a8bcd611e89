"""Reads a sheet of an Excel workbook as text cells."""

import datetime
import re
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
from openpyxl.worksheet.worksheet import Worksheet

from evogrove.components.base.errors import InputError, quoted_list, unknown_name
from evogrove.components.base.limits import check_emptiness, check_expansion, check_size
from evogrove.components.io.layout import SAMPLE_ROWS, Grid, find_layout
from evogrove.components.io.options import ReadOptions

_WITH_COMMA = re.compile(r"-?[\d.]+,(\d{1,2}|\d{4,})")
_DOTTED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
"""A cell of text such as 45.300 has a thousands mark, if other such cells have a decimal comma."""


def is_workbook(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()


def workbook_cells(path: Path, options: ReadOptions) -> Grid:
    with zipfile.ZipFile(path) as archive:
        check_size(path.name, size=sum(member.file_size for member in archive.infolist()))
    with (
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # the size that a file declares cannot be trusted
        name = options.sheet or _only_filled_sheet(path, book)
        if name not in book.sheetnames:
            raise unknown_name("sheet", name, book.sheetnames)
        filled = _filled_cells(path, book[name], options.decimal)
    columns = sorted({column for row in filled.values() for column in row})

    def row_at(position: int) -> list[str]:
        return [filled.get(position, {}).get(column, "") for column in columns]

    end = max(filled, default=-1) + 1
    head = list(map(row_at, range(min(end, SAMPLE_ROWS + (options.skip_rows or 0)))))
    layout = find_layout(path.name, head, options)
    rows = np.arange(layout.first_data_row, end)
    cells = [cell for position in rows.tolist() for cell in row_at(position)]
    return Grid(layout.names, pa.array(cells, pa.string()), rows + 1)


def _filled_cells(path: Path, sheet: Worksheet, decimal: str | None) -> dict[int, dict[int, str]]:
    """Return the text of the filled cells by row and column, checking the limits as they grow."""
    filled: dict[int, dict[int, str]] = {}
    count = width = characters = 0
    dotted, has_commas = [], False
    file_size = path.stat().st_size
    for position, values in enumerate(sheet.iter_rows(values_only=True)):
        row = {n: _cell_text(v) for n, v in enumerate(values) if v is not None and v != ""}
        if not row:
            continue
        filled[position] = row
        for column in (n for n in row if isinstance(values[n], str) and not decimal):
            has_commas = has_commas or bool(_WITH_COMMA.fullmatch(row[column]))
            dotted += [(position, column)] if _DOTTED.fullmatch(row[column]) else []
        count += len(row)
        width = max(width, max(row) + 1)
        characters += sum(map(len, row.values()))
        check_expansion(path.name, characters, file_size)
        check_emptiness(path.name, position + 1, width, count)
    for position, column in dotted if has_commas else ():
        filled[position][column] = filled[position][column].replace(".", "")
    return filled


def _only_filled_sheet(path: Path, book: openpyxl.Workbook) -> str:
    """Return the name of the one visible sheet with content, or raise if there are several."""
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    filled = [
        sheet.title
        for sheet in visible
        if any(
            cell is not None
            for row in sheet.iter_rows(max_row=50, values_only=True)
            for cell in row
        )
    ]
    if len(filled) > 1:
        raise InputError(
            f"{path.name} has the sheets {quoted_list(filled)}. Choose one with `sheet`."
        )
    return filled[0] if filled else (visible or book.worksheets)[0].title


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
