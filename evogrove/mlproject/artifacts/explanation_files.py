"""The metrics and files that describe an explanation."""

from evogrove.components.io.writing import write_csv
from evogrove.components.reasons.dependence import Dependence, dependence_table
from evogrove.components.reasons.importance import Importance
from evogrove.components.surrogates.assessment.held_out import Assessment
from evogrove.components.surrogates.assessment.tables import TrueRate, true_rates
from evogrove.components.surrogates.explainer import SurrogateExplainer
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.picture import surrogate_svg
from evogrove.components.surrogates.rules import points_lines, rules, score_names
from evogrove.mlproject.analysis.change import Change
from evogrove.mlproject.analysis.succession import Succession
from evogrove.mlproject.inputs.explained_rows import ExplainedRows
from evogrove.mlproject.result import Result
from evogrove.registry import versions
from evogrove.registry.explanations import attachment
from evogrove.tracking.reports.ensemble import column_table
from evogrove.tracking.reports.explanation import explanation_report, front_table
from evogrove.tracking.run import JobRun


def explanation_metrics(
    explainer: SurrogateExplainer, assessment: Assessment, change: Change | None
) -> dict[str, float]:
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
    if change:
        metrics["previous_version_agreement"] = change.comparison.agreement
    return metrics


def rule_lines(model: Surrogate, numbering: str) -> list[str]:
    found = rules(model, score_names(model.tree))
    numbered = (f"{numbering.format(rule.number)} {rule}" for rule in found)
    return [*numbered, *points_lines(model.tree, model.schema)]


def write_files(
    run: JobRun,
    reference: versions.ModelReference,
    explainer: SurrogateExplainer,
    assessment: Assessment,
    assessments: list[Assessment],
    rows: ExplainedRows,
    change: Change | None,
    since: Succession | None,
    importance: Importance | None,
    directions: list[Dependence],
) -> None:
    """Write the explanation's files. `assessment` is the chosen tree's, among `assessments`."""

    def truth(tree: Surrogate) -> list[TrueRate]:
        is_labelled = rows.target in rows.test and rows.target not in rows.features
        if rows.may_have_trained or not is_labelled:
            return []
        return true_rates(tree, rows.test, rows.test[rows.target])

    model = explainer.model_
    run.write("tree.json", model.to_json())
    run.write("tree.svg", surrogate_svg(model, assessment.per_leaf.weak.tolist(), truth(model)))
    run.write("rules.txt", "".join(f"{line}\n" for line in rule_lines(model, "{}.")))
    report = explanation_report(
        f"Explanation of {reference.title}",
        explainer,
        assessments,
        truth,
        (importance, directions),
        (change.comparison, change.remark) if change else None,
        (since.sentences, since.changes, since.link) if since else None,
    )
    run.write_report(report)
    run.write("changes.txt", since.text if since else "There is no earlier tree to compare with.\n")
    if change:
        run.write("differences.txt", "".join(f"{line}\n" for line in change.lines))
    (run.folder / "front").mkdir()
    for point in explainer.front_:
        run.write(f"front/complexity-{point.complexity}.json", point.model.to_json())
    tables = {
        "front": front_table(explainer, assessments),
        "rules": assessment.per_leaf,
        "classes": assessment.per_class,
        "columns": column_table(explainer.schema_),
    }
    if importance:
        tables["importance"] = importance.table
    if directions:
        tables["dependence"] = dependence_table(directions)
    if change:
        tables["agreement"] = change.by_rule
    for name, table in tables.items():
        write_csv(table, run.folder / f"{name}.csv")


def write_summary(
    run: JobRun,
    reference: versions.ModelReference,
    explainer: SurrogateExplainer,
    assessment: Assessment,
    rows: ExplainedRows,
    since: Succession | None,
    result: Result,
) -> None:
    summary = attachment.FORMAT.dumps(
        run_id=run.id,
        explains=reference.uri,
        surrogate=result.model_uri,
        fidelity=run.metrics["test_fidelity"],
        complexity=explainer.complexity_,
        verdict=assessment.verdict,
        changes=since and {"summary": " ".join(since.sentences), "earlier_report": since.link},
        model_output=explainer.black_box.kind,
        data_source=rows.source.kind,
        may_have_trained_on_rows=rows.may_have_trained,
        metrics=run.metrics,
    )
    run.write(attachment.SUMMARY, summary)
