"""The line of steps of `evolve`, `autovoter` and `main`.

source -> rows -> split -> search -> assess -> explain -> decide -> publish
"""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from evogrove.components.base.budget import raising_on_signals
from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.start_from import NONE
from evogrove.components.base.validation import check_choice, check_share
from evogrove.components.ensembles.estimators.base import VoteSearch
from evogrove.components.ensembles.search.warm_start import check_parent
from evogrove.components.ensembles.words import tree_words
from evogrove.components.evaluation.group_ratios import favourable_answers
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.io.options import ReadOptions
from evogrove.components.surrogates.explainer import SurrogateExplainer
from evogrove.components.tables.encoder_files import SUGGESTED, load_encoder
from evogrove.components.tables.inference import checked_columns
from evogrove.components.tables.text_columns import long_texts
from evogrove.components.targets.target import Classes
from evogrove.mlproject.flags import ExplainFlags, SearchJobFlags, narrowed
from evogrove.mlproject.jobs import resume
from evogrove.mlproject.jobs.from_flags import make_search, read_and_split
from evogrove.mlproject.jobs.output_paths import SEARCH_FILES, check_output_folder
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import explain, promotion, publish
from evogrove.mlproject.steps.assess import Searched, assess
from evogrove.mlproject.steps.backtest import backtest
from evogrove.mlproject.steps.bars import Bars
from evogrove.mlproject.steps.delivery import Delivery, delivering
from evogrove.mlproject.steps.effects import Effects
from evogrove.mlproject.steps.explained_rows import read_explained_rows
from evogrove.mlproject.steps.findings import Findings
from evogrove.mlproject.steps.model_facts import model_facts
from evogrove.mlproject.steps.search import labelled, refitted_on_all, scorer_for, search
from evogrove.mlproject.steps.split import Columns, Split
from evogrove.mlproject.steps.version_diff import Predecessor, find_earlier
from evogrove.registry import lineage, versions
from evogrove.registry.black_boxes.own_model import OwnModel
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.data_sources import RowSource
from evogrove.tracking.progress import note, progress, say, warn
from evogrove.tracking.reports.report import joined
from evogrove.tracking.run import JobRun, open_run
from evogrove.tracking.stream import GenerationStream

if TYPE_CHECKING:
    from evogrove.registry.exports.catalogue import Export

_EXPORT_CHECK_ROWS = 2000
_EXPLAINED_ROWS = 5000
_SURROGATE = "explanation/surrogate"


@dataclass(frozen=True)
class Plan:
    """A search whose flags and rows have been checked, so that bad input leaves no run behind."""

    job: str
    flags: SearchJobFlags
    split: Split
    estimator: VoteSearch
    scorer: Scorer
    parent: lineage.Parent | None

    @property
    def start_from(self) -> str | None:
        """The flag with its alias resolved, which stays true when that alias moves."""
        return self.parent.reference.uri if self.parent else self.flags.start_from and NONE


@dataclass(frozen=True)
class Explaining:
    """What `main` adds to a search: its own `run`, and the explanation's flags and estimator."""

    run: JobRun
    flags: ExplainFlags
    explainer: SurrogateExplainer


def plan_search(
    job: str, flags: SearchJobFlags, classifier: type[VoteSearch], regressor: type[VoteSearch]
) -> Plan:
    versions.check_names(flags.model_name, flags.promote)
    check_output_folder(flags.output, SEARCH_FILES, [flags.data, flags.test_data])
    check_choice("promote_if", flags.promote_if or "better", promotion.RULES)
    parent = None
    if flags.start_from not in (None, NONE):
        parent = lineage.earlier_ensemble(str(flags.start_from))
        note(f"Starting from {parent.reference.title}." if parent else _vacancy_note(flags))
    split = read_and_split(flags)
    estimator = make_search(classifier if split.rows.kind is Classes else regressor, flags, split)
    estimator.start_from = parent and check_parent(parent.model, split.target, split.schema)
    if parent is None:
        estimator.generations = estimator.generations or None
    scorer, bars = scorer_for(estimator, split), narrowed(flags, Bars)
    if flags.onnx and (dates := [c.name for c in split.schema.used if c.kind == "date"]):
        raise InputError(
            f"ONNX cannot read the dates in {quoted_list(dates)}. Name them in `drop`, or "
            "leave out `onnx`."
        )
    if flags.onnx and flags.missing:
        raise InputError("ONNX cannot carry the marks in `missing`. Leave out one of the two.")
    bars.check_metric(scorer.metric)
    checked_columns(flags.slice_by, split.test.columns)
    check_share("min_group_ratio", flags.min_group_ratio)
    favourable_answers(split.target, flags.favourable_class, flags.min_group_ratio is not None)
    if (bars.need_labels or flags.promote) and flags.weight_column not in (None, *split.test):
        raise InputError(
            f"`test_data` lacks the weight column {flags.weight_column!r}, so no gate or "
            "promotion can be judged on it. Add that column."
        )
    _prepare_text_model(estimator, split)
    flags = replace(flags, metric=estimator.metric or scorer.metric.name)
    return Plan(job, flags, split, estimator, scorer, parent)


def _prepare_text_model(estimator: VoteSearch, split: Split) -> None:
    """Load the text model before a run is made, or else suggest one for long texts."""
    inherits = estimator.start_from and estimator.start_from.schema.embedded
    if isinstance(estimator.text_model, str) and estimator.text_model != NONE:
        estimator.text_model = load_encoder(estimator.text_model)
    elif not (estimator.text_model or inherits) and (names := long_texts(split.schema)):
        note(
            f"There is long text in {quoted_list(names)}. With `text_model='{SUGGESTED}'`, a "
            "language model reads it too, which may lower the error."
        )


def train(plan: Plan, explaining: Explaining | None = None) -> Result:
    """Run the steps. If only the explanation fails, the model is published without an alias."""
    flags, split = plan.flags, plan.split
    with ExitStack() as stack:
        run = stack.enter_context(open_run(plan.job, f"{plan.job} {split.name}", vars(flags)))
        stream = _search(plan, run, stack)
        delivery = stack.enter_context(delivering(run, split.train, flags.output))
        delivery.include(stream)
        searched = _keep_model(plan, stream, delivery)
        exported = _checked_onnx(searched, run) if flags.onnx else None
        findings, effects = assess(
            searched,
            f"Model {flags.model_name!r}" if flags.model_name else "An ensemble",
            narrowed(flags, Bars),
            sorted(checked_columns(flags.slice_by, split.test.columns)),
            flags.favourable_class,
            model_facts(searched.model, run.id, flags.reference_rows > 0),
            [exported.miss] if exported and exported.miss else [],
        )
        delivery.mark("model", findings.gates.missed, flags.model_name)
        reference = searched.split.reference(flags.reference_rows, searched.has_learnt_test_rows)
        publish.keep_reference_rows(run, reference)
        interrupted = bool(delivery.signals) or plan.estimator.stopped_by_ == "interrupt"
        obstacle = "the job was interrupted" if interrupted else split.leak_reason
        explanation, failure = None, None
        if explaining and not findings.gates.missed and not interrupted:
            say(findings.lines[0])
            try:
                explanation = _explain(explaining, plan, searched, effects, delivery, stack)
            except (Exception, KeyboardInterrupt) as error:
                failure, obstacle = error, "its explanation did not finish"
        if explanation and explanation[1].findings.gates.missed:
            obstacle = "its explanation missed a gate"
        decision = None
        if flags.model_name and flags.promote and not findings.gates.missed:
            decision = _decide(flags, searched, obstacle, delivery)
        trained = _Trained(plan, run, searched, findings, exported, explanation, decision)
        page = trained.write_reports()
        result = delivery.send(lambda: trained.publish(delivery, page))
    if failure:
        say(f"The model is {result.model_uri}, but it has no explanation.")
        raise failure
    return result


def _search(plan: Plan, run: JobRun, stack: ExitStack) -> GenerationStream:
    checkpoint = stack.enter_context(resume.checkpoint_folder(run, plan.flags.resume))
    publish.log_split(run, plan.split)
    run.settle(start_from=plan.start_from, generations=plan.estimator.generations)
    run.set_tags(plan.parent.tags if plan.parent else {})
    say(f"Searching in run {run.id}.")
    with GenerationStream(run.id, checkpoint) as stream, progress(plan.job) as show:
        search(
            plan.estimator.set_params(checkpoint=checkpoint), plan.split, callbacks=[stream, show]
        )
    if plan.estimator.text_model_note_:
        (note if plan.estimator.schema_.embedded else warn)(plan.estimator.text_model_note_)
    if plan.estimator.stopped_by_ == "interrupt":
        warn(f"The search was interrupted; `resume='{run.id}'` continues it.")
    return stream


def _keep_model(plan: Plan, stream: GenerationStream, delivery: Delivery) -> Searched:
    """Score the model and give it its scores. It is saved on disk even if that fails."""
    flags, split, model, scores = plan.flags, plan.split, plan.estimator.model_, None
    gated, forward = narrowed(flags, Bars) != Bars() or flags.monotone or flags.onnx, None
    try:
        forward = backtest(model, split, plan.scorer) if split.tests_on_latest else None
        scores = forward.scores if forward else plan.scorer.score(model.predictions(split.test))
        model = refitted_on_all(model, split) if flags.refit_all or forward else model
        model = forward.widened(model) if forward else model
    finally:
        model = labelled(model, model.label, split, scores)
        delivery.keep({"model": model}, gated=bool(gated))
    split = replace(split, schema=model.schema)
    return Searched(plan.estimator, split, stream.history, scores, model, plan.parent, forward)


def _checked_onnx(searched: Searched, run: JobRun) -> "Export":
    from evogrove.registry.exports.catalogue import export  # ONNX is slow to load

    parts = (searched.split.test, searched.split.train)
    rows = pd.concat([table.head(_EXPORT_CHECK_ROWS) for table in parts])
    return export(searched.model, "onnx", run.folder, rows)


def _explain(
    explaining: Explaining,
    plan: Plan,
    searched: Searched,
    effects: Effects,
    delivery: Delivery,
    stack: ExitStack,
) -> tuple[JobRun, explain.Explained]:
    """Explain the model in memory, in a run that stays open with the `stack` if that succeeds."""
    flags, explainer, split = explaining.flags, explaining.explainer, searched.split
    name, model = str(plan.flags.model_name), OwnModel(searched.model)
    sample = split.sample(max(flags.reference_rows, _EXPLAINED_ROWS), searched.has_learnt_test_rows)
    source = RowSource.of_sample(sample, split.rows.location, is_kept=flags.reference_rows > 0)
    with ExitStack() as attempt:
        run = attempt.enter_context(
            open_run("explain", f"explain {name}", vars(flags), explaining.run)
        )
        with raising_on_signals():
            previous = attachment.latest_explained_version(name)
            earlier = find_earlier(previous, flags.start_from, flags.preset)
            rows = read_explained_rows(
                source, model, ReadOptions(), test_size=flags.test_size, seed=flags.seed
            )
            run.log_data(split.name, split.rows.location, rows.train, "explaining")
            explain.aim_at(explainer, model, rows, Columns(), earlier)
            with GenerationStream(run.id) as stream, progress("explain") as show:
                explain.fit_tree(explainer, rows, [stream, show], split.schema)
            explained = explain.assess_tree(
                explainer,
                rows,
                (name, "this model"),
                narrowed(flags, Bars),
                earlier,
                previous and Predecessor(previous, flags.env_manager, flags.day_first),
                effects if effects.importance and flags.for_class is None else None,
            )
        delivery.include(stream, run, "explanation")
        delivery.keep({_SURROGATE: explained.model})
        delivery.mark(_SURROGATE, explained.findings.gates.missed)
        stack.push(attempt.pop_all())
    return run, explained


def _decide(
    flags: SearchJobFlags, searched: Searched, obstacle: str | None, delivery: Delivery
) -> promotion.Promotion:
    name, alias, rule = str(flags.model_name), str(flags.promote), flags.promote_if or "better"
    if obstacle:
        return promotion.Promotion(alias, False, obstacle)
    return delivery.patiently(lambda: promotion.decide(name, alias, rule, searched))


def _vacancy_note(flags: SearchJobFlags) -> str:
    return f"No version holds {flags.start_from} yet, so this search starts afresh."


@dataclass(frozen=True)
class _Trained:
    """All that the steps found, ready to be published."""

    plan: Plan
    run: JobRun
    searched: Searched
    findings: Findings
    exported: "Export | None"
    explanation: tuple[JobRun, explain.Explained] | None
    decision: promotion.Promotion | None

    @property
    def _parts(self) -> list[tuple[JobRun, Findings]]:
        explained = (
            [(self.explanation[0], self.explanation[1].findings)] if self.explanation else []
        )
        return [(self.run, self.findings), *explained]

    @property
    def _missed(self) -> str | None:
        return next(filter(None, (findings.gates.missed for _, findings in self._parts)), None)

    def write_reports(self) -> str:
        """Render one page for all the runs, and write each run's files."""
        report = joined([findings.report for _, findings in self._parts])
        if self.decision:
            report = replace(report, findings=[*report.findings, self.decision.finding])
        page = publish.render(report, self._missed)
        for run, findings in self._parts:
            publish.write_findings(run, findings, page)
        return page

    def publish(self, delivery: Delivery, page: str) -> Result:
        """Store everything. It is called again after an outage."""
        plan, run, model, findings = self.plan, self.run, self.searched.model, self.findings
        publish.log_findings(run, findings)
        uri, version, lines = delivery.log_model("model", run), None, list(findings.lines)
        stopped_by = "interrupt" if delivery.signals else plan.estimator.stopped_by_
        details: dict[str, object] = {"stopped_by": stopped_by}
        if plan.flags.start_from not in (None, NONE) and not plan.parent:
            lines.append(_vacancy_note(plan.flags))
        if self.exported:
            details["onnx_model_uri"], exported = publish.publish_export(run, model, self.exported)
            lines += exported
        if plan.flags.model_name and not findings.gates.missed:
            tags = plan.parent.tags if plan.parent else {}
            reference = publish.register(run, model, uri, plan.flags.model_name, tags)
            uri, version = reference.uri, reference.version
        reports, parts, sentence = {"Report": run.id}, [], None
        if self.explanation:
            its_run, explained = self.explanation
            surrogate = publish.publish_explanation(
                its_run, explained, delivery, _SURROGATE, reference, None
            )
            parts.append(publish.explanation_result(its_run, explained, surrogate, page))
        if self.decision and version:
            decision = self.decision
            if stopped_by == "interrupt":
                decision = replace(decision, earned=False, reason="the job was interrupted")
            details["promoted"], sentence = publish.promote(run, decision, version)
            lines.append(sentence)
        run.set_tags({"evogrove.stopped_by": stopped_by})
        if stopped_by != "interrupt":
            resume.discard_checkpoint(run)
        lines.append(f"Model: {uri} ({tree_words(model.tree)})")
        return Result(
            run.id, run.metrics, uri, details, lines, reports=reports,
            missed_gate=findings.gates.missed, page=page, promotion=sentence, about=version,
            parts=parts, links=findings.links,
        )  # fmt: skip
