"""Draws any tree of cards as SVG, without Graphviz. Sizes are in pixels.

A tree spreads from left to right where there is room. Otherwise each card stands below its parent,
and a little to the right.
"""

import colorsys
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""
WEAK_COLOUR = "#1b2430"
"""Marks a weak rule. No class is ever given a grey or black."""
PANE = (514, 560)
"""The width and the height of the MLflow UI's preview."""
_TITLE_SIZE = 13
_DETAIL_SIZE = 11
_LINE_HEIGHT = 17
_PAD = 8
_BAR_HEIGHT = 7
_ROW_GAP = 10
_INDENTED_ROW_GAP = 5
_TEXT_WIDTH = 250
_EDGE_TEXT_WIDTH = 120
_MAX_WORD_WIDTH = 300
_MAX_LINES = 20
_EMS = {
    "ijl'|": 0.23,
    " ftI.,:;![]/·": 0.28,
    "r()-{}": 0.33,
    "ckszvxyJ": 0.5,
    "w&": 0.72,
    "mM%": 0.85,
    "W@…ЖШЩЮ": 0.98,
    "жшщюмф": 0.78,
}
"""The widths of unusually narrow and wide characters, as a share of the font size."""
_CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@dataclass
class Card:
    """A node of a diagram.

    `bar` holds the (share, colour) pairs of a stacked bar, and `children` (edge label, card) pairs.
    A card with a `warning` gets it as its last line, and a heavy dashed frame.
    """

    title: str
    details: Sequence[str] = ()
    colour: str | None = None
    bar: Sequence[tuple[float, str]] = ()
    children: Sequence[tuple[str, "Card"]] = field(default_factory=list)
    warning: str = ""


def class_colours(count: int) -> list[str]:
    """Return `count` colours: the palette, then dark and light hues a golden angle apart."""
    more = (
        colorsys.hls_to_rgb(n * 0.381966 % 1, (0.3, 0.72, 0.5)[n % 3], 0.6)
        for n in range(count - len(PALETTE))
    )
    return [*PALETTE[:count], *("#" + bytes(int(255 * v) for v in rgb).hex() for rgb in more)]


def draw(root: Card, description: str, indented: bool | None = None) -> str:
    """Return the SVG of a tree. Screen readers read out the `description`.

    By default it is `indented` if it would then appear larger in the MLflow UI's preview.
    """
    if indented is None:
        indented = _shrinkage(_laid_out(root, True)) < _shrinkage(_laid_out(root, False))
    cards = _laid_out(root, indented)
    width, height = _extent(cards)
    shapes = "".join(card.edges(indented) for card in cards)
    shapes += "".join(card.shapes() for card in cards)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" role="img" aria-label="{_escaped(description)}" '
        'font-family="Helvetica, Arial, sans-serif">'
        f'<rect width="100%" height="100%" fill="#fff"/>{shapes}</svg>'
    )


def spread_width(root: Card) -> float:
    """Return how wide a tree is if it spreads from left to right."""
    return _extent(_laid_out(root, indented=False))[0]


def _laid_out(root: Card, indented: bool) -> list["_Placed"]:
    placed = _Placed(root, "")
    if indented:
        placed.indent(_PAD, _PAD)
    else:
        placed.place(_PAD, _PAD)
    return list(placed.walk())


def _extent(cards: list["_Placed"]) -> tuple[float, float]:
    right = max(card.x + card.width for card in cards)
    return right + _PAD, max(card.middle + card.height / 2 for card in cards) + _PAD


def _shrinkage(cards: list["_Placed"]) -> float:
    return max(1, *(size / room for size, room in zip(_extent(cards), PANE, strict=True)))


class _Placed:
    """A card with its size and position. Each subtree has a band of height `span` to itself."""

    def __init__(self, card: Card, edge: str) -> None:
        self.card = card
        self.edge = _wrap(edge, _DETAIL_SIZE, _EDGE_TEXT_WIDTH)[:2] if edge else []
        self.lines = [(line, _TITLE_SIZE) for line in _wrap(card.title, _TITLE_SIZE, _TEXT_WIDTH)]
        self.lines += [
            (line, _DETAIL_SIZE)
            for text in card.details
            for line in _wrap(text, _DETAIL_SIZE, _TEXT_WIDTH)
        ]
        self.lines += [(f"⚠ {card.warning}", _TITLE_SIZE)] if card.warning else []
        self.width = max(_width(line, size) for line, size in self.lines) + 2 * _PAD + 4
        self.height = (
            len(self.lines) * _LINE_HEIGHT + 2 * _PAD - 4 + (_BAR_HEIGHT + 4 if card.bar else 0)
        )
        self.children = [_Placed(child, label) for label, child in card.children]
        self._children_span: float = (
            sum(child.span + _ROW_GAP for child in self.children) - _ROW_GAP
        )
        self.span: float = max(self.height, self._children_span, 2 * _LINE_HEIGHT * len(self.edge))
        self.x = self.middle = 0.0

    def place(self, x: float, top: float) -> None:
        """Position this subtree in the band that starts at `top`, with its root's left at `x`."""
        self.x, self.middle = x, top + self.span / 2
        child_top = self.middle - self._children_span / 2
        for child in self.children:
            child.place(x + self.width + 26 + self._label_width, child_top)
            child_top += child.span + _ROW_GAP
        if self.children:
            between = (self.children[0].middle + self.children[-1].middle) / 2
            self.middle = min(
                max(between, top + self.height / 2), top + self.span - self.height / 2
            )

    def indent(self, x: float, top: float) -> float:
        """Position this subtree from `top` down, with one card to a row. Return where it ends."""
        self.x = x
        self.middle = top + max(self.height / 2, 13 * len(self.edge) + 4)
        bottom = self.middle + self.height / 2
        for child in self.children:
            bottom = child.indent(x + 16 + self._label_width, bottom + _INDENTED_ROW_GAP)
        return bottom

    @property
    def _label_width(self) -> float:
        lines = (line for child in self.children for line in child.edge)
        return max((_width(line, _DETAIL_SIZE) for line in lines), default=0)

    def walk(self) -> Iterator["_Placed"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def edges(self, indented: bool) -> str:
        right = self.x + self.width
        start, left = f"M{right:.0f} {self.middle:.0f}h12", right + 18
        if indented:
            start, left = f"M{self.x + 8:.0f} {self.middle + self.height / 2:.0f}", self.x + 12
        parts = []
        for child in self.children:
            path = f"{start}V{child.middle:.0f}H{child.x:.0f}"
            parts.append(f'<path d="{path}" fill="none" stroke="#8a94a0"/>')
            for above, line in enumerate(reversed(child.edge)):
                y = child.middle - 5 - 13 * above
                parts.append(_text_element(line, left, y, _DETAIL_SIZE))
        return "".join(parts)

    def shapes(self) -> str:
        top = self.middle - self.height / 2
        colour = self.card.colour
        paint = f'fill="{colour}" fill-opacity=".12"' if colour else 'fill="#f6f8fa"'
        if self.card.warning:
            paint += f' stroke="{WEAK_COLOUR}" stroke-width="2.5" stroke-dasharray="6 3"'
        else:
            paint += f' stroke="{colour or "#8a94a0"}"'
        parts = [
            f"<g><title>{_escaped(self.card.title)}</title>",
            f'<rect x="{self.x:.0f}" y="{top:.0f}" width="{self.width:.0f}" '
            f'height="{self.height}" rx="6" {paint}/>',
        ]
        for number, (line, size) in enumerate(self.lines):
            y = top + _PAD + 11 + number * _LINE_HEIGHT
            parts.append(_text_element(line, self.x + _PAD, y, size))
        left = self.x + _PAD
        for share, fill in self.card.bar:
            width = share * (self.width - 2 * _PAD)
            y = top + self.height - _PAD - _BAR_HEIGHT
            parts.append(
                f'<rect x="{left:.1f}" y="{y:.0f}" width="{width:.1f}" height="{_BAR_HEIGHT}" '
                f'fill="{fill}" stroke="#fff" stroke-width=".5"/>'
            )
            left += width
        return "".join(parts) + "</g>"


def _text_element(text: str, x: float, y: float, size: int) -> str:
    paint = 'font-weight="600" fill="#1b2430"' if size == _TITLE_SIZE else 'fill="#44505e"'
    # `textLength` makes the text take exactly the width that was measured, in any font.
    length = f'textLength="{_width(text, size):.0f}" lengthAdjust="spacingAndGlyphs"'
    attributes = f'x="{x:.0f}" y="{y:.0f}" font-size="{size}" {length} {paint}'
    return f"<text {attributes}>{_escaped(text)}</text>"


def _escaped(text: str) -> str:
    return escape(_CONTROL.sub(" ", text))


def _width(text: str, size: int) -> float:
    """Estimate the width of a text in Helvetica. Titles are bold, and so a little wider."""

    def ems(character: str) -> float:
        if unicodedata.combining(character):
            return 0.0
        if unicodedata.east_asian_width(character) in "WF":
            return 1.0
        usual = 0.69 if character.isupper() else 0.56
        return next((width for group, width in _EMS.items() if character in group), usual)

    return size * sum(map(ems, text)) * (1.07 if size == _TITLE_SIZE else 1)


def _wrap(text: str, size: int, limit: float) -> list[str]:
    """Wrap a text to the width `limit`. A longer word is broken only beyond `_MAX_WORD_WIDTH`."""
    lines = [""]
    for word in _CONTROL.sub(" ", text).split():
        joined = f"{lines[-1]} {word}".lstrip()
        if _width(joined, size) <= limit:
            lines[-1] = joined
            continue
        if lines[-1]:
            lines.append("")
        for character in word:
            if _width(lines[-1] + character, size) > _MAX_WORD_WIDTH:
                lines.append("")
            lines[-1] += character
    return lines if len(lines) <= _MAX_LINES else [*lines[: _MAX_LINES - 3], "…", *lines[-2:]]
