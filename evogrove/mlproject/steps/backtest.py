"""Scores a recipe on the latest rows, from several origins, as if it were retrained at each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import score_text
from evogrove.components.ensembles.model import Ensemble, NumberEnsemble
from evogrove.components.evaluation.scores import Scorer, Scores
from evogrove.components.targets.measure_names import title_of
from evogrove.components.targets.predictions import Predictions
from evogrove.mlproject.steps.search import refitted
from evogrove.mlproject.steps.split import Split

_ORIGINS = 3
_MIN_PERIOD_ROWS = 30


@dataclass(frozen=True)
class Backtest:
    """The test rows' `scores` from the first origin, and the `periods` of those rows.

    In `retrained`, each period is predicted from its own origin. `table` has the score of each
    origin's model in each later period, and `lines` say it in words.
    """

    scores: Scores
    retrained: Scores
    periods: np.ndarray
    table: pd.DataFrame
    lines: list[str]

    def widened(self, model: Ensemble) -> Ensemble:
        """Widen a model's intervals as far as these rows needed."""
        scores = self.scores
        if not isinstance(model, NumberEnsemble) or scores.intervals is None:
            return model
        ratios = scores.row_errors / np.maximum(scores.intervals[:, 1] - scores.predicted, 1e-12)
        factor = model.intervals.factor * max(1, np.quantile(ratios, model.intervals.coverage))
        return replace(model, intervals=replace(model.intervals, factor=float(factor)))


def backtest(model: Ensemble, split: Split, scorer: Scorer) -> Backtest:
    """Test a model that was searched on the split's training rows. The rows are in time order."""
    later = split.test_structure
    assert later.times is not None
    periods = later.periods(int(np.clip(len(split.test) // _MIN_PERIOD_ROWS, 1, _ORIGINS)))
    origins = later.times[np.unique(periods, return_index=True)[1]]
    predictions = [model.predictions(split.test)]
    for origin in origins[1:]:
        known = split.rows.table.iloc[split.structure.known_at(origin)]
        predictions.append(refitted(model, known, split, quietly=True).predictions(split.test))
    freshest = [each.take(np.flatnonzero(periods == n)) for n, each in enumerate(predictions)]
    retrained = scorer.score(Predictions.concatenate(freshest))
    by_origin, metric = list(map(scorer.score, predictions)), scorer.selection_metric
    table = pd.DataFrame(
        {
            "origin": later.time_text(origins[origin]),
            "from": later.time_text(origins[period]),
            "to": later.time_text(later.times[rows].max()),
            "age": round(float(later.times[rows].mean() - origins[origin]), 1),
            "rows": len(rows),
            metric.name: by_origin[origin].value(metric, rows),
        }
        for origin in range(len(origins))
        for period in range(origin, len(origins))
        for rows in [np.flatnonzero(periods == period)]
    )
    table["age"] = table.age.round().astype(int) if table.age.min() >= 1 else table.age
    lines = list(_lines(split, table, by_origin, periods))
    return Backtest(by_origin[0], retrained, periods, table, lines)


def _lines(
    split: Split, table: pd.DataFrame, by_origin: list[Scores], periods: np.ndarray
) -> Iterator[str]:
    later, count = split.test_structure, len(by_origin)
    yield (
        f"The score is that of the model as trained on the rows before {table.origin.iloc[0]}. It "
        f"was then refitted through {table.to.iloc[-1]}."
    )
    if count == 1:
        return
    last = np.flatnonzero(periods == count - 1)
    old, new = (by_origin[n].within(last, later.take(last).units) for n in (0, -1))
    metric, ages = new.scorer.selection_metric, table.age[table.to == table.to.iloc[-1]]
    lead = new.lead_over(old, metric)
    if not np.isfinite(lead.value):
        return
    age = f"{ages.max() - ages.min():,.0f} {'days' if later.are_dates else 'in time'}"
    advice = (
        "Retrain more often than that." if lead.low > 0 else "Chance could explain that difference."
    )
    yield (
        f"In the last period, a fresh model's {title_of(metric.name)} is "
        f"{score_text(new.value(metric), 3)}, and that of one {age} older is "
        f"{score_text(old.value(metric), 3)}. {advice}"
    )
