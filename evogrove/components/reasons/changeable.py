"""Reads which columns a counterfactual may change, and how, as in "debt=down,term=36|60"."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, unknown_name
from evogrove.components.tables.schema import Column, Schema

Changeable = str | Iterable[str] | Mapping[str, object]
_DIRECTIONS = {"up": 1, "down": -1}


class Limits(NamedTuple):
    """How a column may change: up (1), down (-1) or both ways, in a range or to `listed` values."""

    direction: int = 0
    low: float = -math.inf
    high: float = math.inf
    listed: tuple[float, ...] = ()


def read_changeable(changeable: Changeable | None, schema: Schema) -> dict[str, Limits]:
    """Return the limits of each changeable column that the model reads."""
    columns = {column.name: column for column in schema.columns}
    if isinstance(changeable, str):
        changeable = [changeable] if changeable in columns else changeable.split(",")
    if not isinstance(changeable, Mapping):
        pairs = [
            _name_and_way(str(part), columns) for part in changeable or () if str(part).strip()
        ]
        if len(changeable := dict(pairs)) < len(pairs):
            raise InputError("A changeable column is named twice. Name each once.")
    if not changeable:
        raise InputError(
            "Name the changeable columns, as in 'debt=down,income', so that nobody is told to "
            "change what they cannot."
        )
    for name in changeable:
        if name not in columns:
            raise unknown_name("changeable column", name, columns)
    used = (column for column in schema.used if column.name in changeable)
    return {column.name: _limits(column, changeable[column.name]) for column in used}


def _name_and_way(part: str, columns: Mapping[str, Column]) -> tuple[str, str]:
    """Split after the longest known name, since both a name and a value may hold an equals sign."""
    for end in (len(part), *(n for n in reversed(range(len(part))) if part[n] == "=")):
        for name in (part[:end], part[:end].strip()):
            if name in columns:
                return name, part[end + 1 :].strip()
    return part.partition("=")[0].strip(), ""


def _limits(column: Column, way: object) -> Limits:
    name, is_number, direction = column.name, column.kind == "number", 0
    if column.kind in ("date", "text"):
        raise InputError(f"{name!r} is a {column.kind}. Only numbers and categories can change.")
    if isinstance(way, str):
        word, _, rest = way.partition(":")
        if word in _DIRECTIONS and way not in column.categories:
            if not is_number:
                raise InputError(
                    f"{name!r} is a category, and has no up or down. Write only its name, or "
                    f"list values as in {name}=a|b."
                )
            direction, way = _DIRECTIONS[word], rest
        if is_number and ".." in way:
            way = tuple(end.strip() or None for end in way.split(".."))
        else:
            way = [value.strip() for value in way.split("|")] if way else None
    if way is None:
        return Limits(direction)
    if is_number and isinstance(way, tuple) and len(way) == 2:
        low = -math.inf if way[0] in (None, -math.inf) else _encoded(column, way[0])
        high = math.inf if way[1] in (None, math.inf) else _encoded(column, way[1])
        if low > high:
            raise InputError(f"The range of {name!r} ends before it starts. Swap its ends.")
        return Limits(direction, low, high)
    listed = tuple(_encoded(column, cell) for cell in (way if isinstance(way, Iterable) else [way]))
    if not listed:
        raise InputError(f"The list of values for {name!r} is empty. Give some, or leave it out.")
    return Limits(direction, listed=listed)


def _encoded(column: Column, cell: object) -> float:
    name, value = column.name, np.nan
    with suppress(InputError):  # its message is about a cell of a row
        value = float(column.encode(pd.Series([cell], name=name))[0][0])
    if column.kind != "number" and not value >= 0:
        raise InputError(
            f"The model knows no value {cell!r} of the category {name!r}. List known ones, as in "
            f"{name}=a|b, or write only its name."
        )
    if np.isnan(value):
        raise InputError(
            f"{name!r} cannot move to {cell!r}. Write {name}, {name}=up, {name}=down, a range as "
            f"in {name}=10..40, or values as in {name}=36|60."
        )
    return value
