"""How each database spells names, texts, casts and dates."""

from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from evogrove.components.base.errors import unknown_name


@dataclass(frozen=True)
class Dialect:
    """One database's SQL. Every field but `name` is a format string that takes a column.

    Attributes
    ----------
    name
        sqlglot's name for the dialect, or "" for standard SQL.
    seconds
        A timestamp's seconds since 1970, ignoring time zones.
    weekday
        A timestamp's day of the week, from 1 for Monday.
    part
        A timestamp's month or hour. It also takes `part`, as MONTH or HOUR, and strftime's `code`.
    exact_text
        A text in a form whose comparisons respect case and accents.
    """

    name: str
    seconds: str
    weekday: str
    part: str = "EXTRACT({part} FROM CAST({column} AS TIMESTAMP))"
    exact_text: str = "{}"

    def column(self, name: str) -> str:
        if self.name == "sqlite":  # it would read an unknown name in double quotes as a string
            return "`" + name.replace("`", "``") + "`"
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def literal(self, value: object) -> str:
        if isinstance(value, bool):
            return "TRUE" if value else "FALSE"
        if isinstance(value, int | float):
            return repr(value)
        return exp.Literal.string(value).sql(self.name)

    def cast(self, operand: str, kind: Literal["double", "varchar"]) -> str:
        if not self.name:
            return f"CAST({operand} AS {kind.upper().replace('DOUBLE', 'DOUBLE PRECISION')})"
        return exp.cast(exp.var(operand), "text" if kind == "varchar" else kind).sql(self.name)

    def date_part(self, part: str, column: str) -> str:
        if part == "date":
            return f"({self.cast(self.seconds.format(column), 'double')} / 86400.0)"
        if part == "weekday":
            return f"({self.weekday.format(column)})"
        code = {"month": "%m", "hour": "%H"}[part]
        return self.part.format(part=part.upper(), column=column, code=code)


_SQLITE_DATES = {
    "seconds": "strftime('%s', {})",
    "weekday": "(CAST(strftime('%w', {}) AS INTEGER) + 6) % 7 + 1",
    "part": "CAST(strftime('{code}', {column}) AS INTEGER)",
}
_POSTGRES_DATES = {
    "seconds": "EXTRACT(EPOCH FROM CAST({} AS TIMESTAMP))",
    "weekday": "EXTRACT(ISODOW FROM CAST({} AS TIMESTAMP))",
}
STANDARD = Dialect("", **_SQLITE_DATES)
DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("sqlite", **_SQLITE_DATES),
        Dialect("duckdb", **_POSTGRES_DATES),
        Dialect("postgres", **_POSTGRES_DATES),
        Dialect(
            "mysql",
            "TIMESTAMPDIFF(SECOND, '1970-01-01', {})",
            "WEEKDAY({}) + 1",
            "EXTRACT({part} FROM CAST({column} AS DATETIME))",
            # MySQL's usual collations ignore case and accents.
            exact_text="CAST(CONVERT({} USING utf8mb4) AS BINARY)",
        ),
        Dialect(
            "spark",
            "TIMESTAMPDIFF(SECOND, TIMESTAMP_NTZ '1970-01-01', CAST({} AS TIMESTAMP_NTZ))",
            "WEEKDAY(CAST({} AS TIMESTAMP_NTZ)) + 1",
            "EXTRACT({part} FROM CAST({column} AS TIMESTAMP_NTZ))",
        ),
        Dialect(
            "bigquery",
            "DATETIME_DIFF(CAST({} AS DATETIME), DATETIME '1970-01-01', SECOND)",
            "MOD(EXTRACT(DAYOFWEEK FROM CAST({} AS DATETIME)) + 5, 7) + 1",
            "EXTRACT({part} FROM CAST({column} AS DATETIME))",
        ),
        Dialect(
            "snowflake",
            "DATE_PART(EPOCH_SECOND, CAST({} AS TIMESTAMP_NTZ))",
            "DAYOFWEEKISO(CAST({} AS TIMESTAMP_NTZ))",
            "EXTRACT({part} FROM CAST({column} AS TIMESTAMP_NTZ))",
        ),
    )
}


def dialect_named(name: str | None) -> Dialect:
    if name is None:
        return STANDARD
    key = name.lower().replace("postgresql", "postgres")
    if key not in DIALECTS:
        raise unknown_name("SQL dialect", name, DIALECTS)
    return DIALECTS[key]
