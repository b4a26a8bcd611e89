"""Scores on rows that no search saw, and the baselines to read them against."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from evogrove.components.ensembles.members.preparation import fit_preparation
from evogrove.components.metrics import Metric, confusion
from evogrove.components.tables.labels import codes_among
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import stratified_sample

_MAX_FOREST_ROWS = 20_000


class HeldOut:
    """A class that only the test rows have is added after the model's, and counts as missed."""

    def __init__(
        self,
        frame: pd.DataFrame,
        labels: np.ndarray,
        weights: np.ndarray | None,
        classes: np.ndarray,
        metric: Any,
    ) -> None:
        unseen = pd.unique(labels[codes_among(labels, classes) < 0])
        self.classes = np.array([*classes, *unseen], dtype=object) if len(unseen) else classes
        self.frame = frame
        self._weights = weights
        self._y = codes_among(labels, self.classes)
        self.metric = Metric(metric, self.classes)

    def score(self, probabilities: np.ndarray, metric: str | None = None) -> float:
        """`probabilities` has a column for each of the first classes."""
        padded = np.pad(probabilities, [(0, 0), (0, len(self.classes) - probabilities.shape[1])])
        return (Metric(metric, self.classes) if metric else self.metric)(
            self._y, padded.argmax(axis=1), padded, self._weights
        )

    def score_answers(self, labels: np.ndarray, probabilities: pd.DataFrame | None) -> float:
        """Of a model whose classes may differ. Without probabilities, its labels stand in."""
        codes = codes_among(labels, self.classes)
        one_hot = np.eye(len(self.classes) + 1)[:, :-1]
        if (codes < 0).all():
            raise ValueError("it predicts none of these rows' classes")
        if self.metric.needs_probabilities and probabilities is not None:
            return self.score(
                probabilities.to_numpy(float)
                @ one_hot[codes_among(probabilities.columns, self.classes)]
            )
        return self.score(one_hot[np.where(codes < 0, (self._y + 1) % len(self.classes), codes)])

    def confusion(self, probabilities: np.ndarray) -> pd.DataFrame:
        names = list(map(str, self.classes.tolist()))
        return pd.DataFrame(
            confusion(self._y, probabilities.argmax(axis=1), len(names)), names, names
        )

    def baselines(
        self,
        schema: Schema,
        train: pd.DataFrame,
        labels: np.ndarray,
        weights: np.ndarray | None,
        seed: int,
        n_jobs: int,
    ) -> dict[str, float]:
        """The majority class, and scikit-learn's default forest on at most 20,000 training rows."""
        y = codes_among(labels, self.classes)
        shares = np.bincount(y, weights) / np.bincount(y, weights).sum()
        rows = stratified_sample(y, _MAX_FOREST_ROWS, seed)
        X = schema.encode(train.iloc[rows], np.float32)
        preparation = fit_preparation(X, schema.category_counts, "median", None)
        forest = RandomForestClassifier(random_state=seed, n_jobs=n_jobs)
        forest.fit(preparation.apply(X), y[rows], None if weights is None else weights[rows])
        return {
            "majority": self.score(np.tile(shares, (len(self._y), 1))),
            "random_forest": self.score(
                forest.predict_proba(preparation.apply(schema.encode(self.frame, np.float32)))
            ),
        }
