"""LightGBM. With `native: true` it splits on categories and missing values itself."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.calibration import shares_of_margins
from evogrove.components.ensembles.learners.base import NATIVE, Growing, Params, Stages
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.learners.onnx_trees import SLOTS, TreeSum
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph

_OBJECTIVES = (None, "regression", "regression_l1", "huber", "quantile", "poisson")


class LightGbm(Growing):
    classes = ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor")
    box = "grey"
    # Left to itself, it times two layouts and takes the quicker, which changes its rounding.
    defaults: ClassVar = {"verbose": -1, "force_col_wise": True, "subsample_freq": 1}
    size_parameter = "n_estimators"
    monotone_parameter = "monotone_constraints"
    poisson: ClassVar = {"objective": "poisson"}

    def takes_codes(self, step: Step) -> bool:
        return bool(step.get(NATIVE))

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        grouped = np.flatnonzero(category_counts > 2).tolist() if params.pop(NATIVE, False) else []
        return params | ({"categorical_column": grouped} if grouped else {})

    def shared_size(self, step: Step) -> int:
        return super().shared_size(step) if _adds_trees(step) else 0

    def grow(
        self, model: Any, X: np.ndarray, y: np.ndarray, weights: Any, watch: EarlyStopping
    ) -> None:
        from lightgbm import EarlyStopException

        def stop(state: Any) -> None:
            scores = state.evaluation_result_list
            if watch.stops(state.iteration + 1, scores[-1][2] if scores else None):
                raise EarlyStopException(state.iteration, scores)

        held: dict[str, Any] = {}
        if watch.rows:
            held = {"eval_X": watch.rows[0], "eval_y": watch.rows[1]}
            held["eval_sample_weight"] = [watch.rows[2]]
        model.fit(X, y, sample_weight=weights, callbacks=[stop], **held)
        model.n_estimators, model._evals_result = watch.reached, {}

    def stages(self, model: Any, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        booster, margins = model.booster_, np.zeros(1)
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

    def cut(self, model: Any, size: int) -> Any:
        from lightgbm import Booster

        smaller, size = copy.copy(model), min(size, model.n_estimators)
        smaller._Booster = Booster(model_str=model.booster_.model_to_string(num_iteration=size))
        smaller.n_estimators = size
        return smaller

    def complexity(self, model: Any) -> int:
        return int(model.booster_.feature_importance().sum())

    def faithful_in_onnx(self, step: Step) -> bool:
        return _adds_trees(step) and not step.get("linear_tree")

    def to_onnx(self, graph: Graph, model: Any, X: str) -> Any:
        if not self.faithful_in_onnx(Step.of("", model.get_params())):
            raise NotImplementedError("this kind of LightGBM model has no converter")
        dump, total = model.booster_.dump_model(), TreeSum(model.n_features_in_)
        outputs = dump["num_tree_per_iteration"]
        for number, tree in enumerate(dump["tree_info"]):
            nodes = [tree["tree_structure"]]
            for position, node in enumerate(nodes):
                if "leaf_value" in node:
                    total.leaf(number, position, {number % outputs: node["leaf_value"]})
                    continue
                ways, (test, gaps_left) = (len(nodes), len(nodes) + 1), _test(node)
                total.split(number, position, node["split_feature"], test, ways, gaps_left)
                nodes += [node["left_child"], node["right_child"]]
        margins = total.margins(graph, X, [0.0] * outputs)
        if is_regressor(model):
            return graph.op("Exp", margins) if model.objective == "poisson" else margins
        return graph.softmax(margins, outputs)


def _adds_trees(step: Step) -> bool:
    return step.get("boosting_type", "gbdt") == "gbdt" and step.get("objective") in _OBJECTIVES


def _test(node: dict[str, Any]) -> tuple[Any, bool]:
    """A column that had no gaps takes one for 0."""
    if node["decision_type"] == "==":
        left = [int(code) + 1 for code in str(node["threshold"]).split("||")]
        return ~np.isin(np.arange(SLOTS), left), False
    had_gaps = node["missing_type"] == "NaN"
    return node["threshold"], node["default_left"] if had_gaps else node["threshold"] >= 0
