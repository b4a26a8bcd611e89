"""The findings of `evaluate`, gathered section by section."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import quoted_list
from evogrove.components.base.number_text import number_text, percent_text
from evogrove.components.evaluation import drift
from evogrove.components.evaluation.comparison import compare, paired_lead
from evogrove.components.evaluation.explanation_check import upkeep
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.scores import Scored
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.target import Classes, Target
from evogrove.mlproject.analysis.answering import Answered
from evogrove.mlproject.inputs.evaluated_model import Approved

_NEW_GAPS = 0.01


@dataclass
class Evaluation:
    """`findings` head the report, `sections` fill it, and `tables` and `texts` become files."""

    table: pd.DataFrame
    schema: Schema
    ours: Answered
    findings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    sections: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    texts: dict[str, list[str]] = field(default_factory=dict)

    def add_card(self, card: ModelCard) -> None:
        scored, self.sections["card"] = card.scored, card
        self.metrics |= {f"test_{row.measure}": row.score for row in scored.scores.itertuples()}
        name, score, low, high = scored.scores.iloc[0]
        self.metrics |= {f"test_{name}_low": low, f"test_{name}_high": high}
        finding = (
            f"Its {name} is {number_text(score, 4)} (95%: {number_text(low, 3)} to "
            f"{number_text(high, 3)}) on {len(scored.y):,} labelled rows."
        )
        if isinstance(scored.target, Classes):
            self.tables["classes"] = per_class = scored.per_class
            weakest = per_class.loc[per_class.recall.idxmin()]
            finding += f" It finds {percent_text(weakest.recall)} of the class {weakest['class']}."
        if figures := scored.interval_figures:
            self.metrics |= {f"test_{key}": value for key, value in figures.items()}
            finding += f" Its intervals hold {percent_text(figures['coverage'])} of them."
        self.findings.append(finding)

    def add_drift(
        self,
        watched: Schema,
        then: pd.DataFrame,
        answers: Answered,
        target: Target,
        importance: pd.Series | None,
    ) -> None:
        """`answers` are the model's for reference rows."""
        table = drift.drift_table(watched, then, self.table, importance)
        moved = self._prediction_drift(answers, target)
        self.sections["drift"] = self.tables["drift"] = table
        drifted = table.column[table.drifted].tolist()
        self.metrics |= {
            "drifted_columns": len(drifted),
            "prediction_drift": moved,
            "largest_drift": max(moved, table.drift.max()),
        }
        columns = f"Drifted: {quoted_list(drifted, 5)}." if drifted else "No column has drifted."
        verb = "have drifted" if moved >= drift.ALARM else "are much as they were"
        self.findings.append(f"{columns} The predictions {verb} ({moved:.2f}).")
        gapped = table.column[(table.missing_then == 0) & (table.missing_now >= _NEW_GAPS)]
        if len(gapped):
            self.findings.append(
                f"Values are missing for the first time in {quoted_list(gapped, 5)}."
            )

    def add_upkeep(self, approved: Approved) -> None:
        reply = (
            self.ours.probabilities if approved.tree.subject.is_probability else self.ours.values
        )
        assert reply is not None
        found = upkeep(
            approved.tree, self.table, reply, approved.summary["fidelity"], approved.rules
        )
        self.sections["upkeep"], self.tables["rules"] = found, found.rules
        self.metrics["explanation_fidelity"] = found.fidelity.overall
        if found.of_classes:
            self.metrics["explanation_balanced_fidelity"] = found.fidelity.balanced
        self.findings.append(found.sentence)

    def add_comparison(
        self,
        target: Target,
        names: tuple[str, str],
        theirs: Answered,
        y: np.ndarray | None,
        scores: tuple[Scored, Scored] | None,
    ) -> None:
        said = (target.encode(self.ours.values), target.encode(theirs.values))
        comparison, remarks = compare(self.schema, self.table, target, names, said, y), []
        self.metrics["agreement"] = comparison.agreement
        if scores:
            name, lead, low, high = paired_lead(*scores)
            self.metrics |= {f"against_test_{name}": scores[1].score(name), "difference": lead}
            self.metrics |= {"difference_low": low, "difference_high": high}
            better = names[bool(lead > 0) != scores[0].measures[name].higher_is_better]
            remarks.append(
                f"The {name} of {names[0]} less that of {names[1]} is {lead:+.4g} "
                f"(95%: {low:+.3g} to {high:+.3g})"
                + (
                    ", which chance could explain."
                    if low <= 0 <= high
                    else f": {better} is better."
                )
            )
            if scores[0].costs is not None:
                remarks.append("Being right more often need not be cheaper.")
        self.sections |= {"comparison": comparison, "remarks": remarks}
        self.tables["changes"] = comparison.changes
        self.texts["differences"] = [comparison.summary, *remarks, *comparison.rules]
        self.findings.append(" ".join([comparison.summary, *remarks]))

    def _prediction_drift(self, then: Answered, target: Target) -> float:
        """The largest of the answers' and of any class's probability's."""
        now, rows = self.ours, drift.sampled(len(self.table))
        pair = target.encode(then.values), target.encode(now.values[rows])
        shifts = [(drift.shift_of_numbers if now.labels is None else drift.shift_of_codes)(*pair)]
        shifts += [] if now.labels is None else drift.shifts_of_classes(*pair)
        if then.probabilities is not None and now.probabilities is not None:
            shifts += [
                drift.shift_of_numbers(
                    then.probabilities[label].to_numpy(), shares.to_numpy()[rows]
                )
                for label, shares in now.probabilities.items()
                if label in then.probabilities
            ]
        return max(shift.real(len(shifts)) for shift in shifts)
