"""The `predict` job: score a file in chunks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_count, check_share
from evogrove.components.execution.factory import count_workers
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.reading import count_rows, read_chunks
from evogrove.components.io.writing import write_chunks
from evogrove.components.persistence.output_folder import write_file
from evogrove.components.reasons.wording import DEFAULT_REASONS
from evogrove.components.surrogates.model import NO_SURROGATE_THRESHOLD, Surrogate
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import checked_columns
from evogrove.components.targets.decision import in_prose
from evogrove.mlproject.flags import PredictFlags, narrowed
from evogrove.mlproject.jobs.output_paths import checked_output_path
from evogrove.mlproject.jobs.output_uris import checked_output_uri, upload
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps.batch_scoring import Batch, score_batch
from evogrove.mlproject.steps.gates import Gates
from evogrove.mlproject.steps.reasons import RowExplainer, Wanted
from evogrove.mlproject.steps.scoring import RowScorer, Scored, make_way, thresholded
from evogrove.mlproject.steps.served import as_written
from evogrove.registry import versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.packaging import tags
from evogrove.registry.sources import data_name, local_file
from evogrove.tracking import history
from evogrove.tracking.progress import note, row_progress, say
from evogrove.tracking.run import open_run
from evogrove.tracking.store import patiently

_ENDINGS = (".csv", ".parquet")
_PROBED_ROWS = 2000


def perform(flags: PredictFlags) -> Result:
    if flags.data is None:
        raise InputError("No rows were given. Pass `data` with the file to score.")
    if not isinstance(flags.data, str):
        raise InputError("`predict` scores files. For a frame, use `load_model(uri).predict_all`.")
    check_share("threshold", flags.threshold)
    check_count("reasons", flags.reasons)
    check_count("counterfactuals", flags.counterfactuals)
    data = flags.data
    if flags.reasons_for is not None:
        flags = replace(flags, reasons=flags.reasons or DEFAULT_REASONS)
    count_workers(flags.n_jobs)
    reference = versions.resolve(flags.model_uri)
    remote = checked_output_uri(flags.output, "predictions.csv", _ENDINGS)
    inputs = [flags.data, flags.background]
    output = checked_output_path(
        None if remote else flags.output, "predictions.csv", _ENDINGS, inputs
    )
    name = f"predict {data_name(flags.data)} with {reference.title}"
    with (
        local_file(data) as path,
        open_black_box(reference, flags.env_manager, flags.model_output, flags.day_first) as box,
    ):
        if flags.rules and not isinstance(box.own, Surrogate):
            raise InputError(
                "Only a surrogate has rules. Leave out `rules`, or give this model's surrogate."
            )
        _check_model(box, flags)
        ending = Path(remote or output or "predictions.csv").suffix.lower()
        batch, first = _batch(box, reference, path, flags, ending == ".parquet")
        with open_run("predict", name, vars(flags)) as run:
            file, counts = run.folder / f"predictions{ending}", {"warned": 0.0, "trained_on": 0.0}
            is_lone = "h2o" in reference.metadata.flavors  # its one server does the work
            n_jobs = 1 if is_lone else flags.n_jobs or (-1 if box.own else 1)
            scored = score_batch(batch, n_jobs, flags.scheduler, is_shared=path == flags.data)
            rows = write_chunks(_counted(scored, box, count_rows(path), counts), file)
            if remote:
                written = upload(file, remote)
            elif output:
                written = str(write_file(file, output))
            else:
                written = f"runs:/{run.id}/{file.name}"
                patiently(run.upload, run.id)
            run.log_data(data_name(data), data, first, "scoring", rows)
            warned, share = int(counts["warned"]), counts["trained_on"] / rows
            run.log_metrics(
                {"rows": rows, "rows_with_warnings": warned, history.TRAINING_SHARE: share}
            )
            lines, gates = [f"Scored {rows:,} rows: {written}"], Gates()
            if warned:
                lines.append(f"{warned:,} have a warning, in the column `warnings`.")
            if warned > rows / 2:
                gates = Gates(
                    (
                        f"{warned:,} of {rows:,} rows are unlike the training rows, so do not "
                        "rely on these answers. Their column `warnings` says why.",
                    )
                )
            origin = {
                history.SCORED_BY_TAG: history.key_of(batch.scorer.model_uri),
                history.SCORED_AT_TAG: batch.scorer.scored_at,
            }
            run.set_tags(gates.tags | origin)
            return Result(
                run.id, run.metrics, None, {"output": written}, lines, missed_gate=gates.missed
            )


def _check_model(box: BlackBox, flags: PredictFlags) -> None:
    """Refuse what the model cannot give, and say how to read what it does."""
    own = box.tags
    if flags.rules and not isinstance(box.own, Surrogate):
        raise InputError(
            "Only a surrogate has rules. Leave out `rules`, or give this model's surrogate."
        )
    if flags.intervals and box.coverage is None:
        isolated = own.get(tags.TASK_TAG) == "regression"
        raise InputError(
            "This model is in an environment of its own. For `intervals`, pass `env_manager` "
            "local, or serve it and ask for predict_interval."
            if isolated
            else "Only evogrove's regression ensembles have intervals. Leave out `intervals`."
        )
    if flags.threshold is not None and own.get(tags.KIND_TAG) == "surrogate":
        raise InputError(NO_SURROGATE_THRESHOLD)
    if tags.DECISION_TAG in own and flags.threshold is None:
        say(f"The model {in_prose(own[tags.DECISION_TAG])}.")
    uses_shares = flags.probabilities or flags.threshold is not None or flags.reasons
    if uses_shares and own.get(tags.PROBABILITIES_TAG) == tags.VOTE_SHARES:
        say("This model gives vote shares, not calibrated probabilities.")


def _batch(
    box: BlackBox,
    reference: versions.ModelReference,
    path: str,
    flags: PredictFlags,
    to_parquet: bool,
) -> tuple[Batch, pd.DataFrame]:
    """Settle on the first rows how all are read and scored. Also return those rows."""
    plain = box.read_options(narrowed(flags, ReadOptions, tell=note))
    named = flags.keep.split(",") if isinstance(flags.keep, str) else flags.keep or ()
    options = replace(plain, every_row=True, needed=plain.needed | set(map(str.strip, named)))
    first = next(read_chunks(path, replace(options, tell=lambda note: None)), None)
    if first is None or first.empty:
        raise InputError(f"{flags.data} has no data rows. Give a file with rows below its header.")
    kept = checked_columns(flags.keep, first.columns)
    features, first = (
        box.feature_columns(first, flags.target, kept),
        first.head(_PROBED_ROWS).copy(),
    )
    # Copied cells stay as they are written, unless the model reads them as numbers.
    copied = frozenset(kept - set(features))
    options = replace(
        options,
        text_columns=options.text_columns | copied,
        copied_columns=copied,
        only=frozenset([*features, *kept]),
    )
    decide, rows = None, first[features]
    if flags.threshold is not None:
        decide = thresholded(box, rows, flags.positive_class or box.positive_class, flags.threshold)
    explainer = RowExplainer(
        box, reference, narrowed(flags, Wanted), plain, first, features, decide
    )
    now = pd.Timestamp.now("UTC").isoformat(timespec="milliseconds")
    scorer = narrowed(
        flags, RowScorer, box=box, features=features, decide=decide, explainer=explainer,
        model_uri=as_written(reference.uri), scored_at=now, new_names={},
    )  # fmt: skip
    box.predict_all(rows, values_only=not flags.probabilities)  # this shows what kind it gives
    outputs = scorer.score(rows.head(1), rows.iloc[:1, :0]).table.columns
    in_order = [name for name in first if name in kept]
    scorer = replace(scorer, new_names=make_way(in_order, list(outputs)))
    return Batch(path, options, in_order, to_parquet, scorer), first


def _counted(
    scored: Iterable[Scored], box: BlackBox, total: int | None, counts: dict[str, float]
) -> Iterator[pd.DataFrame]:
    """Yield the output's tables, show the progress, and add to the `counts`."""
    unseen = UnseenCategories(box.known_columns)
    with row_progress("scoring", total) as advance:
        for each in scored:
            counts["warned"] += each.warned
            counts["trained_on"] += each.trained_on
            unseen.add(each.unseen)
            advance(len(each.table))
            yield each.table
    for warning in unseen.warnings():
        say(f"Warning: {warning}")
