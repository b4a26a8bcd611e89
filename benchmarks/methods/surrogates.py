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
_ABLATIONS = {
    "local search": ("local_search.LocalSearch._polish", lambda self, tree, paths: tree),
    "category groups": ("site.CATEGORIES_PER_UNIT", 1),
}


@joblib.Memory(CACHE, verbose=0).cache
def forest(split: Split):
    model = make_pipeline(split.one_hot_encoder(), RandomForestClassifier(random_state=0))
    return model.fit(split.X_train, split.y_train)


def fidelity(wanted, given) -> float:
    return 100 * float(f1_score(wanted, given, average="weighted"))


class Stopwatch:
    """A black box that counts the time it takes, which is not the explainer's."""

    def __init__(self, model) -> None:
        self.model, self.seconds = model, 0.0

    def predict(self, rows):
        started = time.process_time()
        answers = self.model.predict(rows)
        self.seconds += time.process_time() - started
        return answers


def ours(split: Split, without: str | None = None, **settings) -> dict:
    """One search; then the tree that the explainer itself picks under each limit."""
    warm_up()
    box = Stopwatch(forest(split))
    target, replacement = _ABLATIONS.get(without, (None, None))
    with (
        mock.patch(f"evogrove.components.surrogates.search.{target}", replacement)
        if target
        else nullcontext()
    ):
        started = time.process_time()
        explainer = SurrogateExplainer(box, random_state=0, **settings).fit(split.X_train)
        record = {"seconds": time.process_time() - started - box.seconds}
    wanted = box.predict(split.X_test)
    for size in SIZES:
        record[f"fidelity_{size}"] = fidelity(wanted, explainer.choose(size).predict(split.X_test))
        record[f"complexity_{size}"] = explainer.complexity_
        record[f"leaves_{size}"] = explainer.n_leaves_
    return record


def warm_up() -> None:
    """Compile or load the kernels outside the timing."""
    X = np.random.default_rng(0).random((40, 3))
    SurrogateExplainer(generations=1, population=8, random_state=0).fit(X, X[:, 0] > X[:, 1])


def _lessons(split: Split, synthetic: bool):
    """One-hot training rows and their answers, then test rows and theirs.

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


def _by_size(fit_and_predict, wanted, sizes) -> dict:
    started = time.process_time()
    record = {f"fidelity_{size}": fidelity(wanted, fit_and_predict(size)) for size in sizes}
    return record | {"seconds": time.process_time() - started}


def cart(split: Split, synthetic: bool) -> dict:
    X, y, test, wanted = _lessons(split, synthetic)

    def grown(leaves):
        return DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(X, y).predict(test)

    return _by_size(lambda size: grown(size + 1), wanted, SIZES) | {
        "fidelity_unpruned": fidelity(wanted, grown(None))
    }


def greedy_splits(X, y):
    """A function from rows to their answers at each split of a 50-leaf greedy tree."""
    greedy = DecisionTreeClassifier(max_leaf_nodes=50, random_state=0)
    arrays = greedy.fit(X, y).tree_
    found = {(f, t) for f, t in zip(arrays.feature, arrays.threshold, strict=True) if f >= 0}
    features, thresholds = map(list, zip(*sorted(found), strict=True))
    return lambda rows: (rows[:, features] <= thresholds).astype(int)


def streed(split: Split, synthetic: bool) -> dict:
    """Depth at most 4, 10 s a size, over the splits of a 50-leaf greedy tree."""
    from pystreed import STreeDClassifier

    X, y, test, wanted = _lessons(split, synthetic)
    train, held = map(greedy_splits(X, y), (X, test))
    classes, codes = np.unique(y, return_inverse=True)

    def optimal(size):
        model = STreeDClassifier(max_depth=min(size, 4), max_num_nodes=size, time_limit=10)
        model.fit(train, codes)
        return classes[model.predict(held)]

    return _by_size(optimal, wanted, SIZES[:3])


def figs(split: Split, synthetic: bool) -> dict:
    from imodels import FIGSClassifier

    X, y, test, wanted = _lessons(split, synthetic)
    return _by_size(
        lambda size: FIGSClassifier(max_rules=size, random_state=0).fit(X, y).predict(test),
        wanted,
        SIZES,
    )
