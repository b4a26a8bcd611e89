"""The `predict` job: score a file in chunks."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace

import pandas as pd

from evogrove.components.errors import InputError
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.files.reading import read_chunks
from evogrove.components.tables.files.writing import write_chunks
from evogrove.components.tables.inference import checked_columns
from evogrove.mlproject.flags import PredictFlags
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps.delivery import checked_output_path
from evogrove.mlproject.steps.reading import data_name, read_options
from evogrove.registry import versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.opening import open_black_box
from evogrove.registry.row_sources import local_file
from evogrove.registry.serving import answer
from evogrove.tracking.run import open_run


def perform(flags: PredictFlags) -> Result:
    if not flags.data:
        raise InputError("No rows were given. Pass --data with the file to score.")
    reference = versions.resolve(flags.model_uri)
    output = checked_output_path(flags.output, (".csv", ".parquet"), flags.data)
    with (
        local_file(flags.data) as path,
        open_black_box(reference, flags.env_manager, flags.model_output) as box,
    ):
        if flags.rules and not isinstance(box.own, Surrogate):
            raise InputError(
                "Only a surrogate has rules. Leave out --rules, or give this model's surrogate."
            )
        with open_run(
            "predict", f"predict {data_name(flags.data)} with {reference.title}", asdict(flags)
        ) as run:
            ending = ".csv" if output is None or output.is_dir() else output.suffix.lower()
            file = run.folder / f"predictions{ending}"
            if not (rows := write_chunks(_predictions(box, path, flags), file)):
                raise InputError(
                    f"{flags.data} has no data rows. Give a file with rows below its header."
                )
            written = shutil.copy(file, output) if output else f"runs:/{run.id}/{file.name}"
            run.upload()
            run.log_metrics({"rows": rows})
            return Result(
                run.id,
                run.metrics,
                details={"output": str(written)},
                lines=[f"Scored {rows:,} rows: {written}"],
            )


def _predictions(box: BlackBox, path: str, flags: PredictFlags) -> Iterator[pd.DataFrame]:
    options = read_options(flags, box.text_columns)
    first = next(read_chunks(path, options), None)
    if first is None or first.empty:
        return
    features = box.feature_columns(first, flags.target)
    kept = checked_columns(flags.keep, first.columns)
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
