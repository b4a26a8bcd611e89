"""Reads the rows of the user's own query from a database, and never writes to it."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from evogrove.components.base.errors import InputError, cause_of, masked
from evogrove.components.base.limits import check_size
from evogrove.components.io.conversion import ORIGIN_KEY, python_cells
from evogrove.components.io.layout import unique_names

_URL = re.compile(
    r"(\w+\+\w+|sqlite|duckdb|postgres(ql)?|mysql|mariadb|mssql|oracle|snowflake|bigquery|"
    r"redshift|databricks|trino|clickhouse)://"
)
_CHUNK_ROWS = 20_000
_EXTRAS = {"postgresql": "postgres", "duckdb": "duckdb"}
_READ_ONLY: dict[str, dict[str, Any]] = {
    "postgresql": {"execution_options": {"postgresql_readonly": True}},
    "duckdb": {"connect_args": {"read_only": True}},
}


def is_database(location: str) -> bool:
    return bool(_URL.match(location))


def query_chunks(location: str, query: str | None, limited: bool) -> Iterator[pd.DataFrame]:
    """Run a query, which may also follow the URL after `#`. Its transaction is rolled back."""
    import sqlalchemy

    address, _, own_query = location.partition("#")
    if not (query := own_query or query):
        raise InputError(
            f"{address} is a database. Pass `query` with the SELECT that gives the rows."
        )
    try:
        engine = _engine(address)
        with engine.connect() as connection:
            if engine.name == "sqlite":
                connection.exec_driver_sql("PRAGMA query_only = ON")
            # Without parameters, no colon or percent sign in the query is taken for one.
            connection.execution_options(no_parameters=True, stream_results=True)
            result, rows = connection.exec_driver_sql(query), 0
            names = unique_names(list(result.keys()))
            for records in result.partitions(_CHUNK_ROWS):
                rows = rows + len(records) if limited else 0
                check_size("The query's result", size=rows * len(names) * 8, rows=rows)
                columns = (python_cells(list(cells)) for cells in zip(*records, strict=True))
                chunk = pd.DataFrame(dict(zip(names, columns, strict=True)))
                chunk.attrs[ORIGIN_KEY] = {"query": masked(query)}
                yield chunk
    except sqlalchemy.exc.SQLAlchemyError as error:
        cause = cause_of(getattr(error, "orig", None) or error)
        raise InputError(
            f"Cannot read from {address}: {cause}. Check it and the `query`."
        ) from None


def _engine(address: str) -> Any:
    import sqlalchemy

    url = sqlalchemy.make_url(re.sub("^postgres://", "postgresql://", address))
    name = url.get_backend_name()
    if url.drivername == "postgresql" and find_spec("psycopg"):
        url = url.set(drivername="postgresql+psycopg")
    if name in ("sqlite", "duckdb") and not Path(url.database or "").is_file():
        raise InputError(f"{url.database} does not exist. Give the path of a database file.")
    try:
        return sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, **_READ_ONLY.get(name, {})
        )
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        wanted = f"evogrove[{_EXTRAS[name]}]" if name in _EXTRAS else "its SQLAlchemy driver"
        raise InputError(f"There is no driver for {name}. Install {wanted}.") from error
