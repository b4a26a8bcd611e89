"""The export formats. Each writes a file and can run that file, so that every export is checked."""

import runpy
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec

from evogrove.components.ensembles.model import Ensemble
from evogrove.components.errors import GateError
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.cells import category_text
from evogrove.components.tables.dates import parse_dates
from evogrove.components.tables.labels import codes_among
from evogrove.registry import packaging
from evogrove.registry.exports.python import to_python
from evogrove.registry.exports.sql import to_sql
from evogrove.registry.storage import Model

LEAST_AGREEMENT = 0.995


class UnfaithfulExportError(GateError):
    def __init__(self, message: str, agreement: float) -> None:
        super().__init__(message)
        self.agreement = agreement


@dataclass(frozen=True)
class ExportFormat:
    """`run` predicts with the written file, or gives None if it holds no fitted model.
    `log` stores it as an MLflow model and returns the URI."""

    file_name: str
    write: Callable[[Model, Path], object]
    run: Callable[[Model, Path, pd.DataFrame], np.ndarray | None]
    log: Callable[[Model, Path], str] | None = None
    blame: Callable[[Model, pd.DataFrame], str] = lambda model, rows: ""


def agreement(model: Model, rows: pd.DataFrame, exported: np.ndarray) -> float:
    own = model.predict(rows)
    if model.classes is None:
        return float(np.isclose(exported.astype(float), own).mean())
    if model.classes.dtype == bool:
        exported = exported.astype(bool)
    return float((codes_among(exported, model.classes) == codes_among(own, model.classes)).mean())


def _write_onnx(model: Model, path: Path) -> None:
    from evogrove.registry.exports.onnx_models import to_onnx

    path.write_bytes(to_onnx(model).SerializeToString())


def _run_onnx(model: Model, path: Path, rows: pd.DataFrame) -> np.ndarray:
    import onnx

    from evogrove.registry.exports.onnx_models import onnx_inputs, open_session

    return np.asarray(open_session(onnx.load(path)).run(None, onnx_inputs(model.schema, rows))[0])


def _blame_onnx(model: Model, rows: pd.DataFrame) -> str:
    from evogrove.registry.exports.onnx_models import least_faithful_member

    if not isinstance(model, Ensemble):
        return ""
    member, share = least_faithful_member(model, rows)
    return f" The member {member} differs on {share:.1%} of them. Search again with --onnx."


def _log_onnx(model: Model, path: Path) -> str:
    import onnx

    # As tensors, since MLflow would hand a column of pandas strings to ONNX Runtime unconverted.
    tensors = [
        TensorSpec(np.dtype(float if column.kind == "number" else str), (-1,), column.name)
        for column in model.schema.used
    ]
    with packaging.ignoring_uv_project():
        logged = mlflow.onnx.log_model(
            onnx.load(path),
            name="onnx",
            signature=ModelSignature(Schema(tensors)),
            pip_requirements=packaging.pinned("onnx", "onnxruntime", "numpy", "pandas"),
            onnx_execution_providers=["CPUExecutionProvider"],
            save_as_external_data=False,
            tags=packaging.model_tags(model),
        )
    return str(logged.model_uri)


def _run_sql(model: Model, path: Path, rows: pd.DataFrame) -> np.ndarray:
    """On a table as a database would hold it: typed cells, NULL for missing, ISO dates."""
    assert isinstance(model, Surrogate)
    columns = {model.schema.features[n].column: None for n in model.used_features}
    cells = {}
    for column in columns:
        values = rows[column.name]
        if column.kind == "date":
            cells[column.name] = parse_dates(values, column.date_format).dt.strftime(
                "%Y-%m-%d %H:%M:%S"
            )
        elif column.kind == "number" or column.coded:
            cells[column.name] = pd.to_numeric(values.astype(object), errors="coerce").replace(
                [np.inf, -np.inf], np.nan
            )
        else:
            cells[column.name] = (
                values.astype(object)
                .map(category_text, na_action="ignore")
                .where(~np.isnan(column.encode(values)[0]))
            )
    with closing(sqlite3.connect(":memory:")) as database:
        pd.DataFrame(cells, index=rows.index).to_sql("rows", database, index_label="evogrove row")
        return np.array(
            [
                answer
                for [answer] in database.execute(
                    f"SELECT {path.read_text('utf-8')} FROM rows ORDER BY rowid"
                )
            ],
            dtype=object,
        )


def _run_python(model: Model, path: Path, rows: pd.DataFrame) -> np.ndarray | None:
    script = runpy.run_path(str(path))
    if isinstance(model, Ensemble):
        script["build"]()
        return None
    return np.array([script["predict"](row) for row in rows.to_dict("records")], dtype=object)


FORMATS = {
    "onnx": ExportFormat("model.onnx", _write_onnx, _run_onnx, _log_onnx, _blame_onnx),
    "sql": ExportFormat(
        "model.sql", lambda model, path: path.write_text(to_sql(model), "utf-8"), _run_sql
    ),
    "python": ExportFormat(
        "model.py", lambda model, path: path.write_text(to_python(model), "utf-8"), _run_python
    ),
}


def export(
    model: Model, format_name: str, folder: Path, rows: pd.DataFrame
) -> tuple[Path, float | None]:
    """Write the file, and return it with its agreement on `rows`. An unfaithful one is removed."""
    chosen = FORMATS[format_name]
    chosen.write(model, path := folder / chosen.file_name)
    exported = chosen.run(model, path, rows)
    share = None if exported is None else agreement(model, rows, exported)
    if share is not None and share < LEAST_AGREEMENT:
        path.unlink()
        raise UnfaithfulExportError(
            f"The {format_name} export agrees with the model on only {share:.2%} of "
            f"{len(rows):,} rows; "
            f"{LEAST_AGREEMENT:.1%} is required.{chosen.blame(model, rows)}",
            share,
        )
    return path, share
