"""The pyfunc of our ensembles and surrogates, and its `predict_method`s. A model carries a copy."""

import operator
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MlflowModel
from mlflow.pyfunc import PyFuncModel, PythonModel, PythonModelContext, load_model

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.ensembles.model import NO_CLASSES, ClassEnsemble, NumberEnsemble
from evogrove.components.ensembles.storage import Files
from evogrove.components.reasons.counterfactuals import DEFAULT_COUNTERFACTUALS, Aim
from evogrove.components.reasons.wording import DEFAULT_REASONS
from evogrove.components.surrogates.model import NO_SURROGATE_THRESHOLD, Surrogate
from evogrove.components.surrogates.rules import rules_of_rows
from evogrove.components.targets.target import Classes
from evogrove.registry.packaging.model_files import STORED_MODEL, Model, from_files, read_files
from evogrove.registry.packaging.signature import (
    OPTIONS,
    cast_before_enforcement,
    cast_params,
    cast_to_signature,
)
from evogrove.registry.spark import check_result_type

_OF_ENSEMBLES = {"predict", "predict_all", "predict_reasons", "predict_counterfactuals"}
_METHODS = {
    ClassEnsemble: {*_OF_ENSEMBLES, "predict_proba"},
    NumberEnsemble: {*_OF_ENSEMBLES, "predict_interval"},
    Surrogate: {"predict", "predict_all", "predict_proba", "predict_rule"},
}
_INSTALLED = "evogrove.registry.serving:ServedModel.of_files"


def answer(
    model: Model,
    rows: pd.DataFrame,
    method: str,
    threshold: float | None = None,
    reasons: int = DEFAULT_REASONS,
    for_class: str | None = None,
    supporting: bool = False,
    changeable: str | None = None,
    counterfactuals: int = DEFAULT_COUNTERFACTUALS,
    at_least: float | None = None,
    at_most: float | None = None,
) -> Any:
    """Run one `predict_method` on the rows. "predict" gives an array, and the others a data frame.

    A data frame has the index of `rows`. `threshold` overrides a classifier's stored decision.
    The other arguments are the options of "predict_reasons" and "predict_counterfactuals".
    """
    _check_method(model, method)
    if method == "predict_all":
        return model.predict_all(rows, threshold)
    if method == "predict_proba" and isinstance(model.target, Classes):
        assert isinstance(model, ClassEnsemble | Surrogate)
        return pd.DataFrame(model.predict_proba(rows), rows.index, model.target.names)
    if isinstance(model, ClassEnsemble):
        if method == "predict":
            return model.predict(rows, threshold)
        if threshold is not None:
            model = replace(model, decision=model.decision.at(threshold, model.target.names))
    elif threshold is not None:
        is_tree = isinstance(model, Surrogate)
        raise InputError(NO_SURROGATE_THRESHOLD if is_tree else NO_CLASSES.format("the threshold"))
    if method == "predict":
        return model.predict(rows)
    if isinstance(model, Surrogate):
        return _predict_rule(model, rows)
    if isinstance(model, NumberEnsemble) and method == "predict_interval":
        return pd.DataFrame(model.predict_interval(rows), rows.index, ["lower", "upper"])
    if method == "predict_reasons":
        return model.predict_reasons(rows, reasons, for_class, supporting)
    search = model.counterfactuals(changeable, Aim(for_class, at_least, at_most))
    table = search.table(rows, counterfactuals)
    table.insert(0, "prediction", model.predict(rows))
    return table


def _check_method(model: Model, method: str) -> None:
    if method == "predict_reasons" and isinstance(model, Surrogate):
        raise InputError(
            "A surrogate only imitates its model, so its reasons could be wrong. Ask that model, "
            "or use predict_rule, which says how often the model agrees."
        )
    methods = _METHODS[type(model)]
    if model.classes is None:
        methods = methods - {"predict_proba"}
    if method not in methods:
        choices = quoted_list(sorted(methods))
        raise InputError(f"For this model, predict_method is one of {choices}, not {method!r}.")


def _predict_rule(model: Surrogate, rows: pd.DataFrame) -> pd.DataFrame:
    rules = rules_of_rows(model, rows)
    leaves = np.array([rule.number - 1 for rule in rules], int)
    return pd.DataFrame(
        {
            "prediction": model.leaf_predictions[leaves],
            "rule": leaves + 1,
            "condition": [rule.condition for rule in rules],
            "agreement": model.leaf_agreements[leaves],
        },
        rows.index,
    )


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = (function, arguments)

    def __reduce__(self) -> tuple[object, ...]:
        return self._call


class Pyfunc(PythonModel):
    """One of our models as MLflow's `PythonModel`. Threads may share it."""

    # MLflow's private switch. Without it, MLflow warns that `predict` has no type hints.
    _skip_type_hint_validation = True

    @staticmethod
    def read(files: Files) -> Model:
        return from_files(files)

    @classmethod
    def of_files(cls, files: Files) -> Self:
        pyfunc = cls()
        pyfunc._load(files)
        return pyfunc

    def load_context(self, context: PythonModelContext) -> None:
        folder = Path(context.artifacts[STORED_MODEL])
        self._model_folder = str(folder.absolute().parents[1])
        self._load(read_files(folder))

    def _load(self, files: Files) -> None:
        self._files = files
        self.model = self.read(files)
        self.model.answers(np.zeros((1, len(self.model.schema.features))))  # compiles it
        cast_before_enforcement()

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the model's files, since another process cannot import a model's copy of us.

        Where evogrove is not installed, the pickle can only name the model's folder.
        """
        try:
            pkgutil.resolve_name(_INSTALLED)
        except (ImportError, AttributeError):
            return PyFuncModel.unwrap_python_model, (_Call(load_model, self._model_folder),)
        return operator.call, (_Call(pkgutil.resolve_name, _INSTALLED), self._files)

    def evogrove_request(
        self, rows: object, params: dict[str, Any] | None, metadata: MlflowModel
    ) -> tuple[object, dict[str, Any] | None]:
        """Cast a request to the signature. `cast_before_enforcement` makes MLflow call this."""
        cast = cast_to_signature(rows, self.model.schema, metadata.get_input_schema())
        return cast, cast_params(params)

    # This has no type hints, because MLflow would infer a signature from them.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        params = params or {}
        try:
            options = {name: params[name] for name in OPTIONS if params.get(name) is not None}
            method = params.get("predict_method", "predict")
            result = answer(self.model, model_input, method, **options)
            check_result_type(result)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
        return result
