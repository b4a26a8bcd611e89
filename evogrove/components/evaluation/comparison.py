"""Where two models give different answers, and which is right there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evogrove.components.base.bootstrap import interval
from evogrove.components.base.number_text import number_text, percent_text, significant_digits
from evogrove.components.evaluation.error_rules import MIN_ROWS, ErrorRule, find_error_rules
from evogrove.components.evaluation.scores import Scored
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.target import Classes, Target

_CLOSE = 0.1
"""Numbers agree within this share of the first model's standard deviation."""


@dataclass(frozen=True)
class Comparison:
    """`changes` counts each pair of different classes. `rules` are sentences."""

    agreement: float
    summary: str
    rules: list[str]
    changes: pd.DataFrame


def agreeing(target: Target, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    margin = 0 if isinstance(target, Classes) else _CLOSE * first.std()
    same: np.ndarray = np.abs(first - second) <= margin
    return same


def compare(
    schema: Schema,
    frame: pd.DataFrame,
    target: Target,
    names: tuple[str, str],
    said: tuple[np.ndarray, np.ndarray],
    y: np.ndarray | None = None,
) -> Comparison:
    """`said` are the two models' answers and `y` is the truth, NaN or -1 where it is unknown."""
    same = agreeing(target, *said)
    summary = f"On {same.mean():.1%} of these {len(same):,} rows, {names[0]} and {names[1]} agree."
    found = find_error_rules(schema, frame, 1.0 * ~same)
    if not found and not same.all():
        summary += (
            " No plain rule says where they differ."
            if len(same) >= MIN_ROWS
            else f" Rules for where they differ need {MIN_ROWS} rows."
        )
    words = _about_classes if isinstance(target, Classes) else _about_numbers
    rules = [
        f"Where {rule.condition} ({percent_text(rule.share)} of rows), "
        + " ".join(words(rule, target, names, said, y))
        for rule in found
    ]
    changes = _changes(target, names, said, y) if isinstance(target, Classes) else pd.DataFrame()
    return Comparison(float(same.mean()), summary, rules, changes)


def paired_lead(first: Scored, second: Scored) -> tuple[str, float, float, float]:
    """The first measure that both have, the first's score less the second's, and its interval."""
    name = next(name for name in first.measures if name in second.measures)
    low, high = interval(
        lambda rows: first.score(name, rows) - second.score(name, rows), len(first.y)
    )
    return name, first.score(name) - second.score(name), low, high


def _about_classes(
    rule: ErrorRule,
    target: Target,
    names: tuple[str, str],
    said: tuple[np.ndarray, np.ndarray],
    y: np.ndarray | None,
) -> Iterator[str]:
    assert isinstance(target, Classes)
    rows = rule.rows[said[0][rule.rows] != said[1][rule.rows]]
    pairs = pd.DataFrame({n: answers[rows] for n, answers in enumerate(said)}).value_counts()
    (ours, theirs), share = pairs.index[0], pairs.iloc[0] / len(rule.rows)
    yield (
        f"{names[0]} says {target.names[ours]} and {names[1]} says {target.names[theirs]} for "
        f"{percent_text(share)} of them."
    )
    if share < 0.9 * rule.inside:
        yield f"They differ on {percent_text(rule.inside)} in all."
    if y is not None and len(rows := rows[y[rows] >= 0]):
        right = [int((answers[rows] == y[rows]).sum()) for answers in said]
        yield (
            f"Of {len(rows):,} such differences that were checked, {names[0]} is right in "
            f"{right[0]:,} and {names[1]} in {right[1]:,}."
        )


def _about_numbers(
    rule: ErrorRule,
    target: Target,
    names: tuple[str, str],
    said: tuple[np.ndarray, np.ndarray],
    y: np.ndarray | None,
) -> Iterator[str]:
    digits = significant_digits(np.abs(said[0]).max(), said[0].std())
    first, second = (number_text(answers[rule.rows].mean(), digits) for answers in said)
    yield f"{names[0]} says {first} on average and {names[1]} says {second}."
    if y is not None and len(rows := rule.rows[~np.isnan(y[rule.rows])]):
        first, second = (number_text(np.abs(a[rows] - y[rows]).mean(), 3) for a in said)
        yield f"There {names[0]} misses by {first} and {names[1]} by {second}."


def _changes(
    target: Classes,
    names: tuple[str, str],
    said: tuple[np.ndarray, np.ndarray],
    y: np.ndarray | None,
) -> pd.DataFrame:
    columns = {f"{name} says": answers for name, answers in zip(names, said, strict=True)}
    table = pd.DataFrame(columns).assign(rows=1)
    if y is not None:
        table = table.assign(**{f"{n} is right": a == y for n, a in zip(names, said, strict=True)})
    counted = table[said[0] != said[1]].groupby(list(columns), as_index=False).sum()
    for heading in columns:
        counted[heading] = np.array(target.names, object)[counted[heading]]
    return counted.sort_values("rows", ascending=False)
