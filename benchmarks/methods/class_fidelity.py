"""Trees of complexity 7 for models with rare or many classes. The peers get our synthetic rows."""

import time

import joblib
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness.runner import CACHE
from benchmarks.harness.splits import Split
from benchmarks.methods.surrogates import Stopwatch, forest, greedy_splits, warm_up
from evogrove import SurrogateExplainer
from evogrove.components.ensembles.members.preprocessing import fit_preprocessing
from evogrove.components.surrogates.sampling.queried_rows import AnsweredRows
from evogrove.components.surrogates.tree import has_formula
from evogrove.components.tables.inference import infer_schema
from evogrove.components.targets.target import Classes

SIZE = 7


@joblib.Memory(CACHE, verbose=0).cache
def boosted(split: Split):
    model = make_pipeline(split.one_hot_encoder(), HistGradientBoostingClassifier(random_state=0))
    return model.fit(split.X_train, split.y_train)


BLACK_BOXES = {"forest": forest, "boosted": boosted}


def _scores(wanted, given, variant: str = "") -> dict:
    return {
        f"{average}{variant}": 100 * float(f1_score(wanted, given, average=average))
        for average in ("macro", "weighted")
    }


def ours(split: Split, box: str) -> dict:
    warm_up()
    model = Stopwatch(BLACK_BOXES[box](split))
    started = time.process_time()
    explainer = SurrogateExplainer(model, max_complexity=SIZE, random_state=0).fit(split.X_train)
    return {
        "seconds": time.process_time() - started - model.seconds,
        "formula": int(has_formula(explainer.tree_)),
        "complexity": explainer.complexity_,
    } | _scores(model.predict(split.X_test), explainer.predict(split.X_test))


@joblib.Memory(CACHE, verbose=0).cache
def _lessons(split: Split, box: str):
    """The rows that our search gets, with answers and weights; then test rows and answers."""
    model, schema = BLACK_BOXES[box](split), infer_schema(split.X_train)
    answers, budget = model.predict(split.X_train), 20_000
    rows = AnsweredRows(split.X_train, answers, schema, Classes, model.predict, budget, 0).mixed(0)
    X, test = rows.X.astype(np.float32), schema.encode(split.X_test, np.float32)
    prepare = fit_preprocessing(X, schema.category_counts, "median", None).apply
    wanted = rows.target.encode(model.predict(split.X_test))
    return prepare(X), rows.y, rows.weight, prepare(test), wanted


def _weightings(y: np.ndarray, natural: np.ndarray) -> dict[str, np.ndarray]:
    """Our synthetic rows lean towards rare classes; "natural" weights undo that."""
    balanced = natural / np.bincount(y, natural)[y]
    return {"plain": np.ones(len(y)), "natural": natural, "balanced": balanced}


def cart(split: Split, box: str) -> dict:
    X, y, natural, test, wanted = _lessons(split, box)
    record = {}
    for name, weights in _weightings(y, natural).items():
        tree = DecisionTreeClassifier(max_leaf_nodes=SIZE + 1, random_state=0).fit(X, y, weights)
        record |= _scores(wanted, tree.predict(test), f"_{name}")
    return record


def streed(split: Split, box: str) -> dict:
    """Each row is repeated as often as its weight says."""
    from pystreed import STreeDClassifier

    X, y, natural, test, wanted = _lessons(split, box)
    record = {}
    for name, weights in _weightings(y, natural).items():
        rows = np.searchsorted((weights / weights.mean()).cumsum(), np.arange(len(y)) + 0.5)
        classes, codes = np.unique(y[rows], return_inverse=True)
        given = np.zeros(len(test), int)
        if len(classes) > 1:
            binary = greedy_splits(X[rows], codes)
            tree = STreeDClassifier(max_depth=4, max_num_nodes=SIZE, time_limit=10)
            tree.fit(binary(X[rows]), codes)
            given = tree.predict(binary(test))
        record |= _scores(wanted, classes[given], f"_{name}")
    return record
