"""The `predict` job: score a file in chunks."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from evogrove.components.errors import InputError
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.inference import column_names
from evogrove.components.tables.reading import read_chunks
from evogrove.components.tables.writing import write_chunks
from evogrove.mlproject.delivery import check_output_folder
from evogrove.mlproject.flags import PredictFlags
from evogrove.mlproject.job_rows import data_name, read_options
from evogrove.mlproject.result import Result
from evogrove.registry import versions
from evogrove.registry.black_box import BlackBox, open_black_box
from evogrove.registry.row_sources import local_file
from evogrove.registry.serving import answer
from evogrove.tracking.run import job_run


def run(flags: PredictFlags) -> Result:
    if not flags.data:
        raise InputError("No rows were given. Pass --data with the file to score.")
    reference, output = (
        versions.resolve(flags.model_uri),
        Path(flags.output) if flags.output else None,
    )
    check_output_folder(output and (output.parent if output.suffix else output))
    with (
        local_file(flags.data) as path,
        open_black_box(reference, flags.env_manager, flags.model_output) as box,
    ):
        if flags.rules and not isinstance(box.own, Surrogate):
            raise InputError(
                "Only a surrogate has rules. Leave out --rules, or give this model's surrogate."
            )
        with job_run(
            "predict", f"predict {data_name(flags.data)} with {reference.title}", asdict(flags)
        ) as job:
            file = (
                job.folder
                / f"predictions{'.parquet' if output and output.suffix == '.parquet' else '.csv'}"
            )
            if not (rows := write_chunks(_predictions(box, path, flags), file)):
                raise InputError(
                    f"{flags.data} has no data rows. Give a file with rows below its header."
                )
            written = shutil.copy(file, output) if output else f"runs:/{job.id}/{file.name}"
            job.upload()
            job.log_metrics({"rows": rows})
            return Result(
                job.id,
                job.metrics,
                details={"output": str(written)},
                lines=[f"Scored {rows:,} rows: {written}"],
            )


def _predictions(box: BlackBox, path: str, flags: PredictFlags) -> Iterator[pd.DataFrame]:
    options = read_options(flags, box.text_columns)
    first = next(read_chunks(path, options), None)
    if first is None or first.empty:
        return
    features, kept = (
        box.feature_columns(first, flags.target),
        column_names(flags.keep, first.columns),
    )
    # Copied cells stay as they are written, and so have one type in all chunks.
    for chunk in read_chunks(
        path, replace(options, text_columns=options.text_columns | (kept - set(features)))
    ):
        if chunk.empty:
            continue
        rows = chunk.reindex(columns=features).reset_index(drop=True)
        parts = [
            chunk.reindex(columns=[name for name in first if name in kept]).reset_index(drop=True)
        ]
        parts.append(
            answer(box.own, rows, "predict_rule")
            if flags.rules and box.own
            else pd.DataFrame({"prediction": box.predict(rows)})
        )
        if flags.probabilities:
            if (shares := box.probabilities(rows)) is None:
                raise InputError("This model gives no probabilities. Leave out --probabilities.")
            parts.append(shares.add_prefix("probability_"))
        yield pd.concat(parts, axis="columns")
