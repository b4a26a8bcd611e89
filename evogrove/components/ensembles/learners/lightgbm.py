"""LightGBM. With `native: true` it splits on categories and missing values itself."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import IterativeLearner, Params, Stages, has_only
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping, Rows
from evogrove.components.ensembles.learners.tree_nodes import Nodes, compile_trees
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.outputs import shares_of_margins
from evogrove.components.runtime.trees import Trees

if TYPE_CHECKING:
    from lightgbm import LGBMModel
    from lightgbm.callback import CallbackEnv

_CATEGORICAL, _MISSING_LEFT, _HAS_MISSING = 1, 2, 8
"""The bits of a split's `decision_type`."""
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
        "poisson_max_delta_step",
        "tweedie_variance_power",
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
_CLASS_OBJECTIVES = ("binary", "multiclass")
_LOG_OBJECTIVES = ("poisson", "gamma", "tweedie")
_SMOOTH_OBJECTIVES = ("regression", "huber", *_LOG_OBJECTIVES)
_MEDIAN_OBJECTIVES = ("regression_l1", "quantile")
"""These set each leaf's value anew after the tree is grown, which breaks a constraint."""


class LightGbm(IterativeLearner):
    classes = ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor")
    box = "grey"
    # Without force_col_wise it times two layouts and takes the quicker, so its rounding varies.
    defaults: ClassVar = {"verbose": -1, "force_col_wise": True, "subsample_freq": 1}
    size_parameter = "n_estimators"
    size_counts_trees = True
    monotone_parameter = "monotone_constraints"
    poisson: ClassVar = {"objective": "poisson"}
    metric_parameters = _METRICS

    def takes_codes(self, step: Step) -> bool:
        return bool(step.get("native"))

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        params = super().adapt(params, X, category_counts)
        categorical = np.flatnonzero(category_counts > 2).tolist()
        if params.pop("native", False) and categorical:
            return params | {"categorical_column": categorical}
        return params

    def can_be_monotone(self, step: Step) -> bool:
        return _adds_trees(step) and step.get("objective") not in _MEDIAN_OBJECTIVES

    def shared_size(self, step: Step) -> int:
        return super().shared_size(step) if _adds_trees(step) else 0

    def fit_until_stopped(
        self, model: LGBMModel, rows: Rows, early_stopping: EarlyStopping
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
        model.fit(rows.X, rows.y, sample_weight=rows.weights, callbacks=[stop], **evaluation)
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
                yield np.exp(margins) if model.objective in _LOG_OBJECTIVES else margins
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

    def compile(self, model: LGBMModel, step: Step) -> Trees | None:
        if not _adds_trees(step):
            return None
        outputs = model.booster_.num_model_per_iteration()
        nodes = _read_nodes(model.booster_.model_to_string(), outputs)
        transform: Literal["exp"] | None = "exp" if model.objective in _LOG_OBJECTIVES else None
        return compile_trees(nodes, np.zeros(outputs), transform=transform)


def _adds_trees(step: Step) -> bool:
    """Return whether the model is a plain sum of trees, with an objective that we can invert."""
    of_numbers = (*_SMOOTH_OBJECTIVES, *_MEDIAN_OBJECTIVES)
    objectives = _CLASS_OBJECTIVES if step.name.endswith("Classifier") else of_numbers
    return has_only(step, _SAFE, objective=objectives, boosting_type=["gbdt"], boosting=["gbdt"])


def _read_nodes(text: str, outputs: int) -> Nodes:
    """Read LightGBM's text format, in which each tree lists its splits and then its leaves."""

    def lines(key: str) -> list[str]:
        return [part.partition("\n")[0] for part in text.split(f"\n{key}=")[1:]]

    def numbers(key: str, kind: type = int) -> np.ndarray:
        return np.array(" ".join(lines(key)).split(), kind)

    leaves = numbers("num_leaves")
    sizes = 2 * leaves - 1
    tree = np.repeat(np.arange(len(sizes)), sizes)
    roots = (sizes.cumsum() - sizes)[tree]
    is_split = np.arange(len(tree)) - roots < leaves[tree] - 1

    def of_nodes(values: np.ndarray, where: np.ndarray = is_split) -> np.ndarray:
        spread = np.zeros(len(tree), values.dtype)
        spread[where] = values
        return spread

    def children(key: str) -> np.ndarray:
        child = of_nodes(numbers(key))  # a leaf n is written as ~n
        return np.where(is_split, roots + np.where(child < 0, leaves[tree] - 1 + ~child, child), -1)

    kinds, threshold = of_nodes(numbers("decision_type")), of_nodes(numbers("threshold", float))
    # In a column that was complete in training, LightGBM treats a missing value as 0.
    missing_left = np.where(kinds & _HAS_MISSING, kinds & _MISSING_LEFT, threshold >= 0)
    bitsets = (
        bits
        for ends, words in zip(lines("cat_boundaries"), lines("cat_threshold"), strict=True)
        for bits in np.split(np.array(words.split(), "<u4"), np.array(ends.split()[1:-1], int))
    )
    codes = [np.flatnonzero(np.unpackbits(b.view(np.uint8), bitorder="little")) for b in bitsets]
    categorical = np.flatnonzero(kinds & _CATEGORICAL).tolist()
    return Nodes(
        tree,
        children("left_child"),
        children("right_child"),
        of_nodes(numbers("split_feature")),
        threshold,
        missing_left,
        of_nodes(numbers("leaf_value", float), ~is_split)[:, None],
        tree % outputs,
        {node: listed.tolist() for node, listed in zip(categorical, codes, strict=True)},
    )
