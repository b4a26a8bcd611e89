"""CatBoost, an optional extra. With `native: true` it encodes categories and their pairs itself."""

from __future__ import annotations

import json
import pkgutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from evogrove.components.ensembles.calibration import shares_of_margins
from evogrove.components.ensembles.learners.base import NATIVE, Growing, Params, Stages
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.learners.onnx_trees import TreeSum
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph

_PLAIN_LOSSES = (None, "RMSE", "MAE", "Logloss", "MultiClass")


def with_whole_codes(X: np.ndarray, categories: Any) -> Any:
    """CatBoost takes categories only as integers or text."""
    if not categories:
        return X
    codes = {n: np.nan_to_num(X[:, n], nan=-2).astype(int) for n in categories}
    return pd.DataFrame({n: codes.get(n, X[:, n]) for n in range(X.shape[1])})


class CatBoost(Growing):
    classes = ("catboost.CatBoostClassifier", "catboost.CatBoostRegressor")
    box = "grey"
    defaults: ClassVar = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    size_parameter = "iterations"

    def takes_codes(self, step: Step) -> bool:
        return bool(step.get(NATIVE))

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        grouped = np.flatnonzero(category_counts > 2).tolist() if params.pop(NATIVE, False) else []
        return params | ({"cat_features": tuple(grouped)} if grouped else {})

    def inputs(self, model: Any, X: np.ndarray) -> Any:
        return with_whole_codes(X, model.get_params().get("cat_features"))

    def fit(
        self, model: Any, X: np.ndarray, y: np.ndarray, weights: Any, watch: EarlyStopping | None
    ) -> None:
        from catboost import Pool

        def pool(X: np.ndarray, y: np.ndarray, weights: Any) -> Any:
            categories = model.get_params().get("cat_features")
            return Pool(self.inputs(model, X), y, categories, weight=weights, thread_count=1)

        class Stop:
            def after_iteration(self, state: Any) -> bool:
                losses = [own[-1] for own in state.metrics.get("validation", {}).values()]
                return not (watch and watch.stops(state.iteration, losses[-1] if losses else None))

        held = watch and watch.rows and pool(*watch.rows)
        callbacks = [Stop()] if watch else None
        model.fit(pool(X, y, weights), eval_set=held, use_best_model=False, callbacks=callbacks)
        model._init_params["iterations"] = model.tree_count_

    def stages(self, model: Any, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        rows = self.inputs(model, X)
        for size in sizes:
            end = min(size, model.tree_count_)
            margins = model.predict(rows, "RawFormulaVal", ntree_end=end, thread_count=1)
            if is_regressor(model):
                yield margins
            else:
                yield shares_of_margins(margins)

    def cut(self, model: Any, size: int) -> Any:
        smaller, size = model.copy(), min(size, model.tree_count_)
        smaller.shrink(size)
        smaller._init_params = model._init_params | {"iterations": size}
        return smaller

    def complexity(self, model: Any) -> int:
        return int((model.get_tree_leaf_counts() - 1).sum())

    def save(self, model: Any, stem: Path) -> Params:
        model.save_model(str(stem.with_suffix(".cbm")))
        return dict(model.get_params())

    def load(self, step: Step, stem: Path, params: Params) -> Any:
        model = pkgutil.resolve_name(step.name)().load_model(str(stem.with_suffix(".cbm")))
        model._init_params = {k: tuple(v) if isinstance(v, list) else v for k, v in params.items()}
        return model

    def faithful_in_onnx(self, step: Step) -> bool:
        symmetric = step.get("grow_policy", "SymmetricTree") == "SymmetricTree"
        return symmetric and not step.get(NATIVE) and step.get("loss_function") in _PLAIN_LOSSES

    def to_onnx(self, graph: Graph, model: Any, X: str) -> Any:
        params = model.get_params()
        if params.get("cat_features") or not self.faithful_in_onnx(Step.of("", params)):
            raise NotImplementedError("CatBoost's own encoding of categories has no converter")
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(f"{folder}/model.json", format="json")
            dump = json.loads(Path(folder, "model.json").read_text())
        (scale, base), total = dump["scale_and_bias"], TreeSum(len(model.feature_names_))
        for number, tree in enumerate(dump["oblivious_trees"]):
            # The first split gives the lowest bit of a leaf's position, so the last is the root.
            splits = (tree["splits"] or [])[::-1]
            leaves = scale * np.reshape(tree["leaf_values"], (-1, len(base)))
            for node in range(len(leaves) - 1):
                split, ways = splits[(node + 1).bit_length() - 1], (2 * node + 1, 2 * node + 2)
                border = float(np.float32(split["border"]))
                total.split(number, node, split["float_feature_index"], border, ways, True)
            for node, values in enumerate(leaves, start=len(leaves) - 1):
                total.leaf(number, node, dict(enumerate(values)))
        margins = total.margins(graph, X, list(map(float, base)))
        return margins if is_regressor(model) else graph.softmax(margins, len(base))
