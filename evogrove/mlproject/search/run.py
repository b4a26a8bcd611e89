"""What `evolve` and `autovoter` both do: search, score on held-out rows, log, register."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evogrove.components.base.budget import noting_signals
from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.start_from import NONE
from evogrove.components.base.validation import check_choice, check_positive
from evogrove.components.ensembles.estimators.base import VoteSearch
from evogrove.components.ensembles.members.footprint import model_mb, row_latency_ms
from evogrove.components.ensembles.members.refit import refit_on
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.monotone import TOLERANCE, checked_monotone, worst_reversals
from evogrove.components.ensembles.search.recipe import check_parent
from evogrove.components.evaluation.baselines import ensemble_predictions
from evogrove.components.evaluation.scores import Scorer, Scores
from evogrove.components.tables.inference import checked_columns
from evogrove.mlproject.artifacts.search_files import (
    describe_search,
    features_sentence,
    footprint_sentence,
    summary_lines,
)
from evogrove.mlproject.flags import SearchJobFlags
from evogrove.mlproject.inputs.output_paths import SEARCH_FILES, check_output_folder
from evogrove.mlproject.inputs.rows import JobRows, load_job_rows, log_rows
from evogrove.mlproject.release import delivery
from evogrove.mlproject.release.gates import Gates, check_score_gates
from evogrove.mlproject.release.promotion import RULES, UNSEEN_ROWS_TAG, keep_alias, promote
from evogrove.mlproject.result import Result
from evogrove.mlproject.search import descent, resume
from evogrove.mlproject.search.estimators import make_search, without_repeated_cautions
from evogrove.registry import lineage, versions
from evogrove.registry.packaging import mlflow_model
from evogrove.tracking.progress import progress, say, warn
from evogrove.tracking.reports.report import Finding, gate_finding
from evogrove.tracking.run import JobRun, digest, open_run
from evogrove.tracking.stream import GenerationStream

if TYPE_CHECKING:
    from evogrove.registry.exports.catalogue import Export

_EXPORT_CHECK_ROWS = 2000
Promote = Callable[[str | None], None]
"""Decides on a finished search's promotion. Given an obstacle in words, it keeps the alias."""


@dataclass(frozen=True)
class SearchJob:
    """A search whose flags and rows have been checked, so that bad input leaves no run behind."""

    name: str
    flags: SearchJobFlags
    rows: JobRows
    search: VoteSearch
    scorer: Scorer
    parent: lineage.Parent | None

    @classmethod
    def checked(
        cls,
        name: str,
        flags: SearchJobFlags,
        classifier: type[VoteSearch],
        regressor: type[VoteSearch],
    ) -> "SearchJob":
        versions.check_names(flags.model_name, flags.promote)
        check_output_folder(flags.output, SEARCH_FILES, [flags.data, flags.test_data])
        if flags.promote_if is not None:
            check_choice("promote_if", flags.promote_if, RULES)
            if not flags.promote:
                raise InputError("`promote_if` says when an alias moves. Pass `promote` too.")
        parent = descent.find_parent(flags.start_from)
        rows = load_job_rows(flags)
        search = make_search(
            regressor if rows.predicted.labels is None else classifier, flags, rows
        )
        search.start_from = parent and check_parent(parent.model, rows.predicted, rows.schema)
        if parent is None:
            search.generations = search.generations or None
        monotone = checked_monotone(search.monotone, rows.schema, rows.predicted.width)
        goal = search.goal(rows.predicted, rows.y, search.start_from)
        flags = replace(flags, metric=search.metric or goal.metric.name)
        rows = rows.with_goal(goal, constrained=bool(monotone))
        scorer = rows.scorer(goal)
        if flags.onnx and (dates := [c.name for c in rows.schema.used if c.kind == "date"]):
            raise InputError(
                f"ONNX cannot read the dates in {quoted_list(dates)}. Name them in `drop`, or "
                "leave out `onnx`."
            )
        check_score_gates(scorer.metric, flags.min_score, flags.max_error)
        checked_columns(flags.slice_by, rows.test.columns)
        check_positive("max_cost", flags.max_cost)
        if flags.max_cost and not flags.costs:
            raise InputError("`max_cost` limits the mean cost of a row. Pass `costs` too.")
        judged = _has_gates(flags) or flags.promote
        if judged and rows.weight_column and rows.weight_column not in rows.test:
            raise InputError(
                f"`test_data` lacks the weight column {rows.weight_column!r}, so no gate or "
                "promotion can be judged on it. Add that column."
            )
        return cls(name, flags, rows, search, scorer, parent)

    @property
    def start_from(self) -> str | None:
        """The flag with its alias resolved, which stays true when that alias moves."""
        return self.parent.reference.uri if self.parent else self.flags.start_from and NONE

    def run(self, postpone: Callable[[Promote], object] | None = None) -> Result:
        """Run the job. If `postpone` is given, it is handed the promotion to carry out later."""
        flags, rows, search = self.flags, self.rows, self.search
        with (
            open_run(self.name, f"{self.name} {rows.name}", asdict(flags)) as run,
            resume.checkpoint_folder(run, flags.resume) as checkpoint,
        ):
            log_rows(run, rows)
            run.settle(start_from=self.start_from, generations=search.generations)
            if self.parent:
                run.set_tags(self.parent.tags)
            search.set_params(checkpoint=checkpoint)
            say(f"Searching in run {run.id}.")
            with (
                GenerationStream(run.id, checkpoint) as stream,
                progress(self.name) as show,
                without_repeated_cautions(),
            ):
                search.fit(**rows.fit_arguments, callbacks=[stream, show])
            with noting_signals(set()) as signals:
                model = _refit_all(search.model_, rows) if flags.refit_all else search.model_
            models = {"model": rows.labelled(model, model.label)}
            gated = _has_gates(flags) or any(
                (flags.monotone, flags.onnx, flags.max_latency, flags.max_size)
            )
            with delivery.keeping(run, models, rows.train, flags.output, gated) as kept:
                kept.signals |= signals
                return self._conclude(run, model, stream, kept, postpone)

    def _conclude(
        self,
        run: JobRun,
        model: Ensemble,
        stream: GenerationStream,
        kept: delivery.Delivery,
        postpone: Callable[[Promote], object] | None,
    ) -> Result:
        flags, rows, search = self.flags, self.rows, self.search
        test, metric = rows.features(rows.test), self.scorer.metric
        scores = self.scorer.score(ensemble_predictions(search.model_, test))
        line, notes = None, []
        if self.parent:
            line = descent.descent_table(self.parent, metric.name, scores.value(metric))
        elif flags.start_from not in (None, NONE):
            notes.append(descent.vacancy_note(str(flags.start_from)))
        metrics = describe_search(run, search, rows, scores, stream.history, flags, line)
        gates, lines = Gates("model"), summary_lines(model, metrics, scores)
        gates.on_score(metric, metrics[f"test_{metric.name}"], flags.min_score, flags.max_error)
        gates.at_most("test_cost", metrics.get("test_cost", np.inf), flags.max_cost)
        metrics["row_latency_ms"], metrics["model_mb"] = search.row_latency_ms_, model_mb(model)
        if flags.refit_all:
            metrics["row_latency_ms"] = row_latency_ms(model, test, passes=5)
        gates.at_most("row_latency_ms", metrics["row_latency_ms"], flags.max_latency)
        gates.at_most("model_mb", metrics["model_mb"], flags.max_size)
        lines.append(footprint_sentence(metrics, metric.name))
        lines += notes if line is None else [descent.descent_sentence(line)]
        if len(search.features_):
            lines.append(features_sentence(search.features_))
        if model.monotone:
            reversals = worst_reversals(model, test)
            metrics["monotone_reversal"] = max(reversals.values())
            lines.append(_judge_monotone(model, reversals, gates))
        exported = _checked_onnx(run, model, rows, gates) if flags.onnx else None
        delivery.keep_reference_rows(run, rows.reference(flags.reference_rows, flags.refit_all))
        assert run.report
        run.report.findings[:0] = gate_finding(gates.missed)

        def publish() -> Result:
            stream.send()
            run.log_metrics(metrics)
            gates.tag(run)
            result = Result(run.id, run.metrics, lines=[*lines], missed_gate=gates.missed)
            result.model_uri = kept.log_model("model")
            self._publish(run, result, model, exported)
            stopped_by = "interrupt" if kept.signals else search.stopped_by_
            result.details["stopped_by"] = stopped_by
            if flags.promote and flags.model_name and not gates.missed:
                decide = partial(self._promote, run, result, scores)
                if stopped_by == "interrupt":
                    decide("the job was interrupted")
                elif postpone:
                    postpone(decide)
                else:
                    decide(None)
            run.set_tags({"evogrove.stopped_by": stopped_by})
            if stopped_by != "interrupt":
                resume.discard_checkpoint(run)
            result.page, result.report = run.update_report(), run.report
            return result

        result = kept.send(publish, flags.model_name, gates.missed)
        result.lines.append(f"Model: {result.model_uri} ({model.tree})")
        return result

    def _publish(
        self, run: JobRun, result: Result, model: Ensemble, exported: "Export | None"
    ) -> None:
        flags, rows = self.flags, self.rows
        run.set_tags(
            mlflow_model.model_tags(model)
            | {
                "evogrove.libraries": ",".join(self.search.libraries_),
                "evogrove.hit_time_limit": self.search.hit_time_limit_,
                UNSEEN_ROWS_TAG: "none" if flags.refit_all else digest(rows.test),
            }
        )
        assert result.model_uri
        result.reports["Ensemble's report"] = run.id
        if exported:
            from evogrove.mlproject.artifacts.export_files import log_export

            logged = log_export(run, model, exported)
            result.details["onnx_model_uri"] = logged.model_uri
            result.lines += logged.lines
        if flags.model_name and not result.missed_gate:
            tags = self.parent.tags if self.parent else {}
            result.model_uri = delivery.register(
                run, model, result.model_uri, flags.model_name, tags
            )

    def _promote(self, run: JobRun, result: Result, scores: Scores, obstacle: str | None) -> None:
        flags = self.flags
        uri, alias, rule = result.model_uri, flags.promote, flags.promote_if or "better"
        assert uri and alias
        if obstacle := obstacle or self.rows.leak_reason:
            promotion = keep_alias(run, uri, alias, obstacle)
        else:
            promotion = promote(run, uri, alias, rule, self.rows, scores, flags.day_first)
        result.details["promoted"] = promotion.moved
        result.promotion = promotion.sentence
        result.lines.append(promotion.sentence)
        assert run.report
        finding = Finding("neutral", f"{promotion.outcome}:", f"{promotion.reason}.")
        if finding not in run.report.findings:  # after an outage, all this is repeated
            run.report.findings.append(finding)
        run.update_report()


def _has_gates(flags: SearchJobFlags) -> bool:
    return any(bar is not None for bar in (flags.min_score, flags.max_error, flags.max_cost))


def _refit_all(model: Ensemble, rows: JobRows) -> Ensemble:
    table = pd.concat([rows.train, rows.test])
    y = model.target.encode(table[rows.target])
    known = model.target.holds(y)
    if not known.all():
        warn(
            f"The refit leaves out {(~known).sum():,} test row(s) with a target "
            "that the model cannot give: a class, or a negative number, that no training row had."
        )
    table, y = table[known], y[known]
    if rows.weight_column:
        table = table.fillna({rows.weight_column: np.mean(rows.train[rows.weight_column])})
    groups = table[rows.group_column] if rows.group_column else None
    return refit_on(model, table, y, rows.weights(table), rows.seed, groups)


def _judge_monotone(model: Ensemble, reversals: dict[str, float], gates: Gates) -> str:
    broken = [name for name, reversal in reversals.items() if reversal > TOLERANCE]
    miss = f"The {model.output_words} moves the wrong way along {quoted_list(broken)}."
    gates.check(miss if broken else None)
    ways = (
        f"{'falls' if way == 'up' else 'rises'} as {name} rises"
        for name, way in model.monotone.items()
    )
    kept = f"Swept over held-out rows, the {model.output_words} never {', nor '.join(ways)}."
    return miss if broken else kept


def _checked_onnx(run: JobRun, model: Ensemble, rows: JobRows, gates: Gates) -> "Export":
    from evogrove.registry.exports.catalogue import export  # ONNX is slow to load

    checked = pd.concat([table.head(_EXPORT_CHECK_ROWS) for table in (rows.test, rows.train)])
    exported = export(model, "onnx", run.folder, checked)
    if exported.miss:
        gates.check(exported.miss)
    return exported
