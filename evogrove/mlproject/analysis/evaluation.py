"""The findings of `evaluate`, each with its metrics and its sentences."""

from dataclasses import dataclass

import pandas as pd

from evogrove.components.base.errors import quoted_list
from evogrove.components.base.number_text import number_text, percent_text
from evogrove.components.evaluation import drift
from evogrove.components.evaluation.comparison import Comparison
from evogrove.components.evaluation.explanation_check import ExplanationCheck
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.scores import Scores
from evogrove.components.reasons.importance import Importance
from evogrove.components.targets.target import Classes

_NEW_GAPS = 0.01
"""A column that had no missing values is named once this share of its values is missing."""


@dataclass(frozen=True)
class Drift:
    """How far each column, and the model's predictions, have moved from the reference rows."""

    columns: pd.DataFrame
    predictions: float

    @property
    def largest(self) -> float:
        return float(max(self.predictions, self.columns.drift.max()))

    @property
    def metrics(self) -> dict[str, float]:
        return {
            "drifted_columns": int(self.columns.drifted.sum()),
            "prediction_drift": self.predictions,
            "largest_drift": self.largest,
        }

    @property
    def findings(self) -> list[str]:
        table = self.columns
        drifted = table.column[table.drifted].tolist()
        columns = f"Drifted: {quoted_list(drifted, 5)}." if drifted else "No column has drifted."
        verb = "have drifted" if self.predictions >= drift.ALARM else "are much as they were"
        findings = [f"{columns} The predictions {verb} ({self.predictions:.2f})."]
        new_gaps = table.column[(table.missing_then == 0) & (table.missing_now >= _NEW_GAPS)]
        if len(new_gaps):
            findings.append(f"Values are missing for the first time in {quoted_list(new_gaps, 5)}.")
        return findings


@dataclass(frozen=True)
class Rivalry:
    """How the model differs from the one that `--against` names."""

    comparison: Comparison
    metrics: dict[str, float]
    remarks: list[str]

    @classmethod
    def of(
        cls, comparison: Comparison, names: tuple[str, str], scores: tuple[Scores, Scores] | None
    ) -> "Rivalry":
        """Add the difference in score, by the first metric that both models allow."""
        metrics = {"agreement": comparison.agreement}
        if scores is None:
            return cls(comparison, metrics, [])
        ours, theirs = scores
        metric = next(m for name, m in ours.measures.items() if name in theirs.measures)
        lead = ours.lead_over(theirs, metric)
        difference = metric.shown(lead.value)
        low, high = sorted((metric.shown(lead.low), metric.shown(lead.high)))
        metrics |= {
            f"against_test_{metric.name}": theirs.value(metric),
            "difference": difference,
            "difference_low": low,
            "difference_high": high,
        }
        if low <= 0 <= high:
            conclusion = ", which chance could explain."
        else:
            conclusion = f": {names[0] if lead.value > 0 else names[1]} is better."
        remarks = [
            f"The {metric.name} of {names[0]} less that of {names[1]} is {difference:+.4g} "
            f"(95%: {low:+.3g} to {high:+.3g}){conclusion}"
        ]
        if ours.scorer.cost:
            remarks.append("Being right more often need not be cheaper.")
        return cls(comparison, metrics, remarks)


@dataclass(frozen=True)
class Evaluation:
    """All that `evaluate` found. A part is None if the model or the rows do not allow it.

    `positive` is the label that rates and curves are about, and `about` describes the model.
    """

    table: pd.DataFrame
    notes: list[str]
    positive: object
    card: ModelCard | None
    slices: pd.DataFrame
    drift: Drift | None
    explanation: ExplanationCheck | None
    rivalry: Rivalry | None
    importance: Importance | None
    about: dict[str, str]

    @property
    def metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {}
        if self.card:
            scores = self.card.scores
            name, _, low, high = scores.table.iloc[0]
            figures = dict(zip(scores.table.measure, scores.table.score, strict=True))
            figures |= {f"{name}_low": low, f"{name}_high": high} | scores.interval_figures
            metrics |= {f"test_{key}": value for key, value in figures.items()}
        if self.drift:
            metrics |= self.drift.metrics
        if self.explanation:
            metrics["explanation_fidelity"] = self.explanation.fidelity.overall
            if self.explanation.of_classes:
                metrics["explanation_balanced_fidelity"] = self.explanation.fidelity.balanced
        if self.rivalry:
            metrics |= self.rivalry.metrics
        return metrics

    @property
    def findings(self) -> list[str]:
        findings = [_score_sentence(self.card.scores)] if self.card else []
        if self.drift:
            findings += self.drift.findings
        if self.explanation:
            findings.append(self.explanation.sentence)
        if self.rivalry:
            findings.append(" ".join([self.rivalry.comparison.summary, *self.rivalry.remarks]))
        return findings


def _score_sentence(scores: Scores) -> str:
    name, score, low, high = scores.table.iloc[0]
    sentence = (
        f"Its {name} is {number_text(score, 4)} (95%: {number_text(low, 3)} to "
        f"{number_text(high, 3)}) on {len(scores.y):,} labelled rows."
    )
    if isinstance(scores.target, Classes):
        weakest = scores.per_class.loc[scores.per_class.recall.idxmin()]
        sentence += f" It finds {percent_text(weakest.recall)} of the class {weakest['class']}."
    if scores.intervals is not None:
        coverage = percent_text(scores.interval_figures["coverage"])
        sentence += f" Its intervals hold {coverage} of them."
    return sentence
