"""Numbers as people write them."""

import math
from decimal import Decimal

_PLAIN_SIZES = (1e-9, 1e18)


def number_text(number: float, digits: int | None = None, commas: bool = True) -> str:
    """To so many significant `digits`, or exactly. Commas start at 10,000, so a year has none."""
    text = repr(float(number)) if digits is None else f"{number:.{digits}g}"
    if number == 0 or not _PLAIN_SIZES[0] <= abs(number) < _PLAIN_SIZES[1]:
        return text if number else "0"
    return format(Decimal(text).normalize(), ",f" if commas and abs(float(text)) >= 1e4 else "f")


def percent_text(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def score_text(score: float, decimals: int = 4) -> str:
    """With so many `decimals` if it is about the size of a share, and else with enough digits."""
    plain = score == 0 or 0.01 <= abs(score) < 10 or not math.isfinite(score)
    return f"{score:.{decimals}f}" if plain else number_text(score, decimals + 1)


def significant_digits(size: float, spread: float, least: int = 4) -> int:
    """The significant digits at which numbers of this size still show a 50th of their spread."""
    needed = math.ceil(math.log10(abs(size) / spread * 50)) if size and spread > 0 else 0
    return min(max(least, needed), 15)
