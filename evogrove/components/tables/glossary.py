"""A glossary gives columns a name for readers, a reason code and a group. A schema stores it."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from evogrove.components.base.errors import InputError, cause_of, unknown_name
from evogrove.components.tables.schema import Schema

Glossary = dict[str, dict[str, str]]
"""For each column, any of its "name", "code" and "group"."""
_KEYS = {"name": "title", "code": "reason_code", "group": "group"}
"""The keys of an entry, each with the field of `Column` that stores it."""
_EXAMPLE = "Write one entry for each column, as in `DEBTINC: {name: Debt ratio, code: R07}`."


def read_glossary(source: object, columns: Collection[str]) -> Glossary:
    """Read a YAML file or a mapping like one, and check it against a table's columns."""
    if isinstance(source, str | os.PathLike):
        try:  # this loader keeps 007 and No as they are written
            source = yaml.load(Path(source).read_bytes(), yaml.BaseLoader)
        except (OSError, yaml.YAMLError) as error:
            raise InputError(f"Cannot read the glossary: {cause_of(error)}. {_EXAMPLE}") from error
    if not isinstance(source, Mapping | None):
        raise InputError(f"The glossary is not a mapping of columns. {_EXAMPLE}")
    glossary = {str(column): _entry(column, entry) for column, entry in (source or {}).items()}
    for column, entry in glossary.items():
        if column not in columns:
            raise unknown_name("column in the glossary", column, columns)
        group = entry.get("group")
        if group in columns and glossary.get(str(group), {}).get("group") != group:
            raise InputError(f"The glossary's group {group!r} is also a column. Rename the group.")
    shown = Counter(glossary.get(column, {}).get("name", column) for column in columns)
    if twice := [name for name, count in shown.items() if count > 1]:
        raise InputError(f"The glossary calls two columns {twice[0]!r}. Give each its own name.")
    return glossary


def _entry(column: object, entry: object) -> dict[str, str]:
    entry = {"name": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, Mapping) or not all(isinstance(v, str | int) for v in entry.values()):
        raise InputError(f"Cannot read the glossary's entry for {column!r}. {_EXAMPLE}")
    for key in entry.keys() - _KEYS:
        raise unknown_name(f"key in the glossary's entry for {column!r}", key, _KEYS)
    return {key: text for key, value in entry.items() if (text := " ".join(str(value).split()))}


def with_glossary(schema: Schema, glossary: Glossary) -> Schema:
    """Return the schema with this glossary in place of its own."""
    columns = []
    for column in schema.columns:
        entry: Mapping[str, Any] = glossary.get(column.name, {})
        columns.append(replace(column, **{_KEYS[key]: entry.get(key, "") for key in _KEYS}))
    return Schema(tuple(columns))


def glossary_of(schema: Schema) -> Glossary:
    glossary = {
        column.name: {key: text for key in _KEYS if (text := getattr(column, _KEYS[key]))}
        for column in schema.columns
    }
    return {name: entry for name, entry in glossary.items() if entry}


def titles_of(schema: Schema | None) -> dict[str, str]:
    """Map each column that the glossary names to that name."""
    return {c.name: c.title for c in schema.columns if c.title} if schema else {}
