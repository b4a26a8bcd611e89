"""How each database spells names, texts, casts and dates."""

from dataclasses import dataclass, replace
from typing import Literal

from sqlglot import exp

from evogrove.components.base.errors import unknown_name
from evogrove.components.tables.parsing.dates import YEAR_DAY


@dataclass(frozen=True)
class Dialect:
    """One database's SQL. The formats of dates take a `column`, or that cast to a `time`.

    Attributes
    ----------
    name
        sqlglot's name for the dialect, or "" for standard SQL.
    seconds
        A timestamp's seconds since 1970, ignoring time zones.
    weekday
        A timestamp's day of the week, from 1 for Monday.
    time_type
        The SQL type of a timestamp without a time zone.
    part
        A timestamp's month or hour. It also takes `part`, as MONTH or HOUR, and strftime's `code`.
    exact_text
        A text in a form whose comparisons respect case and accents.
    year_day
        A timestamp's day of the year, from 1.
    """

    name: str
    seconds: str
    weekday: str
    time_type: str = "TIMESTAMP"
    part: str = "EXTRACT({part} FROM {time})"
    exact_text: str = "{}"
    year_day: str = "DAYOFYEAR({time})"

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
        operands = {"column": column, "time": f"CAST({column} AS {self.time_type})"}
        if part == "date":
            return f"({self.cast(self.seconds.format(**operands), 'double')} / 86400.0)"
        if part == "weekday":
            return f"({self.weekday.format(**operands)})"
        if part == YEAR_DAY:
            return self.year_day.format(**operands)
        code = {"month": "%m", "hour": "%H"}[part]
        return self.part.format(part=part.upper(), code=code, **operands)


_SQLITE = Dialect(
    "sqlite",
    "strftime('%s', {column})",
    "(CAST(strftime('%w', {column}) AS INTEGER) + 6) % 7 + 1",
    part="CAST(strftime('{code}', {column}) AS INTEGER)",
    year_day="CAST(strftime('%j', {column}) AS INTEGER)",
)
_POSTGRES = Dialect(
    "postgres",
    "EXTRACT(EPOCH FROM {time})",
    "EXTRACT(ISODOW FROM {time})",
    year_day="EXTRACT(DOY FROM {time})",
)
STANDARD = replace(_SQLITE, name="")
DIALECTS = {
    dialect.name: dialect
    for dialect in (
        _SQLITE,
        replace(_POSTGRES, name="duckdb"),
        _POSTGRES,
        Dialect(
            "mysql",
            "TIMESTAMPDIFF(SECOND, '1970-01-01', {column})",
            "WEEKDAY({column}) + 1",
            "DATETIME",
            # MySQL's usual collations ignore case and accents.
            exact_text="CAST(CONVERT({} USING utf8mb4) AS BINARY)",
        ),
        Dialect(
            "spark",
            "TIMESTAMPDIFF(SECOND, TIMESTAMP_NTZ '1970-01-01', {time})",
            "WEEKDAY({time}) + 1",
            "TIMESTAMP_NTZ",
        ),
        Dialect(
            "bigquery",
            "DATETIME_DIFF({time}, DATETIME '1970-01-01', SECOND)",
            "MOD(EXTRACT(DAYOFWEEK FROM {time}) + 5, 7) + 1",
            "DATETIME",
            year_day="EXTRACT(DAYOFYEAR FROM {time})",
        ),
        Dialect(
            "snowflake", "DATE_PART(EPOCH_SECOND, {time})", "DAYOFWEEKISO({time})", "TIMESTAMP_NTZ"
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
