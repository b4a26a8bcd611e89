"""The columns that a counterfactual may change, and the values that each may take."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evogrove.components.base.errors import InputError, unknown_name
from evogrove.components.reasons.wording import amount_text
from evogrove.components.tables.parsing.cells import BOOLEAN_CODES, category_text, folded
from evogrove.components.tables.schema import Column, Schema

Changeable = str | Iterable[str] | Mapping[str, str | None]
_DIRECTIONS = {"up": 1, "down": -1, "": 0, None: 0}
_STEPS_PER_SCALE = 10
_FEW_VALUES = 2
_CATEGORIES_PER_NUMBER = 3


@dataclass(frozen=True, eq=False)
class Lever:
    """A changeable column. A value is a number, a category's code, or NaN if it is missing.

    `feature` is the position of its first feature, `direction` is 1 for up, -1 for down and 0 for
    both, and `typical` are its values in the typical rows. If `real_cells` are given by their
    values, it takes only those, since a foreign model may understand no other spelling.
    """

    column: Column
    feature: int
    direction: int
    typical: np.ndarray
    real_cells: Mapping[float, object] | None = None

    @property
    def is_number(self) -> bool:
        return self.column.kind == "number"

    @cached_property
    def scale(self) -> float:
        """The distance that counts as 1: the mean deviation of a number from its median."""
        known = self.typical[~np.isnan(self.typical)]
        deviation = np.abs(known - np.median(known)).mean() if len(known) else 0
        return float(deviation or np.ptp(self.column.span or 0) / 4 or 1)

    def distances(self, values: np.ndarray, others: np.ndarray | float) -> np.ndarray:
        """Measure in `scale`s. Another category, or a value in place of a gap, is 1 away."""
        same = (values == others) | (np.isnan(values) & np.isnan(others))
        apart = np.abs(values - others) / self.scale if self.is_number else np.nan
        return np.where(same, 0.0, np.where(np.isnan(apart), 1.0, apart))

    def options(self, now: float, count: int) -> np.ndarray:
        """Return about `count` numbers on each side, ever further apart, or common categories."""
        if not self.is_number:
            codes = np.array(sorted(self.real_cells or range(len(self.column.categories))))
            return np.setdiff1d(codes[: _CATEGORIES_PER_NUMBER * count], now)
        low, high = self.column.span
        if np.isnan(now):  # a gap has no up or down
            return self.allowed(np.linspace(low, high, 0 if self.direction else count), now)
        ladders = [
            now + np.sign(end - now) * np.geomspace(min(self.scale / 3, reach), reach, count)
            for end in (low, high)
            if (reach := abs(end - now))
        ]
        return self.allowed(np.concatenate([[], *ladders]), now)

    def between(self, now: float, value: float, count: int) -> np.ndarray:
        """Return up to `count` smaller changes than that to `value`, closer together near it."""
        if not self.is_number or np.isnan(now):
            return np.empty(0)
        shares = np.geomspace(0.015, 0.9, count)
        return np.setdiff1d(self.allowed(value + shares * (now - value), now), value)

    def allowed(self, values: np.ndarray, now: float) -> np.ndarray:
        """Round numbers as people write them, and keep those in training's range and direction."""
        low, high = self.column.span
        if self._only_values is not None:
            nearest = np.abs(values[:, None] - self._only_values).argmin(axis=1)
            values = self._only_values[nearest]
        else:
            decimals = -math.floor(math.log10(self.scale / _STEPS_PER_SCALE))
            decimals = min(decimals, 0) if self.column.whole else decimals
            step = 10.0**-decimals
            values = values.clip(low, high).round(decimals)
            values = (values + step * (values < low) - step * (values > high)).round(decimals) + 0.0
        is_allowed = (low <= values) & (values <= high) & (values != now)
        return np.unique(values[is_allowed & ~(self.direction * (values - now) < 0)])

    @cached_property
    def _only_values(self) -> np.ndarray | None:
        """The values of a column that can take no others, such as terms of 36 and 60."""
        if self.real_cells:
            return np.array(list(self.real_cells))
        seen = np.unique(self.typical[~np.isnan(self.typical)])
        return seen if len(seen) == _FEW_VALUES and tuple(seen) == self.column.span else None

    def cell(self, value: float, like: object) -> object:
        """Turn a value into a raw cell, of the type of the present one where that fits."""
        if self.real_cells:
            return self.real_cells[value]
        if self.is_number:
            return int(value) if self.column.whole else float(value)
        text = self.column.categories[int(value)]
        if self.column.kind == "boolean" and not isinstance(like, str):
            return bool(BOOLEAN_CODES[folded(text)])
        if self.column.coded and not isinstance(like, str) and text.lstrip("-").isdecimal():
            return int(text)
        return text

    def words(self, value: float, now: float, cell: object) -> str:
        """Say a change, as in "debt were 38 (now 44)". `cell` is the present raw cell."""
        if self.is_number:
            new, old = amount_text(self.column, value, exact=True), amount_text(self.column, now)
            old = amount_text(self.column, now, exact=True) if old == new else old
        else:
            new, old = category_text(self.cell(value, cell)), category_text(cell)
        return f"{self.column.shown} were {new} (now {'missing' if np.isnan(now) else old})"


def levers_of(changeable: Changeable | None, schema: Schema, typical: np.ndarray) -> list[Lever]:
    """Read the changeable columns, as in "debt=down,income". `typical` are encoded rows."""
    columns = {column.name: column for column in schema.columns}
    if isinstance(changeable, str):
        changeable = [changeable] if changeable in columns else changeable.split(",")
    if not isinstance(changeable, Mapping):
        parts = [str(part) if part in columns else str(part).strip() for part in changeable or ()]
        pairs = [(p, "") if p in columns or "=" not in p else p.rsplit("=", 1) for p in parts if p]
        changeable = {name if name in columns else name.strip(): way.strip() for name, way in pairs}
        if len(changeable) < len(pairs):
            raise InputError("A changeable column is named twice. Name each once.")
    if not changeable:
        raise InputError(
            "Name the changeable columns, as in 'debt=down,income', so that nobody is told to "
            "change what they cannot."
        )
    starts = np.cumsum([0, *(column.width for column in schema.used)])
    features = {column.name: int(start) for column, start in zip(schema.used, starts, strict=False)}
    levers = []
    for name, way in changeable.items():
        if name not in columns:
            raise unknown_name("changeable column", name, columns)
        _check(columns[name], way)
        if name in features:  # a column that the model leaves out changes nothing
            position = features[name]
            levers.append(Lever(columns[name], position, _DIRECTIONS[way], typical[:, position]))
    return sorted(levers, key=lambda lever: lever.feature)


def _check(column: Column, way: str | None) -> None:
    name = column.name
    if way not in _DIRECTIONS:
        raise InputError(f"{name!r} cannot move {way!r}. Write {name}=up, {name}=down or {name}.")
    if column.kind in ("date", "text"):
        raise InputError(f"{name!r} is a {column.kind}. Only numbers and categories can change.")
    if way and column.categories:
        raise InputError(f"{name!r} is a category, and has no up or down. Write only its name.")
    if column.kind == "number" and not column.span:
        raise InputError(
            f"This model does not know the range of {name!r}, since an earlier release made it. "
            "Use `evogrove predict --counterfactuals`, which takes that from its run's rows."
        )
