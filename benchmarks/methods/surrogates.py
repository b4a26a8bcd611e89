"""Small trees that imitate a 100-tree random forest: ours, CART, STreeD and FIGS."""

import time
from contextlib import nullcontext
from unittest import mock

import joblib
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness.runner import CACHE
from benchmarks.harness.splits import Split
from evogrove import SurrogateExplainer

SIZES = (3, 5, 7, 15)
_SYNTHETIC_ROWS = 5000
# What to patch below surrogates/search, and with what, to switch one part of the search off.
_ABLATIONS = {
    "local search": ("local_search.LocalSearch._polish", lambda self, tree, paths: tree),
    "category groups": ("splitter.CATEGORIES_PER_UNIT", 1),
}


@joblib.Memory(CACHE, verbose=0).cache
def forest(split: Split):
    model = make_pipeline(split.one_hot_encoder(), RandomForestClassifier(random_state=0))
    return model.fit(split.X_train, split.y_train)


def fidelity(y_model, y_tree) -> float:
    return 100 * float(f1_score(y_model, y_tree, average="weighted"))


class Stopwatch:
    """Wraps a black box and sums its CPU time, so that it is not charged to the explainer."""

    def __init__(self, model) -> None:
        self.model = model
        self.seconds = 0.0

    def predict(self, rows):
        started = time.process_time()
        predictions = self.model.predict(rows)
        self.seconds += time.process_time() - started
        return predictions


def ours(split: Split, without: str | None = None, **settings) -> dict:
    """Search once, and score the tree that the explainer picks under each complexity limit."""
    warm_up()
    box = Stopwatch(forest(split))
    ablation = nullcontext()
    if without in _ABLATIONS:
        target, replacement = _ABLATIONS[without]
        ablation = mock.patch(f"evogrove.components.surrogates.search.{target}", replacement)
    with ablation:
        started = time.process_time()
        explainer = SurrogateExplainer(box, random_state=0, **settings).fit(split.X_train)
        record = {"seconds": time.process_time() - started - box.seconds}
    y_model = box.predict(split.X_test)
    for size in SIZES:
        record[f"fidelity_{size}"] = fidelity(y_model, explainer.choose(size).predict(split.X_test))
        record[f"complexity_{size}"] = explainer.complexity_
        record[f"leaves_{size}"] = explainer.n_leaves_
    return record


def warm_up() -> None:
    """Compile or load the kernels outside the timing."""
    X = np.random.default_rng(0).random((40, 3))
    SurrogateExplainer(generations=1, population=8, random_state=0).fit(X, X[:, 0] > X[:, 1])


def _labelled_data(split: Split, synthetic: bool):
    """Return one-hot training rows, the forest's predictions for them, and the same for testing.

    A synthetic row mixes the columns of a real row and one of its five nearest neighbours.
    """
    box, rows = forest(split), split.X_train
    encoder = box[0]
    if synthetic:
        rng = np.random.default_rng(0)
        nearest = (
            NearestNeighbors(n_neighbors=5).fit(scale(encoder.transform(rows))).kneighbors()[1]
        )
        bases = rng.integers(len(rows), size=_SYNTHETIC_ROWS)
        partners = nearest[bases, rng.integers(5, size=_SYNTHETIC_ROWS)]
        mixed = {
            name: values.take(np.where(rng.random(_SYNTHETIC_ROWS) < 0.5, bases, partners)).array
            for name, values in rows.items()
        }
        rows = pd.concat([rows, pd.DataFrame(mixed)], ignore_index=True)
    return (
        encoder.transform(rows),
        box.predict(rows),
        encoder.transform(split.X_test),
        box.predict(split.X_test),
    )


def _by_size(fit_and_predict, y_model, sizes) -> dict:
    started = time.process_time()
    record = {f"fidelity_{size}": fidelity(y_model, fit_and_predict(size)) for size in sizes}
    return record | {"seconds": time.process_time() - started}


def cart(split: Split, synthetic: bool) -> dict:
    X, y, test, y_model = _labelled_data(split, synthetic)

    def grown(leaves):
        return DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(X, y).predict(test)

    return _by_size(lambda size: grown(size + 1), y_model, SIZES) | {
        "fidelity_unpruned": fidelity(y_model, grown(None))
    }


def greedy_splits(X, y):
    """Return a function that binarises rows by the splits of a 50-leaf greedy tree."""
    greedy = DecisionTreeClassifier(max_leaf_nodes=50, random_state=0)
    arrays = greedy.fit(X, y).tree_
    splits = {(f, t) for f, t in zip(arrays.feature, arrays.threshold, strict=True) if f >= 0}
    features, thresholds = map(list, zip(*sorted(splits), strict=True))
    return lambda rows: (rows[:, features] <= thresholds).astype(int)


def streed(split: Split, synthetic: bool) -> dict:
    """Fit optimal trees of depth 4 or less on a greedy tree's splits, in 10 s for each size."""
    from pystreed import STreeDClassifier

    X, y, test, y_model = _labelled_data(split, synthetic)
    binarise = greedy_splits(X, y)
    binary_train, binary_test = binarise(X), binarise(test)
    classes, codes = np.unique(y, return_inverse=True)

    def optimal(size):
        model = STreeDClassifier(max_depth=min(size, 4), max_num_nodes=size, time_limit=10)
        model.fit(binary_train, codes)
        return classes[model.predict(binary_test)]

    return _by_size(optimal, y_model, SIZES[:3])


def figs(split: Split, synthetic: bool) -> dict:
    from imodels import FIGSClassifier

    X, y, test, y_model = _labelled_data(split, synthetic)
    return _by_size(
        lambda size: FIGSClassifier(max_rules=size, random_state=0).fit(X, y).predict(test),
        y_model,
        SIZES,
    )
