"""The `explain` job: find rows, ask the model, search a tree, attach it."""

from dataclasses import asdict

import numpy as np
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.surrogates.assessment.held_out import Assessment
from evogrove.components.surrogates.explainer import SurrogateExplainer
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.sampling.queries import LABELS_ARE_NO_SCORES
from evogrove.components.surrogates.subject import Subject
from evogrove.components.tables.glossary import Glossary, glossary_of, read_glossary
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes
from evogrove.mlproject.analysis.change import Change, measure_change
from evogrove.mlproject.analysis.reasons import column_effects
from evogrove.mlproject.analysis.succession import Succession, find_earlier, succession
from evogrove.mlproject.artifacts.explanation_files import (
    explanation_metrics,
    rule_lines,
    write_files,
    write_summary,
)
from evogrove.mlproject.flags import ExplainFlags
from evogrove.mlproject.inputs.evaluated_model import output_kind
from evogrove.mlproject.inputs.explained_rows import (
    ExplainedRows,
    column_settings,
    load_rows,
    locate_rows,
    recording_obstacles,
)
from evogrove.mlproject.inputs.output_paths import EXPLANATION_FILES, check_output_folder
from evogrove.mlproject.inputs.reading import check_rows_flags, data_name, say_decisions
from evogrove.mlproject.release import delivery
from evogrove.mlproject.release.gates import Gates
from evogrove.mlproject.result import Result
from evogrove.mlproject.search.estimators import named_values
from evogrove.registry import lineage, versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.data_sources import RowSource, model_setting
from evogrove.registry.explanations.reference_rows import ReferenceRows
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.permissions import is_forbidden
from evogrove.registry.watcher import leases
from evogrove.tracking.progress import keeping_remarks, note, progress, warn
from evogrove.tracking.reports.report import gate_finding
from evogrove.tracking.run import JobRun, open_run
from evogrove.tracking.stream import GenerationStream

_PASSED_ON = (
    "preset", "time_budget", "generations", "population", "candidates",
    "max_complexity", "min_fidelity", "tolerance", "stability_runs",
    "min_class_fidelity", "imitate", "for_class", "start_from",
)  # fmt: skip


@keeping_remarks()
def perform(flags: ExplainFlags, source: RowSource | None = None) -> Result:
    check_rows_flags(flags)
    explainer = make_explainer(flags)
    versions.check_names(flags.model_name)
    check_output_folder(flags.output, EXPLANATION_FILES, [flags.data, flags.test_data])
    reference = versions.resolve(flags.model_uri)
    if reference.version:
        versions.check_registry()
    output = output_kind(reference, flags.model_output)
    earlier = find_earlier(reference, flags.start_from, flags.preset)
    explainer.start_from = earlier and earlier.model
    with recording_obstacles(reference):
        source = source or locate_rows(reference, flags.data, flags.data_map)
        with open_black_box(reference, flags.env_manager, output, flags.day_first) as box:
            rows = load_rows(source, box, flags, model_setting(reference, "evogrove.target"))
            if box.kind == "auto":
                box.predict(rows.train[rows.features].head(2000))
            answers = box.predict(rows.test[rows.features])
            _check_scores(box, answers, output)
            explainer.set_params(
                for_class=flags.for_class or _positive_class(box, flags.imitate),
                label_name=rows.target,
                black_box=box,
                glossary=_glossary(flags, box, rows, earlier),
                task="regression" if box.kind == "regression" else "classification",
                **column_settings(box, rows, flags),
            )
            with open_run("explain", f"explain {reference.title}", asdict(flags)) as run:
                return _explain(run, flags, reference, explainer, rows, answers, earlier)


def make_explainer(flags: ExplainFlags) -> SurrogateExplainer:
    costs = named_values("feature_costs", flags.feature_costs, float, "age=0.5,income=2")
    settings = {
        name: getattr(flags, name) for name in _PASSED_ON if getattr(flags, name) is not None
    }
    explainer = SurrogateExplainer(
        **settings,
        query_budget=flags.query_budget,
        constructed=not flags.no_constructed,
        feature_costs=costs,
        random_state=flags.seed,
    )
    explainer.check_settings()
    return explainer


def check_class(for_class: str | None, imitate: str, classes: Classes) -> None:
    """Check the class to explain against the training labels, before the model is searched."""
    if for_class is not None:
        classes.code_of(for_class, "class")
    elif imitate == "probabilities":
        Subject.of_probability(classes.labels, None, None)


def _glossary(
    flags: ExplainFlags,
    box: BlackBox,
    rows: ExplainedRows,
    earlier: lineage.EarlierExplanation | None,
) -> Glossary:
    """Take the job's glossary, or else the model's own, or else the earlier explanation's."""
    glossary = read_glossary(flags.glossary, list(rows.train.columns))
    for model in (box.own, earlier and earlier.model):
        glossary = glossary or (glossary_of(model.schema) if model else {})
    return {name: entry for name, entry in glossary.items() if name in rows.features}


def _check_scores(box: BlackBox, answers: np.ndarray, output: str) -> None:
    """Refuse a regression on a classifier, or on an unknown model that gives only 0 and 1."""
    zeros_and_ones = box.declared_kind == "auto" and set(answers.tolist()) <= {0, 1}
    if output == "regression" and (
        box.declared_kind == "labels" or zeros_and_ones or box.kind != output
    ):
        raise InputError(LABELS_ARE_NO_SCORES)


def _positive_class(box: BlackBox, imitate: str) -> str | None:
    """Give the class whose probability to imitate, if the model is ours and so names one."""
    return box.tags.get(mlflow_model.POSITIVE_TAG) if imitate == "probabilities" else None


def _gates(flags: ExplainFlags, assessment: Assessment) -> Gates:
    gates = Gates("surrogate")
    gates.at_least("test_fidelity", assessment.fidelity, flags.min_fidelity)
    gates.at_least("test_class_fidelity", assessment.class_fidelity, flags.min_class_fidelity)
    if (flags.min_fidelity, flags.min_class_fidelity) != (None, None):
        unchecked = assessment.unchecked_classes
        if unchecked and (flags.min_class_fidelity or not assessment.beats_majority):
            gates.check(
                f"The model says {quoted_list(unchecked)} for no held-out row. Pass other "
                "`test_data`."
            )
        elif not assessment.beats_majority:
            gates.check("The tree does no better than giving every row the same answer.")
        elif flags.min_class_fidelity and assessment.missing_classes:
            gates.check(f"No rule says {quoted_list(assessment.missing_classes)}.")
    return gates


def _explain(
    run: JobRun,
    flags: ExplainFlags,
    reference: versions.ModelReference,
    explainer: SurrogateExplainer,
    rows: ExplainedRows,
    answers: np.ndarray,
    earlier: lineage.EarlierExplanation | None,
) -> Result:
    run.set_tags(
        {
            "evogrove.explains": reference.uri,
            "evogrove.data_source": rows.source.kind,
            "evogrove.may_have_trained_on_rows": rows.may_have_trained,
        }
        | leases.run_tags()
    )
    run.log_data(data_name(rows.source.location), rows.source.location, rows.train, "explaining")
    with GenerationStream(run.id) as stream, progress("explain") as show:
        explainer.fit(rows.train[rows.features], callbacks=[stream, show])
    if not explainer.black_box.own:
        say_decisions(explainer.schema_, [])
    models = {"surrogate": explainer.model_}
    gated = flags.min_fidelity is not None or flags.min_class_fidelity is not None
    with delivery.keeping(run, models, rows.train, flags.output, gated) as kept:
        return _conclude(run, flags, reference, explainer, rows, answers, earlier, stream, kept)


def _conclude(
    run: JobRun,
    flags: ExplainFlags,
    reference: versions.ModelReference,
    explainer: SurrogateExplainer,
    rows: ExplainedRows,
    answers: np.ndarray,
    earlier: lineage.EarlierExplanation | None,
    stream: GenerationStream,
    kept: delivery.Delivery,
) -> Result:
    model = explainer.model_
    if model.subject.is_probability and explainer.for_class is None:
        note(
            f"The tree gives the probability of {model.subject.of_class!r}; `for_class` names "
            "another."
        )
    imitated = None if model.subject.is_probability else answers
    assessments = explainer.assess_front(rows.test, predictions=imitated)
    assessment = assessments[[point.model for point in explainer.front_].index(model)]
    is_regressor = explainer.black_box.kind == "regression"
    predictions = Predictions(answers, "regression" if is_regressor else "labels")
    change = measure_change(reference, model, rows, predictions, flags.env_manager, flags.day_first)
    since = None
    if earlier and explainer.changes_:
        box, features = explainer.black_box, rows.test[rows.features]
        scores = box.predictions(features) if model.subject.is_probability else predictions
        wanted = model.subject.answers(scores)
        since = succession(
            earlier, reference, explainer.changes_, assessment.fidelity, rows.test, wanted
        )
    left = None if flags.query_budget is None else flags.query_budget - explainer.n_queries_
    effects = column_effects(explainer.black_box, rows.test[rows.features], model, left)
    write_files(run, reference, explainer, assessment, assessments, rows, change, since, *effects)
    train, test = (
        table[rows.features].sample(min(len(table), flags.reference_rows), random_state=flags.seed)
        for table in (rows.train, rows.test)
    )
    sample, own = ReferenceRows(train, test, None, trained_on_test=False), explainer.black_box.own
    delivery.keep_reference_rows(run, sample.needed_by(own.schema) if own else sample)
    gates = _gates(flags, assessment)
    assert run.report
    run.report.findings[:0] = gate_finding(gates.missed)

    def publish() -> Result:
        stream.send()
        run.log_metrics(explanation_metrics(explainer, assessment, change))
        result = Result(run.id, run.metrics, kept.log_model("surrogate"), missed_gate=gates.missed)
        gates.tag(run)
        if not gates.missed:
            _register(run, model, result, reference, flags.model_name)
        write_summary(run, reference, explainer, assessment, rows, since, result)
        run.update_report()
        run.upload()
        if gates.missed and reference.version:
            attachment.Attachment(reference.version).set_unless_done("failed", gates.missed)
        elif not gates.missed and not attachment.attach(reference, run.id):
            note(f"The model's files are read-only, so the explanation stays in run {run.id}.")
        return result

    result = kept.send(publish, flags.model_name, gates.missed)
    result.page, result.report = run.update_report(), run.report
    result.details["verdict"] = assessment.verdict
    result.reports["Explanation"] = run.id
    result.lines = _summary_lines(explainer, assessment, change, since, result)
    return result


def _register(
    run: JobRun,
    model: Surrogate,
    result: Result,
    reference: versions.ModelReference,
    name: str | None,
) -> None:
    """Register the surrogate. If the user gave no name, a refusal is only a warning."""
    chosen = name or (reference.version and f"{reference.version.name}-surrogate")
    try:
        if chosen and result.model_uri:
            tags = {"evogrove.explains": reference.uri}
            result.model_uri = delivery.register(run, model, result.model_uri, chosen, tags)
    except MlflowException as error:
        if name or not is_forbidden(error):
            raise
        warn(f"The surrogate may not be registered as {chosen!r}, so it is only logged.")


def _summary_lines(
    explainer: SurrogateExplainer,
    assessment: Assessment,
    change: Change | None,
    since: Succession | None,
    result: Result,
) -> list[str]:
    model = explainer.model_
    low, high = assessment.interval
    lines = [
        f"Fidelity {assessment.fidelity:.3f} (95%: {low:.3f} to {high:.3f}) at complexity "
        f"{explainer.complexity_} with {explainer.n_leaves_} leaves; CART of that size has "
        f"{assessment.cart_fidelity:.3f}."
    ]
    if model.classes is not None:
        lines.append(
            f"With every class counting alike: {assessment.balanced_fidelity:.3f}; CART has "
            f"{assessment.cart_balanced_fidelity:.3f}."
        )
    return [
        *lines,
        assessment.verdict,
        *(since.sentences if since else []),
        *(change.lines if change else []),
        *rule_lines(model, "Rule {}:"),
        f"Surrogate: {result.model_uri}",
    ]
