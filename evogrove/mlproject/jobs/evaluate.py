"""The `evaluate` job: judge a model on new rows, and change nothing that was approved."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.start_from import NONE
from evogrove.components.base.validation import check_choice, check_share
from evogrove.components.evaluation.periods import PERIODS
from evogrove.components.tables.inference import checked_columns
from evogrove.components.targets.label import Label
from evogrove.components.targets.predictions import Predictions
from evogrove.mlproject.flags import EvaluateFlags, narrowed
from evogrove.mlproject.jobs.from_flags import read_options, refuse_class_flags
from evogrove.mlproject.jobs.output_paths import EVALUATION_FILES, check_output_folder
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import known_facts, publish
from evogrove.mlproject.steps.answered_rows import SAMPLE_BYTES, answer_rows
from evogrove.mlproject.steps.bars import Bars
from evogrove.mlproject.steps.evaluate import Evaluator, Rival
from evogrove.mlproject.steps.evaluated_rows import Asked, EvaluatedRows, read_evaluated_rows
from evogrove.mlproject.steps.evaluation_findings import check_bars, evaluation_findings
from evogrove.mlproject.steps.fitting_rows import RowFinder
from evogrove.mlproject.steps.known_facts import named_values
from evogrove.mlproject.steps.served import answered_by, are_stored_answers, model_that_answered
from evogrove.mlproject.steps.true_labels import Scoring, scoring_problems
from evogrove.registry import versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.samples import rereading, table_chunks
from evogrove.registry.sources import data_name, location_of
from evogrove.tracking import history
from evogrove.tracking.progress import note, row_progress, warn
from evogrove.tracking.run import open_run, setting_text
from evogrove.tracking.store import patiently

_SCORING = ("costs", "positive_class", "weight_column")
"""Two evaluations' scores can be compared only if they agree in these flags."""


def perform(flags: EvaluateFlags) -> Result:
    if flags.data is None:
        raise InputError("No rows were given. Pass `data` with the file to evaluate on.")
    for name in ("min_fidelity", "max_drift", "min_group_ratio"):
        check_share(name, getattr(flags, name))
    check_choice("period", flags.period, (None, *PERIODS))
    check_choice("fail_on", flags.fail_on, (None, "worse", "unknown"))
    inputs = [flags.data, flags.reference_data, flags.labels]
    check_output_folder(flags.output, EVALUATION_FILES, inputs)
    if flags.model_uri is None:
        flags = replace(flags, model_uri=model_that_answered(flags.data, read_options(flags)))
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
        options = model.read_options(read_options(flags))
        finder = RowFinder(reference, model, options, flags.target or trained.name)
        source = known_facts.reference_source(finder, approved, flags.reference_data)
        costs = named_values("costs", flags.costs, float, "default=5,repaid=1")
        scoring = narrowed(flags, Scoring, costs=costs).or_as(trained)
        asked = narrowed(flags, Asked, every_column=other is not None)
        given = (flags.data, model, reference, trained, scoring, source, asked)
        rows = rereading(partial(read_evaluated_rows, *given), read_options(flags))
        scoring = _fitted_to_rows(scoring, flags, trained, rows, model)
        problems = scoring_problems(rows.answered.cells, scoring, trained) if rows.label else []
        check_bars(bars, rows, approved is not None, problems)
        rival = _rival(flags, reference, other, model, rows, trained) if other else None
        evaluator = Evaluator(model, rows, scoring, trained, reference.run_id, flags.decimal, rival)
        if rows.answered.predictions.are_numbers:
            refuse_class_flags(flags)
        earlier = history.earlier_evaluations(reference.uri)
        typed = {name: setting_text(getattr(flags, name) or "") for name in _SCORING}
        alike = [each for each in earlier if typed == {k: each.params.get(k, "") for k in _SCORING}]
        found = evaluator.evaluate(approved, alike, bars)
    findings = evaluation_findings(found, reference.title, data, bars, earlier)
    with open_run("evaluate", f"evaluate {reference.title} on {data}", vars(flags)) as run:
        page = publish.render(findings.report, findings.gates.missed)
        publish.write_findings(run, findings, page)
        run.copy_to(flags.output)
        run.log_data(data, location_of(flags.data), found.table, "evaluation", found.rows)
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


def _fitted_to_rows(
    scoring: Scoring, flags: EvaluateFlags, trained: Label, rows: EvaluatedRows, model: BlackBox
) -> Scoring:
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
    columns = [*rows.answered.sample, *rows.answered.cells]
    checked_columns([name for name in named if name and name != NONE], columns)
    return scoring


def _rival(
    flags: EvaluateFlags,
    ours: versions.ModelReference,
    other: versions.ModelReference,
    model: BlackBox,
    rows: EvaluatedRows,
    trained: Label,
) -> Rival:
    if not rows.features:
        raise InputError("`against` needs the model's columns. Evaluate the rows themselves.")
    approved, first = known_facts.approved_explanation(other), rows.answered
    output = known_facts.output_kind(other, flags.model_output, approved)
    with open_black_box(other, flags.env_manager, output, flags.day_first) as rival:
        costs = known_facts.recorded_label(other, rival).costs
        if costs and costs != trained.costs and not flags.costs:
            warn(f"{other.title} decides by costs. Pass them as `costs` to compare by cost.")
        chunks: Iterable[pd.DataFrame] = [first.sample]
        if rival.text_columns != model.text_columns or not first.is_whole:
            options = rival.read_options(read_options(flags, tell=lambda note: None))
            chunks = table_chunks(flags.data, options, SAMPLE_BYTES, partial(row_progress, "rival"))
            chunks = (
                answered_by(chunks, ours.uri) if are_stored_answers(first.sample, model) else chunks
            )

        def answers(chunk: pd.DataFrame) -> Predictions:
            return rival.predict_all(chunk[rival.feature_columns(chunk, rows.label)])

        second = answer_rows(chunks, rival, answers, ())
        if not first.are_same_rows(second):
            raise InputError(
                "`against` reads the rows a second time, and they came differently. Give a query "
                "an ORDER BY, or a source that does not change."
            )
        return Rival(other.title, _names(ours, other), second.predictions, second.seen)


def _names(ours: versions.ModelReference, theirs: versions.ModelReference) -> tuple[str, str]:
    first, second = ours.version, theirs.version
    if not first or not second or ours.uri == theirs.uri:
        return "this model", "the other model"
    if first.name == second.name:
        return f"version {first.version}", f"version {second.version}"
    return ours.title, theirs.title
