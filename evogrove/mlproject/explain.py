"""The `explain` job: find rows, ask the model, search a tree, attach it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.errors import InputError, listing
from evogrove.components.surrogates.assessment import Assessment
from evogrove.components.surrogates.explainer import SurrogateExplainer
from evogrove.components.surrogates.picture import surrogate_svg
from evogrove.components.tables.inference import column_names
from evogrove.components.tables.splitting import hold_out
from evogrove.components.tables.writing import write_csv
from evogrove.mlproject import delivery
from evogrove.mlproject.drift import Drift, measure_drift
from evogrove.mlproject.flags import ExplainFlags
from evogrove.mlproject.job_rows import (
    check_rows_flags,
    data_name,
    read_options,
    read_test_data,
    say_decisions,
)
from evogrove.mlproject.result import Result
from evogrove.mlproject.watched import CLAIM_VARIABLE
from evogrove.registry import attachment, packaging, signatures, versions
from evogrove.registry.black_box import BlackBox, open_black_box
from evogrove.registry.outputs import NeedsDataError, NotTabularError
from evogrove.registry.reference_rows import ReferenceRows
from evogrove.registry.row_sources import RowSource, find_rows, model_setting
from evogrove.tracking import reports
from evogrove.tracking.progress import progress, say
from evogrove.tracking.run import JobRun, job_run
from evogrove.tracking.stream import GenerationStream

CLAIM_TAG = "evogrove.claim"
_PASSED_ON = (
    "preset", "time_budget", "generations", "population", "candidates",
    "max_complexity", "min_fidelity", "tolerance", "query_budget", "stability_runs",
)  # fmt: skip
_LEAST_ROWS = 10


@dataclass(frozen=True)
class _Rows:
    """`train` and `test` have all the data's columns; `features` are those that the model reads."""

    train: pd.DataFrame
    test: pd.DataFrame
    features: list[str]
    target: str | None
    source: RowSource
    may_have_trained: bool

    @property
    def notes(self) -> list[str]:
        seen = (
            "The model may have trained on them, which distorts fidelity; --test-data settles that."
            if self.may_have_trained
            else "Neither model trained on the held-out ones."
        )
        return [f"The rows come from {self.source.description}.", seen]


def run(flags: ExplainFlags, source: RowSource | None = None) -> Result:
    check_rows_flags(flags)
    explainer = make_explainer(flags)
    versions.check_names(flags.model_name)
    delivery.check_output_folder(flags.output)
    reference = versions.resolve(flags.model_uri)
    output = (
        flags.model_output
        if flags.model_output != "auto"
        else model_setting(reference, "evogrove.model_output") or "auto"
    )
    with recording_obstacles(reference):
        source = source or locate_rows(reference, flags.data, flags.data_map)
        with open_black_box(reference, flags.env_manager, output) as box:
            rows = _load_rows(source, box, flags, model_setting(reference, "evogrove.target"))
            if box.kind == "auto":
                box.predict(rows.train[rows.features].head(2000))
            answers = box.predict(rows.test[rows.features])
            explainer.set_params(
                black_box=box,
                task="regression" if box.kind == "regression" else "classification",
                **_column_settings(box, rows, flags),
            )
            with job_run("explain", f"explain {reference.title}", asdict(flags)) as job:
                return _explain(job, flags, reference, explainer, rows, answers)


def make_explainer(flags: ExplainFlags) -> SurrogateExplainer:
    try:
        pairs = (
            (item.rpartition("=") for item in flags.feature_costs.split(","))
            if flags.feature_costs
            else ()
        )
        costs = {name.strip(): float(cost) for name, _, cost in pairs}
    except ValueError:
        raise InputError(
            f"Cannot read --feature-costs {flags.feature_costs!r}. Write it as 'age=0.5,income=2'."
        ) from None
    settings = {name: getattr(flags, name) for name in _PASSED_ON}
    explainer = SurrogateExplainer(
        **settings,
        constructed=not flags.no_constructed,
        feature_costs=costs,
        random_state=flags.seed,
    )
    explainer.check_settings()
    return explainer


def locate_rows(
    reference: versions.ModelReference, data: str | None, data_map: str | None
) -> RowSource:
    signatures.check_tabular(reference.metadata.get_input_schema())
    return find_rows(reference, data, data_map)


@contextmanager
def recording_obstacles(reference: versions.ModelReference) -> Iterator[None]:
    """Say on the version why it has no explanation."""
    try:
        yield
    except (NeedsDataError, NotTabularError) as obstacle:
        if reference.version:
            status = "needs_data" if isinstance(obstacle, NeedsDataError) else "skipped"
            attachment.Attachment(reference.version).set_unless_done(status, str(obstacle))
        raise


def _load_rows(
    source: RowSource, box: BlackBox, flags: ExplainFlags, tagged_target: str | None
) -> _Rows:
    found = source.read(read_options(flags, box.text_columns))
    if len(found.rows) < _LEAST_ROWS:
        raise NeedsDataError(
            f"There are only {len(found.rows)} rows in {source.description}. Give at "
            f"least {_LEAST_ROWS}."
        )
    target = flags.target or tagged_target or found.target
    if target and not box.names_its_columns:
        column_names([target], found.rows.columns)
    features = box.feature_columns(found.rows, target)
    train, test = found.rows, read_test_data(flags, found.rows) if flags.test_data else found.test
    may_have_trained = test is None
    if test is None:
        train, test = (
            train.iloc[part]
            for part in hold_out(np.zeros(len(train), int), flags.test_size, flags.seed)
        )
    column_names(features, test.columns)
    rows = _Rows(train, test, features, target, source, may_have_trained)
    withheld = [name for name in found.rows if name not in set(features)]
    say(
        f"Explaining on {len(train):,} rows; {len(test):,} are held out. The model does "
        f"not get {listing(withheld) or 'any other column'}."
    )
    say(" ".join(rows.notes))
    return rows


def _column_settings(box: BlackBox, rows: _Rows, flags: ExplainFlags) -> dict[str, Any]:
    """The user's word on the columns, and for one of our models what it decided itself."""
    categorical, dropped = (
        column_names(names, rows.train.columns) & set(rows.features)
        for names in (flags.categorical, flags.drop)
    )
    own = box.own.schema.used if box.own else ()
    categorical |= {column.name for column in own if column.kind == "category"}
    day_first = (
        any(column.date_format.startswith("%d") for column in own) if own else flags.day_first
    )
    return {"categorical": sorted(categorical), "drop": sorted(dropped), "day_first": day_first}


def _explain(
    job: JobRun,
    flags: ExplainFlags,
    reference: versions.ModelReference,
    explainer: SurrogateExplainer,
    rows: _Rows,
    answers: np.ndarray,
) -> Result:
    claim = {CLAIM_TAG: os.environ[CLAIM_VARIABLE]} if CLAIM_VARIABLE in os.environ else {}
    job.set_tags(
        {
            "evogrove.explains": reference.uri,
            "evogrove.data_source": rows.source.kind,
            "evogrove.may_have_trained_on_rows": rows.may_have_trained,
        }
        | claim
    )
    job.log_data(data_name(rows.source.location), rows.source.location, rows.train, "explaining")
    with GenerationStream(job.id) as stream, progress("explain") as show:
        explainer.fit(rows.train[rows.features], callbacks=[stream, show])
    if not explainer.black_box.own:
        say_decisions(explainer.schema_, [])
    assessment, model = explainer.assess(rows.test, predictions=answers), explainer.model_
    drift = measure_drift(reference, model, rows.test, answers, rows.target, flags.env_manager)
    _write_files(job, reference, explainer, assessment, rows, answers, drift)
    kept = (
        table[rows.features].sample(min(len(table), flags.reference_rows), random_state=flags.seed)
        for table in (rows.train, rows.test)
    )
    delivery.keep_reference_rows(job, ReferenceRows(*kept, target=None, trained_on_test=False))  # type: ignore[misc]
    with delivery.delivering(job, flags, {"surrogate": model}, rows.train):
        stream.send()
        job.log_metrics(_metrics(explainer, assessment, drift))
        result = Result(
            job.id, job.metrics, uri := packaging.log_model(model, "surrogate", rows.train)
        )
        result.missed_gate = delivery.check_gate(
            job, "test_fidelity", assessment.fidelity, flags.min_fidelity
        )
        name = flags.model_name or (reference.version and f"{reference.version.name}-surrogate")
        if name and not result.missed_gate:
            result.model_uri = delivery.register(
                job, model, uri, name, {"evogrove.explains": reference.uri}
            )
        _write_summary(job, reference, explainer, rows, result)
        job.upload()
        if not result.missed_gate:
            attachment.attach(reference, job.id)
        elif reference.version:
            attachment.Attachment(reference.version).set_unless_done("failed", result.missed_gate)
    low, high = assessment.interval
    result.lines = [
        *map(str, explainer.rules_),
        f"Fidelity {assessment.fidelity:.3f} (95%: {low:.3f} to {high:.3f}) at complexity "
        f"{explainer.complexity_} with "
        f"{explainer.n_leaves_} leaves; CART of that size has {assessment.cart_fidelity:.3f}.",
        assessment.verdict,
        *([drift.sentence] if drift else []),
        f"Surrogate: {result.model_uri}",
    ]
    return result


def _metrics(
    explainer: SurrogateExplainer, assessment: Assessment, drift: Drift | None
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
    }
    if assessment.stability:
        metrics |= {
            "seed_agreement": assessment.stability.agreement,
            "seed_shared_columns": assessment.stability.shared_columns,
        }
    return metrics | ({"previous_version_agreement": drift.agreement} if drift else {})


def _write_files(
    job: JobRun,
    reference: versions.ModelReference,
    explainer: SurrogateExplainer,
    assessment: Assessment,
    rows: _Rows,
    answers: np.ndarray,
    drift: Drift | None,
) -> None:
    job.write("tree.json", explainer.model_.to_json())
    job.write("tree.svg", surrogate_svg(explainer.model_))
    job.write("rules.txt", "".join(f"{rule.number}. {rule}\n" for rule in explainer.rules_))
    title = f"Explanation of {reference.title}"
    job.write(
        "report.html",
        reports.explanation_report(
            title,
            explainer,
            assessment,
            rows.test,
            answers,
            rows.notes,
            (drift.sentence, drift.by_rule) if drift else None,
        ),
    )
    (job.folder / "front").mkdir()
    for point in explainer.front_:
        job.write(f"front/complexity-{point.complexity}.json", point.model.to_json())
    tables = {
        "front": reports.front_table(explainer, rows.test, answers),
        "rules": assessment.per_leaf,
        "classes": assessment.per_class,
        "columns": reports.column_table(explainer.schema_),
    }
    for name, table in (tables | ({"agreement": drift.by_rule} if drift else {})).items():
        write_csv(table, job.folder / f"{name}.csv")


def _write_summary(
    job: JobRun,
    reference: versions.ModelReference,
    explainer: SurrogateExplainer,
    rows: _Rows,
    result: Result,
) -> None:
    summary = attachment.FORMAT.dumps(
        run_id=job.id,
        explains=reference.uri,
        surrogate=result.model_uri,
        fidelity=job.metrics["test_fidelity"],
        complexity=explainer.complexity_,
        model_output=explainer.black_box.kind,
        data_source=rows.source.kind,
        may_have_trained_on_rows=rows.may_have_trained,
        metrics=job.metrics,
    )
    job.write(attachment.SUMMARY, summary)
