"""What a served model answers."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PythonModel

from evogrove.components.errors import InputError, listing
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.wording import rules
from evogrove.registry.storage import Model, load_model

STORED_MODEL = "evogrove"
"""The name of our files among a logged model's artifacts."""


def answer(model: Model, rows: pd.DataFrame, method: str) -> Any:
    methods = [
        "predict",
        *["predict_proba"] * (model.classes is not None),
        *["predict_rule"] * isinstance(model, Surrogate),
    ]
    if method not in methods:
        raise InputError(
            f"For this model, predict_method is one of {listing(methods)}, not {method!r}."
        )
    if method == "predict_proba" and model.classes is not None:
        return pd.DataFrame(
            model.predict_proba(rows), columns=list(map(str, model.classes.tolist()))
        )
    if method == "predict_rule" and isinstance(model, Surrogate):
        found = rules(model)
        table = {
            "prediction": model.leaf_predictions,
            "rule": [r.number for r in found],
            "condition": [r.condition for r in found],
        }
        return pd.DataFrame(table).iloc[model.leaf_of(rows)].reset_index(drop=True)
    return model.predict(rows)


class ServedModel(PythonModel):
    """Stored models import this class by name, so it can never move."""

    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        self.model = load_model(Path(context.artifacts[STORED_MODEL]))

    # Without type hints, which MLflow would take for a signature.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        try:
            return answer(self.model, model_input, (params or {}).get("predict_method", "predict"))
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
