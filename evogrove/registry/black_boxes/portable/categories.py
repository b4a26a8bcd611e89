"""Asks a fitted model which columns it takes as categories, and with which values."""

from __future__ import annotations

import warnings
from typing import Any

import pandas as pd

Fitted = dict[str, list[Any]]


class Boosted:
    """XGBoost and LightGBM read a category by its position among the fitted ones."""

    def __init__(self, model: Any) -> None:
        self.categories: Fitted = {}
        self._unnamed: list[list[Any]] = []
        self._unknown: list[str] = []
        if type(model).__module__.startswith("xgboost"):
            self._of_xgboost(model.get_booster() if hasattr(model, "get_booster") else model)
        else:
            self._of_lightgbm(getattr(model, "booster_", model))

    def _of_xgboost(self, booster: Any) -> None:
        kinds = zip(booster.feature_names or (), booster.feature_types or (), strict=False)
        names = [name for name, kind in kinds if kind == "c"]
        if names and hasattr(booster, "get_categories"):  # since 3.1
            stored = booster.get_categories(export_to_arrow=True)
            pairs = [] if stored.empty() else stored.to_arrow()
            self.categories = {name: v.to_pylist() for name, v in pairs if v is not None}
        self._unknown = [name for name in names if name not in self.categories]

    def _of_lightgbm(self, booster: Any) -> None:
        lists, params = booster.pandas_categorical or [], booster.params
        positions = params.get("categorical_feature", params.get("categorical_column", []))
        if len(positions) == len(lists):
            names = [booster.feature_name()[position] for position in sorted(positions)]
            self.categories = dict(zip(names, lists, strict=True))
        else:  # it does not say which columns had ordered categories
            self._unnamed = lists

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows, waiting = rows.copy(), list(self._unnamed)
        for name in rows:
            # LightGBM stores names with underscores for spaces.
            fitted = self.categories.get(name, self.categories.get(str(name).replace(" ", "_")))
            text = not pd.api.types.is_numeric_dtype(rows[name])
            if waiting and (text or rows[name].dropna().isin(waiting[0]).all()):
                fitted = waiting.pop(0)
            if fitted is not None:
                codes = pd.Index(fitted).get_indexer(pd.Index(rows[name]))
                rows[name] = pd.Categorical.from_codes(codes, pd.Index(fitted))
            elif text or name in self._unknown:
                warnings.warn(
                    f"The model does not store the categories of {name!r}, so its answers are "
                    "right only if these rows have all of them. Log it with XGBoost 3.1 or later.",
                    stacklevel=2,
                )
                rows[name] = rows[name].astype("category")
        return rows


def of_encoders(first_step: Any) -> Fitted:
    """Of scikit-learn's encoders that get raw columns, or only imputed ones."""
    parts = getattr(first_step, "transformers_", None)
    parts = parts or [(None, first_step, getattr(first_step, "feature_names_in_", ()))]
    found: Fitted = {}
    for _, part, names in parts:
        steps = (step for _, step in getattr(part, "steps", [(None, part)]))
        encoder = next((step for step in steps if type(step).__name__ != "SimpleImputer"), None)
        lists = getattr(encoder, "categories_", ())
        names = list(names) if len(lists) and not isinstance(names, (slice, str)) else []
        if len(names) == len(lists) and all(isinstance(name, str) for name in names):
            found.update({name: list(values) for name, values in zip(names, lists, strict=True)})
    return found
