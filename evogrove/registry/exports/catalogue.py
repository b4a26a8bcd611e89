"""The export formats. Each writes a file and can run that file, so that every export is checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.targets.target import Classes
from evogrove.registry.exports import python, sql
from evogrove.registry.exports.onnx import export as onnx
from evogrove.registry.packaging.model_files import Model
from evogrove.registry.packaging.pyfunc import answer

MIN_AGREEMENT = 0.995
"""The share of rows on which an export must agree with its model."""
PROBABILITY_TOLERANCE = 0.002


@dataclass(frozen=True)
class ExportFormat:
    """The functions that make and check the file of one format.

    `run` returns the written file's predictions, and its probabilities if it has any. `log` stores
    the file as an MLflow model and returns the URI. `diagnose` returns a sentence on why an export
    disagrees with its model. `expects` tells the user what input the file needs.
    """

    file_name: str
    write: Callable[[Model, Path], object]
    run: Callable[[Model, Path, pd.DataFrame], tuple[np.ndarray, np.ndarray | None]]
    log: Callable[[Model, Path], str] | None = None
    diagnose: Callable[[Model, pd.DataFrame], str] = lambda model, rows: ""
    expects: str = ""


@dataclass(frozen=True)
class Export:
    """An exported file, and the shares of the checked `rows` on which it agrees with the model.

    If a share is below `MIN_AGREEMENT`, `miss` is the message that says so.
    """

    path: Path
    agreement: float
    probability_agreement: float | None
    format: str
    rows: int
    miss: str | None = None

    @property
    def sentence(self) -> str:
        labels = f"agrees with the model on {self.agreement:.2%} of {self.rows:,} rows"
        if self.probability_agreement is None:
            return labels
        return (
            f"{labels}, and its probabilities are within {PROBABILITY_TOLERANCE:g} on "
            f"{self.probability_agreement:.2%}"
        )


FORMATS = {
    "onnx": ExportFormat("model.onnx", onnx.write, onnx.run, onnx.log, onnx.diagnose),
    "sql": ExportFormat("model.sql", sql.write, sql.run, expects=sql.EXPECTS),
    "python": ExportFormat("model.py", python.write, python.run),
}


def export(
    model: Model, format_name: str, folder: Path, rows: pd.DataFrame, **options: Any
) -> Export:
    """Write the file and check it on `rows`. It is removed if it disagrees with the model."""
    export_format = FORMATS[format_name]
    if model.schema.embedded:
        raise InputError(
            f"The {format_name} export cannot carry this model's text model. Serve the MLflow "
            "model, which does, or train with `text_model='none'`."
        )
    if any(column.missing for column in model.schema.used):
        raise InputError(
            f"The {format_name} export cannot carry this model's marks for a missing value. Blank "
            "them in the data, and train without `missing`."
        )
    path = folder / export_format.file_name
    rows = model.schema.typed(rows)
    export_format.write(model, path, **options)
    predictions, probabilities = export_format.run(model, path, rows, **options)
    agreement = _agreement(model, rows, predictions)
    probability_agreement = None
    if probabilities is not None:
        gaps = np.abs(probabilities - answer(model, rows, "predict_proba").to_numpy()).max(axis=1)
        probability_agreement = float((gaps <= PROBABILITY_TOLERANCE).mean())
    checked = Export(path, agreement, probability_agreement, format_name, len(rows))
    probabilities_agree = probability_agreement is None or probability_agreement >= MIN_AGREEMENT
    if agreement >= MIN_AGREEMENT and probabilities_agree:
        return checked
    path.unlink()
    message = f"The {format_name} export {checked.sentence}; {MIN_AGREEMENT:.1%} is required."
    return replace(checked, miss=message + export_format.diagnose(model, rows))


def _agreement(model: Model, rows: pd.DataFrame, exported: np.ndarray) -> float:
    target = model.target
    if isinstance(target, Classes) and target.labels.dtype == bool:
        exported = exported.astype(bool)
    return float(target.same(target.encode(exported), target.encode(model.predict(rows))).mean())
