"""Assesses a tree that was fitted on rows drawn from its model. No count of those is passed on."""

from dataclasses import replace

import pandas as pd

from evogrove.components.surrogates.assessment.drawn import DrawnVerdict
from evogrove.components.surrogates.explainer import SurrogateExplainer
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.picture import surrogate_svg
from evogrove.components.surrogates.tree import leaves, refilled
from evogrove.mlproject.steps.explain import Explained, as_file, origin_of, rule_lines
from evogrove.mlproject.steps.explained_rows import ExplainedRows
from evogrove.mlproject.steps.findings import Findings
from evogrove.tracking.reports.explanation import drawn_report


def without_counts(model: Surrogate) -> Surrogate:
    """A leaf counts the real rows that reach it, and here there are none."""
    emptied = (leaf._replace(rows=0) for leaf in leaves(model.tree))
    return replace(model, tree=refilled(model.tree, emptied))


def assess_drawn_tree(explainer: SurrogateExplainer, rows: ExplainedRows, title: str) -> Explained:
    assessment = explainer.assess(rows.test[rows.features])
    tree, model = without_counts(explainer.model_), explainer.black_box
    verdict = DrawnVerdict(assessment, has_counts=bool(model.traces.trees))
    rules: pd.DataFrame = assessment.per_leaf[["rule", "condition", "prediction"]]
    files: dict[str, str | pd.DataFrame] = {
        "tree.json": tree.to_json(),
        "tree.svg": surrogate_svg(tree, assessment.per_leaf.weak.tolist()),
        "rules.txt": as_file([verdict.sentences[0], *rule_lines(tree, "{}.")]),
        "rules.csv": rules,
    }
    metrics = {
        "drawn_fidelity": assessment.fidelity,
        "complexity": explainer.complexity_,
        "leaves": explainer.n_leaves_,
        "synthetic_rows": explainer.n_queries_,
    }
    summary = origin_of(rows) | {
        "fidelity": assessment.fidelity,
        "complexity": explainer.complexity_,
        "verdict": str(verdict),
        "standing": verdict.standing,
        "changes": None,
        "model_output": model.kind,
    }
    report = drawn_report(f"Explanation of {title}", tree, verdict)
    lines = [str(verdict), *rule_lines(tree, "Rule {}:")]
    tags = {"evogrove.data_source": "drawn", "evogrove.may_have_trained_on_rows": False}
    return Explained(tree, Findings(metrics, files, lines, report, tags=tags), summary)
