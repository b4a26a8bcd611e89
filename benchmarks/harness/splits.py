"""Training and test rows of a benchmark set. Peers' environments import this too."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.preprocessing import OneHotEncoder

from benchmarks.harness import generated

GENERATED = "generated"
"""Starts the name of a set that the measured function makes itself."""


@dataclass
class Split:
    """Categories have the `category` dtype. `y` is labels 0..classes-1, or floats to regress."""

    X_train: pd.DataFrame
    y_train: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray

    @property
    def numeric(self) -> bool:
        return self.y_train.dtype.kind == "f"

    @property
    def categorical(self) -> list[str]:
        return list(self.X_train.select_dtypes("category").columns)

    def one_hot_encoder(self):
        """An unfitted encoder for methods that take only complete numeric rows."""
        words = list(self.X_train.select_dtypes(exclude=["number", "bool"]).columns)
        return make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", max_categories=32), words),
            remainder=SimpleImputer(strategy="median", keep_empty_features=True),
            sparse_threshold=0,
        )

    def one_hot(self) -> tuple[np.ndarray, np.ndarray]:
        encoder = self.one_hot_encoder()
        return encoder.fit_transform(self.X_train), encoder.transform(self.X_test)

    def scores(self, labels, probabilities=None) -> dict[str, float]:
        """Weighted F1 and, given one column per training class, weighted one-vs-rest ROC AUC."""
        figures = {"f1": float(f1_score(self.y_test, np.asarray(labels), average="weighted"))}
        if probabilities is not None:
            columns = dict(zip(np.unique(self.y_train), np.asarray(probabilities).T, strict=False))
            present, counts = np.unique(self.y_test, return_counts=True)
            areas = [
                roc_auc_score(self.y_test == label, columns[label]) if label in columns else 0.5
                for label in present
            ]
            figures["auc"] = float(np.average(areas, weights=counts))
        return figures

    def loss(self, predictions) -> float:
        """TabArena's error: the RMSE of numbers; from one column of probabilities per training
        class, 1 - AUC for two classes and the log loss for more."""
        predictions, classes = np.asarray(predictions, float), np.unique(self.y_train)
        if self.numeric:
            return float(np.sqrt(np.mean((predictions - self.y_test) ** 2)))
        if len(classes) == 2:
            return float(1 - roc_auc_score(self.y_test, predictions[:, 1]))
        known = np.isin(self.y_test, classes)
        return float(log_loss(self.y_test[known], predictions[known], labels=classes))


def manifest(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "manifest.csv", index_col="name", keep_default_na=False)


def suite(folder: Path, name: str) -> list[str]:
    """The sets of a suite in manifest order; every other one, from the first, is for tuning."""
    return [key for key, row in manifest(folder).iterrows() if name in row.suites.split(";")]


@lru_cache(maxsize=1)
def load(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """`name` may start with a subfolder that has a manifest of its own."""
    folder, name = (folder / name).parent, Path(name).name
    categorical = [column for column in manifest(folder).categorical[name].split(";") if column]
    table = pd.read_csv(
        folder / f"{name}.csv.gz",
        dtype=dict.fromkeys(categorical, "category"),
        keep_default_na=False,
        na_values=[""],
    )
    if "class" in table:
        labels = np.unique(table.pop("class").astype(str), return_inverse=True)[1]
    else:
        labels = table.pop("target").to_numpy(float)
    # Several peers reject punctuation in column names.
    table.columns = [f"x{position}" for position in range(table.shape[1])]
    return table, labels


def make_split(
    folder: Path,
    name: str,
    fold: int,
    folds: int = 5,
    train_rows: int | None = None,
    origin: float | None = None,
) -> Split | None:
    """Fold `fold` of `folds` (seed 0), or with `train_rows` a random split seeded by `fold`.

    With an `origin`, the first column is the time. That share of the rows trains, and the next
    tenth tests.
    """
    if name.startswith(f"{GENERATED} "):
        return None
    X, y = generated.table(name) if name in generated.NAMES else load(folder, name)
    if origin:
        times = pd.to_datetime(X.iloc[:, 0])
        X, (start, end) = X.assign(x0=times), times.quantile([origin, min(origin + 0.1, 1)])
        train, test = (
            np.flatnonzero(times <= start),
            np.flatnonzero(times.between(start, end, "right")),
        )
    elif train_rows:
        train, test = train_test_split(
            np.arange(len(y)), train_size=train_rows, stratify=y, random_state=fold
        )
    else:
        splitter = KFold if y.dtype.kind == "f" else StratifiedKFold
        with warnings.catch_warnings(action="ignore"):  # classes with fewer rows than folds
            train, test = list(splitter(folds, shuffle=True, random_state=0).split(X, y))[fold]
    return Split(
        X.iloc[train].reset_index(drop=True), y[train], X.iloc[test].reset_index(drop=True), y[test]
    )
