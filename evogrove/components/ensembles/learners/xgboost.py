"""XGBoost. The library is imported only when a member needs it."""

from __future__ import annotations

import copy
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import Growing, Params, Stages
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph


class XGBoost(Growing):
    classes = ("xgboost.XGBClassifier", "xgboost.XGBRegressor")
    box = "grey"
    defaults: ClassVar = {"verbosity": 0}
    size_parameter = "n_estimators"
    poisson: ClassVar = {"objective": "count:poisson"}

    def can_be_monotone(self, step: Step) -> bool:
        return _adds_trees(step)

    def monotone_params(self, signs: np.ndarray) -> Params:
        return {"monotone_constraints": f"({','.join(map(str, signs.tolist()))})"}

    def shared_size(self, step: Step) -> int:
        return super().shared_size(step) if _adds_trees(step) else 0

    def grow(
        self, model: Any, X: np.ndarray, y: np.ndarray, weights: Any, watch: EarlyStopping
    ) -> None:
        from xgboost.callback import TrainingCallback

        class Stop(TrainingCallback):
            def after_iteration(self, booster: Any, epoch: int, log: Any) -> bool:
                losses = [values[-1] for own in log.values() for values in own.values()]
                return watch.stops(epoch + 1, losses[-1] if losses else None)

        held = watch.rows and {
            "eval_set": [watch.rows[:2]],
            "sample_weight_eval_set": [watch.rows[2]],
        }
        model.set_params(callbacks=[Stop()])
        model.fit(X, y, sample_weight=weights, verbose=False, **held or {})
        model.callbacks, model.n_estimators = None, watch.reached

    def stages(self, model: Any, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        predict = model.predict if is_regressor(model) else model.predict_proba
        return (predict(X, iteration_range=(0, min(size, model.n_estimators))) for size in sizes)

    def cut(self, model: Any, size: int) -> Any:
        smaller, size = copy.copy(model), min(size, model.n_estimators)
        smaller._Booster = model.get_booster()[:size]
        smaller.n_estimators = size
        return smaller

    def complexity(self, model: Any) -> int:
        # Counting splits means parsing the model, which takes as long as a small fit.
        return len(model.get_booster().save_raw()) // 70

    def save(self, model: Any, stem: Path) -> Params:
        model.save_model(stem.with_suffix(".ubj"))
        # An exported script needs how the trees were grown, which XGBoost's file lacks.
        return {
            name: value
            for name, value in model.get_params().items()
            if isinstance(value, str | int | float) and value == value
        }

    def load(self, step: Step, stem: Path, params: Params) -> Any:
        model = pkgutil.resolve_name(step.name)(**params)
        model.load_model(stem.with_suffix(".ubj"))
        return model

    def requirements(self) -> list[str]:
        import xgboost

        return [
            f'xgboost-cpu=={xgboost.__version__}; sys_platform != "darwin"',
            f'xgboost=={xgboost.__version__}; sys_platform == "darwin"',
        ]

    def faithful_in_onnx(self, step: Step) -> bool:
        return _adds_trees(step)

    def to_onnx(self, graph: Graph, model: Any, X: str) -> Any:
        from onnxmltools import convert_xgboost
        from onnxmltools.convert.common.data_types import FloatTensorType

        if model.booster not in (None, "gbtree"):
            raise NotImplementedError(f"XGBoost's {model.booster} booster has no converter")
        return graph.embed(
            convert_xgboost(
                model, initial_types=[("X", FloatTensorType([None, model.n_features_in_]))]
            ),
            X,
            output=-1,
        )


def _adds_trees(step: Step) -> bool:
    return bool(step.get("booster", "gbtree") == "gbtree")
