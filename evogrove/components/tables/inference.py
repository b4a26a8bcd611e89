"""Decides, once, what each column of the training rows is."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from evogrove.components.errors import InputError, unknown_name
from evogrove.components.tables.cells import MISSING_TEXT, category_text
from evogrove.components.tables.dates import DATE_PARTS, ISO, find_date_format, parse_dates
from evogrove.components.tables.files.column_types import looks_numeric
from evogrove.components.tables.schema import Column, Schema, factorize

MAX_CATEGORIES = 250
_ROWS_TO_JUDGE = 20
_ID_NAME = re.compile(
    r"(?i:(^|[ _.-])(id|key|uuid|index|row(_?(num(ber)?|no))?)$|^id[ _.-])|[a-z](Id|ID)$"
)
_PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def infer_schema(
    frame: pd.DataFrame,
    categorical: Iterable[str] | None = None,
    drop: Iterable[str] | None = None,
    day_first: bool | None = None,
) -> Schema:
    forced, dropped = (checked_columns(names, frame.columns) for names in (categorical, drop))
    columns = [
        Column(name, "left out", "on request")
        if name in dropped
        else _decide(name, values, name in forced, day_first)
        for name, values in frame.items()
    ]
    schema = Schema(tuple(columns))
    if not schema.used:
        reasons = ", ".join(f"{column.name!r}: {column.note}" for column in columns[:8])
        raise InputError(
            f"No column can serve as a feature ({reasons or 'there is only the label'}). "
            "Give columns that vary, or name one in --categorical."
        )
    return schema


def checked_columns(names: Iterable[str] | None, known: Collection[str]) -> set[str]:
    """Check names given as a list or as comma-separated text."""
    if isinstance(names, str):
        names = [names] if names in known else [n.strip() for n in names.split(",") if n.strip()]
    checked = set() if names is None else set(map(str, names))
    for name in sorted(checked):
        if name not in known:
            raise unknown_name("column", name, known)
    return checked


def _decide(name: str, values: pd.Series, forced: bool, day_first: bool | None) -> Column:
    if values.dtype == object:
        values = values.infer_objects()
    if pd.api.types.is_datetime64_any_dtype(values) and not forced:
        return _date(name, values, ISO)
    numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    if numeric and not forced:
        return _number(name, values.to_numpy(float, na_value=np.nan))
    positions, distinct = factorize(values)
    counts: Counter[str] = Counter()
    for value, count in zip(distinct, np.bincount(positions[positions >= 0]).tolist(), strict=True):
        if (text := category_text(value)) not in MISSING_TEXT:
            counts[text] += count
    incomplete = counts.total() < len(values)
    if len(counts) + incomplete < 2:
        return Column(name, "left out", "constant" if counts else "empty")
    if {text.lower() for text in counts} <= {"true", "false"}:
        return Column(name, "boolean", categories=("false", "true"), incomplete=incomplete)
    coded = not any(isinstance(value, str) for value in distinct) and all(
        map(looks_numeric, counts)
    )
    if not forced and not coded and (special := _special_text(name, values, counts, day_first)):
        return special
    ranked = sorted(counts, key=lambda text: (-counts[text], text))
    note = f"{len(ranked)} categories"
    if len(ranked) > MAX_CATEGORIES:
        note += f"; the {MAX_CATEGORIES} commonest are told apart"
    return Column(
        name, "category", note, tuple(ranked[:MAX_CATEGORIES]), coded, incomplete=incomplete
    )


def _number(name: str, numbers: np.ndarray) -> Column:
    finite = numbers[np.isfinite(numbers)]
    if not len(finite) or (len(finite) == len(numbers) and finite.min() == finite.max()):
        return Column(name, "left out", "constant" if len(finite) else "empty")
    named_like_id = len(finite) >= _ROWS_TO_JUDGE and _ID_NAME.search(name)
    if named_like_id and (finite % 1 == 0).all() and len(np.unique(finite)) > 0.95 * len(finite):
        return Column(name, "left out", "identifier")
    infinite, missing = np.isinf(numbers).sum(), np.isnan(numbers).sum()
    notes = [f"{missing} missing"] * bool(missing) + [
        f"{infinite} infinite, taken as missing"
    ] * bool(infinite)
    return Column(name, "number", "; ".join(notes), incomplete=bool(notes))


def _special_text(
    name: str, values: pd.Series, counts: Counter[str], day_first: bool | None
) -> Column | None:
    """Text that is not a category: dates, numbers, identifiers and prose."""
    texts, rows = list(counts), counts.total()
    if date_format := find_date_format(name, texts, day_first):
        return _date(name, values, date_format)
    if len(texts) > _ROWS_TO_JUDGE and values.dtype != "category":
        strays = [text for text in texts if not _PLAIN_NUMBER.fullmatch(text)]
        if not strays:
            return _number(name, Column(name, "number").encode(values)[0])
        if sum(counts[text] for text in strays) <= 0.03 * rows and not any(
            map(str.isdigit, strays)
        ):
            raise InputError(
                f"Column {name!r} holds numbers, but also {strays[0]!r}. Correct or empty such "
                "cells, or name the column in --categorical or --drop."
            )
    if rows >= _ROWS_TO_JUDGE and len(texts) > rows / 2:
        if np.mean([text.count(" ") for text in texts[:1000]]) >= 3:
            return Column(name, "left out", "free text")
        if len(texts) > 0.9 * rows:
            return Column(name, "left out", "identifier")
    return None


def _date(name: str, values: pd.Series, date_format: str) -> Column:
    moments = parse_dates(values, date_format)
    parts = tuple(part for part, derive in DATE_PARTS.items() if derive(moments).nunique() > 1)
    if not parts:
        return Column(name, "left out", "constant")
    return Column(
        name,
        "date",
        "as " + ", ".join(parts),
        date_format=date_format,
        date_parts=parts,
        incomplete=moments.hasnans,
    )
