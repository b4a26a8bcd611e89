"""Splits the unit off a number, as in 8GB, and knows which units convert into each other."""

import re
from collections.abc import Collection
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Factors: TypeAlias = tuple[tuple[str, float | None], ...]
"""Units by their `unit_key`, each with the factor for its numbers. None makes them missing."""

CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|Rs\.?|kr\.?|Fr\.|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|BRL)"
# Arrow compiles a pattern anew for each call, which is slow for the class of all letters. So it
# only cuts off a cell's end, and Python checks the few different ends.
_SUFFIXED = (
    r"^(?P<number>\D*\d[\d.,'’ \xa0\x{202f}]*?)[ \xa0\x{202f}]*"
    r"(?P<unit>[^\d .,()\xa0\x{202f}][^\d()]*[23]?)(?P<bracket>\)?)$"
)
_LETTER = r"[^\W\d_]"
_UNIT = re.compile(
    r"(?!(?i:st|nd|rd|th|[ap]\.?m\.?)$)"  # 2nd and 5pm have none
    rf'({_LETTER}|[°"]|[$€£¥₹]?/{_LETTER})({_LETTER}|[/.]){{0,11}}( {_LETTER}{{1,8}}\.?)?'
    r"|[ck]?m[23]"
)

_BYTES = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "mib": 2**20, "gib": 2**30, "tib": 2**40}
_GRAMS = {"mg": 1e-3, "g": 1, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237}
_METRES = {"mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mile": 1609.344}
_LITRES = {"ml": 1e-3, "cl": 1e-2, "l": 1, "L": 1}
_HERTZ = {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
_DAYS = {"day": 1, "week": 7, "month": 30.4375, "yr": 365.25, "year": 365.25}
_MAGNITUDES = {
    "k": 1e3, "K": 1e3, "thousand": 1e3, "lakh": 1e5, "M": 1e6, "m": 1e6, "million": 1e6,
    "crore": 1e7, "cr": 1e7, "B": 1e9, "bn": 1e9, "billion": 1e9,
}  # fmt: skip
_FAMILIES = (_BYTES, _GRAMS, _METRES, _LITRES, _HERTZ, _DAYS, _MAGNITUDES)
_UNCLEAR_MAGNITUDES = {"m", "B", "cr"}
"""On their own, these may be metres, a flat's letter and a credit."""


def unit_key(unit: str) -> str:
    """Normalise a unit, so that Kg, kgs and kg. are equal. A single letter keeps its case."""
    unit = unit.removesuffix(".")
    if len(unit) == 1:
        return unit
    return unit.lower().removesuffix("s") if len(unit) > 2 else unit.lower()


def is_unit(text: str) -> bool:
    """Return whether the text after a number may be a unit, such as kg, km/h or sq ft."""
    return bool(_UNIT.fullmatch(text))


def split_units(cells: pa.Array) -> tuple[pa.Array, pa.DictionaryArray]:
    """Return the cells without the text that follows their number, and those texts.

    Both are null for a cell that is not a number followed by text.
    """
    parts = pc.extract_regex(cells, _SUFFIXED)
    number, unit, bracket = pa.chunked_array(parts).combine_chunks().flatten()
    nothing = pa.scalar("", number.type)
    return pc.binary_join_element_wise(number, bracket, nothing), unit.dictionary_encode()


def conversions(key: str) -> dict[str, float]:
    """Return the factors that convert other units into the unit with this key."""
    family = next((family for family in _FAMILIES if key in family), {key: 1})
    return {other: size / family[key] for other, size in family.items()}


def magnitudes(keys: Collection[str], of_money: bool = False) -> dict[str, float]:
    """Return the factors of k, M and the like if all `keys` are such words, and otherwise none."""
    unclear = {"cr"} if of_money else _UNCLEAR_MAGNITUDES
    are_magnitudes = set(keys) <= set(_MAGNITUDES) and not set(keys) <= unclear
    return _MAGNITUDES if are_magnitudes else {}
