"""XGBoost. The library is imported only when a member needs it."""

from __future__ import annotations

import copy
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import IterativeLearner, Params, Stages, has_only
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from xgboost import Booster, XGBModel

    from evogrove.components.persistence.onnx_graph import Graph


_SAFE = frozenset(
    [
        "n_estimators",
        "learning_rate",
        "eta",
        "max_depth",
        "max_leaves",
        "grow_policy",
        "min_child_weight",
        "gamma",
        "min_split_loss",
        "subsample",
        "colsample_bytree",
        "colsample_bylevel",
        "colsample_bynode",
        "reg_alpha",
        "alpha",
        "reg_lambda",
        "lambda",
        "max_bin",
        "max_delta_step",
        "scale_pos_weight",
        "tree_method",
        "eval_metric",
        "importance_type",
        "random_state",
        "seed",
        "n_jobs",
        "verbosity",
        "target",
    ]
)
"""The parameters that change how the trees are grown, but not how they are added up."""
_OBJECTIVES = ("binary:logistic", "multi:softprob", "reg:squarederror", "count:poisson")
_MONOTONE_OBJECTIVES = (*_OBJECTIVES, "reg:gamma", "reg:tweedie", "reg:pseudohubererror")


class XGBoost(IterativeLearner):
    classes = ("xgboost.XGBClassifier", "xgboost.XGBRegressor")
    box = "grey"
    defaults: ClassVar = {"verbosity": 0}
    size_parameter = "n_estimators"
    poisson: ClassVar = {"objective": "count:poisson"}
    metric_parameters = ("eval_metric",)

    def can_be_monotone(self, step: Step) -> bool:
        return has_only(step, _SAFE, booster=["gbtree"], objective=_MONOTONE_OBJECTIVES)

    def monotone_params(self, signs: np.ndarray) -> Params:
        return {"monotone_constraints": f"({','.join(map(str, signs.tolist()))})"}

    def shared_size(self, step: Step) -> int:
        return super().shared_size(step) if _adds_trees(step) else 0

    def fit_until_stopped(
        self,
        model: XGBModel,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        early_stopping: EarlyStopping,
    ) -> None:
        from xgboost.callback import TrainingCallback

        class Stop(TrainingCallback):
            def after_iteration(
                self, booster: Booster, epoch: int, log: TrainingCallback.EvalsLog
            ) -> bool:
                losses = [history[-1] for metrics in log.values() for history in metrics.values()]
                return early_stopping.should_stop(epoch + 1, losses[-1] if losses else None)

        evaluation: Params = {}
        if validation := early_stopping.validation:
            evaluation["eval_set"] = [(validation.X, validation.y)]
            evaluation["sample_weight_eval_set"] = [validation.weights]
        model.set_params(callbacks=[Stop()])
        model.fit(X, y, sample_weight=weights, verbose=False, **evaluation)
        model.callbacks = None
        model.n_estimators = early_stopping.reached

    def stages(self, model: XGBModel, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        predict = model.predict if is_regressor(model) else model.predict_proba
        return (predict(X, iteration_range=(0, min(size, model.n_estimators))) for size in sizes)

    def truncate(self, model: XGBModel, size: int) -> XGBModel:
        smaller = copy.copy(model)
        smaller.n_estimators = min(size, model.n_estimators)
        smaller._Booster = model.get_booster()[: smaller.n_estimators]  # it has no public setter
        return smaller

    def complexity(self, model: XGBModel) -> int:
        # A split takes about 70 bytes. An exact count would take as long as a small fit.
        return len(model.get_booster().save_raw()) // 70

    def save(self, model: XGBModel, stem: Path) -> Params:
        model.save_model(stem.with_suffix(".ubj"))
        # An exported script needs the training parameters, which XGBoost's file lacks.
        return {
            name: value
            for name, value in model.get_params().items()
            if isinstance(value, str | int | float) and value == value  # not NaN
        }

    def load(self, step: Step, stem: Path, params: Params) -> XGBModel:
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
        return has_only(step, _SAFE, booster=["gbtree"], objective=_OBJECTIVES)

    def to_onnx(self, graph: Graph, model: XGBModel, X: str) -> str:
        from onnxmltools import convert_xgboost
        from onnxmltools.convert.common.data_types import FloatTensorType

        if model.booster not in (None, "gbtree"):
            raise NotImplementedError(f"XGBoost's {model.booster} booster has no converter")
        inputs = [("X", FloatTensorType([None, model.n_features_in_]))]
        return graph.embed(convert_xgboost(model, initial_types=inputs), X, output=-1)


def _adds_trees(step: Step) -> bool:
    """Return whether each round adds a tree and leaves the earlier ones as they are."""
    return bool(step.get("booster", "gbtree") == "gbtree")
