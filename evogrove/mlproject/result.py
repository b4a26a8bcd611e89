"""What a job hands back."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Result:
    """What is said of a finished job, and to whom.

    details : further keys of the JSON
    lines : for people, on stdout and on the run's page
    next_steps : commands for the terminal alone
    reports : the runs that hold a report, by its title
    missed_gate : which gate was missed
    page : its report, for a job that joins several
    """

    run_id: str | None
    metrics: dict[str, float]
    model_uri: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)
    reports: dict[str, str] = field(default_factory=dict)
    missed_gate: str | None = None
    page: str = field(default="", repr=False)

    def as_dict(self) -> dict[str, Any]:
        logged = {"model_uri": self.model_uri} if self.model_uri else {}
        return {"run_id": self.run_id, "metrics": self.metrics, **logged, **self.details}
