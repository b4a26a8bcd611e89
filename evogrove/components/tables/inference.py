"""Infers a `Schema` from the training rows: each column's kind, and how to read its cells."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, Context, Decimal
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from evogrove.components.base.errors import InputError, quoted_list, unknown_name
from evogrove.components.tables.parsing.cells import (
    LARGEST_NUMBER,
    MIN_ROWS_TO_NAME,
    RETYPED,
    has_long_codes,
)
from evogrove.components.tables.parsing.dates import (
    DATE_PARTS,
    ISO,
    YEAR_DAY,
    find_date_format,
    first_odd_date,
    has_zone,
    read_dates,
)
from evogrove.components.tables.parsing.durations import HOURS_FIRST, find_clock
from evogrove.components.tables.parsing.marks import marks_of
from evogrove.components.tables.parsing.numbers import factorize, read_numbers
from evogrove.components.tables.parsing.spelling import (
    DECIMAL_KEY,
    MAX_TYPO_SHARE,
    PLACEHOLDER,
    PLAIN,
    NumberText,
    Spelling,
    all_match,
    is_coded,
    looks_numeric,
    mixed_signs,
    remembered,
    units_in,
)
from evogrove.components.tables.parsing.text_profile import FEW_VALUES, TextProfile
from evogrove.components.tables.parsing.variants import (
    TOO_SHORT_TO_IDENTIFY,
    count_categories,
    quoted_cell,
    rare_variants,
    usual_spellings,
)
from evogrove.components.tables.row_numbers import is_counter
from evogrove.components.tables.schema import MAX_CATEGORIES, NO_CATEGORIES, Column, LeftOut, Schema
from evogrove.components.tables.text_columns import with_words

_REMEDY = "Correct or empty such cells, or name the column in `categorical` or `drop`."
_FEW_TIMES = 2
"""A column with no more distinct durations or times than this is better taken as a category."""
_MAX_ENCODED_CATEGORIES = 20_000
_MIN_VALUES = 20
"""Fewer values cannot show that a column holds identifiers or prose."""
_ID_NAME = re.compile(
    r"(?i:(^|[ _.-])(id|key|uuid|index|row([_. ]?(num(ber)?|no|names?))?)$|^id[ _.-])|[a-z](Id|ID)$"
)
_COUNTER_NAME = re.compile(
    r"(?i)(unnamed: 0(\.\d)?|(__index_)?level_0_*|column_1|\.\.\.1|x|#|obs|"
    r"(s[rl]?|serial)?[. _]*n[or]\.?)"
)
_MAX_MAGNITUDE = 4096
"""Numbers larger than this many times their spread lose too much detail in single precision."""

Detail = Literal["plain", "categories", "words"]
"""How much a schema encodes. "plain" keeps as many categories as a tree can split on,
"categories" keeps far more, and "words" also reads the words of text columns."""


class ColumnWarning(UserWarning):
    """A column is not read as its author may have meant it."""


def _warn(message: str) -> None:
    warnings.warn(message, ColumnWarning, stacklevel=2)


def infer_schema(
    frame: pd.DataFrame,
    categorical: Iterable[str] | None = None,
    drop: Iterable[str] | None = None,
    day_first: bool | None = None,
    text: Iterable[str] | None = None,
    detail: Detail = "plain",
    *,
    as_version_2: bool = False,
    as_version_3: bool = False,
    tell: Callable[[str], None] = _warn,
) -> Schema:
    """Decide how to encode each column of `frame`.

    `categorical`, `drop` and `text` name the columns for which the caller has decided. `tell` gets
    the warnings. With `as_version_2` or `as_version_3`, columns are decided as they were for that
    format version, so that the fits in an older checkpoint stay valid. Those name rare values too.
    """
    categorical = checked_columns(categorical, frame.columns)
    drop = checked_columns(drop, frame.columns)
    text = checked_columns(text, frame.columns)
    if both := categorical & text:
        raise InputError(
            f"{quoted_list(sorted(both))} cannot be both `categorical` and `text`. Choose."
        )
    if text and detail != "words":
        raise InputError(
            "ONNX cannot carry text, and `tradeoff` and the published presets do not read it. "
            "Leave out `text`, or `onnx` or the preset."
        )
    spellings, marks = remembered(frame), marks_of(frame)
    max_categories = MAX_CATEGORIES if detail == "plain" else _MAX_ENCODED_CATEGORIES
    min_rows = 1 if as_version_2 or as_version_3 else MIN_ROWS_TO_NAME
    decimal = frame.attrs.get(DECIMAL_KEY)
    rules = _Rules(day_first, decimal, max_categories, min_rows, as_version_2, tell)
    columns = []
    for name, values in frame.items():
        if name in drop:
            columns.append(Column.left_out(name, LeftOut.ON_REQUEST))
            continue
        as_category = name in categorical or name in text
        column = _infer_column(name, values, as_category, spellings.get(name, PLAIN), rules)
        if detail == "words" and name not in categorical:
            column = with_words(column, values, requested=name in text, emoji=not as_version_2)
        columns.append(replace(column, missing=marks))
    schema = _without_rare_value_columns(Schema(tuple(columns)), tell)
    if not schema.used:
        reasons = ", ".join(f"{column.name!r}: {column.note}" for column in columns[:8])
        raise InputError(
            f"No column can serve as a feature ({reasons or 'there is only the label'}). "
            "Give columns that vary, or name one in `categorical`."
        )
    return schema


def _without_rare_value_columns(schema: Schema, tell: Callable[[str], None]) -> Schema:
    """Leave out categorical columns whose values are all rare, unless no other column is left."""
    nameless = [column.name for column in schema.used if column.categories == NO_CATEGORIES]
    if not nameless:
        return schema
    if len(nameless) == len(schema.used):
        tell(
            f"No value of {quoted_list(nameless)} is in {MIN_ROWS_TO_NAME} rows, so the model "
            "cannot tell their values apart. Give more rows."
        )
        return schema
    left_out = {name: Column.left_out(name, LeftOut.RARE_VALUES) for name in nameless}
    return Schema(tuple(left_out.get(column.name, column) for column in schema.columns))


def detail_for(preset: str, onnx: bool = False) -> Detail:
    """Return the most detail that a search with these settings can use."""
    if preset != "default":
        return "plain"
    return "categories" if onnx else "words"


def checked_columns(names: Iterable[str] | None, columns: Collection[str]) -> set[str]:
    """Return `names`, a list or comma-separated text, as a set. Each must be one of `columns`."""
    if isinstance(names, str):
        names = [names] if names in columns else [n.strip() for n in names.split(",") if n.strip()]
    checked = set() if names is None else set(map(str, names))
    for name in sorted(checked):
        if name not in columns:
            raise unknown_name("column", name, columns)
    return checked


@dataclass(frozen=True)
class _Rules:
    """The settings that apply to every column.

    `decimal` is the decimal mark of their file. A value is stored only if `min_rows` rows have it.
    """

    day_first: bool | None
    decimal: str | None
    max_categories: int
    min_rows: int
    as_version_2: bool
    tell: Callable[[str], None]


def _infer_column(
    name: str, values: pd.Series, as_category: bool, spelling: Spelling, rules: _Rules
) -> Column:
    if not as_category:
        dtype = pd.api.types.infer_dtype(values)
        if dtype in ("datetime64", "datetime", "date", "period"):
            return _date_column(name, values, ISO)
        if dtype in ("timedelta64", "timedelta", "time"):
            return _number_column(name, values, Spelling(clock=HOURS_FIRST), rules)
        if dtype in ("integer", "floating", "mixed-integer-float", "decimal"):
            return _number_column(name, values, spelling, rules)
    positions, distinct = factorize(values)
    counts = count_categories(positions, distinct)
    incomplete = counts.total() < len(values)
    if not counts:
        return Column.left_out(name, LeftOut.EMPTY)
    if len(counts) == 1 and not incomplete:
        return Column.left_out(name, LeftOut.CONSTANT)
    if {text.lower() for text in counts} <= {"true", "false"}:
        return Column(name, "boolean", categories=("false", "true"), incomplete=incomplete)
    has_strings = any(isinstance(value, str) for value in distinct)
    coded = not has_strings and all(re.fullmatch(RETYPED, text) for text in counts)
    if not as_category and not coded and (column := _non_category(name, values, counts, rules)):
        return column
    column = _category_column(name, counts, coded, incomplete, rules)
    if has_strings and not as_category and all(map(looks_numeric, counts)):
        column = replace(column, note=f"{column.note}; numbers that came as text")
    return replace(column, long_codes=has_long_codes(distinct))


def _non_category(
    name: str, values: pd.Series, counts: Counter[str], rules: _Rules
) -> Column | None:
    """Recognise text that holds dates, numbers, times, prose or identifiers, or return None."""
    texts, rows = list(counts), counts.total()
    if date_format := find_date_format(name, texts, rules.day_first):
        return _date_column(name, values, date_format)
    if values.dtype != "category":
        profile = TextProfile(counts)
        if rules.as_version_2:
            spelling = _spelling_in_version_2(name, counts)
        else:
            spelling = _find_spelling(name, profile, rules)
        if spelling:
            return _number_column(name, values, spelling, rules)
        if profile.is_mostly_numbers:
            _report_odd_number(name, profile, rules)
        elif odd := first_odd_date(texts):
            rules.tell(
                f"Column {name!r} is mostly dates, but is not read as dates, since it holds "
                f"{quoted_cell(odd, counts[odd])}. {_REMEDY}"
            )
    if rows >= _MIN_VALUES and len(texts) > rows / 2:
        if np.mean([text.count(" ") for text in texts[:1000]]) >= 3:
            return Column.left_out(name, LeftOut.FREE_TEXT)
        if len(texts) > 0.9 * rows:
            return Column.left_out(name, LeftOut.IDENTIFIER)
    return None


def _find_spelling(name: str, profile: TextProfile, rules: _Rules) -> Spelling | None:
    """Return how a column writes numbers or durations, or None if it holds something else."""
    texts = list(profile.counts)
    if not profile.is_mostly_numbers or profile.is_coded:
        return None
    if len(texts) > _FEW_TIMES and (clock := profile.clock):
        return Spelling(clock=clock)
    text = profile.text
    few = len(texts) <= FEW_VALUES
    if not text.marks or (few and not text.units and not text.factors):  # such digits may be codes
        return None
    try:
        mark = text.choose_mark(name, rules.decimal)
    except InputError as error:
        if not few:
            raise
        rules.tell(f"{error} Until then, the column is a category.")
        return None
    if ignored := profile.first_ignored:
        rules.tell(
            f"Column {name!r} is in {text.units[0]}, but also holds "
            f"{quoted_cell(ignored, profile.counts[ignored])}. Cells in that unit count as "
            "missing. Convert them, or give them a column of their own."
        )
    if warning := mixed_signs(name, pa.array(texts), text.units):
        rules.tell(warning)
    return text.spelling(mark)


def _spelling_in_version_2(name: str, counts: Counter[str]) -> Spelling | None:
    """Do as `_find_spelling`, but with many values only, one unit, and no $- or 4,25,000."""
    texts = list(counts)
    cells = pa.array(texts, pa.string())
    many = len(texts) > FEW_VALUES
    if many and not is_coded(cells) and all_match(cells, rf"\d|(?i)inf|{PLACEHOLDER}"):
        text = NumberText.of(cells, units_in(counts.most_common(1)[0][0]))
        if text.marks and not any(re.search(r",\d\d,", cell) for cell in texts):
            return text.spelling(text.choose_mark(name, None))
    clock = find_clock(texts) if many or (":" in texts[0] and len(texts) > _FEW_TIMES) else None
    return Spelling(clock=clock) if clock else None


def _report_odd_number(name: str, profile: TextProfile, rules: _Rules) -> None:
    """Name the first cell that keeps a column of mostly numbers from being read as numbers.

    A few typos among plain numbers are an error. Codes of one length, such as 02139, are not odd.
    """
    texts = list(profile.counts)
    if (odd := profile.first_odd) is None:
        return
    if all(text.isdecimal() and text.isascii() and len(text) == len(odd) for text in texts):
        return
    remedy = _REMEDY
    if len(odd.split()) > 1 and all(map(looks_numeric, odd.split())):
        remedy = f"If these are several columns, pass `delimiter='whitespace'`. {remedy}"
    [(commonest, _)] = profile.counts.most_common(1)
    are_plain = len(texts) > FEW_VALUES and not profile.is_coded and not units_in(commonest)
    if are_plain and not profile.text.factors and profile.invalid_share <= MAX_TYPO_SHARE:
        raise InputError(f"Column {name!r} holds numbers, but also {odd!r}. {remedy}")
    rules.tell(
        f"Column {name!r} is mostly numbers, but is not read as numbers, since it holds "
        f"{quoted_cell(odd, profile.counts[odd])}. That loses their order. {remedy}"
    )


def _category_column(
    name: str, counts: Counter[str], coded: bool, incomplete: bool, rules: _Rules
) -> Column:
    variants = rare_variants(counts)
    totals = Counter[str]()
    for text, count in counts.items():
        totals[variants.get(text, text)] += count
    ranked = sorted(totals, key=lambda text: (-totals[text], text))
    repeated = [text for text in ranked[MAX_CATEGORIES : rules.max_categories] if totals[text] > 1]
    listed = dict.fromkeys(
        text for text in [*ranked[:MAX_CATEGORIES], *repeated] if totals[text] >= rules.min_rows
    )
    variants = {
        variant: usual
        for variant, usual in variants.items()
        if usual in listed
        and (counts[variant] >= rules.min_rows or variant in usual_spellings(usual))
    }

    note = f"{len(ranked)} categories"
    if len(ranked) > len(listed):
        note += f"; the {len(ranked) - len(listed)} rarest count as one"
    if variants:
        variant, usual = next(iter(variants.items()))
        note += f"; {variant!r} counts as {usual!r}"
    if len(variants) > 1:
        note += ", and so on"

    # As in the Good-Turing estimate, the rarest values show how many unlisted ones to expect.
    unlisted = 1 - sum(totals[text] for text in listed if totals[text] > 1) / totals.total()
    return Column(
        name,
        "category",
        note,
        categories=tuple(listed) or NO_CATEGORIES,
        coded=coded,
        incomplete=incomplete,
        variants=tuple(variants),
        unlisted=max(round(unlisted, 3), 0.001) if unlisted else 0.0,
    )


def _number_column(name: str, values: pd.Series, spelling: Spelling, rules: _Rules) -> Column:
    numbers = read_numbers(values, spelling)
    finite = numbers[np.isfinite(numbers)]
    if not len(finite):
        return Column.left_out(name, LeftOut.EMPTY)
    if len(finite) < rules.min_rows <= len(numbers) - len(finite):
        return Column.left_out(name, LeftOut.RARE_VALUES)
    incomplete = len(finite) < len(numbers)
    if not incomplete and finite.min() == finite.max():
        return Column.left_out(name, LeftOut.CONSTANT)
    whole = bool((np.floor(finite) == finite).all())
    if len(finite) >= _MIN_VALUES and whole:
        if _ID_NAME.search(name) and len(np.unique(finite)) > 0.95 * len(finite):
            return Column.left_out(name, LeftOut.IDENTIFIER)
        # The index that pandas saves is shuffled if the rows were.
        may_count = (np.diff(numbers) > 0).all() or name.startswith(("Unnamed", "__index"))
        if _COUNTER_NAME.fullmatch(name) and may_count and is_counter(numbers, max_step=2):
            return Column.left_out(name, LeftOut.ROW_COUNTER)
    note = _number_note(numbers, spelling)
    return Column(
        name,
        "number",
        note,
        incomplete=incomplete,
        spelling=spelling,
        origin=_origin(finite),
        span=_span(finite),
        whole=whole,
    )


def _span(numbers: np.ndarray) -> tuple[float, float]:
    """Round the range inwards, by at most 1% of its width, so that it shows no row's exact value.

    An end that would round to 0 keeps its first digit, and so its sign.
    """
    low = max(float(numbers.min()), -LARGEST_NUMBER)
    high = min(float(numbers.max()), LARGEST_NUMBER)
    if low < high:
        step = Decimal(10) ** (math.floor(math.log10(high - low)) - 2)
        least, most = math.ceil(Decimal(repr(low)) / step), math.floor(Decimal(repr(high)) / step)
        first_digit = Context(prec=1, rounding=ROUND_DOWN).create_decimal
        low = float(least * step or first_digit(repr(low)))
        high = float(most * step or first_digit(repr(high)))
    return _anonymous(low, numbers, ROUND_FLOOR), _anonymous(high, numbers, ROUND_CEILING)


def _anonymous(end: float, numbers: np.ndarray, outwards: str) -> float:
    """Drop digits of a long number, such as a phone number, while it is that of a few rows.

    Rounding inwards cannot hide one among close neighbours, since it lands on another's.
    """
    length = len(Decimal(repr(end)).normalize().as_tuple().digits)
    for digits in range(length, TOO_SHORT_TO_IDENTIFY, -1):
        if not 0 < np.count_nonzero(numbers == end) < MIN_ROWS_TO_NAME:
            break
        end = float(Context(prec=digits - 1, rounding=outwards).create_decimal(repr(end)))
    return end


def _number_note(numbers: np.ndarray, spelling: Spelling) -> str:
    notes = []
    if spelling.unit_names:
        notes.append(f"in {' or '.join(spelling.unit_names)}")
    if spelling.decimal == ",":
        notes.append("decimal comma")
    if missing := np.isnan(numbers).sum():
        notes.append(f"{missing} missing")
    if infinite := np.isinf(numbers).sum():
        notes.append(f"{infinite} infinite, taken as missing")
    return "; ".join(notes)


def _date_column(name: str, values: pd.Series, date_format: str) -> Column:
    timestamps = read_dates(values, date_format)
    varying = (part for part, derive in DATE_PARTS.items() if derive(timestamps).nunique() > 1)
    parts = tuple(part for part in varying if part != YEAR_DAY)
    if not parts:
        return Column.left_out(name, LeftOut.CONSTANT)
    return Column(
        name,
        "date",
        "as " + ", ".join(parts),
        zoned=has_zone(values),
        date_format=date_format,
        date_parts=parts,
        incomplete=timestamps.hasnans,
        origin=_origin(DATE_PARTS["date"](timestamps.dropna()).to_numpy()),
    )


def _origin(numbers: np.ndarray) -> float:
    """Return a round number near the median if `numbers` are large and close together, else 0."""
    distinct = np.unique(numbers[:: max(1, len(numbers) // 2000)])
    low, middle, high = distinct[[len(distinct) // 4, len(distinct) // 2, 3 * len(distinct) // 4]]
    if high == low or abs(middle) < _MAX_MAGNITUDE * (high - low):
        return 0.0
    return round(float(middle), -int(np.ceil(np.log10(high - low))) - 1)
