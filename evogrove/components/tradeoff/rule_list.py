"""An ordered list of if-then rules, learnt by Cohen's IREP*, the first stage of RIPPER.

Rules are learnt for one class at a time, rarest first. Each is grown by FOIL's information gain on
two thirds of the rows that no rule covers yet, and pruned on the other third. The rules test
discretised features: `states` has the shape (rows, features).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from evogrove.components.tables.schema import Feature
from evogrove.components.targets.confusion import class_counts
from evogrove.components.tradeoff.discretising import cut_names, fit_states, state_names, to_states
from evogrove.components.tradeoff.outcomes import Outcomes
from evogrove.components.tradeoff.white_box import Display, WhiteBox, row_weights, smoothed

Condition = tuple[int, int, int]
"""A feature's position, and the lowest and highest state that it may have."""
_MAX_CONDITIONS = 8
_FAILURES_ALLOWED = 3
"""A class gets no more rules once this many attempts have given none."""


@dataclass(eq=False, repr=False)
class RuleList(WhiteBox):
    """A rule list with at most `max_size` conditions in all.

    A rule is kept only if it reaches `min_precision` on the rows that it is pruned on.
    """

    bins: int = 12
    min_precision: float = 0.5
    max_size: int = 60
    category_counts: Sequence[int] = ()
    random_state: int | None = None

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = row_weights(sample_weight, len(y))
        self.classes_ = np.unique(y)
        totals = np.bincount(y, weights)
        self.prior_ = totals / len(y)
        self.states_ = fit_states(X, y, weights, self.category_counts, self.bins)
        states = to_states(X, self.states_)
        rng = np.random.default_rng(self.random_state)
        self.rules_: list[np.ndarray] = []
        self.size_ = 0
        uncovered = np.arange(len(y))
        labels = np.argsort(totals, kind="stable")[:-1]  # the commonest class is the default
        for done, label in enumerate(labels):
            # The classes that are left share the conditions that are left.
            fair_share = max(1, (self.max_size - self.size_) // (len(labels) - done))
            size_limit = min(self.size_ + fair_share, self.max_size)
            failures = 0
            while failures < _FAILURES_ALLOWED and self.size_ < size_limit:
                max_length = min(size_limit - self.size_, _MAX_CONDITIONS)
                rule = self._learn_rule(
                    states[uncovered], y[uncovered] == label, weights[uncovered], max_length, rng
                )
                if not rule:
                    failures += 1
                    continue
                self.rules_.append(np.array(rule))
                self.size_ += len(rule)
                uncovered = uncovered[~_covers(rule, states[uncovered])]
        self.counts_ = class_counts(
            self._first_match(states), y, len(self.rules_) + 1, len(totals), weights
        )
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        matched = self._first_match(to_states(X, self.states_))
        return smoothed(self.counts_, self.prior_)[matched]

    def display(self, features: Sequence[Feature], outcomes: Outcomes) -> Display:
        def text(position: int, low: int, high: int) -> str:
            name = features[self.states_["features"][position]].name
            cuts = cut_names(self.states_, position, features)
            if not self.states_["ordered"][position] or high == 0:
                return f"{name} is {state_names(self.states_, position, features)[low]}"
            return f"{name} < {cuts[high - 1]}" if low == 1 else f"{name} ≥ {cuts[low - 2]}"

        conditions = [" and ".join(text(*condition) for condition in rule) for rule in self.rules_]
        columns = outcomes.columns(smoothed(self.counts_, self.prior_), self.counts_.sum(axis=1))
        return Display(
            "The first rule that matches decides; a missing value is neither below nor above a "
            f"number. {outcomes.decision}",
            table=pd.DataFrame({"if": [*conditions, "otherwise"]} | columns),
        )

    def _first_match(self, states: np.ndarray) -> np.ndarray:
        """Return the position of the first rule that covers each row; the default rule is last."""
        matches = [*(_covers(rule, states) for rule in self.rules_), np.ones(len(states), bool)]
        return np.argmax(matches, axis=0)

    def _learn_rule(
        self,
        states: np.ndarray,
        positive: np.ndarray,
        weights: np.ndarray,
        max_length: int,
        rng: np.random.Generator,
    ) -> list[Condition]:
        """Grow and prune one rule for the `positive` rows. It is empty if none is good enough."""
        growing = rng.random(len(states)) < 2 / 3
        rule: list[Condition] = []
        rows = np.flatnonzero(growing)
        while len(rule) < max_length and 0 < positive[rows].sum() < len(rows):
            condition = self._best_condition(states[rows], positive[rows], weights[rows])
            if condition is None:
                break
            rule.append(condition)
            rows = rows[_covers([condition], states[rows])]
        # Prune to the prefix with the best smoothed precision on the other rows.
        states, positive, weights = states[~growing], positive[~growing], weights[~growing]
        precisions = []
        for length in range(1, len(rule) + 1):
            covered = weights * _covers(rule[:length], states)
            hits = covered @ positive
            precisions.append((hits + 0.5) / (covered.sum() + 1.5) if hits else 0.0)
        if not rule or max(precisions) < self.min_precision:
            return []
        return rule[: int(np.argmax(precisions)) + 1]

    def _best_condition(
        self, states: np.ndarray, positive: np.ndarray, weights: np.ndarray
    ) -> Condition | None:
        """Return the condition with the highest FOIL gain, or None if none gains."""
        counts, ordered = self.states_["counts"], self.states_["ordered"][:, None]
        width = int(counts.max())
        slots = states + width * np.arange(len(counts))

        def coverage(row_slots: np.ndarray, slot_weights: np.ndarray) -> np.ndarray:
            """Weigh the rows that each condition covers, in the shape (3, features, states).

            The three kinds of condition are "equals", "at most" and "at least" a state.
            """
            repeated = np.repeat(slot_weights, len(counts))
            equal = np.bincount(row_slots.ravel(), repeated, width * len(counts)).reshape(-1, width)
            numeric = equal * (np.arange(width) > 0) * ordered
            at_most = numeric.cumsum(axis=1)
            at_least = numeric[:, ::-1].cumsum(axis=1)[:, ::-1]
            return np.array([equal - numeric, at_most, at_least])

        hits, rows = coverage(slots[positive], weights[positive]), coverage(slots, weights)
        base_rate = np.average(positive, weights=weights)
        gains = hits * np.log(np.maximum(hits, 1e-9) / np.maximum(rows, 1e-9) / base_rate)
        # "At least the lowest" and "at most the highest" state have no cut to show.
        gains[2, :, :2] = 0
        gains[1][np.arange(width) >= counts[:, None] - 1] = 0
        kind, position, state = map(int, np.unravel_index(gains.argmax(), gains.shape))
        if gains.max() <= 1e-9:
            return None
        return [(position, state, state), (position, 1, state), (position, state, width)][kind]


def _covers(rule: Sequence[Condition] | np.ndarray, states: np.ndarray) -> np.ndarray:
    inside = np.ones(len(states), bool)
    for position, low, high in rule:
        inside &= (states[:, position] >= low) & (states[:, position] <= high)
    return inside
