"""Writes tables as CSV or Parquet, whole or in chunks."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

_FORMULA = re.compile(r"(?![+-]?[\d.]+$)[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: Path, append: bool = False) -> None:
    """Write `table` as CSV that is safe to open in a spreadsheet.

    Text that starts like a formula gets a leading apostrophe, which prevents CSV injection.
    """
    escaped = table.apply(
        lambda cells: cells if pd.api.types.is_numeric_dtype(cells) else cells.map(_escape_formula)
    )
    escaped.rename(columns=_escape_formula).to_csv(
        path, index=False, mode="a" if append else "w", header=not append
    )


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    """Write the chunks to one file, and return the number of rows.

    The file is Parquet if `path` ends in .parquet, and otherwise CSV. A failure leaves no file.
    """
    partial = path.with_name(f".partial-{path.name}")
    rows = 0
    writer = None
    try:
        with ExitStack() as cleanup:
            for chunk in chunks:
                if path.suffix == ".parquet":
                    table = pa.Table.from_pandas(chunk, preserve_index=False)
                    if writer is None:
                        writer = cleanup.enter_context(pq.ParquetWriter(partial, table.schema))
                    writer.write_table(table.cast(writer.schema))
                else:
                    write_csv(chunk, partial, append=rows > 0)
                rows += len(chunk)
        if rows:
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return rows


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
