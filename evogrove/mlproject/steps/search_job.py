"""What `evolve` and `autovoter` both do: search, score on held-out rows, log, register."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from evogrove.components.ensembles.held_out import HeldOut
from evogrove.components.ensembles.members.refit import refit_on
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.vote_search import VoteSearch
from evogrove.components.errors import InputError, listing
from evogrove.components.tables.labels import codes_among
from evogrove.components.tables.weights import class_weighted
from evogrove.mlproject.flags import Resumable
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import delivery, resuming
from evogrove.mlproject.steps.job_rows import JobRows, load_job_rows, log_rows
from evogrove.mlproject.steps.promotion import UNSEEN_ROWS_TAG, promote
from evogrove.mlproject.steps.search_files import describe_search
from evogrove.registry import packaging, versions
from evogrove.tracking.progress import progress, say
from evogrove.tracking.run import JobRun, digest, open_run
from evogrove.tracking.stream import CHECKPOINT, GenerationStream

_PASSED_ON = ("metric", "voting", "class_weight", "space", "onnx", "member_time_limit", "cache_mb")


def run_search_job(
    job: str, flags: Resumable, make: Callable[..., VoteSearch], rows: JobRows | None = None
) -> Result:
    versions.check_names(flags.model_name, flags.promote)
    delivery.check_output_folder(flags.output)
    rows = rows or load_job_rows(flags)
    search = make(**rows.estimator_settings, **{name: getattr(flags, name) for name in _PASSED_ON})
    search.check_settings()
    if flags.onnx and (
        dates := [column.name for column in rows.schema.used if column.kind == "date"]
    ):
        raise InputError(
            f"ONNX cannot read the dates in {listing(dates)}. Name them in --drop, or "
            "leave out --onnx."
        )
    held_out = rows.held_out(flags.metric)
    if (flags.min_score or 0) > held_out.metric.best_possible:
        raise InputError(
            f"No model can reach --min-score {flags.min_score:g}: {held_out.metric.name} is at "
            f"most {held_out.metric.best_possible:g}. Give a lower one."
        )
    with (
        open_run(job, f"{job} {rows.name}", asdict(flags)) as run,
        tempfile.TemporaryDirectory() as scratch,
    ):
        log_rows(run, rows)
        if flags.resume:
            resuming.fetch_checkpoint(run, flags.resume, Path(scratch))
        search.set_params(checkpoint=Path(scratch, CHECKPOINT))
        say(f"Searching in run {run.id}.")
        with GenerationStream(run.id, Path(scratch, CHECKPOINT)) as stream, progress(job) as show:
            search.fit(**rows.fit_arguments, callbacks=[stream, show])
        metrics = describe_search(run, search, rows, held_out, stream)
        model = _refit_all(search.model_, rows, flags) if flags.refit_all else search.model_
        delivery.keep_reference_rows(run, rows.reference(flags.reference_rows, flags.refit_all))
        with delivery.delivering(run, flags, {"model": model}, rows.train):
            stream.send()
            run.log_metrics(metrics)
            run.set_tags(
                packaging.model_tags(model)
                | {
                    "evogrove.stopped_by": search.stopped_by_,
                    "evogrove.hit_time_limit": search.hit_time_limit_,
                }
            )
            result = _publish(run, flags, model, rows, held_out)
            if search.stopped_by_ != "interrupt":
                resuming.discard_checkpoint(run)
        result.details["stopped_by"] = search.stopped_by_
        return result


def _refit_all(model: Ensemble, rows: JobRows, flags: Resumable) -> Ensemble:
    table = pd.concat([rows.train, rows.test])
    y = codes_among(table[rows.target], model.classes)
    table, y = table[y >= 0], y[y >= 0]
    if flags.weight_column:
        table = table.fillna({flags.weight_column: np.mean(rows.train[flags.weight_column])})
    weights = class_weighted(flags.class_weight, y, rows.weights(table))
    return refit_on(model, table, y, weights, flags.seed)


def _publish(
    run: JobRun, flags: Resumable, model: Ensemble, rows: JobRows, held_out: HeldOut
) -> Result:
    name = held_out.metric.name
    metrics = run.metrics
    test_digest = digest(rows.test)
    score = metrics.get(f"test_{name}", -np.inf)
    run.set_tags({UNSEEN_ROWS_TAG: "none" if flags.refit_all else test_digest})
    result = Result(run.id, metrics, uri := packaging.log_model(model, "model", rows.train))
    result.reports["Ensemble's report"] = run.id
    result.lines.append(
        f"Test {name} {score:.4f} (search's own score {metrics.get(f'cv_{name}', np.nan):.4f}, "
        f"random forest {metrics.get(f'baseline_random_forest_{name}', np.nan):.4f}, majority "
        f"class {metrics.get(f'baseline_majority_{name}', np.nan):.4f})."
    )
    result.missed_gate = delivery.check_gate(run, f"test_{name}", score, flags.min_score, "model")
    if flags.onnx:
        from evogrove.mlproject.steps.exporting import export_in_run  # ONNX is slow to load

        exported = export_in_run(
            run, model, "onnx", pd.concat([rows.test.head(2000), rows.train.head(2000)])
        )
        result.details["onnx_model_uri"] = exported.model_uri
        result.missed_gate = result.missed_gate or exported.missed_gate
        result.lines += exported.lines
    if flags.model_name and not result.missed_gate:
        result.model_uri = delivery.register(run, model, uri, flags.model_name)
        if flags.promote:
            result.details["promoted"], sentence = promote(
                run, result.model_uri, flags.promote, held_out, score, test_digest
            )
            result.lines.append(sentence)
    result.lines.append(f"Model: {result.model_uri} ({model.tree})")
    return result
