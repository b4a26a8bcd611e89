"""Logs a checked export, for the `export` job and for a search's `onnx`."""

from evogrove.mlproject.result import Result
from evogrove.registry.exports.catalogue import FORMATS, Export
from evogrove.registry.packaging.pyfunc import Model
from evogrove.tracking.run import JobRun


def log_export(run: JobRun, model: Model, exported: Export) -> Result:
    """Log an export's agreement with its model, and the export itself only if it is faithful."""
    result, chosen = Result(run.id, run.metrics), FORMATS[exported.format]
    figures = {
        f"{exported.format}_agreement": exported.agreement,
        f"{exported.format}_probability_agreement": exported.probability_agreement,
    }
    run.log_metrics({name: share for name, share in figures.items() if share is not None})
    result.missed_gate = exported.miss
    if not exported.miss:
        run.upload()
        name = exported.path.name
        result.model_uri = chosen.log(model, exported.path) if chosen.log else None
        result.lines.append(f"Exported {name}: {result.model_uri or f'runs:/{run.id}/{name}'}")
        result.lines += filter(None, [f"It {exported.sentence}.", chosen.expects])
    return result
