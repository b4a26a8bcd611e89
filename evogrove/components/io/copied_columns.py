"""Copies columns from an input file to an output, and keeps the types that the file gave them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evogrove.components.io.streams import leading_bytes
from evogrove.components.io.typed_formats import open_parquet

_BATCH_ROWS = 10_000


def with_copies(
    chunks: Iterable[pd.DataFrame], source: str, names: list[str], to_parquet: bool
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each chunk of the file `source`, with its columns `names` as they are to be written.

    From Parquet to Parquet they are read again in Arrow's types, of which pandas would change some.
    """
    path = Path(source).expanduser()
    from_parquet = path.is_file() and leading_bytes(path).startswith(b"PAR1")
    stored = _StoredColumns(path, names) if names and from_parquet and to_parquet else None
    for chunk in chunks:
        copies = chunk.reindex(columns=names).reset_index(drop=True)
        for name in names:
            if copies[name].dtype == float and copies[name].hasnans:
                copies[name] = copies[name].convert_dtypes()  # gaps turn integers into floats
        if stored:
            for name, cells in stored.take(len(chunk)).items():
                copies[name] = pd.arrays.ArrowExtensionArray(cells)
        yield chunk, copies


class _StoredColumns:
    """Those of the columns `names` that a Parquet file stores, taken some rows at a time."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self._names = [name for name in pq.read_schema(path).names if name in names]
        self._batches = self._read(path)
        self._waiting: list[pa.RecordBatch] = []

    def _read(self, path: Path) -> Iterator[pa.RecordBatch]:
        with open_parquet(path) as file:
            yield from file.iter_batches(_BATCH_ROWS, columns=self._names)

    def take(self, rows: int) -> dict[str, pa.ChunkedArray]:
        if not self._names:
            return {}
        while sum(map(len, self._waiting)) < rows:
            self._waiting.append(next(self._batches))
        table = pa.Table.from_batches(self._waiting)
        self._waiting = table.slice(rows).to_batches()
        return {name: table[name][:rows] for name in self._names}
