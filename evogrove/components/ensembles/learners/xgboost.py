"""XGBoost. The library is imported only when a member needs it."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import IterativeLearner, Params, Stages, has_only
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping, Rows
from evogrove.components.ensembles.learners.tree_nodes import Nodes, compile_trees
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.trees import Trees

if TYPE_CHECKING:
    from xgboost import Booster, XGBModel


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
        "tweedie_variance_power",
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
_PLAIN: dict[str, list[object]] = {"booster": ["gbtree"], "enable_categorical": [False]}
_CLASS_OBJECTIVES = ("binary:logistic", "multi:softprob")
_LOG_OBJECTIVES = ("count:poisson", "reg:gamma", "reg:tweedie")
_NUMBER_OBJECTIVES = ("reg:squarederror", *_LOG_OBJECTIVES)
_OBJECTIVES = (*_CLASS_OBJECTIVES, *_NUMBER_OBJECTIVES)
_MONOTONE_OBJECTIVES = (*_OBJECTIVES, "reg:pseudohubererror")


class XGBoost(IterativeLearner):
    classes = ("xgboost.XGBClassifier", "xgboost.XGBRegressor")
    box = "grey"
    defaults: ClassVar = {"verbosity": 0}
    size_parameter = "n_estimators"
    size_counts_trees = True
    poisson: ClassVar = {"objective": "count:poisson"}
    metric_parameters = ("eval_metric",)

    def can_be_monotone(self, step: Step) -> bool:
        return has_only(step, _SAFE, **_PLAIN, objective=_MONOTONE_OBJECTIVES)

    def monotone_params(self, signs: np.ndarray) -> Params:
        return {"monotone_constraints": f"({','.join(map(str, signs.tolist()))})"}

    def shared_size(self, step: Step) -> int:
        return super().shared_size(step) if _adds_trees(step) else 0

    def fit_until_stopped(self, model: XGBModel, rows: Rows, early_stopping: EarlyStopping) -> None:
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
        model.fit(rows.X, rows.y, sample_weight=rows.weights, verbose=False, **evaluation)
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

    def requirements(self) -> list[str]:
        import xgboost

        return [
            f'xgboost-cpu=={xgboost.__version__}; sys_platform != "darwin"',
            f'xgboost=={xgboost.__version__}; sys_platform == "darwin"',
        ]

    def faithful_in_onnx(self, step: Step) -> bool:
        methods = ["hist", "approx", "auto"]  # "exact" leaves pruned nodes behind
        safe = _SAFE - {"tree_method"}
        objectives = _CLASS_OBJECTIVES if step.name.endswith("Classifier") else _NUMBER_OBJECTIVES
        return has_only(step, safe, **_PLAIN, objective=objectives, tree_method=methods)

    def compile(self, model: XGBModel, step: Step) -> Trees | None:
        if not self.faithful_in_onnx(step):
            return None
        stored = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]
        # A leaf's value stands where a split has its condition.
        fields = ["left_children", "right_children", "split_indices", "split_conditions"]
        fields += ["default_left", "split_conditions"]
        tables = [[tree[field] for field in fields] for tree in stored["model"]["trees"]]
        nodes = Nodes.of_trees(tables, stored["model"]["tree_info"])
        # XGBoost asks whether a value is below the condition, and not at most that.
        below = np.nextafter(nodes.threshold.astype(np.float32), np.float32(-np.inf))
        row = np.zeros((1, model.n_features_in_), np.float32)
        margins = model.predict(row, output_margin=True).ravel()
        sums = compile_trees(nodes._replace(threshold=below), np.zeros(len(margins)))
        transform: Literal["exp"] | None = "exp" if model.objective in _LOG_OBJECTIVES else None
        return sums and replace(sums, base=margins - sums.outputs(row)[0], transform=transform)


def _adds_trees(step: Step) -> bool:
    """Return whether each round adds a tree and leaves the earlier ones as they are."""
    return bool(step.get("booster", "gbtree") == "gbtree")
