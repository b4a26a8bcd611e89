"""What a job hands back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evogrove.tracking.reports.report import Report


@dataclass
class Result:
    """The outcome of a finished job.

    Attributes
    ----------
    run_id : str or None
        The job's MLflow run. A pass of `watch` has one only under `mlflow run`.
    metrics : dict of str to float
        The metrics that the job logged.
    model_uri : str or None
        The model that it logged or registered.
    details : dict
        Further keys of the JSON that `json` prints.
    lines : list of str
        The summary for people, on stdout and on the run's page.
    next_steps : list of str
        Commands to try next, for the terminal alone.
    reports : dict of str to str
        The IDs of the runs that hold a report, by the report's title.
    missed_gate : str or None
        Which gate was missed, in words.
    promotion : str or None
        Whether an alias moved and why, in words.
    page : str
        The report's HTML.
    report : Report or None
        Its parts, for a job that joins several reports.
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
    report: "Report | None" = field(default=None, repr=False)
    promotion: str | None = None

    def as_dict(self) -> dict[str, Any]:
        logged = {"model_uri": self.model_uri} if self.model_uri else {}
        return {"run_id": self.run_id, "metrics": self.metrics, **logged, **self.details}
