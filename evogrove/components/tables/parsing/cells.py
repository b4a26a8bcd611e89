"""What is missing, and a cell's category or words. Exported scripts carry a copy of this."""

import functools
import numbers
import re
import unicodedata
import zlib
from collections.abc import Iterable
from decimal import Decimal

MISSING_TEXT = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N"}
)
LARGEST_NUMBER = 3.4028234663852886e38
"""Single precision's. Anything larger, infinities included, counts as missing."""
BOOLEAN_CODES = {"false": 0, "0": 0, "no": 0, "true": 1, "1": 1, "yes": 1}
OTHER = -1
"""The code of a category that is not listed."""
RETYPED = r"-?(0|[1-9]\d*)(\.0+|\.\d*[1-9])?([eE][+-]\d\d)?"
"""A number as programs write it; 007, 3.10 and 5% are somebody's own spelling."""


def category_text(value: object) -> str:
    """One spelling per category, whether it arrives as 3, 3.0 or " 3"."""
    if type(value).__name__ == "bool":
        return "true" if value else "false"
    if isinstance(value, numbers.Real) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return str(value).strip()


def folded(text: str) -> str:
    """The same for all letter cases and Unicode forms, and for 2 and 2.0."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", text).casefold())


def words_in(text: str) -> list[str]:
    """In scripts without spaces, such as Chinese and Thai, each letter counts as one."""
    # Folding gives a Turkish capital I a second dot.
    return _word_pattern().findall(folded(text).replace("i\u0307", "i"))


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    """To `re`, the vowel signs of Hindi or Tamil are no part of a word."""
    signs = "".join(c for c in map(chr, range(0x300, 0x3100)) if unicodedata.category(c)[0] == "M")
    unspaced = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
    return re.compile(rf"[{unspaced}][{signs}]*|(?:[^\W_{unspaced}]+[{signs}]*)+")


def tokens(text: str, words: int, triples: int) -> list[int]:
    """Numbers that stand for its first so many `words`, then for its first `triples` of letters.
    0 fills the rest. All are small enough for single precision."""
    found = words_in(text)
    line = f" {' '.join(found)} " if triples else ""
    letters = [f"#{line[start : start + 3]}" for start in range(min(len(line) - 2, triples))]
    numbers = []
    for parts, room in ((found[:words], words), (letters, triples)):
        numbers += [zlib.crc32(part.encode(errors="replace")) % 16_777_215 + 1 for part in parts]
        numbers += [0] * (room - len(parts))
    return numbers


class Categories:
    """Finds a cell among `names`, commonest first, also after another program has retyped it.

    If they are `coded`, they were numbers, and any spelling of a number will do.
    """

    def __init__(self, names: Iterable[str], coded: bool = False) -> None:
        self.names = list(names)
        self._exact = {name: code for code, name in enumerate(self.names)}
        self._folded = {folded(name): code for name, code in reversed(self._exact.items())}
        self._coded = coded
        self._by_number: dict[Decimal | float, int] = {}
        for name, code in self._exact.items():
            if (number := _number_in(name)) is not None:
                keys: set[Decimal | float] = {number, float(number)}
                for key in keys:
                    self._by_number[key] = OTHER if key in self._by_number else code

    def __reduce__(self) -> tuple[type, tuple[list[str], bool]]:
        """skops cannot store a dictionary with decimals for keys."""
        return type(self), (self.names, self._coded)

    def code(self, value: object) -> int:
        text = category_text(value)
        if (code := self._exact.get(text, self._folded.get(folded(text)))) is not None:
            return code
        if (self._coded or re.fullmatch(RETYPED, text)) and (
            number := _number_in(text)
        ) is not None:
            rounded = isinstance(value, float) or "e" in text.lower()
            return self._by_number.get(float(number) if rounded else number, OTHER)
        return OTHER


def _number_in(text: str) -> Decimal | None:
    bare = re.sub(r"[$€£¥%\s]", "", text)
    grouped = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", bare)
    bare = bare.replace(",", "" if grouped else ".")
    return Decimal(bare) if re.fullmatch(r"[+-]?\d*\.?\d+([eE][+-]?\d{1,3})?", bare) else None
