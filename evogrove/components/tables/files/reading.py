"""The one reader behind every job."""

import csv
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.errors import InputError
from evogrove.components.limits import check_size
from evogrove.components.tables.files import typed_formats
from evogrove.components.tables.files.column_types import Cells, ColumnTyper, clean
from evogrove.components.tables.files.delimited import delimited_cells
from evogrove.components.tables.files.layout import unique_names
from evogrove.components.tables.files.options import ReadOptions
from evogrove.components.tables.files.public_sets import PUBLIC_SOURCES, read_public_set
from evogrove.components.tables.files.streams import (
    detect_encoding,
    leading_bytes,
    open_bytes,
    survey,
)
from evogrove.components.tables.files.workbooks import is_workbook, workbook_cells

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
) -> pd.DataFrame:
    """Read a table, as people save them, into a DataFrame.

    Parameters
    ----------
    source : path or str
        A CSV, TSV, Parquet, xlsx, ARFF or JSON Lines file, recognised by its content;
        `sklearn:NAME`; or `openml:ID`.
    delimiter, decimal, encoding, header, skip_rows, sheet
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
        delimiter, decimal, encoding, header, skip_rows, sheet, frozenset(text_columns)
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
    if start.startswith(b"PAR1"):
        return typed_formats.parquet_chunks(path, _CHUNK_CELLS * (20 if whole else 1), whole)
    if start.startswith(b"PK\x03\x04") and is_workbook(path):
        # A sheet's numbers were spelt by Python, whatever the author's locale.
        return _typed([workbook_cells(path, options)], options, whole, options.decimal or ".")
    sample = survey(path, limited=whole)
    encoding = options.encoding or detect_encoding(sample)
    with io.TextIOWrapper(open_bytes(path), encoding, errors="replace") as text:
        head = text.read(200_000)
    if _ARFF_START.match(head):
        return iter([typed_formats.arff_table(path, encoding)])
    if re.match(r'\s*\{\s*"', head):
        return typed_formats.json_lines_chunks(path, encoding)
    if re.match(r"\s*\[\s*[{\[]", head):
        raise InputError(
            f"{path.name} is one JSON array. Save it as JSON Lines: one object a line."
        )
    cells = delimited_cells(path, encoding, options, _CHUNK_CELLS)
    return _typed(cells, options, whole, options.decimal)


def _typed(
    chunks: Iterable[pd.DataFrame], options: ReadOptions, whole: bool, decimal: str | None
) -> Iterator[pd.DataFrame]:
    typer = ColumnTyper(decimal, options.text_columns)
    header: list[str] = []
    pieces: list[list[Cells]] = []
    for chunk in chunks:
        header = list(chunk.columns)
        if whole:
            pieces.append(_clean_columns(chunk))
        else:
            yield typer.frame(dict(zip(unique_names(header), _clean_columns(chunk), strict=True)))
    if pieces:
        columns = [pa.chunked_array(parts) for parts in zip(*pieces, strict=True)]
        yield typer.frame(
            {
                name: cells
                for position, (name, cells) in enumerate(
                    zip(unique_names(header), columns, strict=True)
                )
                if not _is_scaffolding(position, header[position], cells)
            }
        )


def _clean_columns(chunk: pd.DataFrame) -> list[Cells]:
    """Clean all cells in one call, then cut them into columns without the empty rows."""
    text = pc.utf8_trim_whitespace(pa.array(chunk.to_numpy().ravel("F"), pa.string()))
    filled = pc.not_equal(text, "").to_numpy(zero_copy_only=False).reshape(chunk.shape, order="F")
    kept = filled.any(axis=1)
    filled[:] = kept[:, None]
    cells, rows = clean(text.filter(filled.ravel("F"))), int(kept.sum())
    return [cells.slice(position * rows, rows) for position in range(chunk.shape[1])]


def _is_scaffolding(position: int, name: str, cells: Cells) -> bool:
    """An unnamed column that is empty, or that is a saved index."""
    if name and name != "Unnamed: 0":
        return False
    distinct = pc.count_distinct(cells).as_py()
    return bool(distinct == 0 or (position == 0 and distinct == len(cells)))
