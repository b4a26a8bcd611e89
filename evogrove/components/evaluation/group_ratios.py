"""Each group's rate of a favourable answer, over the rate of the group that gets it most."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.judge import Estimate
from evogrove.components.base.number_text import percent_text
from evogrove.components.evaluation.scores import share_of
from evogrove.components.evaluation.slices import groups_of
from evogrove.components.targets.target import Classes, Target

_MIN_ROWS = 30
"""A smaller group counts only if its rate is surely lower, and no other is measured against it."""
_MOST_GROUPS = 1000
_COLUMNS = ["column", "answer", "group", "rows", "rate", "ratio", "low", "high", "against"]


def favourable_answers(target: Target, named: object, is_gated: bool) -> dict[int, str]:
    """Give the codes and names of the answers to compare groups by.

    Nothing in the rows says which answer is favourable. Unless it is `named`, each may be.
    """
    if not isinstance(target, Classes):
        if is_gated or named is not None:
            raise InputError(
                "A regression has no favourable answer. Leave out `min_group_ratio` and "
                "`favourable_class`."
            )
        return {}
    if named is not None:
        code = target.code_of(named, "favourable class")
        return {code: target.names[code]}
    return dict(enumerate(target.names)) if is_gated or target.width <= 2 else {}


def group_ratios(
    frame: pd.DataFrame,
    columns: Iterable[str],
    answers: np.ndarray,
    favourable: dict[int, str],
    units: np.ndarray | None,
) -> pd.DataFrame:
    """Make a table with a row for each group of each column, and each `favourable` answer.

    Rows with the same code in `units` belong together, which widens the intervals.
    """
    records = []
    for column in columns:
        groups = dict(groups_of(frame[column], _MOST_GROUPS))
        for code, answer in favourable.items():
            gets_it = answers == code
            rates = {g: share_of(gets_it, rows, units) for g, rows in groups.items()}
            top = max(rates, key=lambda g: (len(groups[g]) >= _MIN_ROWS, rates[g].value))
            for group, rate in rates.items() if rates[top].value else ():
                ratio = Estimate(1.0, 1.0, 1.0) if group == top else _ratio(rate, rates[top])
                if (rows := len(groups[group])) >= _MIN_ROWS or ratio.high <= 1:
                    records.append((column, answer, group, rows, rate.value, *ratio, top))
    return pd.DataFrame(records, columns=_COLUMNS)


def lowest_in_words(ratios: pd.DataFrame, titles: Mapping[str, str] | None = None) -> str:
    """Describe the lowest ratio. `titles` are the columns' names for readers."""
    row = ratios.loc[ratios.ratio.idxmin()]
    column = (titles or {}).get(row.column, row.column)
    return (
        f"Rows with {column} = {row.group} get the answer {row.answer!r} {row.ratio:.2f} times "
        f"as often as those with {row.against} (95%: {row.low:.2f} to {row.high:.2f}): "
        f"{percent_text(row.rate)} of {row.rows:,} rows."
    )


def _ratio(part: Estimate, whole: Estimate) -> Estimate:
    """Divide two independent rates, by Donner and Zou's method of variance estimates recovery."""
    both = part.value * whole.value

    def end(ours: float, theirs: float, side: int) -> float:
        first, second = ours * (2 * part.value - ours), theirs * (2 * whole.value - theirs)
        root = np.sqrt(max(both**2 - first * second, 0))
        if side < 0:  # this form of the lower end has no 0 / 0
            return float(first / (both + root)) if both else 0.0
        return float((both + root) / second) if second > 0 else np.inf

    low, high = end(part.low, whole.high, -1), end(part.high, whole.low, 1)
    return Estimate(part.value / whole.value, max(low, 0.0), high)
