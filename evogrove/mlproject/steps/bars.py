"""The limits that a user sets on a job's results, and the checks of them."""

from dataclasses import dataclass

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.number_text import number_text, score_text
from evogrove.components.base.validation import check_positive
from evogrove.components.evaluation.group_ratios import lowest_in_words
from evogrove.components.targets.metrics import Score
from evogrove.mlproject.steps.gates import Checks


@dataclass(frozen=True)
class Bars:
    """The limits that the user has set. None is no limit."""

    min_score: float | None = None
    max_error: float | None = None
    max_cost: float | None = None
    max_latency: float | None = None
    max_size: float | None = None
    min_fidelity: float | None = None
    min_class_fidelity: float | None = None
    max_drift: float | None = None
    min_group_ratio: float | None = None
    fail_on: str | None = None

    @property
    def need_labels(self) -> bool:
        return (self.min_score, self.max_error, self.max_cost) != (None, None, None)

    def check_metric(self, metric: Score) -> None:
        """Refuse a gate that points the wrong way, or that nothing could pass."""
        least = self.min_score
        check_positive("max_error", self.max_error)
        check_positive("max_cost", self.max_cost)
        if metric.is_error and least is not None and least >= 0:
            raise InputError(
                f"{metric.name} is an error, so lower is better and `min_score={least:g}` cannot "
                f"apply. Pass `max_error` with the largest {metric.name} to accept, or "
                "`metric='r2'`."
            )
        if self.max_error is not None and not metric.is_error:
            raise InputError(
                f"`max_error` limits a regression's error, and a higher {metric.name} is better. "
                "Pass `min_score` instead."
            )
        if (least or 0) > metric.best_possible:
            raise InputError(
                f"No model can reach `min_score={least:g}`: {metric.name} is at most "
                f"{metric.best_possible:g}. Give a lower one."
            )

    def on_score(self, metric: Score, value: float) -> Checks:
        """Check a test score. An error's `value` is positive, and its `min_score` negative."""
        name = f"test_{metric.name}"
        if not metric.is_error:
            return at_least(name, value, self.min_score)
        most = None if self.min_score is None else -self.min_score
        return at_most(name, value, self.max_error) + at_most(name, value, most)

    def on_group_ratios(self, ratios: pd.DataFrame) -> Checks:
        if self.min_group_ratio is None:
            return []
        if not (ratios.group != ratios.against).any():
            return ["`min_group_ratio` cannot be judged: no two groups have enough rows."]
        lowest = ratios.groupby("answer").ratio.min()
        [miss] = at_least("group_ratio", lowest.min(), self.min_group_ratio)
        if miss and lowest.max() >= self.min_group_ratio:
            miss += " Each answer was checked; name the favourable one with `favourable_class`."
        return [miss and f"{miss} {lowest_in_words(ratios)}"]


def at_least(name: str, value: float, least: float | None) -> Checks:
    if least is None:
        return []
    miss = f"{name} is {score_text(value)}, below {number_text(least, 6)}."
    return [None if value >= least else miss]


def at_most(name: str, value: float, most: float | None) -> Checks:
    if most is None:
        return []
    miss = f"{name} is {score_text(value)}, above {number_text(most, 6)}."
    return [None if value <= most else miss]
