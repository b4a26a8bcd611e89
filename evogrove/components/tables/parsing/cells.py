"""Reads one cell as missing, as a category or as words.

Exported scripts carry a copy of this module, so it imports only the standard library.
"""

import array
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
"""The largest number in single precision. Anything larger, even infinity, counts as missing."""
BOOLEAN_CODES = {"false": 0, "0": 0, "no": 0, "true": 1, "1": 1, "yes": 1}
OTHER = -1
"""The code of a category that is not listed."""
MIN_ROWS_TO_NAME = 5
"""A value or word in fewer rows may be one person's, so no model, tree or report holds it."""
RARE_CATEGORY = "(a rare category)"
FILLER = "qzxjq"
"""Fills synthetic texts. It is no word in any language, nor a mask for one as "xxx" is."""
RETYPED = r"-?(0|[1-9]\d*)(\.0+|\.\d*[1-9])?([eE][+-]\d\d)?"
"""Matches a number as programs print it. 007, 3.10 and 5% do not match: a person chose those."""
EXACT_IN_SINGLES, EXACT_IN_DOUBLES = 2**24, 2**53
"""Below these, single and double precision tell every whole number from its neighbours."""
_EMOJI = (
    r"[\U0001f1e6-\U0001f1ff]{2}|"  # a flag
    r"[\u231a-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001f3fa\U0001f400-\U0001faff]"
)
"""Matches an emoji without its skin tone."""


def well_formed(text: str) -> str:
    """Replace each lone surrogate, which is half of a character that was cut, with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def category_text(value: object) -> str:
    """Return a cell as text that is the same whether the cell arrives as 3, 3.0 or " 3"."""
    if type(value).__name__ == "bool":
        return "true" if value else "false"
    if isinstance(value, numbers.Real) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    return well_formed(str(value).strip())


def folded(text: str) -> str:
    """Normalise text, so that letter cases and Unicode forms are equal, as are 2 and 2.0."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text) if ".0" in text else text


def words_in(text: str, emoji: bool = False) -> list[str]:
    """Split text into normalised words. In Chinese, Thai and the like, each letter is a word.

    With `emoji`, so is each of those.
    """
    # Case folding turns the Turkish dotted capital I into an i with a second dot.
    return _word_pattern(emoji).findall(folded(text).replace("i\u0307", "i"))


@functools.cache
def _word_pattern(emoji: bool) -> re.Pattern[str]:
    """Build a pattern for words that includes combining marks, such as Hindi's vowel signs."""
    signs = "".join(c for c in map(chr, range(0x300, 0x3100)) if unicodedata.category(c)[0] == "M")
    unspaced = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
    word = rf"[{unspaced}][{signs}]*|(?:[^\W_{unspaced}]+[{signs}]*)+"
    return re.compile(f"{word}|{_EMOJI}" if emoji else word)


def tokens(text: str, max_words: int, max_trigrams: int, emoji: bool = False) -> list[int]:
    """Return hashes of the first words of `text`, followed by hashes of its first trigrams.

    Each of the two parts is padded with 0 to its full length.
    """
    words = words_in(text, emoji)
    line = f" {' '.join(words)} " if max_trigrams else ""
    trigrams = [f"#{line[start : start + 3]}" for start in range(min(len(line) - 2, max_trigrams))]
    hashes = []
    for parts, length in ((words[:max_words], max_words), (trigrams, max_trigrams)):
        hashes += [*map(token_hash, parts), *[0] * (length - len(parts))]
    return hashes


def token_hash(token: str) -> int:
    """Return a hash from 1 to below 2**24, which single precision holds exactly."""
    return zlib.crc32(token.encode(errors="replace")) % 16_777_215 + 1


class Categories:
    """Looks up a cell's position in `names`, even if another program has changed its spelling.

    An exact match comes first, then one in another letter case or Unicode form, then the same
    number. `names` are in order of falling frequency. If they are `coded`, they were numbers, and
    any spelling of such a number matches.
    """

    def __init__(self, names: Iterable[str], coded: bool = False) -> None:
        self.names = list(map(well_formed, names))
        self._exact = {name: code for code, name in enumerate(self.names)}
        self._folded = {folded(name): code for name, code in reversed(self._exact.items())}
        for name, code in self._exact.items():  # models of format 3 hold bytes as b'south'
            if re.fullmatch("b'.+'", name):
                self._folded.setdefault(folded(name[2:-1]), code)
        self._coded = coded
        self._by_number: dict[Decimal | float, int] = {}
        for name, code in self._exact.items():
            if (number := _number_in(name)) is not None:
                keys: set[Decimal | float] = {number, float(number)}
                for key in keys:  # a number that several names share matches none of them
                    self._by_number[key] = OTHER if key in self._by_number else code

    def __reduce__(self) -> tuple[type, tuple[list[str], bool]]:
        """Store only the arguments, since skops cannot store a dictionary with Decimal keys."""
        return type(self), (self.names, self._coded)

    def code(self, value: object) -> int:
        """Return the position of `value` in `names`, or `OTHER`."""
        text = category_text(value)
        code = self._exact.get(text, self._folded.get(folded(text)))
        if code is not None:
            return code
        number = _number_in(text) if self._coded or re.fullmatch(RETYPED, text) else None
        if number is None:
            return OTHER
        rounded = isinstance(value, float) or "e" in text.lower()
        code = self._by_number.get(float(number) if rounded else number)
        return self._by_short_form.get(_short_form(float(number)), OTHER) if code is None else code

    @functools.cached_property
    def _by_short_form(self) -> dict[float, int]:
        """The codes of fractions, which match whether or not they passed through a float32."""
        fractions = {float(key): code for key, code in self._by_number.items() if float(key) % 1}
        return {_short_form(number): code for number, code in fractions.items()}

    def may_be_rounded(self, value: object, single: bool = False) -> bool:
        """Return whether `value` is a float, or one's text, that cannot tell long codes apart.

        If it is a float in `single` precision, that holds for far shorter codes.
        """
        if not isinstance(value, float):
            text = category_text(value)
            if text in self._exact or not re.fullmatch(r"-?\d+(\.0+|([.,]\d+)?[eE]\+?\d+)", text):
                return False
            value, single = float(text.replace(",", ".")), False
        limit = EXACT_IN_SINGLES if single else EXACT_IN_DOUBLES
        return abs(value) >= limit and self.largest_code >= limit

    @functools.cached_property
    def largest_code(self) -> float:
        """The magnitude of the largest name that is a whole number, or 0."""
        whole = (abs(float(name)) for name in self.names if re.fullmatch(r"-?\d+", name))
        return max(whole, default=0)


def has_long_codes(cells: Iterable[object]) -> bool:
    """Return whether some cell is an integer, or its digits, that a float may not hold."""
    codes = (category_text(cell).lstrip("-") for cell in cells if not isinstance(cell, float))
    return any(code.isdecimal() and float(code) >= EXACT_IN_SINGLES for code in codes)


def _short_form(number: float) -> float:
    """Turn single precision's 0.10000000149 back into 0.1, and leave other numbers as they are."""
    short = float(f"{number:.6g}")
    return short if array.array("f", [short])[0] == number else number


def _number_in(text: str) -> Decimal | None:
    """Parse text as an exact number, ignoring currency signs, percent signs and spaces."""
    bare = re.sub(r"[$€£¥%\s]", "", text)
    if bare == "-" and re.search("[$€£¥]", text):  # the accounting zero
        return Decimal(0)
    grouped = re.fullmatch(r"-?[1-9]\d{0,2}((,\d{3})+|(,\d\d)+,\d{3})(\.\d+)?", bare)
    bare = bare.replace(",", "" if grouped else ".")
    return Decimal(bare) if re.fullmatch(r"[+-]?\d*\.?\d+([eE][+-]?\d{1,3})?", bare) else None
