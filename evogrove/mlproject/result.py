"""What a job hands back."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion


@dataclass(frozen=True)
class Result:
    """The outcome of a finished job. In a notebook, it shows its report.

    Attributes
    ----------
    run_id : str or None
        The job's MLflow run. A pass of `watch` has one only under `mlflow run`.
    metrics : dict of str to float
        The metrics that the job logged.
    model_uri : str or None
        The model that it logged or registered.
    model : estimator or None
        That model, as `load_model` gives it.
    details : dict
        Further keys of the JSON that the command line prints, such as the `verdict`.
    lines : list of str
        The summary for people, on stdout and on the run's page.
    next_steps : list of str
        Commands to try next, for the terminal alone.
    reports : dict of str to str
        The IDs of the runs that hold a report, by the report's title.
    links : dict of str to str
        Related pages of the MLflow UI, such as that of the model that this one started from.
    missed_gate : str or None
        Which gate was missed, in words.
    promotion : str or None
        Whether an alias moved and why, in words.
    page : str
        The report's HTML.
    markdown : str
        The summary as Markdown, if that is more than the `lines`.
    about : ModelVersion or None
        The registered version that the job made, explained or evaluated.
    parts : sequence of Result
        The results of steps that had runs of their own.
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
    promotion: str | None = None
    about: "ModelVersion | None" = field(default=None, repr=False)
    parts: Sequence["Result"] = field(default=(), repr=False)
    markdown: str = field(default="", repr=False)
    links: Mapping[str, str] = field(default_factory=dict, repr=False)

    @cached_property
    def model(self) -> Any:
        from evogrove.registry.loaded_models import load_model  # this keeps `--help` quick

        return load_model(self.model_uri) if self.model_uri else None

    def as_dict(self) -> dict[str, Any]:
        logged = {"model_uri": self.model_uri} if self.model_uri else {}
        return {"run_id": self.run_id, "metrics": self.metrics, **logged, **self.details}

    def _repr_html_(self) -> str:
        if not self.page:
            return "<br>".join(map(html.escape, self.lines))
        # In a frame of its own, the report's styles and script leave the notebook alone.
        return (
            f'<iframe srcdoc="{html.escape(self.page)}" sandbox="allow-scripts" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )
