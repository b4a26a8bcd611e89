"""Writes tables as CSV or Parquet, whole or in chunks."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.base.errors import JobError, quoted_list
from evogrove.components.io.parquet_output import as_json, write_parquet

_FORMULA = re.compile(r"(?![+-]?[\d.]+$)[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile('[,"\r\n]')
_BLOCK_ROWS = 20_000


def write_csv(table: pd.DataFrame, path: Path, append: bool = False) -> None:
    """Write `table` as CSV that is safe to open in a spreadsheet.

    Text that starts like a formula gets a leading apostrophe, which prevents CSV injection.
    """
    with path.open("ab" if append else "wb") as file:
        if not append:
            _write_lines([_cell_texts(pd.Series([name], dtype=object)) for name in table], file)
        for start in range(0, len(table), _BLOCK_ROWS):
            block = table.iloc[start : start + _BLOCK_ROWS]
            _write_lines([_cell_texts(cells) for _, cells in block.items()], file)


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    """Write the chunks to one file, and return the number of rows.

    The file is Parquet if `path` ends in .parquet, and otherwise CSV. A failure leaves no file.
    """
    partial = path.with_name(f".partial-{path.name}")
    rows = 0
    try:
        if path.suffix == ".parquet":
            rows = write_parquet(_aligned(chunks), partial)
        else:
            for chunk in _aligned(chunks):
                write_csv(chunk, partial, append=rows > 0)
                rows += len(chunk)
        if rows:
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return rows


def _aligned(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Yield each chunk with its columns in the order of the first, whose header it will share."""
    names = None
    for chunk in chunks:
        if names is None:
            names = chunk.columns
        if odd := names.symmetric_difference(chunk.columns).tolist():
            raise JobError(f"Only some of the rows have the column(s) {quoted_list(odd)}.")
        yield chunk[names]


def _write_lines(columns: list[pa.Array], file: BinaryIO) -> None:
    if len(columns) == 1:  # an empty line would be no row
        columns = [pc.if_else(pc.equal(columns[0], ""), '""', columns[0])]
    if columns:
        cells = pc.binary_join_element_wise(*columns, ",")
        lines = pc.binary_join_element_wise(cells, "", os.linesep)
        file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _cell_texts(cells: pd.Series) -> pa.Array:
    """Write a column as pandas would, but in Arrow, which is ten times quicker."""
    if cells.dtype.kind in "iuf":
        numbers = pa.array(cells, from_pandas=True)
        texts = pa.chunked_array([numbers] if isinstance(numbers, pa.Array) else numbers)
        texts = texts.cast(pa.string()).combine_chunks().fill_null("")
        if cells.dtype.kind != "f" or not (cells == cells.round()).any():
            return texts
        return pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0")
    if cells.dtype.kind in "bmM":
        return pa.array(np.where(cells.isna(), "", cells.astype(str)), pa.string())
    if cells.dtype == object and pd.api.types.infer_dtype(cells) != "string":
        return pa.array(map(_cell_text, cells), pa.string())  # 1 and True would share a code
    codes, distinct = pd.factorize(cells)
    return pa.array(["", *map(_cell_text, distinct)], pa.string()).take(codes + 1)


def _cell_text(cell: object) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, np.ndarray | list | dict):  # NumPy would round an array, and shorten it
        cell = as_json(cell)
    text = f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else str(cell)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
