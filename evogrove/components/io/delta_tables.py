"""Reads the current version of a Delta table."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from evogrove.components.base.errors import InputError, cause_of
from evogrove.components.base.limits import check_size
from evogrove.components.io.conversion import ATTRS_KEY, ORIGIN_KEY
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.parts import OBJECT_STORES, locate, s3_endpoint


def open_delta(source: str) -> tuple[Any, Any]:
    """Return the table in its current version, and its Arrow data set."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError as error:
        raise InputError(f"{source} is a Delta table. Install evogrove[delta].") from error
    endpoint = source.startswith("s3://") and s3_endpoint()
    settings = {"aws_endpoint_url": endpoint, "allow_http": "true"} if endpoint else None
    try:
        uri = source if source.startswith(OBJECT_STORES) else locate(source)[1]
        table = DeltaTable(uri, storage_options=settings)
        return table, table.to_pyarrow_dataset()
    except DeltaError as error:
        raise InputError(f"Cannot read {source}: {cause_of(error)}. Export it.") from error


def delta_tables(source: str, options: ReadOptions, limited: bool) -> Iterator[pa.Table]:
    table, dataset = open_delta(source)
    version, files = table.version(), pa.table(table.get_add_actions()).to_pydict()
    written = dict(zip(map(unquote, files["path"]), files["modification_time"], strict=True))
    options.tell(f"Reading version {version} of the Delta table {source}.")
    names = list(filter(options.reads, dataset.schema.names)) or dataset.schema.names[:1]
    rows = dataset.count_rows() if limited else 0
    check_size(source, size=rows * len(names) * 8, rows=rows)
    origin = {ATTRS_KEY: json.dumps({ORIGIN_KEY: {"delta_table_version": version}})}
    for part in sorted(
        dataset.get_fragments(), key=lambda f: (written.get(unquote(f.path), 0), f.path)
    ):
        for batch in part.to_batches(dataset.schema, names, batch_size=2**16, batch_readahead=1):
            yield pa.table(batch).replace_schema_metadata(origin)
