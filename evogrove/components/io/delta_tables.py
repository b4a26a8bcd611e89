"""Reads the current version of a Delta table."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from evogrove.components.base.errors import InputError, cause_of
from evogrove.components.base.limits import check_size
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.typed_formats import to_frame

VERSION_KEY = "evogrove.delta_version"
"""The key in a frame's `attrs` of the version that it was read from."""


def is_delta_table(path: Path) -> bool:
    return (path / "_delta_log").is_dir()


def delta_chunks(path: Path, options: ReadOptions, limited: bool) -> Iterator[pd.DataFrame]:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError as error:
        raise InputError(f"{path.name} is a Delta table. Install evogrove[delta].") from error
    try:
        table = DeltaTable(str(path))
        dataset = table.to_pyarrow_dataset()
    except DeltaError as error:
        raise InputError(f"Cannot read {path.name}: {cause_of(error)}. Export it.") from error
    options.tell(f"Reading version {table.version()} of the Delta table {path.name}.")
    rows = dataset.count_rows() if limited else 0
    check_size(path.name, size=rows * len(dataset.schema) * 8, rows=rows)
    for part in sorted(dataset.get_fragments(), key=lambda fragment: fragment.path):
        for batch in part.to_batches(
            dataset.schema, list(filter(options.reads, dataset.schema.names))
        ):
            chunk = to_frame(batch)
            chunk.attrs[VERSION_KEY] = table.version()
            yield chunk
