"""Puts a row's largest contributions into words, such as "debt is high ($59,980)"."""

import math
import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import number_text, significant_digits
from evogrove.components.base.validation import check_count
from evogrove.components.reasons.attribution import Attribution
from evogrove.components.tables.parsing.cells import OTHER, category_text
from evogrove.components.tables.schema import Column

DEFAULT_REASONS = 3
_TAIL = 0.3
"""A value is low or high if at most this share of the background lies beyond it."""
_NOISE = 1e-5
"""A contribution below this share of a row's total may be a rounding error, and counts as 0."""
_MAX_QUOTED_CHARACTERS = 60
_MAX_NAMED_IN_A_GROUP = 3
_TAIL_WORDS = {"number": ("low", "high"), "date": ("early", "late")}
_CURRENCY_SIGNS = "$€£¥₹"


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
    values, baselines = attribution.explain_each(features, subjects)
    table = {"explained_class": subjects.tolist()} if of_classes else {}
    table |= {"baseline": baselines, "score": baselines + values.sum(axis=1)}
    counts = np.abs(values) > _NOISE * np.abs(values).sum(axis=1, keepdims=True)
    if supporting is not None:
        counts &= values * (1 if of_classes else values.sum(axis=1, keepdims=True)) > 0
    values = np.where(counts, values, 0.0)
    ranked = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    names, inputs = attribution.columns, attribution.inputs
    words = {n: _player_words(attribution, names[n], rows, features) for n in np.unique(ranked)}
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
    return pd.DataFrame(table, index=rows.index)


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
    attribution: Attribution, player: str, rows: pd.DataFrame, features: pd.DataFrame
) -> list[str]:
    """Describe each row's cell in one column, or its cells in a group, the unusual ones first."""
    positions = attribution.players[player]
    columns = [_cell_words(attribution, position, rows, features) for position in positions]
    if not attribution.inputs[positions[0]].group:
        return [text for _, text in columns[0]]
    described = []
    for cells in zip(*columns, strict=True):
        texts = [text for _, text in sorted(cells, key=lambda cell: not cell[0])]
        more = ", …" if len(texts) > _MAX_NAMED_IN_A_GROUP else ""
        described.append(f"{player}: {', '.join(texts[:_MAX_NAMED_IN_A_GROUP])}{more}")
    return described


def _cell_words(
    attribution: Attribution, position: int, rows: pd.DataFrame, features: pd.DataFrame
) -> list[tuple[bool, str]]:
    """Describe each row's cell in one of the `inputs`, and tell whether it is unusual."""
    column, feature = attribution.inputs[position], attribution.first_features[position]
    typical = attribution.background_features.iloc[:, feature].dropna()
    cells = rows[column.name]
    if not attribution.schema:
        is_number = typical.dtype.kind in "iuf" and not column.categories
        column = replace(column, kind="number" if is_number else "category")
    elif column.kind == "number":
        [cells] = column.encode(cells)
    background_values = typical.to_numpy()

    def words(cell: object, encoded: float) -> tuple[bool, str]:
        if pd.api.types.is_scalar(encoded) and pd.isna(encoded):
            return True, "missing"
        text = category_text(cell)
        if column.kind == "text":
            return False, f'"{_start_of(text)}"'
        if column.kind not in _TAIL_WORDS or isinstance(encoded, str):
            unseen = attribution.schema is not None and encoded == OTHER
            return unseen, f"{text} (a rare or new value)" if unseen else text
        if column.kind == "number":
            text = amount_text(column, float(cell))  # type: ignore[arg-type]
        text = text.removesuffix(" 00:00:00")
        if not len(background_values):
            return False, text
        share_below = np.sign(encoded - background_values).mean() / 2 + 0.5  # a tie counts half
        if _TAIL < share_below < 1 - _TAIL:
            return False, text
        low, high = _TAIL_WORDS[column.kind]
        return True, f"{high if share_below > 0.5 else low} ({text})"

    found = map(words, cells, features.iloc[:, feature])
    return [(is_unusual, f"{column.shown} is {text}") for is_unusual, text in found]


def _start_of(text: str) -> str:
    """Shorten a text at a space, or inside a word if there is none, as in Chinese."""
    first, *rest = textwrap.wrap(" ".join(text.split()), _MAX_QUOTED_CHARACTERS)
    return f"{first} …" if rest else first
