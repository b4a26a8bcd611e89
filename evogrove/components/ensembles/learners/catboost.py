"""CatBoost, an optional extra. With `native: true` it encodes categories and their pairs itself."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import IterativeLearner, Params, Stages, has_only
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping, Rows
from evogrove.components.ensembles.learners.tree_nodes import Nodes, compile_trees
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.outputs import shares_of_margins
from evogrove.components.runtime.predictors import replace_params, with_whole_codes
from evogrove.components.runtime.trees import Trees

if TYPE_CHECKING:
    from types import SimpleNamespace

    import catboost

_PLAIN_LOSSES = ("RMSE", "MAE", "Logloss", "CrossEntropy", "MultiClass")
"""With these, a prediction is the sum of the trees, or its softmax."""
_LOG_LOSSES = ("Poisson", "Tweedie")
"""With these, it is the exponential of that sum. Options may follow the name, after a colon."""
_METRICS = ("eval_metric", "custom_metric", "custom_loss")
_SAFE = frozenset(
    [
        "iterations",
        "learning_rate",
        "depth",
        "max_depth",
        "l2_leaf_reg",
        "reg_lambda",
        "rsm",
        "colsample_bylevel",
        "border_count",
        "max_bin",
        "leaf_estimation_iterations",
        "leaf_estimation_method",
        "random_strength",
        "subsample",
        "bootstrap_type",
        "bagging_temperature",
        "boosting_type",
        "min_data_in_leaf",
        "class_weights",
        "auto_class_weights",
        "scale_pos_weight",
        "one_hot_max_size",
        "max_ctr_complexity",
        "random_state",
        "random_seed",
        "verbose",
        "allow_writing_files",
        "thread_count",
        "target",
    ]
).union(_METRICS)
"""The parameters that change how the trees are grown, but not how they are added up."""


class CatBoost(IterativeLearner):
    classes = ("catboost.CatBoostClassifier", "catboost.CatBoostRegressor")
    box = "grey"
    defaults: ClassVar = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    size_parameter = "iterations"
    size_counts_trees = True
    metric_parameters = _METRICS

    def takes_codes(self, step: Step) -> bool:
        return bool(step.get("native"))

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        params = super().adapt(params, X, category_counts)
        if params.get("objective"):  # under this alias, `predict` would not undo a log link
            params["loss_function"] = params.pop("objective")
        categorical = tuple(np.flatnonzero(category_counts > 2).tolist())
        if params.pop("native", False) and categorical:
            return params | {"cat_features": categorical}
        return params

    def shared_size(self, step: Step) -> int:
        params = dict(step.params)
        is_known = _loss(params) in _PLAIN_LOSSES or _has_log_link(params)
        can_shrink = params.get("grow_policy") in (None, "SymmetricTree")
        return super().shared_size(step) if is_known and can_shrink else 0

    def inputs(self, model: catboost.CatBoost, X: np.ndarray) -> np.ndarray | pd.DataFrame:
        return with_whole_codes(X, model.get_params().get("cat_features"))

    def fit(
        self, model: catboost.CatBoost, rows: Rows, early_stopping: EarlyStopping | None
    ) -> None:
        from catboost import Pool

        def pool(X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Pool:
            categories = model.get_params().get("cat_features")
            return Pool(self.inputs(model, X), y, categories, weight=weights, thread_count=1)

        class Stop:
            def after_iteration(self, state: SimpleNamespace) -> bool:
                """Return whether to go on."""
                assert early_stopping
                losses = [history[-1] for history in state.metrics.get("validation", {}).values()]
                return not early_stopping.should_stop(
                    state.iteration, losses[-1] if losses else None
                )

        validation = early_stopping and early_stopping.validation
        eval_set = pool(*validation) if validation else None
        callbacks = [Stop()] if early_stopping else None
        model.fit(pool(*rows), eval_set=eval_set, use_best_model=False, callbacks=callbacks)
        replace_params(model, model.get_params() | {"iterations": model.tree_count_})

    def stages(self, model: catboost.CatBoost, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        rows = self.inputs(model, X)
        for size in sizes:
            end = min(size, model.tree_count_)
            margins = model.predict(rows, "RawFormulaVal", ntree_end=end, thread_count=1)
            if is_regressor(model):
                yield np.exp(margins) if _has_log_link(model.get_params()) else margins
            else:
                yield shares_of_margins(margins)

    def truncate(self, model: catboost.CatBoost, size: int) -> catboost.CatBoost:
        size = min(size, model.tree_count_)
        smaller = model.copy()
        smaller.shrink(size)
        replace_params(smaller, model.get_params() | {"iterations": size})
        return smaller

    def complexity(self, model: catboost.CatBoost) -> int:
        return int((model.get_tree_leaf_counts() - 1).sum())

    def faithful_in_onnx(self, step: Step) -> bool:
        if _has_log_link(dict(step.params)):
            step = step.having(loss_function=None)
        return has_only(
            step, _SAFE, loss_function=_PLAIN_LOSSES, grow_policy=["SymmetricTree"], native=[False]
        )

    def compile(self, model: catboost.CatBoost, step: Step) -> Trees | None:
        if model.get_cat_feature_indices() or not self.faithful_in_onnx(step.having(native=None)):
            return None
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(f"{folder}/model.json", format="json")
            dump = json.loads(Path(folder, "model.json").read_text())
        scale, base = dump["scale_and_bias"]
        tables = [_unfolded(tree, len(base)) for tree in dump["oblivious_trees"]]
        transform: Literal["exp"] | None = "exp" if _has_log_link(model.get_params()) else None
        return compile_trees(Nodes.of_trees(tables), base, scale, transform)


def _loss(params: Params) -> str:
    return str(params.get("loss_function") or params.get("objective") or "RMSE")


def _has_log_link(params: Params) -> bool:
    return _loss(params).startswith(_LOG_LOSSES)


def _unfolded(tree: dict[str, Any], outputs: int) -> list[np.ndarray]:
    """Turn an oblivious tree, which has one split for each depth, into the arrays of `Nodes`."""
    # The first split gives the lowest bit of a leaf's position, so the last is the root.
    splits = (tree["splits"] or [])[::-1]
    leaves = np.reshape(tree["leaf_values"], (-1, outputs))
    positions = np.arange(2 * len(leaves) - 1)
    depths = np.log2(positions + 1).astype(int)
    return [
        np.where(depths < len(splits), 2 * positions + 1, -1),
        2 * positions + 2,
        np.array([split["float_feature_index"] for split in splits] + [0])[depths],
        np.array([split["border"] for split in splits] + [0], np.float32)[depths],
        np.ones(len(positions), bool),
        np.vstack([np.zeros((len(leaves) - 1, outputs)), leaves]),
    ]
