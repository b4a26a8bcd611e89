"""A quick check of the database behind a tracking or registry URI."""

import sqlalchemy

_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")


def ping_if_database(uri: str) -> None:
    """Connect once if `uri` names a database, and raise SQLAlchemy's error if that fails.

    MLflow would retry an unreachable database for minutes before it said so.
    """
    if uri.startswith(_DATABASE_SCHEMES):
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
