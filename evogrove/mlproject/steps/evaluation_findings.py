"""Turns an evaluation into its gates, metrics, files and report."""

import time
from collections.abc import Sequence

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.number_text import percent_text
from evogrove.components.evaluation import drift
from evogrove.components.surrogates.subject import Subject
from evogrove.components.targets.target import Classes
from evogrove.mlproject.steps.bars import Bars, at_least, at_most
from evogrove.mlproject.steps.evaluated_rows import EvaluatedRows
from evogrove.mlproject.steps.evaluation import Evaluation
from evogrove.mlproject.steps.explain import as_file
from evogrove.mlproject.steps.findings import Findings
from evogrove.mlproject.steps.gates import Checks, Gates
from evogrove.mlproject.steps.verdicts import MANY_REPEATED, figures, findings, verdicts
from evogrove.tracking import history
from evogrove.tracking.progress import warn
from evogrove.tracking.reports.report import Report
from evogrove.tracking.run import digest


def check_bars(
    bars: Bars, rows: EvaluatedRows, is_explained: bool, problems: Sequence[str]
) -> None:
    """Refuse a gate that cannot be judged, since it must not pass. Otherwise warn of `problems`."""
    if not rows.features and (bars.max_drift, bars.min_fidelity) != (None, None):
        raise InputError(
            "`max_drift` and `min_fidelity` need the model's columns, which these answers lack. "
            "Evaluate the rows themselves."
        )
    if bars.max_drift is not None and len(rows.answered) < drift.MIN_ROWS:
        raise InputError(f"`max_drift` needs {drift.MIN_ROWS} rows. Give more.")
    if bars.max_drift is not None and not rows.reference:
        raise InputError("`max_drift` needs reference rows. Pass `reference_data`.")
    if bars.min_fidelity is not None and not is_explained:
        raise InputError("`min_fidelity` needs an attached explanation. Run `explain` first.")
    if bars.need_labels and not rows.label:
        name = "max_error" if bars.min_score is None else "min_score"
        raise InputError(f"`{name}` needs labels. Name their column with `target`.")
    if bars.need_labels:
        _refuse_repeated(rows.repeated)
    for problem in problems:
        if bars.need_labels:
            raise InputError(f"The gate cannot be judged. {problem}")
        warn(problem)


def _refuse_repeated(share: float) -> None:
    if share >= MANY_REPEATED:
        raise InputError(
            f"The gate cannot be judged: the model may have trained on {percent_text(share)} of "
            "these rows. Give new ones."
        )


def evaluation_findings(
    found: Evaluation, title: str, data: str, bars: Bars, earlier: Sequence[history.Entry]
) -> Findings:
    """Sum up the evaluation of the model with this `title` on the rows called `data`."""
    given, metrics = verdicts(found), found.metrics | {"rows": found.rows}
    if found.has_label_column:
        metrics["labelled_rows"] = len(found.card.scores.y) if found.card else 0
    stated = findings(found, given)
    latest = history.Entry(
        time.time(), data, digest(found.table), given["verdict"].outcome, metrics, {}
    )
    report = (
        Report(f"Evaluation of {title} on {data}", stated, list(figures(found)))
        .filled(
            "evaluation.html",
            history=history.history_table([*earlier, latest]),
            named=Subject(found.label).named,
            alarm=drift.ALARM,
            why_not_drifted=drift.why_not_drifted,
            **vars(found),
        )
        .filled("group_ratios.html", ratios=found.group_ratios, titles=found.titles)
    )
    lines = [*map(str, stated), *(found.rivalry.comparison.where if found.rivalry else [])]
    tags = {f"evogrove.{name}": verdict.outcome for name, verdict in given.items()}
    checks = _checks(bars, found) + bars.on_group_ratios(found.group_ratios)
    if bars.fail_on:
        verdict = given["verdict"]
        has_failed = verdict.outcome in ("worse", bars.fail_on)
        if not has_failed:  # training rows would hide a loss
            _refuse_repeated(found.repeated)
        checks.append(verdict.headline if has_failed else None)
    return Findings(metrics, _files(found), lines, report, Gates(tuple(checks)), tags)


def _checks(bars: Bars, found: Evaluation) -> Checks:
    checks: Checks = []
    if bars.need_labels:
        if not found.card:
            raise InputError("The gate cannot be judged: no row has a label. Give other rows.")
        metric = found.card.scores.scorer.metric
        bars.check_metric(metric)
        if pd.isna(score := found.metrics.get(f"test_{metric.name}")):
            raise InputError(
                f"The gate cannot be judged: {metric.name} needs labels that differ, and for "
                "ranking rows also probabilities. Give other rows, or another `metric`."
            )
        checks += bars.on_score(metric, score or 0.0)
    if found.explanation and bars.min_fidelity is not None:
        fidelity = found.explanation.fidelity.overall
        checks += at_least("explanation_fidelity", fidelity, bars.min_fidelity)
        if not found.explanation.beats_majority:
            checks.append("The explanation does no better than giving every row the same answer.")
    if found.drift:
        checks += at_most("largest_drift", found.drift.largest, bars.max_drift)
    return checks


def _files(found: Evaluation) -> dict[str, str | pd.DataFrame]:
    files = {"slices.csv": found.slices, "group_ratios.csv": found.group_ratios}
    if found.card and isinstance(found.card.scores.target, Classes):
        files["classes.csv"] = found.card.scores.per_class
    if found.periods is not None:
        files["periods.csv"] = found.periods
    if found.drift:
        files["drift.csv"] = found.drift.columns.drop(columns="movement")
    if found.explanation:
        files["rules.csv"] = found.explanation.rules
    if found.importance:
        files["importance.csv"] = found.importance.table
    if found.rivalry:
        comparison = found.rivalry.comparison
        files["changes.csv"] = comparison.changes
        files["differences.txt"] = as_file(
            [comparison.summary, *found.rivalry.remarks, *comparison.where]
        )
    return {name: content for name, content in files.items() if len(content)}
