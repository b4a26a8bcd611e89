"""Excel workbooks, as text cells."""

import datetime
import zipfile
from pathlib import Path

import pandas as pd

from evogrove.components.errors import InputError, listing, unknown_name
from evogrove.components.limits import check_size
from evogrove.components.tables.files.layout import SAMPLE_ROWS, find_layout
from evogrove.components.tables.files.options import ReadOptions


def is_workbook(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()


def workbook_cells(path: Path, options: ReadOptions) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        check_size(path.name, size=sum(member.file_size for member in archive.infolist()))
    with pd.ExcelFile(path, engine="openpyxl") as book:
        sheet = options.sheet or _only_filled_sheet(path, book)
        if sheet not in book.sheet_names:
            raise unknown_name("sheet", sheet, book.sheet_names)
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    cells = cells.map(_cell_text)
    cells = cells.loc[:, (cells != "").any()]
    head = cells.head(SAMPLE_ROWS + (options.skip_rows or 0)).to_numpy().tolist()
    layout = find_layout(path.name, head, options)
    return cells.iloc[layout.first_data_row :].set_axis(layout.names, axis="columns")


def _only_filled_sheet(path: Path, book: pd.ExcelFile) -> str:
    filled = [
        name for name in book.sheet_names if pd.read_excel(book, name, header=None, nrows=50).size
    ]
    if len(filled) > 1:
        raise InputError(f"{path.name} has the sheets {listing(filled)}. Choose one with --sheet.")
    return str((filled or book.sheet_names)[0])


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return "" if pd.isna(value) else str(value)
