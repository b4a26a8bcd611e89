"""CatBoost, an optional extra. With `native: true` it encodes categories and their pairs itself."""

from __future__ import annotations

import json
import pkgutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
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
from evogrove.components.ensembles.learners.onnx_trees import TreeSum
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from types import SimpleNamespace

    import catboost

    from evogrove.components.persistence.onnx_graph import Graph

_PLAIN_LOSSES = ("RMSE", "MAE", "Logloss", "CrossEntropy", "MultiClass")
"""With these, a prediction is the sum of the trees, or its softmax."""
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


def with_whole_codes(
    X: np.ndarray, categories: tuple[int, ...] | None
) -> np.ndarray | pd.DataFrame:
    """Turn the columns at `categories` into integers, since CatBoost refuses float categories."""
    if not categories:
        return X
    codes = {n: np.nan_to_num(X[:, n], nan=-2).astype(int) for n in categories}
    return pd.DataFrame({n: codes.get(n, X[:, n]) for n in range(X.shape[1])})


class CatBoost(IterativeLearner):
    classes = ("catboost.CatBoostClassifier", "catboost.CatBoostRegressor")
    box = "grey"
    defaults: ClassVar = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    size_parameter = "iterations"
    metric_parameters = _METRICS

    def takes_codes(self, step: Step) -> bool:
        return bool(step.get(NATIVE))

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        params = super().adapt(params, X, category_counts)
        categorical = tuple(np.flatnonzero(category_counts > 2).tolist())
        if params.pop(NATIVE, False) and categorical:
            return params | {"cat_features": categorical}
        return params

    def shared_size(self, step: Step) -> int:
        loss = step.get("loss_function") or step.get("objective") or "RMSE"
        return super().shared_size(step) if loss in _PLAIN_LOSSES else 0

    def inputs(self, model: catboost.CatBoost, X: np.ndarray) -> np.ndarray | pd.DataFrame:
        return with_whole_codes(X, model.get_params().get("cat_features"))

    def fit(
        self,
        model: catboost.CatBoost,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        early_stopping: EarlyStopping | None,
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

        eval_set = (
            pool(*early_stopping.validation)
            if early_stopping and early_stopping.validation
            else None
        )
        callbacks = [Stop()] if early_stopping else None
        model.fit(pool(X, y, weights), eval_set=eval_set, use_best_model=False, callbacks=callbacks)
        _replace_params(model, model.get_params() | {"iterations": model.tree_count_})

    def stages(self, model: catboost.CatBoost, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        rows = self.inputs(model, X)
        for size in sizes:
            end = min(size, model.tree_count_)
            margins = model.predict(rows, "RawFormulaVal", ntree_end=end, thread_count=1)
            yield margins if is_regressor(model) else shares_of_margins(margins)

    def truncate(self, model: catboost.CatBoost, size: int) -> catboost.CatBoost:
        size = min(size, model.tree_count_)
        smaller = model.copy()
        smaller.shrink(size)
        _replace_params(smaller, model.get_params() | {"iterations": size})
        return smaller

    def complexity(self, model: catboost.CatBoost) -> int:
        return int((model.get_tree_leaf_counts() - 1).sum())

    def save(self, model: catboost.CatBoost, stem: Path) -> Params:
        model.save_model(str(stem.with_suffix(".cbm")))
        return dict(model.get_params())

    def load(self, step: Step, stem: Path, params: Params) -> catboost.CatBoost:
        model = pkgutil.resolve_name(step.name)().load_model(str(stem.with_suffix(".cbm")))
        params = {k: tuple(v) if isinstance(v, list) else v for k, v in params.items()}
        _replace_params(model, params)
        return model

    def faithful_in_onnx(self, step: Step) -> bool:
        return has_only(
            step, _SAFE, loss_function=_PLAIN_LOSSES, grow_policy=["SymmetricTree"], native=[False]
        )

    def to_onnx(self, graph: Graph, model: catboost.CatBoost, X: str) -> str:
        params = model.get_params()
        if params.get("cat_features") or not self.faithful_in_onnx(Step.of("", params)):
            raise NotImplementedError("CatBoost's own encoding of categories has no converter")
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(f"{folder}/model.json", format="json")
            dump = json.loads(Path(folder, "model.json").read_text())
        scale, base = dump["scale_and_bias"]
        tree_sum = TreeSum(len(model.feature_names_))
        for number, tree in enumerate(dump["oblivious_trees"]):
            # The first split gives the lowest bit of a leaf's position, so the last is the root.
            splits = (tree["splits"] or [])[::-1]
            leaves = scale * np.reshape(tree["leaf_values"], (-1, len(base)))
            for node in range(len(leaves) - 1):
                split = splits[(node + 1).bit_length() - 1]  # one for each depth
                children = (2 * node + 1, 2 * node + 2)
                border = float(np.float32(split["border"]))
                tree_sum.split(number, node, split["float_feature_index"], border, children, True)
            for node, values in enumerate(leaves, start=len(leaves) - 1):
                tree_sum.leaf(number, node, dict(enumerate(values)))
        margins = tree_sum.margins(graph, X, list(map(float, base)))
        return margins if is_regressor(model) else graph.softmax(margins, len(base))


def _replace_params(model: catboost.CatBoost, params: Params) -> None:
    """Set what `get_params` returns. CatBoost's `set_params` refuses a fitted model."""
    model._init_params = params
