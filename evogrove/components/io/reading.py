"""Reads a table from a file, a folder of parts or a database, whole or in chunks."""

import csv
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evogrove.components.base.errors import InputError, cause_of, quoted_list
from evogrove.components.base.limits import check_size
from evogrove.components.io.arff_files import read_arff
from evogrove.components.io.column_types import ColumnTyper
from evogrove.components.io.conversion import joined, to_frame, with_fields
from evogrove.components.io.data_rows import TEXT_KEY, data_tables
from evogrove.components.io.databases import is_database, query_chunks
from evogrove.components.io.delimited import delimited_cells
from evogrove.components.io.delta_tables import delta_tables, open_delta
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.parts import Part, exists, locate, parts_of
from evogrove.components.io.public_sets import PUBLIC_SOURCES, read_public_set
from evogrove.components.io.spans import Span
from evogrove.components.io.streams import text_blocks
from evogrove.components.io.typed_formats import json_lines_chunks, parquet_tables
from evogrove.components.tables.names import renamings
from evogrove.components.tables.parsing.marks import blanked

_Piece: TypeAlias = pa.Table | pd.DataFrame
_Numbered: TypeAlias = tuple[int, _Piece]
"""Some rows, and the position of their file among the parts."""
_OTHER_FORMATS = {
    rb"ARROW1|FEA1": "a Feather",
    rb"\xd0\xcf\x11\xe0": "an old Excel (.xls) or encrypted Office",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS",
    rb"\$FL[23]@": "an SPSS",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "a Stata",
}
_CHUNK_CELLS = 3_500_000
_CELL_BYTES = 32
"""A longer cell counts as several."""
_ARFF_START = re.compile(r"(\s*%[^\n]*\n)*\s*@relation\s", re.IGNORECASE)
_DAMAGED = (EOFError, ValueError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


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
        parts, a Delta table, one of those in an object store, or a database's SQLAlchemy URL.
    delimiter : str, default=None
        What separates the cells of delimited text: one character, ``"tab"``, or ``"whitespace"``
        for cells that are lined up with spaces or tabs. If None, one of ``,;|`` or a tab is
        detected.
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
        What encloses the cells of delimited text. If None, it is the double quote.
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
    marks = missing if isinstance(missing, str) else tuple(missing)
    layout = delimiter, decimal, encoding, header, skip_rows, sheet
    return read_whole(source, ReadOptions(*layout, frozenset(text_columns), quote, query, marks))


def read_whole(source: str | os.PathLike[str], options: ReadOptions) -> pd.DataFrame:
    """Read a source as one frame, within the limits on its size."""
    for table in _read(os.fspath(source), options, whole=True):
        check_size(str(source), rows=len(table), columns=table.shape[1])
        return table
    raise InputError(f"{source} has no data rows. Give a file with rows below its header.")


def read_chunks(
    source: str | os.PathLike[str], options: ReadOptions, span: Span | None = None
) -> Iterator[pd.DataFrame]:
    """Read a source of any length, or one `span` of it, in chunks of a few million cells."""
    return _read(os.fspath(source), options, False, span)


def chunk_rows(piece: _Piece) -> int:
    """Return how many rows like these make a chunk."""
    size = piece.nbytes if isinstance(piece, pa.Table) else 0
    return max(
        1000, _CHUNK_CELLS // max(1, piece.shape[1], size // _CELL_BYTES // (len(piece) or 1))
    )


def count_rows(source: str) -> int | None:
    """Count the rows by a source's metadata, or estimate them from the size of plain text."""
    with suppress(OSError, *_DAMAGED):
        store, path = locate(source)
        if exists(store, f"{path}/_delta_log"):
            return int(open_delta(source)[1].count_rows())
        parts = parts_of(store, path)
        if (start := parts[0].start(2**18)).startswith(b"PAR1"):
            return sum(pq.read_metadata(part.path, filesystem=store).num_rows for part in parts)
        if start and b"\0" not in start:
            return start.count(b"\n") * sum(part.size for part in parts) // len(start)
    return None


def _read(
    source: str, options: ReadOptions, whole: bool, span: Span | None = None
) -> Iterator[pd.DataFrame]:
    typer = ColumnTyper(options)
    try:
        pieces, parts = (
            (span.tables(options.reads), span.parts) if span else _pieces(source, options, whole)
        )
        keys = dict.fromkeys(key for part in parts for key in part.partitions)
        values = {
            key: pa.array([p.partitions.get(key) for p in parts], pa.string()) for key in keys
        }
        partitions = ColumnTyper(options).frame(pa.table(values, metadata={TEXT_KEY: "."}))
        for group in _gathered(pieces, whole):
            frame = _as_one(group, typer)
            for key in reversed([key for key in partitions if key not in frame]):
                rows = np.repeat([n for n, _ in group], [len(piece) for _, piece in group])
                frame.insert(0, key, partitions[key].array.take(rows))
            frame = options.chosen(with_fields(options.chosen(frame), options.needed))
            frame = blanked(frame, options.missing or (), options.copied_columns)
            names = renamings(frame.columns, options.needed)
            yield frame.rename(columns=names) if names else frame
    except InputError:
        raise
    except UnicodeError as error:
        advice = "Pass its `encoding`, such as cp1252 for Western Windows"
        raise InputError(f"Cannot decode {source}: {error}. {advice}.") from error
    except (OSError, *_DAMAGED) as error:
        advice = "Check the URI and the credentials, and" if "://" in source else "Check"
        raise InputError(
            f"Cannot read {source}: {cause_of(error)}. {advice} that the file is complete."
        ) from error


def _pieces(
    source: str, options: ReadOptions, whole: bool
) -> tuple[Iterable[_Numbered], list[Part]]:
    if source.startswith(PUBLIC_SOURCES):
        return [(0, read_public_set(source))], []
    if is_database(source):
        return ((0, piece) for piece in query_chunks(source, options.query, whole)), []
    store, path = locate(source)
    if exists(store, f"{path}/_delta_log"):
        return ((0, piece) for piece in delta_tables(source, options, whole)), []
    parts = parts_of(store, path)
    check_size(source, size=sum(part.size for part in parts) * (whole and options.only is None))
    return _alike(parts, options, whole), parts


def _alike(parts: list[Part], options: ReadOptions, whole: bool) -> Iterator[_Numbered]:
    """Yield the pieces of all parts, which must have the columns and the kind of the first."""
    first = None
    for number, part in enumerate(parts):
        for piece in _read_file(part, options, whole):
            names = piece.column_names if isinstance(piece, pa.Table) else list(piece.columns)
            known, known_names, is_text = first = first or (part, names, _is_text(piece))
            odd = set(names) ^ set(known_names)
            if part is not known and (odd or is_text != _is_text(piece)):
                raise InputError(
                    f"Only one of the parts {known.name} and {part.name} "
                    + (
                        f"has the column(s) {quoted_list(sorted(odd))}"
                        if odd
                        else "is delimited text"
                    )
                    + ". Make them alike, or choose parts by a pattern, such as '*.parquet'."
                )
            yield number, piece.select(known_names) if is_text and names != known_names else piece


def _read_file(part: Part, options: ReadOptions, whole: bool) -> Iterable[_Piece]:
    start = part.start()
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InputError(f"{part.name} is {kind} file. Save it as Parquet, CSV or xlsx.")
    if start.startswith(b"PAR1"):
        return parquet_tables(part, options.reads, whole)
    if start.startswith(b"PK\x03\x04"):
        with part.open() as file:
            sizes = {each.filename: each.file_size for each in zipfile.ZipFile(file).infolist()}
        is_workbook = "xl/workbook.xml" in sizes
        check_size(part.name, size=sum(sizes.values()) if whole or is_workbook else 0)
        if is_workbook:  # Python turns its numbers into text, whatever the author's locale
            from evogrove.components.io.workbooks import workbook_cells  # slow to load

            grid = workbook_cells(part, options)
            return data_tables(part.name, [grid], options, options.decimal or ".")
    blocks = text_blocks(part, start, options, whole)
    if _ARFF_START.match(head := next(blocks, "")):
        return [read_arff(part, chain([head], blocks), options)]
    if re.match(r'\s*\{\s*"', head):
        return json_lines_chunks(part.name, chain([head], blocks), whole)
    if "\0" in head or re.match(r"\s*\[\s*[{\[]", head):
        raise InputError(
            f"{part.name} is not a table in a known format. Save it as CSV, Parquet, xlsx, ARFF "
            "or JSON Lines, with one object a line, or name its `encoding`."
        )
    grids = delimited_cells(part.name, head, blocks, options)
    return data_tables(part.name, grids, options, options.decimal)


def _gathered(pieces: Iterable[_Numbered], whole: bool) -> Iterator[list[_Numbered]]:
    """Cut and group the pieces into chunks, or into one if the table is wanted `whole`."""
    group, rows = list[_Numbered](), 0
    for number, piece in pieces:
        step = chunk_rows(piece)
        cut = step if isinstance(piece, pa.Table) and not whole else len(piece) or 1
        for start in range(0, len(piece), cut):
            group.append((number, piece[start : start + cut]))
            rows += len(group[-1][1])
            if not whole and 3 * rows >= 2 * step:
                yield group
                group, rows = [], 0
    if group:
        yield group


def _as_one(group: list[_Numbered], typer: ColumnTyper) -> pd.DataFrame:
    """Join pieces as a frame. Text is typed only then, so that all its cells have a say."""
    pieces = [piece for _, piece in group]
    if _is_text(pieces[0]):
        return typer.frame(pa.concat_tables(pieces))
    frames: list[pd.DataFrame] = []
    for _, of_part in groupby(group, lambda pair: pair[0]):
        pieces = [piece for _, piece in of_part]
        is_arrow = isinstance(pieces[0], pa.Table)
        frames += [to_frame(pa.concat_tables(pieces))] if is_arrow else pieces
    return joined(frames).reset_index(drop=True)


def _is_text(piece: _Piece) -> bool:
    return isinstance(piece, pa.Table) and TEXT_KEY in (piece.schema.metadata or {})
