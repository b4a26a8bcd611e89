"""Writes tables as CSV or Parquet, whole or in chunks."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from evogrove.components.base.errors import JobError, quoted_list
from evogrove.components.io.parquet_output import write_parquet

_FORMULA = re.compile(r"(?![+-]?[\d.]+$)[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: Path, append: bool = False) -> None:
    """Write `table` as CSV that is safe to open in a spreadsheet.

    Text that starts like a formula gets a leading apostrophe, which prevents CSV injection.
    """
    escaped = table.apply(_escape_formulas).rename(columns=_escape_formula)
    # Python quotes a line break only if it is part of the terminator, so both are named at first.
    pieces = escaped.to_csv(index=False, header=not append, lineterminator="\r\n").split('"')
    pieces[::2] = [unquoted.replace("\r\n", os.linesep) for unquoted in pieces[::2]]
    with path.open("a" if append else "w", encoding="utf-8", newline="") as file:
        file.write('"'.join(pieces))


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


def _escape_formulas(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "biufmM":
        return cells
    # `Series.map` would turn integers beside a missing value into floats.
    return pd.Series(list(map(_escape_formula, cells.astype(object))), cells.index, object)


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
