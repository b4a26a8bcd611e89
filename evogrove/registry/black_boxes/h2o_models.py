"""Loads an H2O model into a local H2O server."""

import importlib.metadata
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from mlflow.models import Model as MlflowModel

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.cells import category_text
from evogrove.registry.black_boxes.class_columns import are_probabilities
from evogrove.registry.black_boxes.h2o_server import running_h2o
from evogrove.registry.black_boxes.portable.loaded import Loaded


def load_h2o(folder: Path, metadata: MlflowModel, cleanup: ExitStack) -> Loaded:
    """Load the model with H2O's own API. The server runs until `cleanup` closes.

    MLflow's pyfunc is not used, because it guesses column types anew and turns the label "01" to 1.
    """
    _check_build(metadata.flavors["h2o"].get("h2o_version"))
    h2o = cleanup.enter_context(running_h2o())
    files = folder / metadata.flavors["h2o"].get("data", "model.h2o")
    model = h2o.upload_model(
        str(files / yaml.safe_load((files / "h2o.yaml").read_text())["model_file"])
    )
    summary = h2o.api(f"GET /3/Models/{model.model_id}")["models"][0]["output"]
    domains = dict(
        zip(summary.get("original_names") or summary["names"], summary["domains"], strict=False)
    )
    labels = domains.pop(model.actual_params.get("response_column"), None) or []
    categorical = [name for name, domain in domains.items() if domain]

    def score(rows: pd.DataFrame) -> np.ndarray:
        """Return H2O's output as text: the prediction, then the probability of each label."""
        cells = rows.assign(
            **{name: rows[name].map(category_text, na_action="ignore") for name in categorical}
        )
        types = {name: "enum" if name in categorical else "real" for name in rows}
        frame = h2o.H2OFrame(cells.astype(object).where(cells.notna(), None), column_types=types)
        output = model.predict(frame)
        lines = output.as_data_frame(use_pandas=False, header=False)
        h2o.remove([frame, output])
        return np.array(lines, dtype=object)

    def probabilities(rows: pd.DataFrame) -> pd.DataFrame | None:
        table = pd.DataFrame(score(rows)[:, 1 : 1 + len(labels)]).apply(pd.to_numeric)
        return table.set_axis(labels, axis="columns") if are_probabilities(table) else None

    return Loaded(
        lambda rows: score(rows)[:, 0].astype(object if labels else float),
        "labels" if labels else "regression",
        list(domains),
        text_columns=categorical,
        categories={name: domains[name] for name in categorical},
        predict_proba=probabilities if labels else None,
    )


def _check_build(needed: str | None) -> None:
    """Raise unless the H2O version that saved the model is installed. No other can open it."""
    try:
        installed = importlib.metadata.version("h2o")
    except importlib.metadata.PackageNotFoundError:
        installed = "none"
    if needed and needed != installed:
        raise InputError(
            f"This model opens only in H2O {needed}, and {installed} is installed. Run: "
            f"pip install h2o=={needed}"
        )
