"""Month after month: searches that start from the last model, and explanations that stay put."""

import itertools
from importlib import import_module

import numpy as np
import pandas as pd

from benchmarks.harness.splits import Split
from benchmarks.methods.accuracy_peers import answers, by_task
from benchmarks.methods.class_fidelity import BLACK_BOXES
from evogrove import AutoVoter, AutoVoterRegressor, SurrogateExplainer
from evogrove.components.surrogates.assessment.held_out import shared_columns

MONTHS = 6
_GROWTH = 1.1
_EXPLAINED_ROWS = 5000
_PLANTED_SHARE = 0.1


def _first(split: Split, share: float) -> Split:
    """A random share of the training rows. A larger share holds all rows of a smaller one."""
    order = np.random.default_rng(0).permutation(len(split.y_train))
    rows = np.sort(order[: round(share * len(order))])
    return Split(split.X_train.iloc[rows], split.y_train[rows], split.X_test, split.y_test)


def searches(split: Split, budget: float) -> dict:
    """A line of six months with a tenth more rows in each, beside a fresh search in the last."""
    for library in ("catboost", "lightgbm", "xgboost"):
        import_module(library)
    kind = AutoVoterRegressor if split.numeric else AutoVoter
    metric = by_task(split, "rmse", "roc_auc", "neg_log_loss")

    def fit(month: int, seconds: float, parent=None):
        rows = _first(split, _GROWTH ** (month - MONTHS))
        search = kind(time_budget=seconds, metric=metric, start_from=parent, random_state=month)
        return search.fit(rows.X_train, rows.y_train)

    line = None
    for month in range(1, MONTHS + 1):
        line = fit(month, budget, line)
    quarter = fit(MONTHS, budget / 4, fit(MONTHS - 1, budget))
    models = {"fresh": fit(MONTHS, budget), "quarter": quarter, "line": line}
    return {name: split.loss(answers(split, model, split.X_test)) for name, model in models.items()}


class _Planted:
    """A model that gives one class wherever the first column with many values is high."""

    def __init__(self, model, rows: pd.DataFrame) -> None:
        self._model, self._column = model, rows.select_dtypes("number").nunique().idxmax()
        values = rows[self._column]
        self._cut = values.quantile(1 - _PLANTED_SHARE)
        said = pd.Series(model.predict(rows))
        inside = said[(values >= self._cut).to_numpy()].value_counts()
        self._label = inside.reindex(said.unique(), fill_value=0).idxmin()

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return np.where(rows[self._column] >= self._cut, self._label, self._model.predict(rows))


def explanations(split: Split, box: str) -> dict:
    """Three seeds on one model. Then that model with a tenth more rows, and with a planted rule."""
    split = _first(split, min(1, _EXPLAINED_ROWS / len(split.y_train)))
    before, test = _first(split, 1 / _GROWTH), split.X_test
    old, new = BLACK_BOXES[box](before), BLACK_BOXES[box](split)
    seeds = [SurrogateExplainer(old, random_state=n).fit(before.X_train) for n in range(3)]
    pairs = itertools.combinations([each.model_ for each in seeds], 2)
    record = {
        "shared_columns": float(np.mean([shared_columns(*pair) for pair in pairs])),
        "one_verdict": len({each.assess(test).standing for each in seeds}) == 1,
        "fidelity": float(np.mean([each.score(test) for each in seeds])),
    }
    following = SurrogateExplainer(new, start_from=seeds[0], random_state=3).fit(split.X_train)
    record |= {"kept": following.changes_.unchanged, "following": following.score(test)}
    record["fresh"] = SurrogateExplainer(new, random_state=3).fit(split.X_train).score(test)
    if len(split.X_train.select_dtypes("number").columns):
        planted = _Planted(new, split.X_train)
        after = SurrogateExplainer(planted, start_from=seeds[0], random_state=3).fit(split.X_train)
        record["caught"] = any(planted._column in str(rule) for rule in _new_rules(after))
    best = [each.set_params(tolerance=0.0075).choose().score(test) for each in seeds]
    return record | {"by_tolerance": float(np.mean(best))}


def _new_rules(explainer: SurrogateExplainer) -> list:
    return [*explainer.changes_.added, *(pair.now for pair in explainer.changes_.moved)]
