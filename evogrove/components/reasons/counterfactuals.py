"""Counterfactuals: small changes to a row that get another answer from the model.

The search is evolutionary, with two objectives: few changed columns and a short distance. It starts
from every single change. In each generation, the changes that come nearest to the aim are crossed
and extended, and those that reach it are shrunk. A served model carries this, so it uses no DEAP.
"""

import json
import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.number_text import number_text
from evogrove.components.base.validation import check_count
from evogrove.components.reasons.actionable_columns import ActionableColumn, first_features
from evogrove.components.reasons.indicators import Indicators, off_and_on
from evogrove.components.runtime import records
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, codes_among

DEFAULT_COUNTERFACTUALS = 3
_GROWING_GENERATIONS, _MAX_GROWING_GENERATIONS, _SHRINKING_GENERATIONS = 2, 6, 4
_SINGLE_CHANGES, _OFFSPRING, _PARENTS, _SMALLER_CHANGES = 240, 160, 8, 8
_FINE_STEPS = 100
_IMPLAUSIBILITY_WEIGHT = 0.5
"""The weight of the penalty on a change that takes a row away from every typical row."""
NONE_FOUND = "No change of the changeable columns was found that gets this answer."
ALREADY = "The row already gets this answer."


class NoCounterfactualWarning(UserWarning):
    """Some rows have no counterfactual, and so are not in the result."""


class Aim(NamedTuple):
    """The answer that is wanted: a class, or a number within bounds."""

    label: Hashable = None
    at_least: float | None = None
    at_most: float | None = None

    def checked(self, classes: np.ndarray | None) -> "Aim":
        has_bound = self.at_least is not None or self.at_most is not None
        if classes is None and (self.label is not None or not has_bound):
            raise InputError("This model predicts numbers. Aim at a bound: at_least or at_most.")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise InputError("No number can be at_least more than it is at_most. Swap the bounds.")
        if classes is not None and has_bound:
            raise InputError("This model predicts classes. Leave out at_least and at_most.")
        if classes is not None and self.label is None and len(classes) > 2:
            raise InputError("This model predicts classes. Name the one to aim at with for_class.")
        if classes is None or self.label is None:
            return self
        return Aim(classes.tolist()[Classes(classes).code_of(self.label, "class")])

    def judge(self, predictions: Predictions, now: object) -> tuple[np.ndarray, np.ndarray]:
        """Tell which predictions reach the aim, and score how near each comes."""
        if self.at_least is not None or self.at_most is not None:
            low = -np.inf if self.at_least is None else self.at_least
            high = np.inf if self.at_most is None else self.at_most
            margins = np.minimum(predictions.values - low, high - predictions.values)
            return margins >= 0, margins
        label = np.array([now if self.label is None else self.label], object)
        says = codes_among(predictions.values, label) == 0
        scores = says.astype(float)
        if (table := predictions.probabilities) is not None:
            scores = table.to_numpy(float) @ (codes_among(table.columns, label) == 0)
        return (~says, -scores) if self.label is None else (says, scores)


class Found(NamedTuple):
    """A counterfactual: the new cells by column, the model's answer, and all that in words."""

    cells: dict[str, object]
    prediction: object
    distance: float
    words: str


@dataclass(frozen=True, eq=False)
class Counterfactuals:
    """Searches with a model's `ask`, which answers raw rows. `typical` are encoded rows.

    `ask_encoded` is a quicker way for the search. Each result is checked with `ask` all the same.
    """

    schema: Schema
    typical: np.ndarray
    actionables: list[ActionableColumn]
    indicators: list[Indicators]
    aim: Aim
    ask: Callable[[pd.DataFrame], Predictions]
    ask_encoded: Callable[[np.ndarray], Predictions] | None = None

    def changed_rows(self, rows: pd.DataFrame, count: int) -> pd.DataFrame:
        """Return up to `count` changed copies of each row, best first, under that row's index."""
        results = list(self._each(rows, count))
        positions = [n for n, (found, _) in enumerate(results) for _ in found]
        found = [each for some, _ in results for each in some]
        for reason in (NONE_FOUND, ALREADY):
            if left_out := sum(why == reason for _, why in results):
                message = f"{left_out} of {len(rows)} row(s) have no counterfactual. {reason}"
                warnings.warn(message, NoCounterfactualWarning, stacklevel=4)
        table = _with_cells(rows.iloc[positions], [each.cells for each in found])
        more = {
            "prediction": [each.prediction for each in found],
            "changed_columns": [len(each.cells) for each in found],
            "distance": [each.distance for each in found],
            "counterfactual": [each.words for each in found],
        }
        for name, values in more.items():
            table[f"counterfactual_{name}" if name in rows else name] = values
        return table

    def table(self, rows: pd.DataFrame, count: int) -> pd.DataFrame:
        """Give each row its counterfactuals in words, and their new cells as JSON."""
        results, columns = list(self._each(rows, count)), {}
        for place in range(count):
            picked = [found[place] if place < len(found) else None for found, _ in results]
            name = f"counterfactual_{place + 1}"
            columns[name] = [
                each.words if each else "" if place else why
                for each, (_, why) in zip(picked, results, strict=True)
            ]
            columns[f"{name}_changes"] = [
                json.dumps(each.cells, ensure_ascii=False) if each else "" for each in picked
            ]
        return pd.DataFrame(columns, rows.index)

    def _each(self, rows: pd.DataFrame, count: int) -> Iterator[tuple[list[Found], str]]:
        """Yield each row's counterfactuals, and if it has none, the reason."""
        check_count("counterfactuals", count)
        for position in range(len(rows)):
            search = _Search(self, rows.iloc[[position]])
            if search.is_there_already:
                yield [], ALREADY
            else:
                found = search.run(count)
                yield found, "" if found else NONE_FOUND


class _OneHotSet:
    """Keeps a set of one-hot columns valid while a row's candidates change them one by one."""

    def __init__(self, task: Counterfactuals, indicators: Indicators, row: np.ndarray) -> None:
        columns, features = {c.name: c for c in task.schema.used}, first_features(task.schema)
        actionables = {
            n: x for n, x in enumerate(task.actionables) if x.column.name in indicators.names
        }
        pairs = {name: off_and_on(columns[name]) or (0, 1) for name in indicators.names}
        set_now = {name for name, (_, on) in pairs.items() if row[features[name]] == on}
        self._complete, self._positions = indicators.complete, list(actionables)
        self._has_fixed = bool(
            set_now - {actionable.column.name for actionable in actionables.values()}
        )
        self._now = row[[actionable.feature for actionable in actionables.values()]]
        self._off, self._on = np.transpose([pairs[x.column.name] for x in actionables.values()])
        each = zip(actionables.values(), self._off, self._now, strict=True)
        self._may_clear = np.array(
            [off in actionable.allowed(now) for actionable, off, now in each]
        )

    def repair(self, candidates: np.ndarray) -> None:
        """Clear the other indicators where one is newly set, and undo what cannot be made valid."""
        values = candidates[:, self._positions]
        is_new = (values == self._on) & (self._now != self._on)
        is_cleared = is_new.any(axis=1, keepdims=True) & ~is_new & self._may_clear
        values = np.where(is_cleared, self._off, values)
        counts = (values == self._on).sum(axis=1) + self._has_fixed
        is_valid = (counts == 1) | ((counts == 0) & (not self._complete))
        candidates[:, self._positions] = np.where(is_valid[:, None], values, self._now)


class _Search:
    """The search for one row. A candidate is an array with a value for each changeable column."""

    def __init__(self, task: Counterfactuals, row: pd.DataFrame) -> None:
        self._task, self._actionables, self._row = task, task.actionables, row
        self._encoded = records.encode(task.schema, row)
        self._now = self._encoded[0, [actionable.feature for actionable in self._actionables]]
        self._cells = row[[actionable.column.name for actionable in self._actionables]].to_numpy(
            object
        )[0]
        self._rng = np.random.RandomState(0)  # the same numbers in every version of NumPy
        first = task.ask_encoded(self._encoded) if task.ask_encoded else task.ask(row)
        self._answer = first.values[0]
        reached, scores = task.aim.judge(first, self._answer)
        self.is_there_already = bool(reached[0])
        self._tried, self._reached, self._scores = self._now[None], reached, scores
        self._seen = {self._now.tobytes()}
        names = {actionable.column.name for actionable in self._actionables}
        touched = (each for each in task.indicators if names.intersection(each.names))
        self._one_hot_sets = [_OneHotSet(task, each, self._encoded[0]) for each in touched]

    def run(self, count: int) -> list[Found]:
        if not self._actionables:
            return []
        for steps in (
            int(np.clip(_SINGLE_CHANGES // (2 * len(self._actionables)), 3, 12)),
            _FINE_STEPS,
        ):
            if not self._reached.any():
                self._try(self._single_changes(steps))
        ties = self._rng.rand(len(self._scores) - 1)
        singles = self._tried[1:][np.lexsort((ties, -self._scores[1:]))]
        if not len(singles):
            return []
        for generation in range(_MAX_GROWING_GENERATIONS):
            found = self._best(count)
            has_singles = len(found) == count and self._changed(found).sum() == count
            if has_singles or (len(found) and generation >= _GROWING_GENERATIONS):
                break
            self._try(self._grown(singles, generation))
        for _ in range(_SHRINKING_GENERATIONS):
            self._try([smaller for each in self._best(count + 2) for smaller in self._shrunk(each)])
        return self._checked(self._best(count))

    def _single_changes(self, steps: int) -> list[np.ndarray]:
        return [
            self._with(self._now, position, value)
            for position, actionable in enumerate(self._actionables)
            for value in actionable.options(self._now[position], steps)
        ]

    def _grown(self, singles: np.ndarray, generation: int) -> list[np.ndarray]:
        """Cross the candidates that come nearest with single changes, the best of them first."""
        failed = np.flatnonzero(~self._reached)[1:]
        failed = self._tried[failed[np.argsort(-self._scores[failed], kind="stable")]]
        parents = self._one_of_each_kind(failed)[:_PARENTS]
        useful = self._one_of_each_kind(singles)
        offspring = [
            self._crossed(parent, other) for parent in parents for other in useful[:_PARENTS]
        ]
        combined = self._now
        for single in useful:
            offspring.append(combined := self._crossed(combined, single))
        by_column = [
            singles[(self._changed(singles) == self._changed(each)).all(axis=1)] for each in useful
        ]
        while len(offspring) < _OFFSPRING:  # these find changes that work only together
            child = self._now
            for _ in range(self._rng.randint(2, 4 + 2 * generation)):
                changes = by_column[self._early_position(len(by_column))]
                child = self._crossed(child, changes[self._early_position(len(changes))])
            offspring.append(child)
        return offspring

    def _early_position(self, length: int) -> int:
        """Draw a position in a ranking. The first are the likeliest."""
        return int(length * self._rng.rand() ** 2)

    def _shrunk(self, candidate: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the candidate with each change undone or made smaller, and with all of them so."""
        changed = np.flatnonzero(self._changed(candidate)).tolist()
        steps = {
            n: self._actionables[n].between(self._now[n], candidate[n], _SMALLER_CHANGES)
            for n in changed
        }
        for n, values in steps.items():
            yield from (self._with(candidate, n, value) for value in (self._now[n], *values))
        for share in (0.2, 0.4, 0.6) if len(changed) > 1 else ():
            together = candidate.copy()
            for n, values in steps.items():
                wanted = candidate[n] + share * (self._now[n] - candidate[n])
                together[n] = min(values, key=lambda x: abs(x - wanted), default=candidate[n])
            yield together

    def _best(self, count: int) -> np.ndarray:
        """Return the best candidates that reach the aim. None only adds changes to another."""
        reached = self._tried[self._reached]
        changed = self._changed(reached)
        distances = self._distances(reached) + _IMPLAUSIBILITY_WEIGHT * self._implausibility(
            reached
        )
        chosen: list[int] = []
        for position in np.lexsort((distances, changed.sum(axis=1))):
            if len(chosen) == count:
                break
            if not any((changed[position] >= changed[other]).all() for other in chosen):
                chosen.append(position)
        return np.asarray(reached[chosen])

    def _try(self, candidates: list[np.ndarray]) -> None:
        repaired = np.reshape(candidates, (-1, len(self._actionables)))
        for one_hot in self._one_hot_sets:
            one_hot.repair(repaired)
        new = {each.tobytes(): each for each in repaired if each.tobytes() not in self._seen}
        if not new:
            return
        self._seen |= new.keys()
        values, task = np.array(list(new.values())), self._task
        if task.ask_encoded:
            predictions = task.ask_encoded(self._encode(values))
        else:
            predictions = task.ask(self._rows(values))
        reached, scores = task.aim.judge(predictions, self._answer)
        self._tried = np.vstack([self._tried, values])
        self._reached, self._scores = np.r_[self._reached, reached], np.r_[self._scores, scores]

    def _checked(self, candidates: np.ndarray) -> list[Found]:
        """Predict the exact rows that the user will get, and keep those that reach the aim."""
        if not len(candidates):
            return []
        predictions = self._task.ask(self._rows(candidates))
        reached, _ = self._task.aim.judge(predictions, self._answer)
        found = []
        for n in np.flatnonzero(reached):
            values, answer = candidates[n], predictions.values.tolist()[n]
            changes = (
                self._actionables[k].words(values[k], self._now[k], self._cells[k])
                for k in np.flatnonzero(self._changed(values))
            )
            shown = number_text(answer, 6) if predictions.are_numbers else answer
            words = f"The answer would be {shown} if {' and '.join(changes)}."
            distance = float(self._distances(candidates)[n])
            found.append(Found(self._new_cells(values), answer, distance, words))
        return found

    def _changed(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values != self._now) & ~np.isnan(values))

    def _distances(self, values: np.ndarray) -> np.ndarray:
        each = (x.distances(values[:, n], self._now[n]) for n, x in enumerate(self._actionables))
        return np.asarray(sum(each))

    def _implausibility(self, values: np.ndarray) -> np.ndarray:
        """Measure how much further than the row each candidate is from its nearest typical row."""
        values = np.vstack([self._now, values])
        each = (x.distances(values[:, [n]], x.typical) for n, x in enumerate(self._actionables))
        nearest = (self._fixed_distances + sum(each)).min(axis=1)
        return np.asarray(np.maximum(nearest[1:] - nearest[0], 0))

    @cached_property
    def _fixed_distances(self) -> np.ndarray:
        """The row's distance from each typical row, in the numbers that cannot change."""
        typical, features = self._task.typical, self._task.schema.features
        fixed = np.array([feature.column.kind == "number" for feature in features])
        fixed[[actionable.feature for actionable in self._actionables]] = False
        apart = np.nan_to_num(np.abs(typical - self._encoded)[:, fixed])
        return np.asarray((apart / np.maximum(apart.mean(axis=0), 1e-300)).sum(axis=1))

    def _one_of_each_kind(self, candidates: np.ndarray) -> np.ndarray:
        """Keep the first candidate for each set of changed columns."""
        firsts = {
            kind.tobytes(): n for n, kind in reversed(list(enumerate(self._changed(candidates))))
        }
        return candidates[sorted(firsts.values())]

    def _crossed(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.where(self._changed(second), second, first)

    @staticmethod
    def _with(candidate: np.ndarray, position: int, value: float) -> np.ndarray:
        changed = candidate.copy()
        changed[position] = value
        return changed

    def _new_cells(self, values: np.ndarray) -> dict[str, object]:
        return {
            self._actionables[n].column.name: self._actionables[n].cell(values[n], self._cells[n])
            for n in np.flatnonzero(self._changed(values))
        }

    def _rows(self, candidates: np.ndarray) -> pd.DataFrame:
        copies = self._row.iloc[np.zeros(len(candidates), int)].reset_index(drop=True)
        return _with_cells(copies, list(map(self._new_cells, candidates)))

    def _encode(self, candidates: np.ndarray) -> np.ndarray:
        X = np.repeat(self._encoded, len(candidates), axis=0)
        X[:, [actionable.feature for actionable in self._actionables]] = candidates
        for n, actionable in enumerate(self._actionables):
            column = actionable.column
            for row in np.flatnonzero(self._changed(candidates)[:, n]) if column.width > 1 else ():
                words = column.encode_text(column.categories[int(candidates[row, n])])
                X[row, actionable.feature : actionable.feature + column.width] = words
        return X


def _with_cells(rows: pd.DataFrame, cells: list[dict[str, object]]) -> pd.DataFrame:
    """Give each row its new cells. A column keeps its type if that holds them as they are."""
    rows = rows.copy()
    for name in dict.fromkeys(name for each in cells for name in each):
        dtype = rows[name].dtype
        values = [each.get(name, old) for each, old in zip(cells, rows[name].tolist(), strict=True)]
        new = pd.Series(values, rows.index, object)
        if isinstance(dtype, pd.CategoricalDtype):
            fits = new.dropna().isin(dtype.categories).all()
        else:
            kinds = {"i": int, "u": int, "f": int | float, "b": bool}.get(dtype.kind, str)
            fits = all(isinstance(each[name], kinds) for each in cells if name in each)
            fits &= dtype.kind not in "iuf" or dtype.itemsize == 8
        rows[name] = new.astype(dtype) if fits else new.infer_objects()
    return rows
