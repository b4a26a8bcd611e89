"""What a job hands back."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Result:
    """`details` go into the JSON, `lines` to people. `missed_gate` says which gate was missed."""

    run_id: str | None
    metrics: dict[str, float]
    model_uri: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    missed_gate: str | None = None

    def as_dict(self) -> dict[str, Any]:
        logged = {"model_uri": self.model_uri} if self.model_uri else {}
        return {"run_id": self.run_id, "metrics": self.metrics, **logged, **self.details}
