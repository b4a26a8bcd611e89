"""Quality gates. They are decided before anything is delivered, so no outage can get round them."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.registry.versions import ModelReference

GATE_TAG = "evogrove.gate"
MISSED_GATE_FILE = "missed_gate.txt"
"""The file in a saved model's folder that says why it is not to be registered."""
Checks = list[str | None]
"""One entry for each gate that was checked: None if it was passed, or else the miss in words."""


@dataclass(frozen=True)
class Gates:
    """The outcome of a job's gates. A miss keeps `what` out of the registry."""

    checks: tuple[str | None, ...] = ()
    what: str | None = None

    @property
    def missed(self) -> str | None:
        misses = list(filter(None, self.checks))
        consequence = [f"The {self.what} was logged but not registered."] if self.what else []
        return " ".join(misses + consequence) if misses else None

    @property
    def tags(self) -> dict[str, str]:
        return {GATE_TAG: "failed" if self.missed else "passed"} if self.checks else {}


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
