"""The scores that `evaluate` judges a model against: at best, those of its own test rows."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.evaluation.scores import Scores
from evogrove.components.targets.target import Classes
from evogrove.tracking.history import Entry

_JOBS_OF_ONE_MODEL = (None, "evolve", "autovoter")


@dataclass(frozen=True)
class EarlierScores:
    """`scores` by measure, on so many `rows` if that is known, and `when` that was, in words.

    Unless they are `held_out`, the model may have trained on those rows. `classes` has each
    class's rates.
    """

    scores: Mapping[str, float]
    rows: float | None
    when: str
    held_out: bool = True
    classes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


def earlier_scores(
    measure: str,
    run_id: str | None,
    history: Sequence[Entry],
    on_reference: Scores | None,
    held_out: bool,
) -> EarlierScores | None:
    """Take the first source that has the `measure`.

    They are the model's run with its `held_out` reference rows, its first evaluation, and other
    reference rows.
    """
    known, rows = _logged_scores(run_id)
    figures, classes = {}, {}
    if on_reference:
        figures = on_reference.figures
        if isinstance(on_reference.target, Classes):
            classes = on_reference.per_class.set_index("class").to_dict("index")
    if on_reference and held_out:
        return EarlierScores(figures | known, len(on_reference.y), "when trained", True, classes)
    if measure in known:
        return EarlierScores(known, rows, "when trained")
    for entry in history:
        if measure in (scores := _test_scores(entry.metrics)):
            return EarlierScores(scores, entry.metrics.get("rows"), f"on {entry.data}")
    if on_reference and measure in figures:
        return EarlierScores(figures, len(on_reference.y), "on the reference rows", False, classes)
    return None


def _logged_scores(run_id: str | None) -> tuple[dict[str, float], int | None]:
    """Return a run's test scores, and the number of its test rows."""
    with suppress(MlflowException):  # the run is in another store
        run = MlflowClient().get_run(run_id) if run_id else None
        if run and run.data.tags.get("evogrove.job") in _JOBS_OF_ONE_MODEL:
            profiles = (
                json.loads(used.dataset.profile or "{}")
                for used in run.inputs.dataset_inputs
                if any(tag.value.startswith("test") for tag in used.tags)
            )
            rows = next((profile.get("num_rows") for profile in profiles), None)
            return _test_scores(run.data.metrics), rows
    return {}, None


def _test_scores(metrics: Mapping[str, float]) -> dict[str, float]:
    return {k.removeprefix("test_"): v for k, v in metrics.items() if k.startswith("test_")}
