"""Our counterfactuals beside DiCE's, for the same model, rows and changeable columns."""

import contextlib
import io
import signal
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.harness.splits import Split
from benchmarks.methods.class_fidelity import boosted
from evogrove import AutoVoter, SurrogateExplainer

ROWS, WANTED, MOST_CHANGEABLE, SECONDS_A_ROW = 6, 3, 10, 10
Finder = Callable[[pd.DataFrame], pd.DataFrame | None]


def compare(split: Split, box: str) -> dict:
    """For each method, a record per row. The rows are those with the rare class's top scores."""
    settings = {"categorical": split.categorical, "random_state": 0}
    split = _without_gaps(split)
    X, y = split.X_train, split.y_train
    if box == "ensemble":
        model = searcher = AutoVoter(candidates=6, threshold=0.5, **settings).fit(X, y)
    else:
        model = boosted(split)
        searcher = SurrogateExplainer(model, generations=1, query_budget=0, **settings).fit(X)
    varying = [name for name in X if X[name].nunique() > 1]
    count = min(MOST_CHANGEABLE, len(varying) // 2)
    changeable = np.random.default_rng(0).choice(varying, count, replace=False).tolist()
    scores = model.predict_proba(split.X_test)[:, np.bincount(y).argmin()]
    rows = split.X_test.iloc[np.argsort(-scores)[: 2 * ROWS : 2]]
    finders = {"evogrove": lambda row: searcher.counterfactuals(row, changeable, WANTED)}
    finders |= {
        f"dice_{way}": _dice(way, model, split, changeable) for way in ("random", "genetic")
    }
    _within_the_limit(finders["evogrove"], rows.head(1))  # the model compiles at its first answer
    return {
        name: [_measure(find, rows.iloc[[n]], model, X, changeable) for n in range(len(rows))]
        for name, find in finders.items()
    }


def _without_gaps(split: Split) -> Split:
    """DiCE takes no missing values, and wants categories as text."""
    X, words = split.X_train, dict.fromkeys(split.categorical, str)
    usual = X.mode().iloc[0].to_dict()
    train, test = (rows.fillna(usual).astype(words) for rows in (X, split.X_test))
    return Split(train, split.y_train, test, split.y_test)


def _dice(method: str, model, split: Split, changeable: list[str]) -> Finder:
    import dice_ml

    X = split.X_train
    numbers = list(X.select_dtypes("number"))
    data = dice_ml.Data(
        dataframe=X.assign(label=split.y_train), continuous_features=numbers, outcome_name="label"
    )
    dice = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), method=method)
    seed = {"random_seed": 0} if method == "random" else {}

    def find(row: pd.DataFrame) -> pd.DataFrame | None:
        np.random.seed(0)
        found = dice.generate_counterfactuals(row, WANTED, features_to_vary=changeable, **seed)
        [examples] = found.cf_examples_list
        sparse = examples.final_cfs_df_sparse
        return examples.final_cfs_df if sparse is None else sparse

    return find


def _within_the_limit(find: Finder, row: pd.DataFrame) -> pd.DataFrame | str | None:
    """Return what was found, or the name of the error. DiCE raises one if it finds nothing."""

    def give_up(*_) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS_A_ROW)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            return find(row)
    except Exception as error:
        return type(error).__name__
    finally:
        signal.alarm(0)


def _measure(find: Finder, row: pd.DataFrame, model, X: pd.DataFrame, changeable: list) -> dict:
    """The distance adds the numbers' moves, in mean deviations, and 1 for each other category."""
    started = time.perf_counter()
    found = _within_the_limit(find, row)
    record = {"seconds": time.perf_counter() - started}
    if not isinstance(found, pd.DataFrame) or found.empty:
        return record | {"results": 0, "valid": 0, "why": found if isinstance(found, str) else ""}
    found, numbers = found[list(X)].astype(X.dtypes), X.select_dtypes("number")
    moves = (found != row.iloc[0]).astype(float)
    scales = (numbers - numbers.median()).abs().mean()
    moves[list(numbers)] = (found[list(numbers)] - row[list(numbers)].iloc[0]).abs() / scales
    changed = moves > 1e-4  # DiCE holds numbers in single precision
    valid = model.predict(found) != model.predict(row)[0]
    valid &= ~changed.drop(columns=changeable).any(axis=1).to_numpy()
    record |= {"results": len(found), "valid": int(valid.sum())}
    if not valid.any():
        return record
    sizes = pd.DataFrame({"changed": changed.sum(axis=1), "distance": moves.sum(axis=1)})[valid]
    best = sizes.sort_values(["changed", "distance"]).iloc[0].add_prefix("best_")
    return record | best.to_dict() | sizes.mean().to_dict()
