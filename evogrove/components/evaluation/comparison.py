"""Finds where two models give different predictions, and which is right there."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.number_text import number_text, percent_text, significant_digits
from evogrove.components.evaluation.error_rules import MIN_ROWS, find_error_rules, first_rules
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, Numbers, Target

_CLOSE = 0.1
"""Numbers agree within this share of the first model's standard deviation."""
_FIFTHS = ("lowest fifth", "second", "middle", "fourth", "highest fifth")


@dataclass(frozen=True)
class Comparison:
    """How two models differ: in a `summary`, under `rules` and `elsewhere`.

    `changes` counts the differences by pair of classes, or sums them up by the size of the numbers.
    """

    agreement: float
    summary: str
    rules: list[str]
    elsewhere: str
    changes: pd.DataFrame

    @property
    def shown_changes(self) -> pd.DataFrame:
        """The `changes` with headings for readers. Those of the file cannot change."""
        return self.changes.rename(columns=lambda name: re.sub(" says$", " predicts", name))

    @property
    def where(self) -> list[str]:
        return [*self.rules, self.elsewhere] if self.rules else []


def shared_target(ours: Predictions, theirs: Predictions | None, their_name: str = "") -> Target:
    """Make one encoding for two models, and refuse two that answer different questions."""
    if theirs and ours.are_numbers != theirs.are_numbers:
        raise InputError(
            f"One model gives classes and the other numbers, so {their_name} cannot be compared. "
            "Name another model, or pass `model_output`."
        )
    if ours.are_numbers:
        return Numbers()
    target = Classes(pd.Index(ours.classes).sort_values().to_numpy())
    if not theirs:
        return target
    disjoint = (target.encode(np.array(theirs.classes, object)) < 0).all()
    if disjoint and len(ours.classes) + len(theirs.classes) > 2:
        raise InputError(
            f"The model's classes are {quoted_list(ours.classes)}, and those of {their_name} are "
            f"{quoted_list(theirs.classes)}. Compare models that have the same classes."
        )
    return target.extended(theirs.classes)


def agreeing(target: Target, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Tell for each row whether two encoded predictions are the same class, or close numbers."""
    margin = 0 if isinstance(target, Classes) else _CLOSE * first.std()
    return np.asarray(np.abs(first - second) <= margin)


def compare(
    schema: Schema,
    frame: pd.DataFrame,
    target: Target,
    names: tuple[str, str],
    predicted: tuple[np.ndarray, np.ndarray],
    y: np.ndarray | None = None,
) -> Comparison:
    """Compare two models' encoded predictions. `y` is NaN or -1 where the truth is unknown."""
    same = agreeing(target, *predicted)
    summary = f"On {same.mean():.1%} of these {len(same):,} rows, {names[0]} and {names[1]} agree"
    if not isinstance(target, Classes) and (predicted[0] != predicted[1]).any():
        margin, distance = _CLOSE * predicted[0].std(), np.abs(predicted[0] - predicted[1]).mean()
        summary += (
            f" to within {number_text(margin, 2)}. They differ by {number_text(distance, 3)} on "
            "average"
        )
    summary += "."
    rules = find_error_rules(schema, frame, (~same).astype(float))
    if not rules and not same.all():
        if len(same) >= MIN_ROWS:
            summary += " No simple rule describes where they differ."
        else:
            summary += f" Rules for where they differ need {MIN_ROWS} rows."
    pair, sentences = _ModelPair(names, *predicted, y), []
    owners = first_rules(rules, schema, frame)
    for position, rule in enumerate(rules):
        rows = np.flatnonzero(owners == position)
        parts = (
            pair.on_classes(rows, target) if isinstance(target, Classes) else pair.on_numbers(rows)
        )
        sentences.append(
            f"{'Otherwise, where' if position else 'Where'} {rule.condition} ({len(rows):,} rows, "
            f"{percent_text(len(rows) / len(frame))}), {' '.join(parts)}"
        )
    rest = same[owners < 0]
    elsewhere = f"They differ on {(~rest).sum():,} of the other {len(rest):,} rows."
    changes = pair.changes(target) if isinstance(target, Classes) else pair.by_size()
    return Comparison(float(same.mean()), summary, sentences, elsewhere, changes)


@dataclass(frozen=True)
class _ModelPair:
    """Describes the differences between two models' encoded predictions."""

    names: tuple[str, str]
    first: np.ndarray
    second: np.ndarray
    y: np.ndarray | None

    def on_classes(self, rows: np.ndarray, target: Classes) -> Iterator[str]:
        (name, other_name), first, second, y = self.names, self.first, self.second, self.y
        rows = rows[first[rows] != second[rows]]
        pairs = pd.DataFrame({"first": first[rows], "second": second[rows]}).value_counts()
        code, other_code = pairs.index[0]
        yield (
            f"{name} predicts {target.names[code]} and {other_name} predicts "
            f"{target.names[other_code]} for {pairs.iloc[0]:,} of them."
        )
        if len(pairs) > 1:
            yield f"They differ on {len(rows):,} in all."
        if y is not None and len(rows := rows[y[rows] >= 0]):
            yield (
                f"Of {len(rows):,} such differences that were checked, {name} is right in "
                f"{(first == y)[rows].sum():,} and {other_name} in {(second == y)[rows].sum():,}."
            )

    def on_numbers(self, rows: np.ndarray) -> Iterator[str]:
        (name, other_name), both, y = self.names, (self.first, self.second), self.y
        digits = significant_digits(np.abs(self.first).max(), self.first.std())
        means = [number_text(predicted[rows].mean(), digits) for predicted in both]
        yield f"{name} predicts {means[0]} on average and {other_name} predicts {means[1]}."
        if y is not None and len(rows := rows[~np.isnan(y[rows])]):
            errors = [number_text(np.abs(predicted - y)[rows].mean(), 3) for predicted in both]
            yield f"There {name} misses by {errors[0]} and {other_name} by {errors[1]}."

    def changes(self, target: Classes) -> pd.DataFrame:
        """Count the rows for each pair of different classes, and how often each model is right."""
        models = dict(zip(self.names, (self.first, self.second), strict=True))
        headings = [f"{name} says" for name in models]
        table = pd.DataFrame(dict(zip(headings, models.values(), strict=True))).assign(rows=1)
        if self.y is not None:
            for name, predicted in models.items():
                table[f"{name} is right"] = predicted == self.y
        counts = table[self.first != self.second].groupby(headings, as_index=False).sum()
        for heading in headings:
            counts[heading] = np.array(target.names, object)[counts[heading]]
        return counts.sort_values("rows", ascending=False)

    def by_size(self) -> pd.DataFrame:
        """Give both models' mean predictions and misses, from the lowest rows to the highest."""
        models = dict(zip(self.names, (self.first, self.second), strict=True))
        table = pd.DataFrame({f"{name} predicts": each for name, each in models.items()})
        if self.y is not None:
            for name, predicted in models.items():
                table[f"{name} misses by"] = np.abs(predicted - self.y)
        ranks = pd.Series(self.first + self.second).rank(method="first") - 1
        groups = table.groupby((ranks * len(_FIFTHS) // len(ranks)).astype(int))
        means = groups.mean()
        means.insert(0, "rows", groups.size())
        means.insert(0, "predictions", [_FIFTHS[n] for n in means.index])
        return means
