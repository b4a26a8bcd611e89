"""The scores that `evaluate` judges a model against: at best, those of its own test rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.base.judge import Estimate
from evogrove.components.evaluation.degradation import MIN_ROWS, like
from evogrove.components.evaluation.scores import Scores
from evogrove.components.targets.label import ScoreSummary
from evogrove.registry.explanations.logged_datasets import logged_row_count
from evogrove.tracking.history import Entry

JOBS_OF_ONE_MODEL = (None, "evolve", "autovoter", "export")
_ENOUGH_ROWS = 200


@dataclass(frozen=True)
class EarlierScores:
    """The `summary` of some scores, and `when` they were measured, in words.

    Unless they are `held_out`, the model may have trained on those rows. A measure in the summary
    may lack its interval, and `rows` is 0 if it is unknown.
    """

    summary: ScoreSummary
    when: str
    held_out: bool = True

    @property
    def scores(self) -> dict[str, float]:
        return {name: ends[0] for name, ends in self.summary.measures.items()}

    def estimate(self, name: str, now: Estimate, rows_now: int) -> Estimate:
        """Give a measure with its interval, or else with one like the one that it has `now`."""
        value, *ends = self.summary.measures[name]
        if ends:
            return Estimate(value, *ends)
        return like(value, now, rows_now / (self.summary.rows or rows_now))


def on_record(measure: str, stored: ScoreSummary | None) -> EarlierScores | None:
    return EarlierScores(stored, "when trained") if stored and measure in stored.measures else None


def earlier_scores(
    measure: str,
    run_id: str | None,
    history: Sequence[Entry],
    on_reference: Scores | None,
    held_out: bool,
    is_grouped: bool,
) -> EarlierScores | None:
    """Find the `measure` for a model that does not store it.

    The first choice is its `held_out` reference rows. Then come its run, its first evaluation with
    enough labels, and other reference rows. Those name no groups, so their intervals do not count
    for grouped rows.
    """
    rescored = None
    if on_reference and measure in on_reference.measures:
        rescored = on_reference.summary
        if is_grouped:
            rescored = replace(rescored, measures={k: v[:1] for k, v in rescored.measures.items()})
    if rescored and held_out:
        return EarlierScores(rescored, "when trained")
    logged = [(_logged_scores(run_id), "when trained")]
    logged += sorted(_evaluated(history), key=lambda pair: -min(pair[0].rows, _ENOUGH_ROWS))
    for summary, when in logged:
        if measure in summary.measures:
            return EarlierScores(summary, when)
    return EarlierScores(rescored, "on the reference rows", False) if rescored else None


def last_foretold(
    history: Sequence[Entry], stored: ScoreSummary | None
) -> tuple[ScoreSummary | None, str]:
    """Find the latest labelled rows whose scores the model foretold, and say which they are."""
    labelled = [pair for pair in _evaluated(history) if pair[0].expected]
    return labelled[-1] if labelled else (stored, "on its test rows")


def _evaluated(history: Sequence[Entry]) -> list[tuple[ScoreSummary, str]]:
    found = [
        (
            _summary(each.metrics, each.metrics.get("labelled_rows", each.metrics.get("rows"))),
            f"on {each.data}",
        )
        for each in history
    ]
    return [pair for pair in found if not 0 < pair[0].rows < MIN_ROWS]


def _logged_scores(run_id: str | None) -> ScoreSummary:
    with suppress(MlflowException):  # the run is in another store
        run = MlflowClient().get_run(run_id) if run_id else None
        if run and run.data.tags.get("evogrove.job") in JOBS_OF_ONE_MODEL:
            return _summary(run.data.metrics, logged_row_count(run_id, "test"))
    return _summary({}, None)


def _summary(metrics: Mapping[str, float], rows: float | None) -> ScoreSummary:
    measures = {
        key.removeprefix("test_"): [
            metrics[k] for k in (key, f"{key}_low", f"{key}_high") if k in metrics
        ]
        for key in metrics
        if key.startswith("test_")
    }
    measures = {name: ends if len(ends) == 3 else ends[:1] for name, ends in measures.items()}
    expected = {name: metrics[key] for name in measures if (key := f"expected_{name}") in metrics}
    return ScoreSummary(int(rows or 0), measures, {}, expected)
