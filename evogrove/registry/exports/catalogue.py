"""The export formats. Each writes a file and can run that file, so that every export is checked."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from evogrove.components.errors import GateError
from evogrove.components.tables.labels import codes_among
from evogrove.registry.exports import python, sql
from evogrove.registry.exports.onnx import export as onnx
from evogrove.registry.storage import Model

MIN_AGREEMENT = 0.995


class UnfaithfulExportError(GateError):
    def __init__(self, message: str, agreement: float) -> None:
        super().__init__(message)
        self.agreement = agreement


@dataclass(frozen=True)
class ExportFormat:
    """`run` predicts with the written file, or gives None if it holds no fitted model.
    `log` stores it as an MLflow model and returns the URI. `blame` names what strays most, and
    `expects` says what the file needs of its input."""

    file_name: str
    write: Callable[[Model, Path], object]
    run: Callable[[Model, Path, pd.DataFrame], np.ndarray | None]
    log: Callable[[Model, Path], str] | None = None
    blame: Callable[[Model, pd.DataFrame], str] = lambda model, rows: ""
    expects: str = ""


def agreement(model: Model, rows: pd.DataFrame, exported: np.ndarray) -> float:
    own = model.predict(rows)
    if model.classes is None:
        return float(np.isclose(exported.astype(float), own).mean())
    if model.classes.dtype == bool:
        exported = exported.astype(bool)
    return float((codes_among(exported, model.classes) == codes_among(own, model.classes)).mean())


FORMATS = {
    "onnx": ExportFormat("model.onnx", onnx.write, onnx.run, onnx.log, onnx.blame),
    "sql": ExportFormat("model.sql", sql.write, sql.run, expects=sql.EXPECTS),
    "python": ExportFormat("model.py", python.write, python.run),
}


def export(
    model: Model, format_name: str, folder: Path, rows: pd.DataFrame
) -> tuple[Path, float | None]:
    """Write the file, and return it with its agreement on `rows`. An unfaithful one is removed."""
    chosen = FORMATS[format_name]
    chosen.write(model, path := folder / chosen.file_name)
    exported = chosen.run(model, path, rows)
    share = None if exported is None else agreement(model, rows, exported)
    if share is not None and share < MIN_AGREEMENT:
        path.unlink()
        raise UnfaithfulExportError(
            f"The {format_name} export agrees with the model on only {share:.2%} of {len(rows):,} "
            f"rows; {MIN_AGREEMENT:.1%} is required.{chosen.blame(model, rows)}",
            share,
        )
    return path, share
