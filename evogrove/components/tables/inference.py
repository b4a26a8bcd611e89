"""Decides, once, what each column of the training rows is."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from evogrove.components.base.errors import InputError, quoted_list, unknown_name
from evogrove.components.tables.counters import is_counter
from evogrove.components.tables.parsing.cells import MISSING_TEXT, RETYPED, category_text
from evogrove.components.tables.parsing.dates import DATE_PARTS, ISO, find_date_format, read_dates
from evogrove.components.tables.parsing.durations import HOURS_FIRST, find_clock
from evogrove.components.tables.parsing.numbers import factorize, read_numbers
from evogrove.components.tables.parsing.spelling import (
    PLAIN,
    NumberText,
    Spelling,
    is_coded,
    remembered,
)
from evogrove.components.tables.parsing.variants import merged
from evogrove.components.tables.schema import MAX_CATEGORIES, Column, Schema
from evogrove.components.tables.texts import with_words

_MAX_ENCODED_CATEGORIES = 20_000
_ROWS_TO_JUDGE = 20
_ID_NAME = re.compile(
    r"(?i:(^|[ _.-])(id|key|uuid|index|row([_. ]?(num(ber)?|no|names?))?)$|^id[ _.-])|[a-z](Id|ID)$"
)
_COUNTER_NAME = re.compile(
    r"(?i)(unnamed: 0(\.\d)?|(__index_)?level_0_*|column_1|\.\.\.1|x|#|obs|"
    r"(s[rl]?|serial)?[. _]*n[or]\.?)"
)
_UNIT = re.compile(r"^[(+-]?([A-Z]{3}(?= )|[A-Z]{1,2}\$)|\d ?([^\W\d_°]{2,8}|°[CF]?|[gmslK])\)?$")
_NUMBER_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")
_COARSE = 4096
"""Numbers that are this many times their spread keep too few levels in single precision."""

Detail = Literal["plain", "categories", "words"]


def infer_schema(
    frame: pd.DataFrame,
    categorical: Iterable[str] | None = None,
    drop: Iterable[str] | None = None,
    day_first: bool | None = None,
    text: Iterable[str] | None = None,
    detail: Detail = "plain",
) -> Schema:
    """With more `detail` than plain, far more `categories` are told apart, and `words` are read."""
    forced, dropped, texts = (checked_columns(n, frame.columns) for n in (categorical, drop, text))
    if both := forced & texts:
        raise InputError(
            f"{quoted_list(sorted(both))} cannot be both --categorical and --text. Choose."
        )
    if texts and detail != "words":
        raise InputError(
            "ONNX cannot carry text, and `tradeoff` and the published presets do not read it. "
            "Leave out --text, or --onnx or the preset."
        )
    spellings = remembered(frame)
    most = MAX_CATEGORIES if detail == "plain" else _MAX_ENCODED_CATEGORIES

    def decide(name: str, values: pd.Series) -> Column:
        if name in dropped:
            return Column(name, "left out", "on request")
        spelling = spellings.get(name, PLAIN)
        column = _decide(name, values, name in forced | texts, day_first, spelling, most)
        worded = detail == "words" and name not in forced
        return with_words(column, values, name in texts) if worded else column

    columns = [decide(name, values) for name, values in frame.items()]
    schema = Schema(tuple(columns))
    if not schema.used:
        reasons = ", ".join(f"{column.name!r}: {column.note}" for column in columns[:8])
        raise InputError(
            f"No column can serve as a feature ({reasons or 'there is only the label'}). "
            "Give columns that vary, or name one in --categorical."
        )
    return schema


def detail_for(preset: str, onnx: bool = False) -> Detail:
    return "plain" if preset != "default" else "categories" if onnx else "words"


def checked_columns(names: Iterable[str] | None, known: Collection[str]) -> set[str]:
    """Check names given as a list or as comma-separated text."""
    if isinstance(names, str):
        names = [names] if names in known else [n.strip() for n in names.split(",") if n.strip()]
    checked = set() if names is None else set(map(str, names))
    for name in sorted(checked):
        if name not in known:
            raise unknown_name("column", name, known)
    return checked


def _decide(
    name: str,
    values: pd.Series,
    forced: bool,
    day_first: bool | None,
    spelling: Spelling,
    most: int,
) -> Column:
    kind = pd.api.types.infer_dtype(values)
    if not forced:
        if kind in ("datetime64", "datetime", "date", "period"):
            return _date(name, values, ISO)
        if kind in ("timedelta64", "timedelta", "time"):
            return _number(name, values, Spelling(clock=HOURS_FIRST))
        if kind in _NUMBER_OBJECTS:
            return _number(name, values, spelling)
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
        re.fullmatch(RETYPED, text) for text in counts
    )
    if not forced and not coded and (special := _special_text(name, values, counts, day_first)):
        return special
    return _category(name, counts, coded, incomplete, most)


def _category(name: str, counts: Counter[str], coded: bool, incomplete: bool, most: int) -> Column:
    variants, totals = merged(counts), Counter[str]()
    for text, count in counts.items():
        totals[variants.get(text, text)] += count
    ranked = sorted(totals, key=lambda text: (-totals[text], text))
    # Nothing can be learnt about a value from one row, and it may be somebody's own.
    repeated = [text for text in ranked[MAX_CATEGORIES:most] if totals[text] > 1]
    listed, note = dict.fromkeys([*ranked[:MAX_CATEGORIES], *repeated]), f"{len(ranked)} categories"
    if len(ranked) > len(listed):
        note += f"; the {len(listed)} commonest are told apart"
    for variant, usual in list(variants.items())[:1]:
        note += f"; {variant!r} counts as {usual!r}" + ", and so on" * (len(variants) > 1)
    # Values that occur once show how many new ones to expect.
    matched = sum(totals[text] for text in listed if totals[text] > 1)
    return Column(
        name, "category", note, tuple(listed), coded, incomplete=incomplete,
        variants=tuple(variant for variant, usual in variants.items() if usual in listed),
        unlisted=round(1 - matched / totals.total(), 3),
    )  # fmt: skip


def _number(name: str, values: pd.Series, spelling: Spelling) -> Column:
    numbers = read_numbers(values, spelling)
    finite = numbers[np.isfinite(numbers)]
    if not len(finite) or (len(finite) == len(numbers) and finite.min() == finite.max()):
        return Column(name, "left out", "constant" if len(finite) else "empty")
    if len(finite) >= _ROWS_TO_JUDGE and (finite % 1 == 0).all():
        if _ID_NAME.search(name) and len(np.unique(finite)) > 0.95 * len(finite):
            return Column(name, "left out", "identifier")
        in_order = (np.diff(numbers) > 0).all() or name.startswith(("Unnamed", "__index"))
        if _COUNTER_NAME.fullmatch(name) and in_order and is_counter(numbers, room=2):
            return Column(name, "left out", "row counter")
    infinite, missing = np.isinf(numbers).sum(), np.isnan(numbers).sum()
    notes = {
        "in seconds": spelling.clock,
        f"in {' or '.join(spelling.units)}": spelling.units,
        "decimal comma": spelling.decimal == ",",
        f"{missing} missing": missing,
        f"{infinite} infinite, taken as missing": infinite,
    }
    return Column(
        name, "number", "; ".join(note for note, holds in notes.items() if holds),
        incomplete=bool(missing + infinite), spelling=spelling, origin=_origin(finite),
    )  # fmt: skip


def _origin(numbers: np.ndarray) -> float:
    """A round number among them, if they are large and close together; else 0."""
    distinct = np.unique(numbers[:: max(1, len(numbers) // 2000)])
    low, middle, high = distinct[[len(distinct) // 4, len(distinct) // 2, 3 * len(distinct) // 4]]
    if high == low or abs(middle) < _COARSE * (high - low):
        return 0.0
    return round(float(middle), -int(np.ceil(np.log10(high - low))) - 1)


def _special_text(
    name: str, values: pd.Series, counts: Counter[str], day_first: bool | None
) -> Column | None:
    """Text that is not a category: dates, numbers, times, identifiers and prose."""
    texts, rows = list(counts), counts.total()
    if date_format := find_date_format(name, texts, day_first):
        return _date(name, values, date_format)
    open_ended = values.dtype != "category"
    if open_ended and len(texts) > _ROWS_TO_JUDGE and (spelling := _spelling(name, counts)):
        return _number(name, values, spelling)
    if open_ended and (clock := find_clock(texts)):
        return _number(name, values, Spelling(clock=clock))
    if rows >= _ROWS_TO_JUDGE and len(texts) > rows / 2:
        if np.mean([text.count(" ") for text in texts[:1000]]) >= 3:
            return Column(name, "left out", "free text")
        if len(texts) > 0.9 * rows:
            return Column(name, "left out", "identifier")
    return None


def units_in(text: str) -> list[str]:
    """The unit that stands beside the number, as in 12 kg or EUR 5, if any."""
    return [unit[1] or unit[2]] if (unit := _UNIT.search(text)) else []


def _spelling(name: str, counts: Counter[str]) -> Spelling | None:
    """None if the texts are not numbers."""
    cells = pa.array(list(counts), pa.string())
    if is_coded(cells):
        return None
    units = units_in(counts.most_common(1)[0][0])
    text = NumberText.of(cells, units)
    if text.marks:
        return text.spelling(text.mark(name, None))
    strays = cells.filter(text.strays).to_pylist()
    if not units and sum(counts[stray] for stray in strays) <= 0.03 * counts.total():
        raise InputError(
            f"Column {name!r} holds numbers, but also {strays[0]!r}. Correct or empty such "
            "cells, or name the column in --categorical or --drop."
        )
    return None


def _date(name: str, values: pd.Series, date_format: str) -> Column:
    moments = read_dates(values, date_format)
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
        origin=_origin(DATE_PARTS["date"](moments.dropna()).to_numpy()),
    )
