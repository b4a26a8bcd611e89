"""Formats that state their columns' types: Parquet, ARFF and JSON Lines."""

import io
from collections.abc import Iterator
from pathlib import Path

import arff
import pandas as pd
import pyarrow.parquet as pq

from evogrove.components.errors import InputError
from evogrove.components.limits import check_size
from evogrove.components.tables.files.streams import open_bytes

_JSON_CHUNK_ROWS = 20_000


def parquet_chunks(path: Path, chunk_cells: int, limited: bool) -> Iterator[pd.DataFrame]:
    with pq.ParquetFile(path) as file:
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        if limited:
            # Parquet's own sizes are of encoded values, which can be tiny.
            check_size(path.name, size=rows * columns * 8, rows=rows, columns=columns)
        for batch in file.iter_batches(max(1000, chunk_cells // max(columns, 1))):
            chunk = batch.to_pandas()
            yield chunk.reset_index(drop=not any(chunk.index.names))


def arff_table(path: Path, encoding: str) -> pd.DataFrame:
    try:
        with io.TextIOWrapper(open_bytes(path), encoding) as text:
            content = arff.load(text)
    except arff.ArffException as error:
        raise InputError(f"{path.name} is not valid ARFF: {error} Correct that line.") from error
    names, kinds = zip(*content["attributes"], strict=True)
    numeric = {"NUMERIC", "REAL", "INTEGER"}
    types = {
        n: "float64" if str(k) in numeric else "str" for n, k in zip(names, kinds, strict=True)
    }
    return pd.DataFrame(content["data"], columns=names).astype(types)


def json_lines_chunks(path: Path, encoding: str) -> Iterator[pd.DataFrame]:
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        yield from pd.read_json(
            text,
            lines=True,
            chunksize=_JSON_CHUNK_ROWS,
            dtype=False,
            convert_axes=False,
            precise_float=True,
        )
