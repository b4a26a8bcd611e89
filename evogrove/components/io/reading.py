"""The one reader behind every job."""

import csv
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_size
from evogrove.components.io import typed_formats
from evogrove.components.io.arff_files import arff_table
from evogrove.components.io.column_types import ColumnTyper
from evogrove.components.io.data_rows import data_columns, ends_in_sums
from evogrove.components.io.delimited import delimited_cells
from evogrove.components.io.layout import Grid, unique_names
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.public_sets import PUBLIC_SOURCES, read_public_set
from evogrove.components.io.streams import (
    detect_encoding,
    leading_bytes,
    open_bytes,
    survey,
)
from evogrove.components.io.workbooks import is_workbook, workbook_cells
from evogrove.components.tables.counters import is_counter
from evogrove.components.tables.parsing.spelling import Cells, all_match

_OTHER_FORMATS = {
    rb"ARROW1|FEA1": "a Feather",
    rb"\xd0\xcf\x11\xe0": "an old Excel (.xls) or encrypted Office",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS",
    rb"\$FL[23]@": "an SPSS",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "a Stata",
}
_INDEX_ROOM = 20
_CHUNK_CELLS = 500_000
_ARFF_START = re.compile(r"(\s*%[^\n]*\n)*\s*@relation\s", re.IGNORECASE)
_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    csv.Error,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


def read_table(
    source: str | os.PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    text_columns: Iterable[str] = (),
    quote: str | None = None,
) -> pd.DataFrame:
    """Read a table, as people save them, into a DataFrame.

    Parameters
    ----------
    source : path or str
        A CSV, TSV, Parquet, xlsx, ARFF or JSON Lines file, recognised by its content;
        `sklearn:NAME`; or `openml:ID`.
    delimiter, decimal, encoding, header, skip_rows, sheet, quote
        Override what would be worked out from the file.
    text_columns : names of columns that are never read as numbers

    Raises
    ------
    InputError
        If the file is missing, damaged, ambiguous or past a limit.

    Examples
    --------
    >>> read_table("sklearn:iris").shape
    (150, 5)
    """
    options = ReadOptions(
        delimiter, decimal, encoding, header, skip_rows, sheet, frozenset(text_columns), quote
    )
    return read_whole(source, options)


def read_whole(source: str | os.PathLike[str], options: ReadOptions) -> pd.DataFrame:
    chunks = list(_read(os.fspath(source), options, whole=True))
    if not sum(map(len, chunks)):
        raise InputError(f"{source} has no data rows. Give a file with rows below its header.")
    table = pd.concat(chunks, ignore_index=True)
    check_size(str(source), rows=len(table), columns=table.shape[1])
    return table


def read_chunks(source: str | os.PathLike[str], options: ReadOptions) -> Iterator[pd.DataFrame]:
    """Read a file of any length piece by piece. xlsx and ARFF come as one piece."""
    return _read(os.fspath(source), options, whole=False)


def _read(source: str, options: ReadOptions, whole: bool) -> Iterator[pd.DataFrame]:
    if source.startswith(PUBLIC_SOURCES):
        yield read_public_set(source)
        return
    path = Path(source).expanduser()
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path.absolute()} {problem}. Give the path of a data file.")
    try:
        yield from _read_file(path, options, whole)
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"Cannot decode {path.name}: {error}. Pass its --encoding.") from error
    except _UNREADABLE as error:
        raise InputError(
            f"Cannot read {path.name}: {str(error).strip()}. Check that the file is complete, "
            "or pass --delimiter or --skip-rows."
        ) from error


def _read_file(path: Path, options: ReadOptions, whole: bool) -> Iterator[pd.DataFrame]:
    start = leading_bytes(path)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InputError(f"{path.name} is {kind} file. Save it as Parquet, CSV or xlsx.")
    if start.startswith(b"PAR1"):
        return typed_formats.parquet_chunks(path, _CHUNK_CELLS * (20 if whole else 1), whole)
    if start.startswith(b"PK\x03\x04") and is_workbook(path):
        # A sheet's numbers were spelt by Python, whatever the author's locale.
        return _typed(
            path.name, [workbook_cells(path, options)], options, whole, options.decimal or "."
        )
    sample = survey(path, limited=whole)
    encoding = options.encoding or detect_encoding(sample)
    if not options.encoding and (options.tells_all or not encoding.lower().startswith("utf")):
        options.tell(f"Reading {path.name} as {encoding}. If letters look wrong, pass --encoding.")
    with io.TextIOWrapper(open_bytes(path), encoding, errors="replace") as text:
        head = text.read(200_000)
    if _ARFF_START.match(head):
        return iter([arff_table(path, encoding, options)])
    if re.match(r'\s*\{\s*"', head):
        return typed_formats.json_lines_chunks(path, encoding, whole)
    if re.match(r"\s*\[\s*[{\[]", head):
        raise InputError(
            f"{path.name} is one JSON array. Save it as JSON Lines: one object a line."
        )
    cells = delimited_cells(path, encoding, options, _CHUNK_CELLS)
    return _typed(path.name, cells, options, whole, options.decimal)


def _typed(
    file_name: str, grids: Iterable[Grid], options: ReadOptions, whole: bool, decimal: str | None
) -> Iterator[pd.DataFrame]:
    typer, names = ColumnTyper(options, decimal), list[str]()
    pieces: list[list[Cells]] = []
    wanted: dict[int, str] = {}
    filled = (grid for grid in grids if len(grid.numbers))
    for grid, following in pairwise(chain(filled, [None])):
        assert grid
        names, columns = grid.names, data_columns(file_name, grid, options, following is None)
        if whole:
            pieces.append(columns)
        else:
            wanted = wanted or _real_columns(names, columns, options)
            yield typer.frame({name: columns[position] for position, name in wanted.items()})
    if pieces:
        columns = [pa.chunked_array(parts) for parts in zip(*pieces, strict=True)]

        def table(end: int | None) -> pd.DataFrame:
            cut = [cells[:end] for cells in columns]
            named = {name: cut[n] for n, name in _real_columns(names, cut, options).items()}
            return ColumnTyper(options, decimal).frame(named)

        if ends_in_sums(found := table(None)):
            options.tell(f"Skipped the last row of {file_name}, as totals.")
            found = table(-1)
        yield found


def _real_columns(names: list[str], columns: list[Cells], options: ReadOptions) -> dict[int, str]:
    """By position, all but unnamed ones that are empty or that count the rows."""

    def is_scaffolding(position: int, cells: Cells) -> bool:
        if cells.null_count or position or not all_match(cells, r"^\d{1,15}$"):
            return cells.null_count == len(cells)
        return is_counter(np.asarray(cells.cast(pa.int64())), _INDEX_ROOM)

    return {
        position: name
        for position, (name, cells) in enumerate(zip(unique_names(names), columns, strict=True))
        if names[position] not in ("", "Unnamed: 0")
        or name in options.needed
        or not is_scaffolding(position, cells)
    }
