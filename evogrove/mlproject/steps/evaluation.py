"""What `evaluate` measures, part by part."""

from dataclasses import dataclass

import pandas as pd

from evogrove.components.base.number_text import difference_text, score_text
from evogrove.components.evaluation.comparison import Comparison
from evogrove.components.evaluation.distributions import Movement
from evogrove.components.evaluation.estimated_scores import EstimatedScores
from evogrove.components.evaluation.explanation_check import ExplanationCheck
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.scores import Scores
from evogrove.components.reasons.importance import Importance
from evogrove.components.targets.measure_names import title_of
from evogrove.mlproject.steps.earlier_scores import EarlierScores


@dataclass(frozen=True)
class Drift:
    """How far each column, and the model's predictions, have moved from the reference rows.

    `outcomes` are the distributions of the label, if both sides have it, and of the predictions.
    `label` is the size of the label's drift, which no gate goes by.
    """

    columns: pd.DataFrame
    predictions: float
    outcomes: list[Movement]
    label: float

    @property
    def largest(self) -> float:
        return float(max(self.predictions, self.columns.drift.max()))

    @property
    def moved(self) -> list[Movement]:
        return list(self.columns.movement[self.columns.drifted])

    @property
    def metrics(self) -> dict[str, float]:
        return {
            "drifted_columns": int(self.columns.drifted.sum()),
            "prediction_drift": self.predictions,
            "largest_drift": self.largest,
        }


@dataclass(frozen=True)
class Rivalry:
    """How the model differs from the one that `against` names."""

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
        value, least, most = (difference_text(each) for each in (difference, low, high))
        own, other = (score_text(each.value(metric), 3) for each in scores)
        remarks = [
            f"The {title_of(metric.name)} of {names[0]} is {own}, and that of {names[1]} is "
            f"{other}. The difference is {value} (95%: {least} to {most}){conclusion}"
        ]
        if ours.scorer.cost:
            remarks.append("Being right more often need not be cheaper.")
        return cls(comparison, metrics, remarks)


@dataclass(frozen=True)
class Evaluation:
    """All that `evaluate` found. A part is None if the model or the rows do not allow it.

    The `table` is all the `rows`, or a sample of them. `estimated` is for those without a label,
    and `expected` has the scores that the probabilities foretold for the others.
    `label` names the label's column, and `positive` is the class that rates and curves are about.
    `promised` is the share of rows that the model's intervals should hold. `about` describes it.
    `repeated` is the share of rows that it may have trained on. `missing_groups` names the
    column of the model's groups, if these rows lack it. `titles` are the glossary's names.
    """

    table: pd.DataFrame
    rows: int
    has_label_column: bool
    estimated: EstimatedScores | None
    expected: dict[str, float]
    group_ratios: pd.DataFrame
    label: str | None
    positive: object
    card: ModelCard | None
    then: EarlierScores | None
    promised: float | None
    slices: pd.DataFrame
    drift: Drift | None
    explanation: ExplanationCheck | None
    rivalry: Rivalry | None
    importance: Importance | None
    about: dict[str, str]
    periods: pd.DataFrame | None
    repeated: float
    missing_groups: str | None
    titles: dict[str, str]

    @property
    def metrics(self) -> dict[str, float]:
        metrics = {f"expected_{name}": value for name, value in self.expected.items()}
        if self.card:
            scores = self.card.scores
            name, _, low, high = scores.table.iloc[0]
            figures = dict(zip(scores.table.measure, scores.table.score, strict=True))
            figures |= {f"{name}_low": low, f"{name}_high": high} | scores.interval_figures
            metrics |= {f"test_{key}": value for key, value in figures.items()}
        if self.estimated:
            metrics |= self.estimated.metrics
        if len(self.group_ratios):
            metrics["group_ratio"] = self.group_ratios.ratio.min()
        if self.drift:
            metrics |= self.drift.metrics
        if self.explanation:
            metrics["explanation_fidelity"] = self.explanation.fidelity.overall
            if self.explanation.of_classes:
                metrics["explanation_balanced_fidelity"] = self.explanation.fidelity.balanced
        if self.rivalry:
            metrics |= self.rivalry.metrics
        return metrics
