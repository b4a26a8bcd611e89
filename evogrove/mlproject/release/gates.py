"""Quality gates. They are decided before anything is delivered, so no outage can get round them."""

from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError
from evogrove.components.base.number_text import number_text, score_text
from evogrove.components.base.validation import check_positive
from evogrove.components.targets.metrics import Score
from evogrove.registry.versions import ModelReference
from evogrove.tracking.run import JobRun

GATE_TAG = "evogrove.gate"
MISSED_GATE_FILE = "missed_gate.txt"
"""The file in a saved model's folder that says why it is not to be registered."""


class Gates:
    """Collects the gates that a job missed. A miss keeps `what` out of the registry."""

    def __init__(self, what: str | None) -> None:
        self._what, self._checked, self._misses = what, False, list[str]()

    def check(self, miss: str | None) -> None:
        self._checked = True
        if miss:
            self._misses.append(miss)

    def at_least(self, name: str, value: float, least: float | None) -> None:
        if least is not None:
            miss = f"{name} is {score_text(value)}, below {number_text(least, 6)}."
            self.check(None if value >= least else miss)

    def at_most(self, name: str, value: float, most: float | None) -> None:
        if most is not None:
            miss = f"{name} is {score_text(value)}, above {number_text(most, 6)}."
            self.check(None if value <= most else miss)

    def on_score(
        self, metric: Score, value: float, min_score: float | None, max_error: float | None
    ) -> None:
        """Check a test score. An error's `value` is positive, and its `min_score` negative."""
        name = f"test_{metric.name}"
        if metric.is_error:
            self.at_most(name, value, max_error)
            self.at_most(name, value, None if min_score is None else -min_score)
        else:
            self.at_least(name, value, min_score)

    @property
    def missed(self) -> str | None:
        consequence = [f"The {self._what} was logged but not registered."] if self._what else []
        return " ".join(self._misses + consequence) if self._misses else None

    def tag(self, run: JobRun) -> None:
        if self._checked:
            tag_gate(run, passed=not self._misses)


def check_score_gates(metric: Score, min_score: float | None, max_error: float | None) -> None:
    """Refuse a gate that points the wrong way, or that nothing could pass."""
    check_positive("max_error", max_error)
    if metric.is_error and min_score is not None and min_score >= 0:
        raise InputError(
            f"{metric.name} is an error, so lower is better and `min_score={min_score:g}` cannot "
            f"apply. Pass `max_error` with the largest {metric.name} to accept, or `metric='r2'`."
        )
    if max_error is not None and not metric.is_error:
        raise InputError(
            f"`max_error` limits a regression's error, and a higher {metric.name} is better. Pass "
            "`min_score` instead."
        )
    if (min_score or 0) > metric.best_possible:
        raise InputError(
            f"No model can reach `min_score={min_score:g}`: {metric.name} is at "
            f"most {metric.best_possible:g}. Give a lower one."
        )


def tag_gate(run: JobRun, passed: bool) -> None:
    run.set_tags({GATE_TAG: "passed" if passed else "failed"})


def recorded_miss(reference: ModelReference) -> str | None:
    """Say why a model did not pass its gates, by its saved folder or by its run."""
    marker = Path(reference.uri, MISSED_GATE_FILE)
    if marker.is_file():
        return marker.read_text("utf-8")
    with suppress(MlflowException):  # the run may belong to another store
        run = reference.run_id and MlflowClient().get_run(reference.run_id)
        if run and run.data.tags.get(GATE_TAG) == "failed":
            return f"It missed a gate in run {reference.run_id}."
    return None
