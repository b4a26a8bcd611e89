"""Feature processors: PCA, and feature selection by a score for each column."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_selection import (
    chi2,
    f_classif,
    f_regression,
    mutual_info_classif,
    mutual_info_regression,
)
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.tables.splitting import evenly_spaced

_MAX_SCORED_ROWS = 5000
_MAX_COMPONENTS = 300
_CUT_OFFS = ("percent", "count", "threshold")

_Scorer = Callable[[np.ndarray, np.ndarray, float, int], np.ndarray]
"""Takes X, y, the penalty parameter C and a seed, and returns a score for each column."""


def _tree_scorers(
    tree: type[BaseEstimator], extra_trees: type[BaseEstimator], forest: type[BaseEstimator]
) -> dict[str, _Scorer]:
    def importances(kind: type[BaseEstimator], **params: object) -> _Scorer:
        return lambda X, y, C, seed: (
            kind(random_state=seed, **params).fit(X, y).feature_importances_
        )

    return {
        "decision_tree": importances(tree),
        "extra_trees": importances(
            extra_trees, n_estimators=40, max_features=0.3, min_samples_leaf=3
        ),
        "random_forest": importances(forest, n_estimators=30, max_features="sqrt"),
    }


_SCORERS: dict[str, _Scorer] = {
    "anova": lambda X, y, C, seed: f_classif(X, y)[0],
    "chi2": lambda X, y, C, seed: chi2(X - X.min(axis=0), y)[0],
    "mutual_info": lambda X, y, C, seed: mutual_info_classif(X, y, random_state=seed),
    **_tree_scorers(DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier),
    "l1_svm": lambda X, y, C, seed: np.abs(
        LinearSVC(penalty="l1", C=C, max_iter=100, random_state=seed).fit(X, y).coef_
    ).sum(axis=0),
    "l1_logistic": lambda X, y, C, seed: np.abs(
        LogisticRegression(l1_ratio=1, C=C, solver="saga", max_iter=50, random_state=seed)
        .fit(X, y)
        .coef_
    ).sum(axis=0),
}
_SCORERS_OF_NUMBERS: dict[str, _Scorer] = {
    "anova": lambda X, y, C, seed: f_regression(X, y)[0],
    "mutual_info": lambda X, y, C, seed: mutual_info_regression(X, y, random_state=seed),
    **_tree_scorers(DecisionTreeRegressor, ExtraTreesRegressor, RandomForestRegressor),
}
PROCESSORS = ("pca", *_SCORERS)
PROCESSORS_OF_NUMBERS = ("pca", *_SCORERS_OF_NUMBERS)
PROCESSOR_PARAMETERS = (*_CUT_OFFS, "C")


def without_cut_off(processor: Step) -> Step:
    """Return the processor without its cut-off, on which the costly ranking does not depend."""
    return Step(
        processor.name, tuple(item for item in processor.params if item[0] not in _CUT_OFFS)
    )


def rank_columns(processor: Step, X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """Return a score for each column. For PCA, return the mean stacked on the components."""
    rows = evenly_spaced(len(y), _MAX_SCORED_ROWS)
    X, y = X[rows], y[rows]
    if processor.name == "pca":
        pca = PCA(min(*X.shape, _MAX_COMPONENTS), random_state=seed).fit(X)
        return np.vstack([pca.mean_, pca.components_], dtype=float)
    scorer = (_SCORERS_OF_NUMBERS if y.dtype.kind == "f" else _SCORERS)[processor.name]
    return np.nan_to_num(scorer(X, y, processor.get("C", 1.0), seed), posinf=1e30)


def with_processor(
    preprocessing: Preprocessing, processor: Step, ranking: np.ndarray
) -> Preprocessing:
    """Add the processor to `preprocessing`, given the result of `rank_columns`.

    It keeps a `percent` or a `count` of the columns, or those above `threshold` times the mean.
    """
    width = ranking.shape[-1]
    if "percent" in dict(processor.params):
        count = round(width * processor.get("percent") / 100)
    elif processor.name == "pca" or processor.get("count"):
        count = processor.get("count", width)
    else:
        count = int((ranking >= max(processor.get("threshold", 0) * ranking.mean(), 1e-5)).sum())
    count = max(1, count)
    if processor.name == "pca":
        return replace(preprocessing, mean=ranking[0], components=ranking[1 : count + 1])
    return replace(preprocessing, kept=np.sort(np.argsort(-ranking, kind="stable")[:count]))
