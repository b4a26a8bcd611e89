"""The `predict` job: score a file in chunks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, masked
from evogrove.components.base.validation import check_count, check_share
from evogrove.components.io.copied_columns import with_copies
from evogrove.components.io.reading import read_chunks
from evogrove.components.io.writing import write_chunks
from evogrove.components.persistence.output_folder import write_file
from evogrove.components.surrogates.model import NO_SURROGATE_THRESHOLD, Surrogate
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import checked_columns
from evogrove.components.targets.decision import Decision
from evogrove.components.targets.positive_class import positive_class, unknown_positive_class
from evogrove.components.targets.target import Classes
from evogrove.mlproject.flags import PredictFlags, narrowed
from evogrove.mlproject.jobs.from_flags import read_options
from evogrove.mlproject.jobs.output_paths import checked_output_path
from evogrove.mlproject.jobs.output_uris import checked_output_uri, upload
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps.gates import Gates
from evogrove.mlproject.steps.reasons import RowExplainer, Wanted
from evogrove.registry import versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.packaging.pyfunc import answer
from evogrove.registry.sources import data_name, local_file
from evogrove.tracking import history
from evogrove.tracking.progress import say
from evogrove.tracking.run import open_run
from evogrove.tracking.store import patiently

_ENDINGS = (".csv", ".parquet")


def perform(flags: PredictFlags) -> Result:
    if flags.data is None:
        raise InputError("No rows were given. Pass `data` with the file to score.")
    if not isinstance(flags.data, str):
        raise InputError("`predict` scores files. For a frame, use `load_model(uri).predict_all`.")
    check_share("threshold", flags.threshold)
    check_count("reasons", flags.reasons)
    check_count("counterfactuals", flags.counterfactuals)
    reference = versions.resolve(flags.model_uri)
    remote = checked_output_uri(flags.output, "predictions.csv", _ENDINGS)
    inputs = [flags.data, flags.background]
    output = checked_output_path(
        None if remote else flags.output, "predictions.csv", _ENDINGS, inputs
    )
    name = f"predict {data_name(flags.data)} with {reference.title}"
    with (
        local_file(flags.data) as path,
        open_black_box(reference, flags.env_manager, flags.model_output, flags.day_first) as box,
    ):
        if flags.rules and not isinstance(box.own, Surrogate):
            raise InputError(
                "Only a surrogate has rules. Leave out `rules`, or give this model's surrogate."
            )
        tags = box.tags
        if flags.intervals and box.coverage is None:
            isolated = tags.get(mlflow_model.TASK_TAG) == "regression"
            raise InputError(
                "This model is in an environment of its own. For `intervals`, pass `env_manager` "
                "local, or serve it and ask for predict_interval."
                if isolated
                else "Only evogrove's regression ensembles have intervals. Leave out `intervals`."
            )
        if flags.threshold is not None and tags.get(mlflow_model.KIND_TAG) == "surrogate":
            raise InputError(NO_SURROGATE_THRESHOLD)
        if mlflow_model.DECISION_TAG in tags and flags.threshold is None:
            say(f"The model {tags[mlflow_model.DECISION_TAG]}.")
        uses_shares = flags.probabilities or flags.threshold is not None or flags.reasons
        if uses_shares and tags.get(mlflow_model.PROBABILITIES_TAG) == mlflow_model.VOTE_SHARES:
            say("This model gives vote shares, not calibrated probabilities.")
        with open_run("predict", name, vars(flags)) as run:
            ending = Path(remote or output or "predictions.csv").suffix.lower()
            file, warned = run.folder / f"predictions{ending}", list[int]()
            seen, now = list[float](), pd.Timestamp.now("UTC").isoformat(timespec="milliseconds")
            chunks = _predictions(
                box, reference, path, flags, ending == ".parquet", warned, seen, now
            )
            if not (rows := write_chunks(chunks, file)):
                raise InputError(
                    f"{flags.data} has no data rows. Give a file with rows below its header."
                )
            if remote:
                written = upload(file, remote)
            elif output:
                written = str(write_file(file, output))
            else:
                written = f"runs:/{run.id}/{file.name}"
                patiently(run.upload, run.id)
            run.log_metrics({"rows": rows, "rows_with_warnings": sum(warned)})
            run.log_metrics({history.TRAINING_SHARE: sum(seen) / rows})
            run.set_tags(
                {history.SCORED_BY_TAG: history.key_of(reference.uri), history.SCORED_AT_TAG: now}
            )
            lines, gates = [f"Scored {rows:,} rows: {written}"], Gates()
            if count := sum(warned):
                lines.append(f"{count:,} have a warning, in the column `warnings`.")
            if count > rows / 2:
                gates = Gates(
                    (
                        f"{count:,} of {rows:,} rows are unlike the training rows, so do not "
                        "rely on these answers. Their column `warnings` says why.",
                    )
                )
            run.set_tags(gates.tags)
            return Result(
                run.id, run.metrics, None, {"output": written}, lines, missed_gate=gates.missed
            )


def _predictions(
    box: BlackBox,
    reference: versions.ModelReference,
    path: str,
    flags: PredictFlags,
    to_parquet: bool,
    warned: list[int],
    seen: list[float],
    now: str,
) -> Iterator[pd.DataFrame]:
    """Yield the output in chunks. `warned` gets each chunk's count of rows with a warning."""
    options = box.read_options(read_options(flags, every_row=True))
    named = flags.keep.split(",") if isinstance(flags.keep, str) else flags.keep or ()
    options = replace(options, needed=options.needed | {name.strip() for name in named})
    first = next(read_chunks(path, replace(options, tell=lambda note: None)), None)
    if first is None or first.empty:
        return
    kept = checked_columns(flags.keep, first.columns)
    features = box.feature_columns(first, flags.target, kept)
    unseen_categories = UnseenCategories(box.known_columns)
    decide, needs_shares = None, flags.probabilities or flags.threshold is not None
    # Copied cells stay as they are written, unless the model reads them as numbers.
    copied = frozenset(kept - set(features))
    options = replace(options, text_columns=options.text_columns | copied, copied_columns=copied)
    chunks = (chunk for chunk in read_chunks(path, options) if not chunk.empty)
    kept_in_order = [name for name in first if name in kept]
    new_names, explainer = None, None
    positive = flags.positive_class or box.positive_class
    for chunk, copies in with_copies(chunks, path, kept_in_order, to_parquet):
        rows = chunk.reindex(columns=features).reset_index(drop=True)
        unseen_categories.count(rows)
        found = box.predict_all(rows, values_only=not (needs_shares or flags.intervals))
        if needs_shares and found.probabilities is None:
            needless = "`probabilities`" if flags.probabilities else "`threshold`"
            raise InputError(f"This model gives no probabilities. Leave out {needless}.")
        parts, shares = (
            [pd.DataFrame({"prediction": found.values})],
            pd.DataFrame(found.probabilities).reset_index(drop=True),
        )
        if flags.rules and box.own:
            parts = [answer(box.own, rows, "predict_rule")]
        elif flags.threshold is not None:
            decide = decide or _thresholded(shares.columns, positive, flags.threshold)
            parts = [pd.DataFrame({"prediction": decide(shares)})]
        if flags.intervals:
            parts.append(pd.DataFrame(found.intervals, columns=["lower", "upper"]))
        if flags.probabilities:
            parts.append(shares.add_prefix("probability_"))
        explainer = explainer or RowExplainer(
            box,
            reference,
            narrowed(flags, Wanted),
            box.read_options(read_options(flags)),
            first,
            features,
            decide,
        )
        parts += explainer.columns(rows, parts[0]["prediction"].to_numpy())
        warnings = [" ".join(each) for each in box.warnings(rows)]
        warned.append(sum(map(bool, warnings)))
        answers = pd.concat(parts, axis="columns").assign(
            warnings=warnings, model_uri=masked(reference.uri), scored_at=now
        )
        marks = box.trained_on(rows.head(2000))
        seen.append(0.0 if marks is None else marks.mean() * len(rows))
        if new_names is None:
            new_names = _make_way(kept_in_order, list(answers))
        yield pd.concat([copies.rename(columns=new_names), answers], axis="columns")
    for warning in unseen_categories.warnings():
        say(f"Warning: {warning}")


def _make_way(kept: list[str], outputs: list[str]) -> dict[str, str]:
    """Find a new name for each kept column that is named like an output, and tell the user."""
    new_names: dict[str, str] = {}
    for name in kept:
        if name in outputs:
            new_name = f"input_{name}"
            while new_name in (*kept, *outputs, *new_names.values()):
                new_name = f"input_{new_name}"
            new_names[name] = new_name
            say(f"The kept column {name!r} is written as {new_name!r}, as an output has its name.")
    return new_names


def _thresholded(
    labels: pd.Index, named: str | None, threshold: float
) -> Callable[[pd.DataFrame], np.ndarray]:
    target = Classes(labels.sort_values().to_numpy())
    positive = positive_class(target, named=named)
    decision = Decision(positive.code).at(threshold, target.names)
    if not positive.reason:
        raise unknown_positive_class(target, "the threshold")
    say(f"This run {decision.words(target.names)}.")
    return lambda shares: target.decode(
        decision.apply(shares.reindex(columns=target.labels).to_numpy())
    )
