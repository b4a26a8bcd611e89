"""Extends a schema for rows that arrive in time."""

from dataclasses import replace

import pandas as pd

from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.parsing.cells import OTHER
from evogrove.components.tables.parsing.dates import YEAR_DAY
from evogrove.components.tables.schema import MAX_CATEGORIES, NO_CATEGORIES, Column, Schema


def with_calendar(schema: Schema, time_column: str | None) -> Schema:
    """Also take the day of the year from the time column, if it spans several months."""
    return Schema(
        tuple(
            replace(c, date_parts=(*c.date_parts, YEAR_DAY), note=f"{c.note}, {YEAR_DAY}")
            if c.name == time_column and "month" in c.date_parts and YEAR_DAY not in c.date_parts
            else c
            for c in schema.columns
        )
    )


def with_new_categories(schema: Schema, rows: pd.DataFrame, many: bool) -> Schema:
    """Add the categories that enough of the `rows` have. The others keep their codes.

    Unless `many` are allowed, a column gets no more than a tree can split on.
    """

    def grown(column: Column) -> Column:
        if column.kind != "category" or column.categories == NO_CATEGORIES:
            return column
        [now] = infer_schema(
            rows[[column.name]], [column.name], detail="categories", tell=lambda warning: None
        ).columns
        new = [name for name in now.categories if column.code(name) == OTHER]
        most = None if many else max(MAX_CATEGORIES, len(column.categories))
        return replace(column, categories=(*column.categories, *new)[:most])

    return Schema(tuple(map(grown, schema.columns)))
