"""Reads Weka's ARFF files with liac-arff, rewriting the lines that it cannot parse."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import arff
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_expansion, check_size
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.parts import Part
from evogrove.components.tables.parsing.dates import ISO, read_dates

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_WEIGHT = re.compile(r"(?<=\S)\s*,?\s*\{\s*[\d.eE+-]+\s*\}$")
_GAP = re.compile(rf"({_QUOTED})|\s*,\s*|\s+")
_JAVA_DATES = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p",
    "Z": "%z", "XXX": "%z",
}  # fmt: skip


def read_arff(part: Part, blocks: Iterable[str], options: ReadOptions) -> pd.DataFrame:
    rewriter = _LineRewriter(part)
    try:
        content = arff.load(rewriter.lines(chain.from_iterable(map(io.StringIO, blocks))))
    except arff.ArffException as error:
        raise InputError(f"{part.name} is not valid ARFF: {error} Correct that line.") from error
    if rewriter.weighted:
        options.tell(
            f"The rows' weights in {part.name} are ignored. To use them, make them an attribute "
            "and pass `weight_column`."
        )
    types = {name: "float64" if kind == "REAL" else "str" for name, kind in content["attributes"]}
    cells = pd.DataFrame(content["data"], columns=list(types))
    table = cells.astype(types).where(cells.notna())  # pandas 2 turns a null into "None"
    for position, date_format in rewriter.dates.items():
        table.isetitem(position, read_dates(table.iloc[:, position], date_format).array)
    return table


class _LineRewriter:
    """Rewrites the lines of an ARFF file into the subset that liac-arff reads.

    Integer attributes become real, so that no fraction is cut off. Dates become strings, and
    `dates` maps their positions to their formats. `weighted` says whether any row had a weight.
    """

    def __init__(self, part: Part) -> None:
        self._name, self._file_size, self._width = part.name, part.size, 0
        self.dates: dict[int, str] = {}
        self.weighted = False

    def lines(self, text: Iterable[str]) -> Iterator[str]:
        for rows, line in enumerate(map(str.strip, text)):
            if attribute := _ATTRIBUTE.match(line):
                kind = self._attribute_type(attribute[2].replace("\t", " "))
                yield f"@attribute {attribute[1]} {kind}"
                self._width += 1
            elif line.startswith(("@", "%")):
                yield line.replace("\t", " ")
            else:
                # A short sparse row still takes the full width in memory.
                check_size(self._name, size=rows * self._width * 8, columns=self._width)
                check_expansion(self._name, rows * self._width * 8, self._file_size)
                yield self._row(line)

    def _attribute_type(self, declared: str) -> str:
        word, _, rest = declared.partition(" ")
        if word.lower() != "date":
            return "REAL" if word.lower() in ("integer", "real", "numeric") else declared
        pattern = re.sub(r"^(['\"])(.*)\1$", r"\2", rest.strip())
        date_format = re.sub(
            r"'(.*?)'|(\w)\2*", lambda m: m[1] or _JAVA_DATES.get(m[0], m[0]), pattern
        )
        self.dates[self._width] = date_format or ISO
        return "STRING"

    def _row(self, line: str) -> str:
        """Remove a row's weight, and separate its cells by commas."""
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            line = line[: weight.start()]
            self.weighted = True
        if not line.startswith("{") and ("\t" in line or "," not in line):
            return _GAP.sub(lambda gap: gap[1] or ",", line)
        return line
