"""Estimates a classifier's score on rows that have no labels yet.

If its probabilities are calibrated, labels drawn from them are as good as the true ones. That holds
while the link between the columns and the label is unchanged, which only true labels can show.
"""

from dataclasses import dataclass

import numpy as np

from evogrove.components.base.judge import Estimate
from evogrove.components.evaluation.scores import Scores
from evogrove.components.targets.label import ScoreSummary

_DRAWS = 200
_MAX_ROWS = 20_000


@dataclass(frozen=True)
class EstimatedScores:
    """Estimates by the measures' names, the main one first, for so many `rows`.

    `tested` has the same measures on the model's test rows.
    """

    rows: int
    measures: dict[str, Estimate]
    tested: dict[str, float]

    @property
    def metrics(self) -> dict[str, float]:
        return {
            f"estimated_{name}{end}": value
            for name, estimate in self.measures.items()
            for end, value in zip(("", "_low", "_high"), estimate, strict=True)
        }


def estimate_scores(scores: Scores, tested: ScoreSummary | None) -> EstimatedScores:
    """Estimate the main score and ROC AUC. The `scores`' own labels are ignored.

    An interval allows for the luck of the labels, and for that of the `tested` rows, since the
    calibration is known no better than the test score.
    """
    rng, rows = np.random.default_rng(0), len(scores.y)
    sample = scores.take(rng.permutation(rows)[:_MAX_ROWS])
    assert sample.probabilities is not None
    below = sample.probabilities.cumsum(axis=1)[:, :-1]
    metrics = {n: m for n, m in scores.measures.items() if n in (scores.main.name, "roc_auc")}
    drawn = []
    for _ in range(_DRAWS):
        sample.y[:] = (rng.random((len(below), 1)) >= below).sum(axis=1)
        drawn.append([sample.value(metric) for metric in metrics.values()])
    known, measures = tested.measures if tested else {}, {}
    for (name, metric), values in zip(metrics.items(), np.transpose(drawn), strict=True):
        if not np.isfinite(value := values.mean()):
            continue
        _, low, high = known.get(name, (0, 0, 0))
        below_by, above_by = np.hypot(np.percentile(values, [2.5, 97.5]) - value, (high - low) / 2)
        most = np.inf if metric.is_error else metric.best_possible
        measures[name] = Estimate(float(value), value - below_by, min(value + above_by, most))
    return EstimatedScores(rows, measures, {n: known[n][0] for n in measures if n in known})
