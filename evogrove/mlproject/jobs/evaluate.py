"""The `evaluate` job: judge a model on new rows, and change nothing that was approved."""

from dataclasses import replace

from evogrove.components.base.errors import InputError
from evogrove.components.base.start_from import NONE
from evogrove.components.base.validation import check_choice, check_share
from evogrove.components.evaluation.periods import PERIODS
from evogrove.components.tables.inference import checked_columns
from evogrove.components.targets.label import Label
from evogrove.mlproject.flags import EvaluateFlags, narrowed
from evogrove.mlproject.jobs.from_flags import read_options, refuse_class_flags
from evogrove.mlproject.jobs.output_paths import EVALUATION_FILES, check_output_folder
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import known_facts, publish
from evogrove.mlproject.steps.evaluate import Evaluator, Rival
from evogrove.mlproject.steps.evaluated_rows import (
    EvaluatedRows,
    Scoring,
    read_evaluated_rows,
    scoring_problems,
)
from evogrove.mlproject.steps.evaluation_findings import check_bars, evaluation_findings
from evogrove.mlproject.steps.gates import Bars
from evogrove.mlproject.steps.known_facts import named_values
from evogrove.registry import versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.sources import data_name, location_of, read_source
from evogrove.tracking import history
from evogrove.tracking.progress import note, warn
from evogrove.tracking.run import open_run, setting_text
from evogrove.tracking.store import patiently

_SCORING = ("costs", "positive_class", "weight_column")
"""Two evaluations' scores can be compared only if they agree in these flags."""


def perform(flags: EvaluateFlags) -> Result:
    if flags.data is None:
        raise InputError("No rows were given. Pass `data` with the file to evaluate on.")
    for name in ("min_fidelity", "max_drift"):
        check_share(name, getattr(flags, name))
    check_choice("period", flags.period, (None, *PERIODS))
    check_output_folder(flags.output, EVALUATION_FILES, [flags.data, flags.reference_data])
    reference, bars, data = (
        versions.resolve(flags.model_uri),
        narrowed(flags, Bars),
        data_name(flags.data),
    )
    other = None if flags.against is None else versions.resolve(flags.against)
    approved = known_facts.approved_explanation(reference)
    output = known_facts.output_kind(reference, flags.model_output, approved)
    with open_black_box(reference, flags.env_manager, output, flags.day_first) as model:
        trained = known_facts.recorded_label(reference, model)
        source = known_facts.reference_source(reference, approved, flags.reference_data)
        rows = read_evaluated_rows(
            flags.data,
            model,
            read_options(flags),
            replace(trained, name=flags.target or trained.name),
            source,
            flags.slice_by,
            flags.drop,
            flags.day_first,
        )
        scoring = _scoring(flags, trained, rows, model)
        problems = scoring_problems(rows.table, scoring, trained) if rows.label else []
        check_bars(bars, rows, approved is not None, problems)
        rival = _rival(flags, reference, other, model, rows, trained) if other else None
        evaluator = Evaluator(model, rows, scoring, trained, reference.run_id, flags.decimal, rival)
        if model.kind == "regression":
            refuse_class_flags(flags)
        earlier = history.earlier_evaluations(reference.uri)
        asked = {name: setting_text(getattr(flags, name) or "") for name in _SCORING}
        alike = [each for each in earlier if asked == {k: each.params.get(k, "") for k in _SCORING}]
        found = evaluator.evaluate(approved, alike)
    findings = evaluation_findings(found, reference.title, data, bars, earlier)
    with open_run("evaluate", f"evaluate {reference.title} on {data}", vars(flags)) as run:
        page = publish.render(findings.report, findings.gates.missed)
        publish.write_findings(run, findings, page)
        run.copy_to(flags.output)
        run.log_data(data, location_of(flags.data), found.table, "evaluation")
        patiently(lambda: publish.publish_evaluation(run, findings, found, reference, data), run.id)
    return Result(
        run.id,
        run.metrics,
        details={name.removeprefix("evogrove."): value for name, value in findings.tags.items()},
        lines=list(findings.lines),
        reports={"Evaluation": run.id},
        missed_gate=findings.gates.missed,
        page=page,
        about=reference.version,
    )


def _scoring(flags: EvaluateFlags, trained: Label, rows: EvaluatedRows, model: BlackBox) -> Scoring:
    costs = named_values("costs", flags.costs, float, "default=5,repaid=1")
    scoring = narrowed(flags, Scoring, costs=costs).or_as(trained)
    for column in model.schema.used if model.schema else ():
        if column.name == scoring.time_column and column.kind == "date":
            scoring = replace(scoring, day_first=column.date_format.startswith("%d"))
    if rows.label not in (None, scoring.target):
        note(f"The column {rows.label!r} is taken as the label {scoring.target!r}.")
        scoring = replace(scoring, target=rows.label)
    named = [
        flags.target not in (None, trained.name) and scoring.target,
        flags.weight_column,
        flags.group_column,
        flags.time_column,
    ]
    checked_columns([name for name in named if name and name != NONE], rows.table.columns)
    return scoring


def _rival(
    flags: EvaluateFlags,
    ours: versions.ModelReference,
    other: versions.ModelReference,
    model: BlackBox,
    rows: EvaluatedRows,
    trained: Label,
) -> Rival:
    approved, table = known_facts.approved_explanation(other), rows.table
    output = known_facts.output_kind(other, flags.model_output, approved)
    with open_black_box(other, flags.env_manager, output, flags.day_first) as rival:
        if rival.text_columns != model.text_columns:  # it reads some cells in its own way
            options = read_options(flags, tell=lambda note: None)
            table = read_source(rows.source, rival.read_options(options))
        costs = known_facts.recorded_label(other, rival).costs
        if costs and costs != trained.costs and not flags.costs:
            warn(f"{other.title} decides by costs. Pass them as `costs` to compare by cost.")
        features = table[rival.feature_columns(table, rows.label)]
        return Rival(
            other.title,
            _names(ours, other),
            rival.predict_all(features),
            rival.trained_on(features),
        )


def _names(ours: versions.ModelReference, theirs: versions.ModelReference) -> tuple[str, str]:
    first, second = ours.version, theirs.version
    if not first or not second or ours.uri == theirs.uri:
        return "this model", "the other model"
    if first.name == second.name:
        return f"version {first.version}", f"version {second.version}"
    return ours.title, theirs.title
