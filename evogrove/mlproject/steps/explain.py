"""Fits a small tree to a model, and assesses that tree on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.events import Callback
from evogrove.components.surrogates.assessment.held_out import Assessment
from evogrove.components.surrogates.assessment.tables import TrueRate, true_rates
from evogrove.components.surrogates.explainer import SurrogateExplainer
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.picture import surrogate_svg
from evogrove.components.surrogates.rules import points_lines, rules, score_names
from evogrove.components.surrogates.sampling.queries import LABELS_ARE_NO_SCORES
from evogrove.components.tables.glossary import glossary_of, read_glossary
from evogrove.components.tables.inference import checked_columns
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.predictions import Predictions
from evogrove.mlproject.steps.bars import Bars, at_least
from evogrove.mlproject.steps.effects import Effects, column_effects
from evogrove.mlproject.steps.explained_rows import ExplainedRows
from evogrove.mlproject.steps.findings import Findings
from evogrove.mlproject.steps.gates import Gates
from evogrove.mlproject.steps.reading import say_decisions
from evogrove.mlproject.steps.split import Columns
from evogrove.mlproject.steps.version_diff import Predecessor, diff_rules
from evogrove.registry import lineage
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.packaging.tags import DECISION_TAG
from evogrove.tracking.progress import note
from evogrove.tracking.reports.ensemble import column_table
from evogrove.tracking.reports.explanation import explanation_report, front_table

_PROBED_ROWS = 2000


@dataclass(frozen=True)
class Explained:
    """A surrogate `model`, its `findings`, and what explanation.json says of it."""

    model: Surrogate
    findings: Findings
    summary: dict[str, Any]


def aim_at(
    explainer: SurrogateExplainer,
    model: BlackBox,
    rows: ExplainedRows,
    columns: Columns,
    earlier: lineage.EarlierExplanation | None,
    output: str = "auto",
) -> None:
    """Set the explainer up for this model. `output` is what the user says that it gives."""
    answers = model.predict(pd.concat([rows.train.head(_PROBED_ROWS), rows.test])[rows.features])
    zeros_and_ones = model.declared_kind == "auto" and set(answers.tolist()) <= {0, 1}
    if output == "regression" and (
        model.declared_kind == "labels" or zeros_and_ones or model.kind != output
    ):
        raise InputError(LABELS_ARE_NO_SCORES)
    categorical, text, dropped = (
        checked_columns(names, rows.train.columns) & set(rows.features)
        for names in (columns.categorical, columns.text, columns.drop)
    )
    known = [column for column in model.known_columns if column.name in rows.features]
    if explainer.preset == "default":
        text |= {column.name for column in known if any(column.slots)} - categorical
    categorical |= {column.name for column in known if column.kind == "category"} - text
    glossary = read_glossary(columns.glossary, list(rows.train.columns))
    for schema in (model.schema, earlier and earlier.model.schema):
        glossary = glossary or (glossary_of(schema) if schema else {})
    day_first = (
        any(c.date_format.startswith("%d") for c in known) if model.schema else columns.day_first
    )
    if explainer.imitate == "probabilities" and explainer.for_class is None:
        explainer.for_class = model.positive_class
    explainer.set_params(
        black_box=model,
        start_from=earlier and earlier.model,
        label_name=rows.target or None,
        task="regression" if model.kind == "regression" else "classification",
        glossary={name: entry for name, entry in glossary.items() if name in rows.features},
        categorical=sorted(categorical),
        text=sorted(text),
        drop=sorted(dropped),
        day_first=day_first,
    )


def fit_tree(
    explainer: SurrogateExplainer,
    rows: ExplainedRows,
    callbacks: Sequence[Callback],
    schema: Schema | None = None,
) -> None:
    """Search for the tree. It reads the columns as the `schema` does, if one is given."""
    if schema:
        explainer.using_schema(Schema(schema.used))
    explainer.fit(rows.train[rows.features], callbacks=callbacks)
    if not explainer.black_box.schema:
        say_decisions(explainer.schema_)
    subject = explainer.model_.subject
    if subject.is_probability and explainer.for_class is None:
        note(f"The tree gives the probability of {subject.of_class!r}; `for_class` names another.")


def assess_tree(
    explainer: SurrogateExplainer,
    rows: ExplainedRows,
    names: tuple[str, str],
    bars: Bars,
    earlier: lineage.EarlierExplanation | None,
    predecessor: Predecessor | None,
    effects: Effects | None = None,
) -> Explained:
    """Assess a fitted explainer. `names` are the model's title, and its name in a comparison."""
    tree, model, test = explainer.model_, explainer.black_box, rows.test[rows.features]
    predictions: Predictions = model.predict_all(test, not tree.subject.is_probability)
    imitated = None if tree.subject.is_probability else predictions.values
    assessments = explainer.assess_front(rows.test, predictions=imitated)
    assessment = assessments[[point.model for point in explainer.front_].index(tree)]
    answers = predecessor.diff(names[1], tree, rows, predictions) if predecessor else None
    since = None
    if earlier and explainer.changes_:
        since = diff_rules(
            earlier, model.tags.get(DECISION_TAG), explainer.changes_, assessment.fidelity,
            rows.test, tree.subject.answers(predictions),
        )  # fmt: skip
    if effects is None:
        budget = explainer.query_budget
        effects = column_effects(
            model.attribution(test, tree.subject.of_class, tree.schema),
            test,
            None if budget is None else budget - explainer.n_queries_,
            dict.fromkeys(tree.schema.features[n].column for n in tree.used_features),
        )

    def truth(each: Surrogate) -> list[TrueRate]:
        is_labelled = rows.target in rows.test and rows.target not in rows.features
        if rows.may_have_trained or not is_labelled:
            return []
        return true_rates(each, rows.test, rows.test[rows.target])

    metrics, lines = _metrics(explainer, assessment), _lines(explainer, assessment)
    files = effects.files | {
        "tree.json": tree.to_json(),
        "tree.svg": surrogate_svg(tree, assessment.per_leaf.weak.tolist(), truth(tree)),
        "rules.txt": as_file(rule_lines(tree, "{}.")),
        "changes.txt": as_file(
            since.lines if since else ["There is no earlier tree to compare with."]
        ),
        "front.csv": front_table(explainer, assessments),
        "rules.csv": assessment.per_leaf,
        "classes.csv": assessment.per_class,
        "columns.csv": column_table(explainer.schema_),
        **{f"front/complexity-{p.complexity}.json": p.model.to_json() for p in explainer.front_},
    }
    lines += since.sentences if since else []
    if answers:
        metrics["previous_version_agreement"] = answers.comparison.agreement
        files |= {"differences.txt": as_file(answers.lines), "agreement.csv": answers.by_rule}
        lines += answers.lines
    report = explanation_report(
        f"Explanation of {names[0]}",
        explainer,
        assessments,
        truth,
        effects,
        (answers.comparison, answers.remark) if answers else None,
        (since.sentences, since.changes, bool(since.link)) if since else None,
    )
    origin = origin_of(rows)
    summary = origin | {
        "fidelity": assessment.fidelity,
        "complexity": explainer.complexity_,
        "verdict": assessment.verdict,
        "standing": assessment.standing,
        "changes": since and {"summary": " ".join(since.sentences), "earlier_report": since.link},
        "model_output": model.kind,
    }
    tags = {f"evogrove.{name}": value for name, value in origin.items() if value is not None}
    lines += rule_lines(tree, "Rule {}:")
    links = {"Earlier explanation": since.link} if since and since.link else {}
    findings = Findings(metrics, files, lines, report, _gates(bars, assessment), tags, links)
    return Explained(tree, findings, summary)


def origin_of(rows: ExplainedRows) -> dict[str, Any]:
    return {
        "data_source": rows.source.kind,
        "may_have_trained_on_rows": rows.may_have_trained,
        "rejected": " ".join(rows.rejected) or None,
    }


def as_file(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _gates(bars: Bars, assessment: Assessment) -> Gates:
    checks = at_least("test_fidelity", assessment.fidelity, bars.min_fidelity)
    checks += at_least("test_class_fidelity", assessment.class_fidelity, bars.min_class_fidelity)
    if checks:
        unchecked = assessment.unchecked_classes
        if unchecked and (bars.min_class_fidelity or not assessment.beats_majority):
            checks.append(
                f"The model predicts {quoted_list(unchecked)} for no held-out row. Pass other "
                "`test_data`."
            )
        elif not assessment.beats_majority:
            checks.append("The tree does no better than giving every row the same answer.")
        elif bars.min_class_fidelity and assessment.missing_classes:
            checks.append(f"No rule predicts {quoted_list(assessment.missing_classes)}.")
    return Gates(tuple(checks), "surrogate")


def _metrics(explainer: SurrogateExplainer, assessment: Assessment) -> dict[str, float]:
    metrics = {
        "test_fidelity": assessment.fidelity,
        "test_fidelity_low": assessment.interval[0],
        "test_fidelity_high": assessment.interval[1],
        "cv_fidelity": explainer.validation_fidelity_,
        "complexity": explainer.complexity_,
        "leaves": explainer.n_leaves_,
        "baseline_cart_fidelity": assessment.cart_fidelity,
        "baseline_majority_fidelity": assessment.majority_fidelity,
        "synthetic_rows": explainer.n_queries_,
        "reliable_share": assessment.reliable_share,
        "kept_previous_tree": bool(explainer.changes_ and explainer.changes_.unchanged),
    }
    if explainer.classes_ is not None:
        metrics |= {
            "test_balanced_fidelity": assessment.balanced_fidelity,
            "test_class_fidelity": assessment.class_fidelity,
            "baseline_cart_balanced_fidelity": assessment.cart_balanced_fidelity,
        }
    if assessment.stability:
        metrics |= {
            "seed_agreement": assessment.stability.agreement,
            "seed_shared_columns": assessment.stability.shared_columns,
            "seed_same_verdict": assessment.stability.same_verdict,
        }
    return metrics


def _lines(explainer: SurrogateExplainer, assessment: Assessment) -> list[str]:
    low, high = assessment.interval
    lines = [
        f"Fidelity {assessment.fidelity:.3f} (95%: {low:.3f} to {high:.3f}) at complexity "
        f"{explainer.complexity_} with {explainer.n_leaves_} leaves; an ordinary tree (CART) of "
        f"that size has {assessment.cart_fidelity:.3f}."
    ]
    if explainer.classes_ is not None:
        lines.append(
            f"With every class counting alike: {assessment.balanced_fidelity:.3f}; CART has "
            f"{assessment.cart_balanced_fidelity:.3f}."
        )
    return [*lines, assessment.verdict]


def rule_lines(tree: Surrogate, numbering: str) -> list[str]:
    numbered = (
        f"{numbering.format(rule.number)} {rule}" for rule in rules(tree, score_names(tree.tree))
    )
    return [*numbered, *points_lines(tree.tree, tree.schema)]
