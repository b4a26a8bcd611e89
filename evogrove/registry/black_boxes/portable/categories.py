"""Reads from a fitted model which columns are categorical, and what their categories are."""

from __future__ import annotations

import warnings
from typing import Any

import pandas as pd

CategoriesByColumn = dict[str, list[Any]]


class BoosterCategories:
    """The categories of an XGBoost or LightGBM model.

    Both read a category by its position among the fitted ones, so `prepare` must give each column
    exactly those categories, in their order.
    """

    def __init__(self, model: Any) -> None:
        self.categories: CategoriesByColumn = {}
        self._lists_without_column: list[list[Any]] = []
        self._columns_without_list: list[str] = []
        self._is_xgboost = type(model).__module__.startswith("xgboost")
        if self._is_xgboost:
            self._read_xgboost(model.get_booster() if hasattr(model, "get_booster") else model)
        else:
            self._read_lightgbm(getattr(model, "booster_", model))

    def _read_xgboost(self, booster: Any) -> None:
        kinds = zip(booster.feature_names or (), booster.feature_types or (), strict=False)
        names = [name for name, kind in kinds if kind == "c"]
        if names and hasattr(booster, "get_categories"):  # since 3.1
            stored = booster.get_categories(export_to_arrow=True)
            pairs = [] if stored.empty() else stored.to_arrow()
            self.categories = {name: v.to_pylist() for name, v in pairs if v is not None}
        self._columns_without_list = [name for name in names if name not in self.categories]

    def _read_lightgbm(self, booster: Any) -> None:
        lists, params = booster.pandas_categorical or [], booster.params
        positions = params.get("categorical_feature", params.get("categorical_column", []))
        if len(positions) == len(lists):
            names = [booster.feature_name()[position] for position in sorted(positions)]
            self.categories = dict(zip(names, lists, strict=True))
        else:  # LightGBM does not record which columns had ordered categories
            self._lists_without_column = lists

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return a copy of the rows in which the categorical columns have their fitted dtypes."""
        rows = rows.copy()
        unassigned = list(self._lists_without_column)
        for name in rows:
            # LightGBM stores names with underscores for spaces.
            fitted = self.categories.get(name, self.categories.get(str(name).replace(" ", "_")))
            is_text = not pd.api.types.is_numeric_dtype(rows[name])
            if unassigned and (is_text or rows[name].dropna().isin(unassigned[0]).all()):
                fitted = unassigned.pop(0)
            if fitted is not None:
                codes = pd.Index(fitted).get_indexer(pd.Index(rows[name]))
                rows[name] = pd.Categorical.from_codes(codes, pd.Index(fitted))
            elif is_text and not self._is_xgboost:  # LightGBM stores every list of categories
                rows[name] = pd.to_numeric(rows[name].astype(object)).astype(float)
            elif is_text or name in self._columns_without_list:
                warnings.warn(
                    f"The model does not store the categories of {name!r}, so its answers are "
                    "right only if these rows have all of them. Log it with XGBoost 3.1 or later.",
                    stacklevel=2,
                )
                rows[name] = rows[name].astype("category")
        return rows


def encoder_categories(first_step: object) -> CategoriesByColumn:
    """Return the categories of the scikit-learn encoders that get raw or only imputed columns.

    `first_step` is a pipeline's first step, such as a ColumnTransformer or an encoder itself.
    """
    transformers = getattr(first_step, "transformers_", None)
    if not transformers:
        transformers = [(None, first_step, getattr(first_step, "feature_names_in_", ()))]
    categories: CategoriesByColumn = {}
    for _, transformer, names in transformers:
        steps = (step for _, step in getattr(transformer, "steps", [(None, transformer)]))
        encoder = next((step for step in steps if type(step).__name__ != "SimpleImputer"), None)
        lists = getattr(encoder, "categories_", ())
        names = list(names) if len(lists) and not isinstance(names, (slice, str)) else []
        if len(names) == len(lists) and all(isinstance(name, str) for name in names):
            categories.update(zip(names, map(list, lists), strict=True))
    return categories


def catboost_texts(cells: pd.Series, has_signature: bool) -> pd.Series:
    """Write a column of categories or text as CatBoost hashes it, which takes no float and no gap.

    It hashes a boolean as 1 or 0. Without a signature, a column of the words "true" and "false" is
    taken for booleans, as pandas would have read it.
    """
    cells = cells.astype(object)
    words = cells.dropna().astype(str).str.lower()
    if not has_signature and words.isin(["true", "false"]).all():
        cells = cells.map(lambda cell: str(cell).lower() == "true", na_action="ignore")
    if cells.hasnans:
        warnings.warn(
            f"CatBoost takes no missing value in {cells.name!r}, so it gets the text 'nan'. If the "
            "model was fitted with another filler, write that in those cells.",
            stacklevel=2,
        )

    def text(cell: Any) -> str:
        if pd.isna(cell):
            return "nan"
        is_whole = isinstance(cell, (bool, float)) and float(cell).is_integer()
        return str(int(cell) if is_whole else cell)

    return cells.map(text).astype(object)
