"""Reads what a fitted model records of its training rows, in terms of the columns that it takes.

Each step of a pipeline turns `_View`s of those columns into new ones. So a threshold on a scaled or
encoded feature can be traced back to a value, or to a set of categories, of a raw column.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple, Optional

import numpy as np
import pandas as pd

from . import tree_nodes
from .tree_nodes import MAX_TREES, Nodes

_LEVELS = np.linspace(0.005, 0.995, 100)
_NORMAL = np.array([NormalDist().inv_cdf(level) for level in _LEVELS])
_POINTS = 2000
_LEAST_SHARE = 1 / 2000
"""A node with a smaller share of the training rows is read as a leaf."""
_SCALERS = (
    "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PowerTransformer",
    "QuantileTransformer",
)  # fmt: skip
_IMPUTERS = ("SimpleImputer", "KNNImputer", "IterativeImputer")
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_WRAPPED = ("best_estimator_", "regressor_", "estimator_")


class _View(NamedTuple):
    """One feature, as a rising function of a raw `column`.

    `undo` lead from the feature back to a column of numbers, last step first. For a column of
    categories, `values` has the feature's value for each.
    """

    column: int
    undo: tuple[Callable[[np.ndarray], np.ndarray], ...] = ()
    values: np.ndarray | None = None

    def raw(self, values: np.ndarray) -> np.ndarray:
        for step in self.undo:
            values = step(values)
        return values


_Views = list[Optional[_View]]  # noqa: UP045
"""A step's features. None stands for one that cannot be traced to a single column."""


def read_traces(
    model: Any, names: Sequence[str] | None, width: int, categories: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    """Return the model's `columns` and `trees` as plain values, in the fields of `Traces`.

    `categories` are those of a booster's columns, which it reads by their positions.
    """
    reader = _Reader(width)
    views: _Views = [_View(column) for column in range(width)]
    if type(_steps(model)[0]).__module__.startswith(("xgboost", "lightgbm")):
        for column, name in enumerate(names or ()):
            if name in categories:
                views[column] = reader.coded(column, categories[name])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the steps get arrays, and were fitted on frames
        reader.predictor(model, views)
    return {"names": names, "columns": reader.columns, "trees": reader.trees}


class _Reader:
    def __init__(self, width: int) -> None:
        self.columns: list[dict[str, Any]] = [{} for _ in range(width)]
        self.trees: list[dict[str, Any]] = []
        self._rng = np.random.default_rng(0)
        self._is_sparse = False

    def coded(self, column: int, categories: Sequence[Any]) -> _View:
        self.columns[column]["categories"] = list(categories)
        return _View(column, values=np.arange(len(categories), dtype=float))

    def predictor(self, model: Any, views: _Views) -> None:
        library = type(model).__module__.partition(".")[0]
        if hasattr(model, "steps"):
            for step in _steps(model)[:-1]:
                views = self.transformer(step, views)
                for each in _steps(step):
                    for name in ("sparse_output", "sparse_output_"):
                        self._is_sparse = getattr(each, name, self._is_sparse)
            self.predictor(_steps(model)[-1], views)
        elif not any(views):
            return
        elif library == "xgboost":
            self._xgboost(model.get_booster() if hasattr(model, "get_booster") else model, views)
        elif library == "lightgbm":
            self._lightgbm(getattr(model, "booster_", model), views)
        elif library == "catboost":  # it keeps only hashes of categories and words
            hashed = [*model.get_cat_feature_indices(), *model.get_text_feature_indices()]
            self._hide([views[position] for position in hashed])
            self._add_trees(tree_nodes.catboost_nodes(model), views)
        elif hasattr(model, "tree_"):
            self._add_trees([tree_nodes.sklearn_nodes(model.tree_)], views)
        elif hasattr(model, "_predictors"):
            self._histogram_boosting(model, views)
        elif parts := _parts(model):
            subsets = getattr(model, "estimators_features_", [range(len(views))] * len(parts))
            for position, part in enumerate(parts[:MAX_TREES]):
                self.predictor(part, [views[feature] for feature in subsets[position]])
        else:
            self._hide(views)
            self._add_points(self._stored_points(model), views)

    def transformer(self, step: Any, views: _Views) -> _Views:
        kind = type(step).__name__
        if not any(views) or isinstance(step, str) or hasattr(step, "fit_resample"):
            return views
        if hasattr(step, "steps"):
            for inner in _steps(step):
                views = self.transformer(inner, views)
            return views
        if hasattr(step, "transformers_"):
            return self._by_column(step, views)
        if kind == "FunctionTransformer" and step.func is None:
            return views
        if hasattr(step, "get_support"):
            return [views[position] for position in step.get_support(indices=True)]
        if kind in _SCALERS:
            return [self._scaled(step, position, view) for position, view in enumerate(views)]
        if kind in _IMPUTERS:
            return _imputed(step, views)
        if kind in _ENCODERS:
            return self._encoded(step, views)
        if kind == "PCA":
            scores = self._rng.standard_normal((_POINTS, step.n_components_))
            spreads = 1 if step.whiten else np.sqrt(step.explained_variance_)
            self._add_points(step.inverse_transform(scores * spreads), views)
        self._hide(views)
        return []

    def _by_column(self, step: Any, views: _Views) -> _Views:
        names = getattr(step, "feature_names_in_", range(len(views)))
        positions = pd.Series(range(len(views)), names)
        features: _Views = [None] * max(part.stop for part in step.output_indices_.values())
        for name, inner, chosen in step.transformers_:
            place = step.output_indices_[name]
            if place.stop > place.start:
                first = chosen.start or chosen.stop if isinstance(chosen, slice) else chosen
                by_name = isinstance(np.ravel(first)[0], str)
                taken = np.atleast_1d((positions.loc if by_name else positions.iloc)[chosen])
                made = self.transformer(inner, [views[position] for position in taken])
                if len(made) == place.stop - place.start:
                    features[place] = made
        return features

    def _scaled(self, step: Any, position: int, view: _View | None) -> _View | None:
        if view is None:
            return None
        width = step.n_features_in_
        if view.values is not None:
            return view._replace(values=_through(step.transform, width, position, view.values))
        undo = partial(_through, step.inverse_transform, width, position)
        scaled = view._replace(undo=(undo, *view.undo))
        if (quantiles := _output_quantiles(step, position)) is not None:
            raw = scaled.raw(quantiles)
            self.columns[view.column].setdefault("quantiles", raw[np.isfinite(raw)])
        return scaled

    def _encoded(self, step: Any, views: _Views) -> _Views:
        """Ask the encoder what it makes of each category, while the other columns stay fixed."""
        lists = [list(categories) for categories in step.categories_]
        features: dict[int, _View] = {}
        for position, view in enumerate(views):
            if view is None or view.undo or view.values is not None:
                self._hide([view])
                continue
            self.coded(view.column, lists[position])
            probe = np.array([[each[0] for each in lists]] * len(lists[position]), object)
            probe[:, position] = lists[position]
            made = _dense(step.transform(probe))
            for feature in np.flatnonzero((made != made[0]).any(axis=0)):
                features[int(feature)] = _View(view.column, values=made[:, feature].copy())
        return [features.get(feature) for feature in range(len(step.get_feature_names_out()))]

    def _xgboost(self, booster: Any, views: _Views) -> None:
        if "gblinear" in booster.save_config():
            self._hide(views)
        else:
            self._add_trees(tree_nodes.xgboost_nodes(booster, self._is_sparse), views)

    def _lightgbm(self, booster: Any, views: _Views) -> None:
        dump, views = booster.dump_model(num_iteration=MAX_TREES), list(views)
        for position, name in enumerate(dump["feature_names"]):
            codes = [c for c in dump["feature_infos"].get(name, {}).get("values", ()) if c >= 0]
            view = views[position]
            if codes and view and view.values is None and not booster.pandas_categorical:
                coded = self.coded(view.column, codes)  # whole numbers, declared as categories
                views[position] = coded._replace(values=np.array(codes, float))
        self._add_trees(tree_nodes.lightgbm_nodes(dump), views)

    def _histogram_boosting(self, model: Any, views: _Views) -> None:
        if getattr(model, "_preprocessor", None) is not None:  # it puts the categories first
            encoder = model._preprocessor.named_transformers_["encoder"]
            coded = [views[n] for n in np.flatnonzero(model.is_categorical_)]
            numbers = [views[n] for n in np.flatnonzero(~model.is_categorical_)]
            is_encoded = any(view and view.values is not None for view in coded)
            views = (coded if is_encoded else self._encoded(encoder, coded)) + numbers
        self._add_trees(tree_nodes.histogram_nodes(model), views)

    def _stored_points(self, model: Any) -> Any:
        """Return rows that a model keeps, or that follow the distributions that it has fitted."""
        if hasattr(model, "theta_") and hasattr(model, "var_"):
            classes = self._rng.choice(len(model.theta_), _POINTS, p=model.class_prior_)
            return self._rng.normal(model.theta_[classes], np.sqrt(model.var_[classes]))
        if "precomputed" in (getattr(model, "kernel", None), getattr(model, "metric", None)):
            return None
        rows = getattr(model, "support_vectors_", getattr(model, "_fit_X", None))
        return None if rows is None else rows[self._rng.permutation(rows.shape[0])[:_POINTS]]

    def _add_points(self, points: Any, views: _Views) -> None:
        if points is None or any("points" in column for column in self.columns):
            return
        points = _dense(points)
        for position, view in enumerate(views):
            if view and view.values is None:
                self.columns[view.column]["points"] = view.raw(points[:, position])

    def _hide(self, views: _Views) -> None:
        """Mark columns that the model reads in some way that its trees do not show."""
        for view in filter(None, views):
            self.columns[view.column]["hidden"] = True

    def _add_trees(self, trees: Iterable[Nodes], views: _Views) -> None:
        for nodes in trees:
            left = np.where(nodes.rows < _LEAST_SHARE * nodes.rows[0], -1, nodes.left)
            columns, thresholds = np.full(len(left), -1), np.array(nodes.threshold, float)
            sets = {}
            for feature in np.unique(nodes.feature[(left >= 0) & (nodes.feature >= 0)]):
                splits, view = (
                    np.flatnonzero((left >= 0) & (nodes.feature == feature)),
                    views[feature],
                )
                if view is None:
                    continue
                if view.values is not None:
                    for node in splits.tolist():
                        if node in nodes.sets:
                            sets[node] = np.isin(view.values, nodes.sets[node])
                        else:
                            sets[node] = view.values <= thresholds[node]
                elif nodes.sets.keys() & set(splits):  # categories whose names are not stored
                    self._hide([view])
                    continue
                else:  # a split at infinity only parts the missing values from the others
                    splits = splits[np.abs(thresholds[splits]) < 1e37]
                    if len(splits):
                        thresholds[splits] = view.raw(thresholds[splits])
                    splits = splits[np.isfinite(thresholds[splits])]
                columns[splits] = view.column
            if left[0] >= 0:
                tree = {"left": left, "right": np.array(nodes.right, int), "column": columns}
                count = np.array(nodes.rows, float)
                self.trees.append({**tree, "threshold": thresholds, "count": count, "sets": sets})


def _steps(model: Any) -> list[Any]:
    return [step for _, step in getattr(model, "steps", [(None, model)]) if step is not None]


def _parts(model: Any) -> list[Any]:
    """List the fitted estimators inside an ensemble, a search or a wrapper."""
    if hasattr(model, "calibrated_classifiers_"):
        return [each.estimator for each in model.calibrated_classifiers_]
    if type(model).__name__.startswith(("RFE", "RANSAC")):  # they pass on only a part of the table
        return []
    parts = getattr(model, "estimators_", None)
    if parts is not None:
        return list(parts.ravel() if isinstance(parts, np.ndarray) else parts)
    return [getattr(model, name) for name in _WRAPPED if hasattr(model, name)][:1]


def _imputed(step: Any, views: _Views) -> _Views:
    """An imputer drops the columns that were empty, and may add indicators of missing values."""
    names = list(getattr(step, "feature_names_in_", [f"x{n}" for n in range(len(views))]))
    return [
        views[names.index(n)] if n in names else None for n in step.get_feature_names_out(names)
    ]


def _output_quantiles(scaler: Any, position: int) -> np.ndarray | None:
    """Guess the quantiles of a scaler's output from what it aims at. None if it aims at none."""
    kind = type(scaler).__name__
    if kind == "StandardScaler" and scaler.var_ is not None:
        spread = np.sqrt(scaler.var_[position])
        centre = 0 if scaler.with_mean else scaler.mean_[position]
        return np.asarray((centre + spread * _NORMAL) / scaler.scale_[position])
    if kind == "MinMaxScaler":
        raw = scaler.data_min_[position] + _LEVELS * scaler.data_range_[position]
        return np.asarray(raw * scaler.scale_[position] + scaler.min_[position])
    if kind == "RobustScaler" and scaler.with_centering and scaler.with_scaling:
        return _NORMAL / 1.35
    if kind == "QuantileTransformer":
        return _NORMAL if scaler.output_distribution == "normal" else _LEVELS
    return _NORMAL if kind == "PowerTransformer" and scaler.standardize else None


def _through(method: Callable[[Any], Any], width: int, position: int, values: Any) -> np.ndarray:
    """Pass one feature's values through a scaler, which treats each feature by itself."""
    table = np.ones((len(values), width))
    table[:, position] = values
    return np.array(_dense(method(table))[:, position])


def _dense(table: Any) -> np.ndarray:
    return np.asarray(table.toarray() if hasattr(table, "toarray") else table, float)
