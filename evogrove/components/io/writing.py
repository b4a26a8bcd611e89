"""Writes tables, also piece by piece, so that a spreadsheet never runs a cell."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

_FORMULA = re.compile(r"(?![+-]?[\d.]+$)[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: Path, append: bool = False) -> None:
    """Text that starts like a formula gets a leading apostrophe."""
    defused = table.apply(
        lambda cells: cells if pd.api.types.is_numeric_dtype(cells) else cells.map(_defuse)
    )
    defused.rename(columns=_defuse).to_csv(
        path, index=False, mode="a" if append else "w", header=not append
    )


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    """As Parquet or CSV, by the file's ending. Returns the rows; a failure leaves no file."""
    partial, rows, writer = path.with_name(f".partial-{path.name}"), 0, None
    try:
        with ExitStack() as cleanup:
            for chunk in chunks:
                if path.suffix == ".parquet":
                    table = pa.Table.from_pandas(chunk, preserve_index=False)
                    writer = writer or cleanup.enter_context(
                        pq.ParquetWriter(partial, table.schema)
                    )
                    writer.write_table(table.cast(writer.schema))
                else:
                    write_csv(chunk, partial, append=rows > 0)
                rows += len(chunk)
        if rows:
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return rows


def _defuse(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
