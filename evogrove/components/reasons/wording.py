"""Puts a row's largest contributions into words, such as "debt is high ($59,980)"."""

import math
import textwrap
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import number_text, significant_digits
from evogrove.components.base.validation import check_count
from evogrove.components.reasons.attribution import Attribution, Comparison
from evogrove.components.tables.parsing.cells import OTHER, category_text
from evogrove.components.tables.schema import Column

DEFAULT_REASONS = 3
NO_COLUMN = "no typical value of any one column would make this answer less likely"
_OTHER_SIDE = 1 / 3
"""A value is not low or high if values beyond it have this share of the effect that others have."""
_NOISE = 1e-5
"""A contribution below this share of a row's total may be a rounding error, and counts as 0."""
_MAX_QUOTED_CHARACTERS = 60
_MAX_NAMED_IN_A_GROUP = 3
_SIDE_WORDS = {"number": ("low", "high"), "date": ("early", "late")}
_CURRENCY_SIGNS = "$€£¥₹"


class _Effects(NamedTuple):
    """Contributions of shape (rows, columns), and the rows' baselines.

    `sides` is 1 where a contribution is due to a high value, -1 to a low one, and else 0.
    """

    values: np.ndarray
    sides: np.ndarray
    baselines: np.ndarray


def reasons_table(
    attribution: Attribution,
    rows: pd.DataFrame,
    count: int,
    of_classes: bool = True,
    supporting: np.ndarray | None = None,
) -> pd.DataFrame:
    """Tabulate the `count` largest contributions of each row, of either sign.

    If the rows' answers are given as `supporting`, only contributions that speak for them count.
    A column that contributes nothing is not given as a reason, and its cells are left empty.
    """
    check_count("reasons", count)
    features = attribution.features(rows)
    subjects = supporting if of_classes and supporting is not None else attribution.subject(rows)
    for_answers = subjects is supporting
    values, _, baselines = by_column = _effects(attribution, features, subjects, for_answers, count)
    if any(column.group for column in attribution.inputs):
        apart = replace(attribution, by_group=False)
        by_column = _effects(apart, features, subjects, for_answers, len(apart.columns))
    table = {"explained_class": subjects.tolist()} if of_classes else {}
    table |= {"baseline": baselines, "score": baselines + values.sum(axis=1)}
    counts = np.abs(values) > _NOISE * np.abs(values).sum(axis=1, keepdims=True)
    if supporting is not None:
        counts &= values * (1 if of_classes else values.sum(axis=1, keepdims=True)) > 0
    values = np.where(counts, values, 0.0)
    ranked = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    names, inputs = attribution.columns, attribution.inputs
    words = {
        n: _player_words(attribution, names[n], rows, features, by_column, np.sign(values[:, n]))
        for n in np.unique(ranked)
    }
    codes = [
        next(filter(None, (inputs[n].reason_code for n in positions)), "")
        for positions in attribution.players.values()
    ]
    for place, columns in enumerate(ranked.T, start=1):
        contributions = values[np.arange(len(rows)), columns]
        texts = {"": [words[n][row] for row, n in enumerate(columns)]}
        texts["_column"] = [names[n] for n in columns]
        if any(codes):
            texts["_code"] = [codes[n] for n in columns]
        for suffix, cells in texts.items():
            pairs = zip(cells, contributions, strict=True)
            table[f"reason_{place}{suffix}"] = [cell if value else "" for cell, value in pairs]
        table[f"reason_{place}_contribution"] = contributions
    if for_answers:
        table["reason_1"] = [text or NO_COLUMN for text in table["reason_1"]]
    return pd.DataFrame(table, index=rows.index)


def _effects(
    attribution: Attribution,
    features: pd.DataFrame,
    subjects: np.ndarray,
    supporting: bool,
    count: int,
) -> _Effects:
    """Explain each row, and find the sides of its `count` largest contributions of each sign."""
    firsts = attribution.first_features[[places[0] for places in attribution.players.values()]]
    cells, typical = (
        _numbers(frame.iloc[:, firsts]) for frame in (features, attribution.background_features)
    )
    effects = _Effects(np.zeros(cells.shape), np.zeros(cells.shape), np.zeros(len(cells)))
    for n, each in enumerate(attribution.compare_each(features, subjects, supporting)):
        effects.values[n], effects.baselines[n] = each.contributions, each.baseline
        above, order = np.sign(cells[n] - typical), np.argsort(effects.values[n], kind="stable")
        sides = _sides(each, above[each.sources])
        worded = np.intersect1d(np.r_[order[:count], order[-count:]], np.flatnonzero(sides))
        if len(worded):
            # Where columns interact, what holds on the whole may be wrong for this very row.
            own = attribution.compare_with_copies(features.iloc[[n]], subjects[[n]], worded)
            gains = own.weights @ (own.gains * (above[own.sources] == sides))
            holds = gains * effects.values[n] >= -_NOISE * effects.values[n] ** 2
            effects.sides[n, worded] = (sides * holds)[worded]
    return effects


def _numbers(cells: pd.DataFrame) -> np.ndarray:
    """Convert cells to floats. All that is no number becomes NaN."""
    columns = (
        c if c.dtype.kind in "iuf" else c.astype(object).map(_number) for _, c in cells.items()
    )
    return np.column_stack([column.to_numpy(float, na_value=np.nan) for column in columns])


def _number(cell: object) -> float:
    return float(cell) if isinstance(cell, int | float | np.integer | np.floating) else np.nan


def _sides(comparison: Comparison, above: np.ndarray) -> np.ndarray:
    """Tell for each column whether it contributes by being high (1), low (-1) or neither (0).

    `above` is 1 where the row's value is above that of a row that it is compared with, and -1
    where it is below. A value is high if most of its contribution is gained against lower values,
    and higher ones would not have much the same effect as those.
    """
    total, weights = comparison.contributions, comparison.weights / comparison.weights.sum()
    gains = comparison.gains * np.sign(total)
    sums = {side: weights @ (gains * (above == side)) for side in (1, -1)}
    means = {side: sums[side] / np.maximum(weights @ (above == side), 1e-12) for side in sums}
    high, low = (
        (sums[side] > np.abs(total) / 2)
        & (sums[-side] < _OTHER_SIDE * sums[side])
        & (means[-side] < _OTHER_SIDE * means[side])
        for side in (1, -1)
    )
    return np.asarray(high.astype(int) - low)


def amount_text(column: Column, number: float, exact: bool = False) -> str:
    """Write a number as people do, in its column's unit. Unless `exact`, long decimals are cut."""
    if not math.isfinite(number):
        return str(number)
    if column.spelling.clock:
        minutes, seconds = divmod(round(abs(number)), 60)
        clock = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        return f"-{clock}" if number < 0 else clock
    size = abs(number)
    spread = float(np.ptp(column.span)) if column.span else 0.0
    digits = max(significant_digits(size, spread / 10, least=3), len(f"{size:.0f}"))
    text = number_text(size, 15 if exact else min(digits, 15))
    units = column.spelling.unit_names
    unit, sign = units[0] if len(units) == 1 else "", "-" if number < 0 else ""
    if unit and unit[-1] in _CURRENCY_SIGNS:
        has_cents = "." in text and size >= 1 and (not exact or round(size, 2) == size)
        return f"{sign}{unit}{f'{size:,.2f}' if has_cents else text}"
    return f"{sign}{text}{unit if unit in ('', '%') else f' {unit}'}"


def _player_words(
    attribution: Attribution,
    player: str,
    rows: pd.DataFrame,
    features: pd.DataFrame,
    by_column: _Effects,
    signs: np.ndarray,
) -> list[str]:
    """Describe each row's cell in one column, or its cells in a group, the weightiest first.

    `signs` are those of the player's contributions. A column that acts against its group is not
    called low or high, since that would read as a part of the reason.
    """
    positions = attribution.players[player]
    parts = by_column.values[:, positions] * signs[:, None]
    sides = by_column.sides[:, positions] * (parts > 0)
    columns = [
        _cell_words(attribution, position, rows, features, its_sides)
        for position, its_sides in zip(positions, sides.T, strict=True)
    ]
    if not attribution.inputs[positions[0]].group:
        return columns[0]
    named = np.argsort(-parts, axis=1, kind="stable")[:, :_MAX_NAMED_IN_A_GROUP]
    more = ", …" if len(positions) > _MAX_NAMED_IN_A_GROUP else ""
    return [
        f"{player}: {', '.join(columns[n][row] for n in order)}{more}"
        for row, order in enumerate(named)
    ]


def _cell_words(
    attribution: Attribution,
    position: int,
    rows: pd.DataFrame,
    features: pd.DataFrame,
    sides: np.ndarray,
) -> list[str]:
    """Describe each row's cell in one of the `inputs`."""
    column, feature = attribution.inputs[position], attribution.first_features[position]
    cells = rows[column.name]
    if not attribution.schema:
        is_number = attribution.background[column.name].dtype.kind in "iuf"
        column = replace(
            column, kind="number" if is_number and not column.categories else "category"
        )
    elif column.kind == "number":
        [cells] = column.encode(cells)

    def words(cell: object, encoded: float, side: int) -> str:
        if pd.api.types.is_scalar(encoded) and pd.isna(encoded):
            return "missing"
        text = category_text(cell)
        if column.kind == "text":
            return f'"{_start_of(text)}"'
        if column.kind not in _SIDE_WORDS or isinstance(encoded, str):
            unseen = attribution.schema is not None and encoded == OTHER
            return f"{text} (a rare or new value)" if unseen else text
        if column.kind == "number":
            text = amount_text(column, float(cell))  # type: ignore[arg-type]
        text = text.removesuffix(" 00:00:00")
        low, high = _SIDE_WORDS[column.kind]
        return f"{high if side > 0 else low} ({text})" if side else text

    found = map(words, cells, features.iloc[:, feature], sides)
    return [f"{column.shown} is {text}" for text in found]


def _start_of(text: str) -> str:
    """Shorten a text at a space, or inside a word if there is none, as in Chinese."""
    first, *rest = textwrap.wrap(" ".join(text.split()), _MAX_QUOTED_CHARACTERS)
    return f"{first} …" if rest else first
