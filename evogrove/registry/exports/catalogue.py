"""The export formats. Each writes a file and can run that file, so that every export is checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.targets.target import Classes
from evogrove.registry.exports import python, sql
from evogrove.registry.exports.onnx import export as onnx
from evogrove.registry.packaging.storage import Model
from evogrove.registry.serving import answer

MIN_AGREEMENT = 0.995
PROBABILITY_TOLERANCE = 0.002


@dataclass(frozen=True)
class ExportFormat:
    """`run` gives the written file's predictions, and its probabilities if it has any.
    `log` stores it as an MLflow model and returns the URI. `blame` names what strays most, and
    `expects` says what the file needs of its input."""

    file_name: str
    write: Callable[[Model, Path], object]
    run: Callable[[Model, Path, pd.DataFrame], tuple[np.ndarray, np.ndarray | None]]
    log: Callable[[Model, Path], str] | None = None
    blame: Callable[[Model, pd.DataFrame], str] = lambda model, rows: ""
    expects: str = ""


@dataclass(frozen=True)
class Export:
    """The shares of `rows` on which the file answers as the model does. `miss` says if too few."""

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
    "onnx": ExportFormat("model.onnx", onnx.write, onnx.run, onnx.log, onnx.blame),
    "sql": ExportFormat("model.sql", sql.write, sql.run, expects=sql.EXPECTS),
    "python": ExportFormat("model.py", python.write, python.run),
}


def export(
    model: Model, format_name: str, folder: Path, rows: pd.DataFrame, **options: Any
) -> Export:
    """Write the file and check it on `rows`. An unfaithful one is removed."""
    chosen, rows = FORMATS[format_name], model.schema.typed(rows)
    chosen.write(model, path := folder / chosen.file_name, **options)
    labels, probabilities = chosen.run(model, path, rows, **options)
    shares = [_agreement(model, rows, labels)]
    if probabilities is not None:
        gaps = np.abs(probabilities - answer(model, rows, "predict_proba").to_numpy()).max(axis=1)
        shares.append(float((gaps <= PROBABILITY_TOLERANCE).mean()))
    checked = Export(path, shares[0], [*shares, None][1], format_name, len(rows))
    if min(shares) >= MIN_AGREEMENT:
        return checked
    path.unlink()
    miss = f"The {format_name} export {checked.sentence}; {MIN_AGREEMENT:.1%} is required."
    return replace(checked, miss=miss + chosen.blame(model, rows))


def _agreement(model: Model, rows: pd.DataFrame, exported: np.ndarray) -> float:
    target = model.target
    if isinstance(target, Classes) and target.labels.dtype == bool:
        exported = exported.astype(bool)
    return float(target.same(target.encode(exported), target.encode(model.predict(rows))).mean())
