"""Formats numbers for people to read."""

import math
from decimal import Decimal

# Numbers of a magnitude outside this range are written with an exponent.
_MIN_PLAIN, _MAX_PLAIN = 1e-9, 1e18


def number_text(number: float, digits: int | None = None, commas: bool = True) -> str:
    """Format a number to so many significant `digits`, or else exactly.

    Commas start at 10,000, so that a year has none.
    """
    if number == 0:
        return "0"
    text = repr(float(number)) if digits is None else f"{number:.{digits}g}"
    if not _MIN_PLAIN <= abs(number) < _MAX_PLAIN:
        return text
    return format(Decimal(text).normalize(), ",f" if commas and abs(float(text)) >= 1e4 else "f")


def percent_text(share: float) -> str:
    """Format a share as a percentage, without ever rounding it to 0% or 100%."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def score_text(score: float, decimals: int = 4) -> str:
    """Format a score with fixed `decimals`, or by significant digits if it is tiny or large."""
    plain = score == 0 or 0.01 <= abs(score) < 10 or not math.isfinite(score)
    return f"{score:.{decimals}f}" if plain else number_text(score, decimals + 1)


def difference_text(difference: float) -> str:
    """Format a difference of two scores with its sign, and with few digits if it is tiny."""
    is_tiny = 0 < abs(difference) < 0.01
    text = number_text(difference, 2) if is_tiny else score_text(difference)
    return f"+{text}" if difference >= 0 else text


def significant_digits(size: float, spread: float, least: int = 4) -> int:
    """Return the digits that numbers of this `size` need to show a 50th of their `spread`."""
    needed = math.ceil(math.log10(abs(size) / spread * 50)) if size and spread > 0 else 0
    return min(max(least, needed), 15)
