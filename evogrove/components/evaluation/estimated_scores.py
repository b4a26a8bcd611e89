"""Estimates a classifier's score on rows that have no labels yet.

If its probabilities are calibrated, labels drawn from them are as good as the true ones. That fades
with time, so the estimate allows for how far they erred on the last rows that had labels.
It assumes that the link between the columns and the label is unchanged since then.
"""

from dataclasses import dataclass

import numpy as np

from evogrove.components.base.judge import Estimate
from evogrove.components.evaluation.scores import Scores
from evogrove.components.targets.label import ScoreSummary

_DRAWS = 200
_Z = 1.96


@dataclass(frozen=True)
class EstimatedScores:
    """Estimates by the measures' names, the main one first, for so many `rows`.

    `known` has the same measures on the last labelled rows, and `when` says which those were.
    """

    rows: int
    measures: dict[str, Estimate]
    known: dict[str, float]
    when: str

    @property
    def metrics(self) -> dict[str, float]:
        return {
            f"estimated_{name}{end}": value
            for name, estimate in self.measures.items()
            for end, value in zip(("", "_low", "_high"), estimate, strict=True)
        }


def estimate_scores(scores: Scores, known: ScoreSummary | None, when: str) -> EstimatedScores:
    """Estimate the main score and ROC AUC. The `scores`' own labels are ignored.

    The estimate moves by the part of the `known` rows' error that chance does not explain. Its
    interval allows for the luck of both sets of labels, and for that error to double or vanish.
    """
    rows, measures = len(scores.y), {}
    then: dict[str, float] = {}
    for name, values in scores.drawn(_DRAWS).items():
        metric, value = scores.measures[name], values.mean()
        luck = np.abs(np.percentile(values, [2.5, 97.5]) - value)
        noise = error = 0.0
        if known and name in known.measures:
            then[name], *ends = known.measures[name]
            noise = np.ptp(ends) / 2 if ends else luck.mean() * np.sqrt(rows / (known.rows or rows))
            error = then[name] - known.expected.get(name, then[name])
        error *= max(0.0, 1 - (noise / _Z / error) ** 2) if error else 0.0
        below, above = np.sqrt(luck**2 + noise**2 + error**2)
        ends = value + error + np.array([0, -below, above])
        best, least = metric.shown(metric.best_possible), min(0, values.min(), then.get(name, 0))
        ends = ends.clip(max(best, least)) if metric.is_error else ends.clip(least, best)
        if np.isfinite(ends).all():
            measures[name] = Estimate(*map(float, ends))
    return EstimatedScores(rows, measures, then, when)
