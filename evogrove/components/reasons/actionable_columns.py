"""The columns that a counterfactual may change, and the values that each may take."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evogrove.components.base.errors import InputError
from evogrove.components.reasons.changeable import Changeable, Limits, read_changeable
from evogrove.components.reasons.domain import Domain, Stretch, multiples, round_unit
from evogrove.components.reasons.wording import amount_text
from evogrove.components.tables.parsing.cells import BOOLEAN_CODES, category_text, folded
from evogrove.components.tables.schema import Column, Schema

_STEPS_PER_SCALE, _MIN_STEPS_PER_STRETCH, _MAX_STEPS_PER_SEGMENT = 10, 20, 1000
_KNOTS = np.linspace(0, 1, 17)
_MAX_DEVIATION = 5
"""In a scale, a deviation counts as at most so many median ones, so that outliers do not set it."""
_CATEGORIES_PER_NUMBER = 3


@dataclass(frozen=True, eq=False)
class ActionableColumn:
    """A changeable column. A value is a number, a category's code, or NaN if it is missing.

    `feature` is the position of its first feature, `values` are those that the column takes, and
    `typical` are its values in the typical rows. If `real_cells` are given by their values, it
    takes only those, since a foreign model may understand no other spelling.
    """

    column: Column
    feature: int
    limits: Limits
    values: list[Stretch]
    typical: np.ndarray
    real_cells: Mapping[float, object] | None = None

    @property
    def is_number(self) -> bool:
        return self.column.kind == "number"

    @cached_property
    def scale(self) -> float:
        """The distance that counts as 1: the mean deviation of a number from its median."""
        if not len(self._known) or not np.ptp(self._known):
            return float(np.ptp(self.column.span or 0) / 4 or 1)
        deviations = np.abs(self._known - np.median(self._known))
        most = _MAX_DEVIATION * np.quantile(deviations[deviations > 0], 0.5, method="lower")
        return float(np.minimum(deviations, most).mean())

    @cached_property
    def _known(self) -> np.ndarray:
        return np.asarray(self.typical[~np.isnan(self.typical)])

    @cached_property
    def _knots(self) -> np.ndarray:
        return np.quantile(self._known, _KNOTS) if len(self._known) else self._known

    @cached_property
    def grid(self) -> np.ndarray:
        """All values that may be proposed, in order."""
        if self.real_cells is not None:
            return np.array(sorted(self.real_cells))
        if self.limits.listed:
            return np.unique(self.limits.listed)
        return np.unique(np.concatenate([[], *map(self._points, self.values)]))

    def _points(self, stretch: Stretch) -> np.ndarray:
        """List round values of a stretch, more finely where the typical rows lie close."""
        low, high = max(stretch.low, self.limits.low), min(stretch.high, self.limits.high)
        if not self.is_number:
            return np.arange(low, high + 1)
        parts = [np.array([low, high])]
        if low < high:
            inside = self._knots[(low < self._knots) & (self._knots < high)]
            usual = min(self.scale / _STEPS_PER_SCALE, (high - low) / _MIN_STEPS_PER_STRETCH)
            for start, end in itertools.pairwise(np.unique([low, *inside, high])):
                finest = 10 * (end - start) / _MAX_STEPS_PER_SEGMENT
                unit = round_unit(max(min(usual, end - start), finest))
                parts.append(multiples(start + unit * np.arange((end - start) / unit), unit))
        points = np.concatenate(parts)
        points = multiples(points, stretch.step) if stretch.step else points
        return np.asarray(points[(low <= points) & (points <= high)])

    def distances(self, values: np.ndarray, others: np.ndarray | float) -> np.ndarray:
        """Measure in `scale`s. Another category, or a filled missing value, is 1 away."""
        same = (values == others) | (np.isnan(values) & np.isnan(others))
        apart = np.abs(values - others) / self.scale if self.is_number else np.nan
        return np.where(same, 0.0, np.where(np.isnan(apart), 1.0, apart))

    def allowed(self, now: float) -> np.ndarray:
        """Return the values that may replace the present one. NaN has no up or down."""
        if direction := self.limits.direction:
            return np.asarray(self.grid[direction * (self.grid - now) > 0])
        return np.asarray(self.grid[self.grid != now])

    def options(self, now: float, count: int) -> np.ndarray:
        """Return about `count` numbers on each side, ever further apart, or common categories."""
        allowed = self.allowed(now)
        if not self.is_number or not len(allowed):
            return allowed[: _CATEGORIES_PER_NUMBER * count]
        if np.isnan(now):
            return allowed[np.unique(np.linspace(0, len(allowed) - 1, count, dtype=int))]
        ladders = []
        for side in (allowed[allowed < now][::-1], allowed[allowed > now]):
            if len(side) > count:
                near = np.clip((np.abs(side - now) < self.scale / 3).sum(), 1, len(side) // count)
                side = side[np.geomspace(near, len(side), count).round().astype(int) - 1]
            ladders.append(side)
        if len(self._knots):  # from far out, the ladder may step over all the typical values
            knots = self._knots[:: 1 + 3 * len(_KNOTS) // count]
            ladders.append(allowed[np.searchsorted(allowed, knots).clip(max=len(allowed) - 1)])
        return np.unique(np.concatenate(ladders))

    def between(self, now: float, value: float, count: int) -> np.ndarray:
        """Return up to `count` smaller changes than that to `value`, closer together near it."""
        inside = self.grid[(min(now, value) < self.grid) & (self.grid < max(now, value))]
        if not self.is_number or np.isnan(now) or not len(inside):
            return np.empty(0)
        inside = inside if value < now else inside[::-1]
        if len(inside) <= count:
            return np.asarray(inside)
        return np.unique(inside[np.geomspace(1, 0.9 * len(inside), count).round().astype(int) - 1])

    def cell(self, value: float, like: object) -> object:
        """Turn a value into a raw cell, of the type of the present one where that fits."""
        if self.real_cells is not None:
            return self.real_cells[value]
        if self.is_number:
            return int(value) if self.column.whole and value % 1 == 0 else float(value)
        text = self.column.categories[int(value)]
        if self.column.kind == "boolean" and not isinstance(like, str):
            return bool(BOOLEAN_CODES[folded(text)])
        if self.column.coded and not isinstance(like, str) and text.lstrip("-").isdecimal():
            return int(text)
        return text

    def words(self, value: float, now: float, cell: object) -> str:
        """Describe a change, as in "debt were 38 (now 44)". `cell` is the present raw cell."""
        if self.is_number:
            new, old = amount_text(self.column, value, exact=True), amount_text(self.column, now)
            old = amount_text(self.column, now, exact=True) if old == new else old
        else:
            new, old = category_text(self.cell(value, cell)), category_text(cell)
        return f"{self.column.shown} were {new} (now {'missing' if np.isnan(now) else old})"


def actionable_columns(
    changeable: Changeable | None, schema: Schema, domain: Domain, typical: np.ndarray
) -> list[ActionableColumn]:
    """Describe each changeable column that the model reads. `typical` are encoded rows."""
    columns, features, actionables = {c.name: c for c in schema.used}, first_features(schema), []
    for name, limits in read_changeable(changeable, schema).items():
        if name not in domain.values:
            raise InputError(
                f"This model does not know the range of {name!r}, since an earlier release "
                "made it. Use `counterfactuals` with `evogrove predict`, which takes that from "
                "its run's rows."
            )
        position = features[name]
        actionable = ActionableColumn(
            columns[name], position, limits, domain.values[name], typical[:, position]
        )
        if not len(actionable.grid) and np.isfinite([limits.low, limits.high]).any():
            raise InputError(
                f"{name!r} takes no value in the range that is given. Widen the range, or list "
                f"values as in {name}=36|60."
            )
        actionables.append(actionable)
    return actionables


def first_features(schema: Schema) -> dict[str, int]:
    """Give the position of each column's first feature."""
    starts = np.cumsum([0, *(column.width for column in schema.used)]).tolist()
    return {column.name: start for column, start in zip(schema.used, starts, strict=False)}
