"""An ordered list of if-then rules, learnt as RIPPER learns its first one (Cohen's IREP*)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from evogrove.components.tables.schema import Feature
from evogrove.components.targets.metrics import class_counts
from evogrove.components.tradeoff.discretising import cut_names, fit_states, state_names, to_states
from evogrove.components.tradeoff.outcomes import Outcomes
from evogrove.components.tradeoff.white_box import Display, WhiteBox, row_weights, smoothed

Condition = tuple[int, int, int]
"""A feature's position, and the lowest and highest state that it may have."""
_MAX_CONDITIONS = 8
_FAILURES_ALLOWED = 3


class RuleList(WhiteBox):
    """Rarest class first, each rule is grown by FOIL's gain on two thirds of the uncovered rows and
    pruned on the rest. It stays if it reaches `min_precision` there. `max_size` caps the
    conditions."""

    def __init__(
        self,
        bins: int = 12,
        min_precision: float = 0.5,
        max_size: int = 60,
        category_counts: Sequence[int] = (),
        random_state: int | None = None,
    ) -> None:
        self.bins = bins
        self.min_precision = min_precision
        self.max_size = max_size
        self.category_counts = category_counts
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = row_weights(sample_weight, len(y))
        self.classes_, totals = np.unique(y), np.bincount(y, weights)
        self.prior_ = totals / len(y)
        self.states_ = fit_states(X, y, weights, self.category_counts, self.bins)
        states = to_states(X, self.states_)
        rng = np.random.default_rng(self.random_state)
        self.rules_: list[np.ndarray] = []
        self.size_, uncovered = 0, np.arange(len(y))
        for done, label in enumerate(np.argsort(totals, kind="stable")[:-1]):
            allowance = self.size_ + max(
                1, (self.max_size - self.size_) // (len(totals) - 1 - done)
            )
            failures = 0
            while (
                failures < _FAILURES_ALLOWED
                and (room := min(allowance, self.max_size) - self.size_) > 0
            ):
                rule = self._learn_rule(
                    states[uncovered],
                    y[uncovered] == label,
                    weights[uncovered],
                    min(room, _MAX_CONDITIONS),
                    rng,
                )
                failures += not rule
                if rule:
                    self.rules_.append(np.array(rule))
                    self.size_ = self.size_ + len(rule)
                    uncovered = uncovered[~_covers(rule, states[uncovered])]
        self.counts_ = class_counts(
            self._first_match(states), y, len(self.rules_) + 1, len(totals), weights
        )
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        probabilities: np.ndarray = smoothed(self.counts_, self.prior_)[
            self._first_match(to_states(X, self.states_))
        ]
        return probabilities

    def display(self, features: Sequence[Feature], outcomes: Outcomes) -> Display:
        def text(position: int, low: int, high: int) -> str:
            name = features[self.states_["features"][position]].name
            cuts = cut_names(self.states_, position, features)
            if not self.states_["ordered"][position] or high == 0:
                return f"{name} is {state_names(self.states_, position, features)[low]}"
            return f"{name} < {cuts[high - 1]}" if low == 1 else f"{name} ≥ {cuts[low - 2]}"

        conditions = [" and ".join(text(*condition) for condition in rule) for rule in self.rules_]
        said = outcomes.columns(smoothed(self.counts_, self.prior_), self.counts_.sum(axis=1))
        return Display(
            "The first rule that matches decides; a missing value is neither below nor above a "
            f"number. {outcomes.decision}",
            table=pd.DataFrame({"if": [*conditions, "otherwise"]} | said),
        )

    def _first_match(self, states: np.ndarray) -> np.ndarray:
        matches = [*(_covers(rule, states) for rule in self.rules_), np.ones(len(states), bool)]
        first: np.ndarray = np.argmax(matches, axis=0)
        return first

    def _learn_rule(
        self,
        states: np.ndarray,
        positive: np.ndarray,
        weights: np.ndarray,
        room: int,
        rng: np.random.Generator,
    ) -> list[Condition]:
        growing = rng.random(len(states)) < 2 / 3
        rule: list[Condition] = []
        rows = np.flatnonzero(growing)
        while len(rule) < room and 0 < positive[rows].sum() < len(rows):
            condition = self._best_condition(states[rows], positive[rows], weights[rows])
            if condition is None:
                break
            rule.append(condition)
            rows = rows[_covers([condition], states[rows])]
        held, wanted, own = states[~growing], positive[~growing], weights[~growing]
        covered = [own * _covers(rule[: length + 1], held) for length in range(len(rule))]
        precisions = [
            (rows @ wanted + 0.5) / (rows.sum() + 1.5) if rows @ wanted else 0.0 for rows in covered
        ]
        if not rule or max(precisions) < self.min_precision:
            return []
        return rule[: int(np.argmax(precisions)) + 1]

    def _best_condition(
        self, states: np.ndarray, positive: np.ndarray, weights: np.ndarray
    ) -> Condition | None:
        counts, ordered = self.states_["counts"], self.states_["ordered"][:, None]
        width = int(counts.max())
        slots = states + width * np.arange(len(counts))

        def coverage(chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            """Rows in each state, in the known states up to it, and in those from it on."""
            each = np.repeat(own, len(counts))
            equal = np.bincount(chosen.ravel(), each, width * len(counts)).reshape(-1, width)
            known = equal * (np.arange(width) > 0) * ordered
            return np.array(
                [equal - known, known.cumsum(axis=1), known[:, ::-1].cumsum(axis=1)[:, ::-1]]
            )

        hits, rows = coverage(slots[positive], weights[positive]), coverage(slots, weights)
        before = np.average(positive, weights=weights)
        gains = hits * np.log(np.maximum(hits, 1e-9) / np.maximum(rows, 1e-9) / before)
        gains[2, :, :2] = 0
        gains[1][np.arange(width) >= counts[:, None] - 1] = 0
        kind, position, state = map(int, np.unravel_index(gains.argmax(), gains.shape))
        if gains.max() <= 1e-9:
            return None
        return [(position, state, state), (position, 1, state), (position, state, width)][kind]


def _covers(rule: Any, states: np.ndarray) -> np.ndarray:
    inside = np.ones(len(states), bool)
    for position, low, high in rule:
        inside &= (states[:, position] >= low) & (states[:, position] <= high)
    return inside
