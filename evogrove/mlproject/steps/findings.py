"""What a step hands to `publish`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from evogrove.mlproject.steps.gates import Gates
from evogrove.tracking.reports.report import Report


@dataclass(frozen=True)
class Findings:
    """A run's metrics, tags and files, with the `lines` and the `report` that sum them up.

    `links` are pages of the MLflow UI, by their titles, for the run's description.
    """

    metrics: Mapping[str, float]
    files: Mapping[str, str | pd.DataFrame]
    lines: Sequence[str]
    report: Report
    gates: Gates = field(default_factory=Gates)
    tags: Mapping[str, object] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
