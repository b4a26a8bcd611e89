"""Finds the columns of some rows that are plainly not what a model was trained on.

It looks for another unit, scale or coding, and is not meant to find drift.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evogrove.components.base.errors import quoted_list
from evogrove.components.base.number_text import number_text
from evogrove.components.tables.parsing.cells import category_text
from evogrove.components.traces.traces import Cuts, Traces

_LEAST_EXPECTED_ROWS = 10
_SHORTFALL = 20
"""A side of a split is empty if it gets this many times fewer rows than its count promises."""
_NARROWER = 20
_MANY_CUTS = 20
_NAMED = 3


@dataclass(frozen=True)
class Misfits:
    """The columns that could be `checked`, and the `reasons` of those that do not fit."""

    checked: frozenset[str]
    reasons: dict[str, str]

    @property
    def are_most(self) -> bool:
        return 2 * len(self.reasons) > len(self.checked)

    def __str__(self) -> str:
        (name, reason), *others = self.reasons.items()
        text = f"column {name!r} {reason}"
        if others:
            text += f" (likewise {quoted_list([name for name, _ in others], _NAMED)})"
        return text


def find_misfits(
    rows: pd.DataFrame,
    traces: Traces | None,
    example: pd.DataFrame | None,
    whole: Collection[str] = (),
) -> Misfits:
    """Compare rows with a model's traces, and the columns that those omit with its `example`.

    The model takes the `whole` columns as integers.
    """
    reasons: dict[str, str | None] = {}
    suspect: dict[str, str] = {}
    for position, name in enumerate(traces.names if traces else ()):
        if traces is None or name not in rows or rows[name].isna().all():
            continue
        column, numbers = traces.columns[position], _numbers(rows[name])
        typical = column.points if column.quantiles is None else column.quantiles
        if column.categories is not None:
            reasons[name] = _against_categories(rows[name], pd.Series(list(column.categories)))
        elif not len(numbers):
            continue
        elif position in traces.cuts and _testable(traces.cuts[position], len(numbers)).any():
            reasons[name] = _against_cuts(numbers, len(rows), traces.cuts[position])
            cuts = np.unique(traces.cuts[position].threshold)
            if len(cuts) >= _MANY_CUTS and _quartile_range(numbers) > np.ptp(cuts):
                suspect[name] = f"{_runs(numbers)}, and the model's thresholds {_span(cuts)}"
        elif typical is not None and (span := np.ptp(typical)) > 0:
            reason = f"{_runs(numbers)}, and the model's values {_span(typical)}"
            reasons[name] = reason if _lies_apart(numbers, typical) else None
            if 0 < np.ptp(numbers) < span / _NARROWER:
                suspect[name] = reason
    # A column may be far narrower than its record for an outlier, or wider for one sharp rule.
    if 2 * len(suspect) > len(reasons) and len(suspect) > 1:
        reasons |= suspect
    for name, cells in () if example is None else example.items():
        if name in rows and name not in reasons and cells.dtype.kind in "iuf":
            numbers, shown = _numbers(rows[name]), _numbers(cells)
            if len(numbers) and len(shown):
                reasons[name] = _against_example(numbers, shown)
    for name in rows.columns.intersection(list(whole)):
        if len(numbers := _numbers(rows[name])) and (numbers % 1 != 0).mean() > 0.5:
            reasons[name] = "has fractions, and the signature asks for whole numbers"
    return Misfits(frozenset(reasons), {name: why for name, why in reasons.items() if why})


def _against_categories(cells: pd.Series, categories: pd.Series) -> str | None:
    shares = cells.dropna().astype(object).value_counts(normalize=True)
    known = set(map(category_text, categories.dropna()))
    unknown = shares[[category_text(cell) not in known for cell in shares.index]]
    if unknown.sum() < 0.9 or not known:
        return None
    return (
        f"has values such as {category_text(unknown.index[0])!r}, and the model knows "
        f"{quoted_list(sorted(known), _NAMED)}"
    )


def _testable(cuts: Cuts, rows: int) -> np.ndarray:
    return np.asarray(rows * np.minimum(cuts.below, cuts.above) >= _LEAST_EXPECTED_ROWS)


def _against_cuts(numbers: np.ndarray, rows: int, cuts: Cuts) -> str | None:
    """At least as many rows lie on each side of a threshold as its split sent there."""
    threshold, below, above = (part[_testable(cuts, len(numbers))] for part in cuts)
    n_below = np.searchsorted(np.sort(numbers), threshold, "right")
    missing = rows - len(numbers)  # these may go either way
    is_empty = (_SHORTFALL * (n_below + missing) < rows * below) | (
        _SHORTFALL * (rows - n_below) < rows * above
    )
    is_outside = (n_below == 0) | (n_below == len(numbers))
    if is_empty.mean() <= 0.5 and not (is_outside.all() and len(np.unique(threshold)) > 2):
        return None
    return f"{_runs(numbers)}, and the model's thresholds {_span(threshold)}"


def _lies_apart(numbers: np.ndarray, typical: np.ndarray) -> bool:
    """No distribution has its median two deviations from its mean, or quartiles so far apart."""
    margin = np.ptp(typical) / 4
    is_inside = typical.min() - margin <= np.median(numbers) <= typical.max() + margin
    return bool(not is_inside or _quartile_range(numbers) > 2 * np.ptp(typical))


def _quartile_range(numbers: np.ndarray) -> float:
    return float(np.ptp(np.quantile(numbers, [0.25, 0.75])))


def _against_example(numbers: np.ndarray, shown: np.ndarray) -> str | None:
    margin = np.ptp(numbers) / 10
    is_outside = (shown < numbers.min() - margin) | (shown > numbers.max() + margin)
    if margin and is_outside.mean() > 0.5:
        return f"{_runs(numbers)}, and the input example {_span(shown)}"
    if (numbers % 1 == 0).all() and (shown % 1 != 0).mean() > 0.5 and len(shown) > 2:
        return f"has whole numbers, and the input example has values {_span(shown)}"
    return None


def _numbers(cells: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    return np.asarray(numbers[np.isfinite(numbers)])


def _runs(numbers: np.ndarray) -> str:
    return f"runs {_span(numbers)}"


def _span(numbers: np.ndarray) -> str:
    return f"from {number_text(float(numbers.min()), 3)} to {number_text(float(numbers.max()), 3)}"
