"""LightGBM. With `native: true` it splits on categories and missing values itself."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.calibration import shares_of_margins
from evogrove.components.ensembles.learners.base import (
    NATIVE,
    IterativeLearner,
    Params,
    Stages,
    has_only,
)
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.learners.onnx_trees import SLOTS, TreeSum
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from lightgbm import LGBMModel
    from lightgbm.callback import CallbackEnv

    from evogrove.components.persistence.onnx_graph import Graph

_METRICS = ("metric", "metrics", "metric_types")
_SAFE = frozenset(
    [
        "n_estimators",
        "learning_rate",
        "num_leaves",
        "max_depth",
        "min_child_samples",
        "min_data_in_leaf",
        "min_child_weight",
        "min_sum_hessian_in_leaf",
        "min_split_gain",
        "min_gain_to_split",
        "subsample",
        "bagging_fraction",
        "subsample_freq",
        "bagging_freq",
        "colsample_bytree",
        "feature_fraction",
        "colsample_bynode",
        "feature_fraction_bynode",
        "reg_alpha",
        "lambda_l1",
        "reg_lambda",
        "lambda_l2",
        "max_bin",
        "min_data_in_bin",
        "subsample_for_bin",
        "extra_trees",
        "max_delta_step",
        "alpha",
        "class_weight",
        "is_unbalance",
        "scale_pos_weight",
        "min_data_per_group",
        "cat_smooth",
        "cat_l2",
        "max_cat_threshold",
        "max_cat_to_onehot",
        "categorical_column",
        "monotone_constraints",
        "importance_type",
        "random_state",
        "seed",
        "n_jobs",
        "num_threads",
        "verbose",
        "verbosity",
        "force_col_wise",
        "force_row_wise",
        "deterministic",
        "native",
        "target",
    ]
).union(_METRICS)
"""The parameters that change how the trees are grown, but not how they are added up."""
_SMOOTH_OBJECTIVES = ("binary", "multiclass", "regression", "huber", "poisson")
_MEDIAN_OBJECTIVES = ("regression_l1", "quantile")
"""These set each leaf's value anew after the tree is grown, which breaks a constraint."""


class LightGbm(IterativeLearner):
    classes = ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor")
    box = "grey"
    # Without force_col_wise it times two layouts and takes the quicker, so its rounding varies.
    defaults: ClassVar = {"verbose": -1, "force_col_wise": True, "subsample_freq": 1}
    size_parameter = "n_estimators"
    monotone_parameter = "monotone_constraints"
    poisson: ClassVar = {"objective": "poisson"}
    metric_parameters = _METRICS

    def takes_codes(self, step: Step) -> bool:
        return bool(step.get(NATIVE))

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        params = super().adapt(params, X, category_counts)
        categorical = np.flatnonzero(category_counts > 2).tolist()
        if params.pop(NATIVE, False) and categorical:
            return params | {"categorical_column": categorical}
        return params

    def can_be_monotone(self, step: Step) -> bool:
        return _adds_trees(step) and step.get("objective") not in _MEDIAN_OBJECTIVES

    def shared_size(self, step: Step) -> int:
        return super().shared_size(step) if _adds_trees(step) else 0

    def fit_until_stopped(
        self,
        model: LGBMModel,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        early_stopping: EarlyStopping,
    ) -> None:
        from lightgbm import EarlyStopException

        def stop(state: CallbackEnv) -> None:
            scores = state.evaluation_result_list
            if early_stopping.should_stop(state.iteration + 1, scores[-1][2] if scores else None):
                raise EarlyStopException(state.iteration, scores)

        evaluation: Params = {}
        if validation := early_stopping.validation:
            evaluation = {"eval_X": validation.X, "eval_y": validation.y}
            evaluation["eval_sample_weight"] = [validation.weights]
        model.fit(X, y, sample_weight=weights, callbacks=[stop], **evaluation)
        model.n_estimators = early_stopping.reached
        model._evals_result = {}  # the history of losses need not be stored

    def stages(self, model: LGBMModel, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        booster = model.booster_
        margins = np.zeros(1)
        ends = np.minimum([0, *sizes], booster.current_iteration()).tolist()
        for start, end in itertools.pairwise(ends):
            if end > start:
                margins = margins + booster.predict(
                    X, start, end - start, raw_score=True, num_threads=1
                )
            if is_regressor(model):
                yield np.exp(margins) if model.objective == "poisson" else margins
            else:
                yield shares_of_margins(margins)

    def truncate(self, model: LGBMModel, size: int) -> LGBMModel:
        from lightgbm import Booster

        smaller = copy.copy(model)
        smaller.n_estimators = min(size, model.n_estimators)
        text = model.booster_.model_to_string(num_iteration=smaller.n_estimators)
        smaller._Booster = Booster(model_str=text)  # it has no public setter
        return smaller

    def complexity(self, model: LGBMModel) -> int:
        return int(model.booster_.feature_importance().sum())

    def faithful_in_onnx(self, step: Step) -> bool:
        return _adds_trees(step)

    def to_onnx(self, graph: Graph, model: LGBMModel, X: str) -> str:
        if not self.faithful_in_onnx(Step.of("", model.get_params())):
            raise NotImplementedError("this kind of LightGBM model has no converter")
        dump = model.booster_.dump_model()
        tree_sum = TreeSum(model.n_features_in_)
        outputs = dump["num_tree_per_iteration"]
        for number, tree in enumerate(dump["tree_info"]):
            nodes = [tree["tree_structure"]]
            for position, node in enumerate(nodes):
                if "leaf_value" in node:
                    tree_sum.leaf(number, position, {number % outputs: node["leaf_value"]})
                    continue
                children = (len(nodes), len(nodes) + 1)
                test, missing_left = _split_test(node)
                feature = node["split_feature"]
                tree_sum.split(number, position, feature, test, children, missing_left)
                nodes += [node["left_child"], node["right_child"]]
        margins = tree_sum.margins(graph, X, [0.0] * outputs)
        if is_regressor(model):
            return graph.op("Exp", margins) if model.objective == "poisson" else margins
        return graph.softmax(margins, outputs)


def _adds_trees(step: Step) -> bool:
    """Return whether the model is a plain sum of trees, with an objective that we can invert."""
    objectives = (*_SMOOTH_OBJECTIVES, *_MEDIAN_OBJECTIVES)
    return has_only(step, _SAFE, objective=objectives, boosting_type=["gbdt"], boosting=["gbdt"])


def _split_test(node: dict[str, Any]) -> tuple[float | np.ndarray, bool]:
    """Return a node's test as `TreeSum.split` takes it, and whether missing values go left."""
    if node["decision_type"] == "==":
        left = [int(code) + 1 for code in str(node["threshold"]).split("||")]
        return ~np.isin(np.arange(SLOTS), left), False
    if node["missing_type"] == "NaN":
        return node["threshold"], node["default_left"]
    # In a column that was complete in training, LightGBM treats a missing value as 0.
    return node["threshold"], node["threshold"] >= 0
