"""Exports a model into a run, for the `export` job and for a search's `--onnx`."""

import pandas as pd

from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import delivery
from evogrove.registry.exports.catalogue import FORMATS, UnfaithfulExportError, export
from evogrove.registry.storage import Model
from evogrove.tracking.run import JobRun


def export_in_run(run: JobRun, model: Model, format_name: str, rows: pd.DataFrame) -> Result:
    result, chosen = Result(run.id, run.metrics), FORMATS[format_name]
    try:
        path, agreement = export(model, format_name, run.folder, rows)
    except UnfaithfulExportError as error:
        run.log_metrics({f"{format_name}_agreement": error.agreement})
        delivery.tag_gate(run, passed=False)
        result.missed_gate = str(error)
        return result
    run.upload()
    result.model_uri = chosen.log(model, path) if chosen.log else None
    result.lines.append(
        f"Exported {path.name}: {result.model_uri or f'runs:/{run.id}/{path.name}'}"
    )
    if agreement is not None:
        run.log_metrics({f"{format_name}_agreement": agreement})
        result.lines.append(f"It agrees with the model on {agreement:.2%} of {len(rows):,} rows.")
    result.lines += filter(None, [chosen.expects])
    return result
