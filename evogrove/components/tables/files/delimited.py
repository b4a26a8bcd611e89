"""CSV, TSV and their relatives, as chunks of text cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import clevercsv
import pandas as pd

from evogrove.components.errors import InputError
from evogrove.components.limits import check_size
from evogrove.components.tables.files.layout import SAMPLE_ROWS, find_layout
from evogrove.components.tables.files.options import ReadOptions
from evogrove.components.tables.files.streams import open_bytes

_SAMPLE_CHARACTERS = 4_000_000
_SNIFFED_CHARACTERS = 20_000
_DELIMITERS = ",;\t|"


def delimited_cells(
    path: Path, encoding: str, options: ReadOptions, chunk_cells: int
) -> Iterator[pd.DataFrame]:
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        sample = text.read(_SAMPLE_CHARACTERS)
    if "\0" in sample:
        raise InputError(
            f"{path.name} is not a table in a known format. Save it as CSV, Parquet, xlsx, ARFF "
            "or JSON Lines, or name its --encoding."
        )
    check_size(path.name, columns=max(map(sample.partition("\n")[0].count, _DELIMITERS)))
    delimiter = options.delimiter or _sniff(path, sample)
    reader = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
    grid, line_after = [], [0]
    for row in islice(reader, SAMPLE_ROWS + (options.skip_rows or 0)):
        grid.append(row)
        line_after.append(reader.line_num)
    layout = find_layout(path.name, grid, options)
    width = len(layout.names)
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        for _ in range(line_after[layout.first_data_row]):
            text.readline()
        # The spare column shows a row with too many cells, which pandas would shift or cut.
        chunks = pd.read_csv(
            text,
            sep=delimiter,
            names=range(width + 1),
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=max(1000, chunk_cells // width),
        )
        for chunk in chunks:
            spare = chunk.pop(width)
            if len(overflowing := spare.index[spare.str.strip() != ""]):
                raise InputError(
                    f"Data row {overflowing[0] + 1} of {path.name} has more than {width} cells. "
                    f"Quote cells that hold {delimiter!r}, or pass --delimiter or --skip-rows."
                )
            yield chunk.set_axis(layout.names, axis="columns")


def _sniff(path: Path, sample: str) -> str:
    head = sample[:_SNIFFED_CHARACTERS]
    head = head.rpartition("\n")[0] or head
    if not any(delimiter in head for delimiter in _DELIMITERS):
        return ","
    # Only double quotes quote. CleverCSV would weigh these too, and give up on a tie between them.
    head = re.sub(r"['~\\]", "", head)
    dialect = clevercsv.Detector().detect(head, delimiters=list(_DELIMITERS), method="consistency")
    if dialect is None or not dialect.delimiter:
        raise InputError(f"Cannot tell what separates the cells of {path.name}. Pass --delimiter.")
    return str(dialect.delimiter)
