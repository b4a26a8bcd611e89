"""Reads a table from a file, a folder of parts or a database, whole or in chunks."""

import csv
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_size
from evogrove.components.io import typed_formats
from evogrove.components.io.arff_files import read_arff
from evogrove.components.io.column_types import ColumnTyper
from evogrove.components.io.data_rows import data_columns
from evogrove.components.io.databases import is_database, query_chunks
from evogrove.components.io.delimited import delimited_cells
from evogrove.components.io.delta_tables import delta_chunks, is_delta_table
from evogrove.components.io.layout import Grid, unique_names
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.parts import Part, check_alike, parts_of
from evogrove.components.io.public_sets import PUBLIC_SOURCES, read_public_set
from evogrove.components.io.records import with_fields
from evogrove.components.io.streams import detect_encoding, leading_bytes, open_text, scan_text
from evogrove.components.io.totals import TotalRows, ends_in_sums
from evogrove.components.io.workbooks import is_workbook, workbook_cells
from evogrove.components.tables.names import renamings
from evogrove.components.tables.parsing.marks import blanked
from evogrove.components.tables.parsing.spelling import Cells, all_match
from evogrove.components.tables.row_numbers import is_counter

_Chunk = tuple[list[str], list[Cells]]
"""The header's names, and the columns of some data rows."""
_OTHER_FORMATS = {
    rb"ARROW1|FEA1": "a Feather",
    rb"\xd0\xcf\x11\xe0": "an old Excel (.xls) or encrypted Office",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS",
    rb"\$FL[23]@": "an SPSS",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "a Stata",
}
_MAX_INDEX_STEP = 20
"""A saved index is still recognised if only one in this many of the rows was kept."""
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


class _Text(NamedTuple):
    """A file's cells as text, and its decimal mark if that is known."""

    chunks: Iterator[_Chunk]
    decimal: str | None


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
    query: str | None = None,
    missing: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a table from a file, as people save them, into a DataFrame.

    The format, encoding, delimiter, decimal mark and header are detected from the content. Titles,
    totals, repeated headers and a saved index are left out, and numbers such as ``1.234,5`` or
    ``($5)`` are parsed. What cannot be told safely raises an error that names the option to pass.

    Parameters
    ----------
    source : str or path-like
        The path of a CSV, TSV, Parquet, xlsx, ARFF or JSON Lines file. A text format may be
        compressed with gzip, bzip2, xz or zip. It may also be ``"sklearn:NAME"``, for
        breast_cancer, wine, iris, digits or diabetes, or ``"openml:ID"``, which is downloaded.
        These two have their label as the last column. It may also be a folder or a pattern of
        parts, a Delta table, or a database's SQLAlchemy URL.
    delimiter : str, default=None
        What separates the cells of delimited text: one character, ``"tab"``, or ``"whitespace"``
        for cells that are lined up with spaces or tabs. If None, it is detected.
    decimal : {".", ","}, default=None
        The decimal mark. If None, it is detected.
    encoding : str, default=None
        The encoding of a text format, such as ``"cp1252"``. If None, it is detected.
    header : bool, default=None
        Whether the table's first row names the columns. If not, they are named ``column_1``,
        ``column_2`` and so on. If None, it is detected.
    skip_rows : int, default=None
        The number of rows above the table. If None, titles above it and further header rows, such
        as one of units, are detected and skipped.
    sheet : str, default=None
        The name of a workbook's sheet. If None, the only visible sheet with content is read.
    text_columns : iterable of str, default=()
        The columns of delimited text or of a workbook that stay text, whatever they hold.
    quote : {"double", "single", "none"}, default=None
        What encloses the cells of delimited text. If None, it is detected.
    query : str, default=None
        The SELECT that gives a database's rows.
    missing : iterable of str, default=()
        Further marks and codes for a missing value, such as ``"-999"``. A model that is fitted on
        the table stores them.

    Returns
    -------
    table : pandas.DataFrame of shape (n_rows, n_columns)
        The data rows. Its ``attrs`` record how the numbers were written, so that a model fitted on
        it reads new cells of text in the same way.

    Raises
    ------
    InputError
        If the file is missing, damaged, ambiguous or past a size limit, or an option is invalid.

    Warns
    -----
    UserWarning
        If something was skipped or is in doubt, such as totals, further headers, an encoding other
        than Unicode, several currencies in a column, or an ARFF file's row weights.

    Examples
    --------
    >>> from evogrove import read_table
    >>> read_table("sklearn:iris").shape
    (150, 5)

    A spreadsheet's export, with a title, semicolons and decimal commas:

    >>> import tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "sales.csv")
    ...     _ = path.write_text("Sales\\nshop;units;price\\n17;3;1.317,50\\n42;5;2,25\\n")
    ...     table = read_table(path, text_columns=["shop"])
    >>> table.to_dict("list")
    {'shop': ['17', '42'], 'units': [3, 5], 'price': [1317.5, 2.25]}
    """
    options = ReadOptions(
        delimiter,
        decimal,
        encoding,
        header,
        skip_rows,
        sheet,
        frozenset(text_columns),
        quote,
        query,
    )
    return read_whole(
        source, replace(options, missing=missing if isinstance(missing, str) else tuple(missing))
    )


def read_whole(source: str | os.PathLike[str], options: ReadOptions) -> pd.DataFrame:
    """Read a file as one frame, within the limits on its size."""
    chunks = list(_read(os.fspath(source), options, whole=True))
    if not sum(map(len, chunks)):
        raise InputError(f"{source} has no data rows. Give a file with rows below its header.")
    table = pd.concat(chunks, ignore_index=True)
    if len(chunks) > 1:  # a column may be empty in one chunk, and so have no type there
        table = table.drop(columns=_split_records(table)).infer_objects()
    check_size(str(source), rows=len(table), columns=table.shape[1])
    return table


def read_chunks(source: str | os.PathLike[str], options: ReadOptions) -> Iterator[pd.DataFrame]:
    """Read a file of any length in chunks. An xlsx or ARFF file comes as one chunk."""
    return _read(os.fspath(source), options, whole=False)


def frame_chunks(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    rows = max(1000, _CHUNK_CELLS // max(frame.shape[1], 1))
    return (frame.iloc[start : start + rows] for start in range(0, len(frame), rows))


def count_rows(source: str) -> int | None:
    """Count the rows by a source's metadata, or estimate them from the size of plain text."""
    path, rows = Path(source).expanduser(), 0
    try:
        if is_delta_table(path):
            from deltalake import DeltaTable

            return int(DeltaTable(str(path)).to_pyarrow_dataset().count_rows())
        for part in parts_of(path):
            with part.path.open("rb") as file:
                start = file.read(2**18)
            if start.startswith(b"PAR1"):
                rows += typed_formats.open_parquet(part.path).metadata.num_rows
            elif b"\0" in start:
                return None
            else:
                rows += start.count(b"\n") * part.path.stat().st_size // len(start)
    except (ImportError, *_UNREADABLE):
        return None
    return rows


def _split_records(table: pd.DataFrame) -> list[str]:
    """Name the columns of records that were left whole only in chunks where they are empty."""
    stems = {name.rpartition(".")[0] for name in table.columns}
    return [name for name in table.columns if name in stems and table[name].isna().all()]


def _read(source: str, options: ReadOptions, whole: bool) -> Iterator[pd.DataFrame]:
    if source.startswith(PUBLIC_SOURCES):
        chunks = iter([read_public_set(source)])
    elif is_database(source):
        chunks = query_chunks(source, options.query, whole)
    else:
        chunks = _read_path(Path(source).expanduser(), options, whole)
    for chunk in chunks:
        frame = options.chosen(with_fields(options.chosen(chunk), options.needed))
        frame = blanked(frame, options.missing or (), options.copied_columns)
        names = renamings(frame.columns, options.needed)
        yield frame.rename(columns=names) if names else frame


def _read_path(path: Path, options: ReadOptions, whole: bool) -> Iterator[pd.DataFrame]:
    """Yield the chunks of a file or its parts, and turn a bad file's errors into `InputError`."""
    try:
        if is_delta_table(path):
            yield from delta_chunks(path, options, whole)
        else:
            yield from _read_parts(path.name, parts_of(path), options, whole)
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"Cannot decode {path.name}: {error}. Pass its `encoding`.") from error
    except _UNREADABLE as error:
        raise InputError(
            f"Cannot read {path.name}: {str(error).strip()}. Check that the file is complete, "
            "or pass `delimiter` or `skip_rows`."
        ) from error


def _read_parts(
    name: str, parts: list[Part], options: ReadOptions, whole: bool
) -> Iterator[pd.DataFrame]:
    """Join the parts, with their partitions first. Text is typed only after it is joined."""
    if whole and len(parts) > 1:
        check_size(name, size=sum(part.path.stat().st_size for part in parts))
    first = _read_file(parts[0].path, options, whole)
    contents = chain([first], (_read_file(part.path, options, whole) for part in parts[1:]))
    keys = list(dict.fromkeys(key for part in parts for key in part.partitions))
    values = {key: pa.array([p.partitions.get(key) for p in parts], pa.string()) for key in keys}

    def pieces() -> Iterator[tuple[int, Any]]:
        known = None
        for number, (part, content) in enumerate(zip(parts, contents, strict=True)):
            if isinstance(content, _Text) != isinstance(first, _Text):
                raise InputError(
                    f"{parts[0].path.name} and {part.path.name} are of different formats. Choose "
                    f"the parts by a pattern, such as '{name}/*.parquet'."
                )
            for piece in content.chunks if isinstance(content, _Text) else content:
                names = piece[0] if isinstance(piece, tuple) else list(piece.columns)
                known = known or (part, names)
                if part != known[0]:
                    check_alike(*known, part, names)
                if isinstance(piece, tuple) and names != known[1]:
                    yield number, (known[1], [piece[1][names.index(each)] for each in known[1]])
                else:
                    yield number, piece

    if isinstance(first, _Text):
        chunks = (_with_partitions(piece, values, number) for number, piece in pieces())
        return (_typed_table if whole else _typed_chunks)(name, chunks, options, first.decimal)
    typed = ColumnTyper(options, ".").frame(values) if keys else pd.DataFrame()
    return (_beside_partitions(frame, typed, number) for number, frame in pieces())


def _with_partitions(chunk: _Chunk, values: dict[str, pa.Array], part: int) -> _Chunk:
    names, columns = chunk
    keys = [key for key in values if key not in names]
    repeated = [pa.repeat(values[key][part], len(columns[0])) for key in keys]
    return [*keys, *names], [*repeated, *columns]


def _beside_partitions(frame: pd.DataFrame, values: pd.DataFrame, part: int) -> pd.DataFrame:
    for key in reversed([key for key in values if key not in frame]):
        frame.insert(0, key, values[key].array.take(np.full(len(frame), part)))
    return frame


def _read_file(path: Path, options: ReadOptions, whole: bool) -> Iterator[pd.DataFrame] | _Text:
    start = leading_bytes(path)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InputError(f"{path.name} is {kind} file. Save it as Parquet, CSV or xlsx.")
    if start.startswith(b"PAR1"):
        return typed_formats.parquet_chunks(
            path, options, _CHUNK_CELLS * (20 if whole else 1), whole
        )
    if start.startswith(b"PK\x03\x04") and is_workbook(path):
        # A sheet's numbers were turned into text by Python, whatever the author's locale.
        chunks = _data_chunks(path.name, [workbook_cells(path, options)], [], options)
        return _Text(chunks, options.decimal or ".")
    sample = scan_text(path, limited=whole)
    encoding = options.encoding or detect_encoding(sample)
    if not options.encoding and not encoding.lower().startswith("utf"):
        options.tell(f"Reading {path.name} as {encoding}. If letters look wrong, pass `encoding`.")
    with open_text(path, encoding, errors="replace") as text:
        head = text.read(200_000)
    if _ARFF_START.match(head):
        return iter([read_arff(path, encoding, options)])
    if re.match(r'\s*\{\s*"', head):
        return typed_formats.json_lines_chunks(path, encoding, whole)
    if re.match(r"\s*\[\s*[{\[]", head):
        raise InputError(
            f"{path.name} is one JSON array. Save it as JSON Lines: one object a line."
        )
    grids = delimited_cells(path, encoding, options, _CHUNK_CELLS)
    again = delimited_cells(path, encoding, replace(options, tell=lambda note: None), _CHUNK_CELLS)
    chunks = _data_chunks(path.name, grids, again, options)
    return _Text(chunks, options.decimal)


def _typed_chunks(
    file_name: str, chunks: Iterable[_Chunk], options: ReadOptions, decimal: str | None
) -> Iterator[pd.DataFrame]:
    """Yield a frame for each chunk. The first one decides which columns are kept."""
    typer = ColumnTyper(options, decimal)
    kept: dict[int, str] = {}
    for names, columns in chunks:
        kept = kept or _kept_columns(names, columns, options)
        yield typer.frame({name: columns[position] for position, name in kept.items()})


def _typed_table(
    file_name: str, chunks: Iterable[_Chunk], options: ReadOptions, decimal: str | None
) -> Iterator[pd.DataFrame]:
    """Yield all chunks as one frame, so that all of a column's cells decide its type."""
    chunks = list(chunks)
    if not chunks:
        return
    names, _ = chunks[0]
    columns = [pa.chunked_array([chunk[n] for _, chunk in chunks]) for n in range(len(names))]

    def typed(columns: list[Cells]) -> pd.DataFrame:
        kept = _kept_columns(names, columns, options)
        return ColumnTyper(options, decimal).frame({name: columns[n] for n, name in kept.items()})

    table = typed(columns)
    if ends_in_sums(table):
        options.tell(f"Skipped the last row of {file_name}, as totals.")
        table = typed([cells[:-1] for cells in columns])
    yield table


def _data_chunks(
    file_name: str, grids: Iterable[Grid], again: Iterable[Grid], options: ReadOptions
) -> Iterator[_Chunk]:
    """Yield the data of each grid that has rows. `again` repeats the grids, for `TotalRows`."""

    def with_rows(grids: Iterable[Grid]) -> Iterator[Grid]:
        return (grid for grid in grids if len(grid.row_numbers))

    totals = TotalRows(file_name, with_rows(again), options)
    for grid, following in pairwise(chain(with_rows(grids), [None])):
        assert grid
        renamed = renamings(grid.names, options.needed)
        names = [renamed.get(name, name) for name in grid.names]
        yield names, data_columns(file_name, grid, totals, options, is_last=following is None)


def _kept_columns(names: list[str], columns: list[Cells], options: ReadOptions) -> dict[int, str]:
    """Return unique names by position, without unnamed columns that are empty or a saved index."""
    kept = {}
    for position, (name, cells) in enumerate(zip(unique_names(names), columns, strict=True)):
        may_drop = names[position] in ("", "Unnamed: 0") and name not in options.needed
        is_empty = cells.null_count == len(cells)
        if may_drop and (is_empty or (position == 0 and _is_index(cells))):
            continue
        if options.reads(name):
            kept[position] = name
    return kept


def _is_index(cells: Cells) -> bool:
    are_whole = not cells.null_count and all_match(cells, r"^\d{1,15}$")
    return are_whole and is_counter(np.asarray(cells.cast(pa.int64())), _MAX_INDEX_STEP)
