"""Generated tables and classifiers that misbehave."""

import os
import time

import numpy as np
import pandas as pd
import psutil
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

QUICK_SPACE = [LogisticRegression(), GaussianNB(), DecisionTreeClassifier(max_depth=4)]
QUICK_REGRESSORS = [Ridge(), DecisionTreeRegressor(max_depth=4), DecisionTreeRegressor(max_depth=6)]
AWKWARD_NAMES = [">50K", "a[0]", 'p,"q"', "größe", "<b>x</b>", "=1+1", "it's"]


def customers(rows=300, seed=0, classes=("stay", "leave")):
    """Numbers, categories and a boolean, with gaps in each kind."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "spend": rng.gamma(2, 50, rows).round(2),
            "plan": rng.choice(["basic", "plus", "None", "family"], rows),
            "active": rng.random(rows) < 0.6,
        }
    )
    risk = (table.age - 50) / 15 - table.spend / 100 + 1.5 * (table.plan == "basic") - table.active
    risk += rng.normal(0, 0.3, rows)
    table.loc[rng.random(rows) < 0.05, "spend"] = np.nan
    table.loc[rng.random(rows) < 0.05, "plan"] = None
    return table.assign(outcome=np.array(classes)[pd.qcut(risk, len(classes), labels=False)])


def customers_xy(**options):
    table = customers(**options)
    return table.drop(columns="outcome"), table.outcome


def chance_of_event(X):
    return 1 / (1 + np.exp(3.8 - 1.5 * X.debt + 0.7 * X.age))


def rare_events(rows, seed=0, labels=("ok", "fraud")):
    """About 6% are the second label, likelier as `debt` rises."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)).round(3), columns=["debt", "age", "noise"])
    happened = rng.random(rows) < chance_of_event(X)
    return X, np.array(labels)[happened.to_numpy(int)]


def awkward_table(rows=240):
    """Column, category and class names that break careless quoting."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 6)).round(2), columns=AWKWARD_NAMES[:6])
    table["it's"] = rng.choice(AWKWARD_NAMES, rows)
    signal = table["<b>x</b>"] + table['p,"q"'] + 2 * table["it's"].isin(['p,"q"', "it's"])
    table["label"] = np.array(["<b>x</b>", "=1+1", "it's"])[pd.qcut(signal, 3, labels=False)]
    return table


class Failing(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        raise ArithmeticError("never works")


class Hanging(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        time.sleep(600)


class Crashing(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        os._exit(1)


class Slow(ClassifierMixin, BaseEstimator):
    """Logistic regression that takes its time, and notes each fit's process in `log`.

    With `kill_once`, the first fit kills its own process ("self") or the one that runs
    the search ("parent"), from whose copy it was forked.
    """

    def __init__(self, C=1.0, seconds=0.0, log=None, kill_once=None):
        self.C, self.seconds, self.log, self.kill_once = C, seconds, log, kill_once

    def fit(self, X, y):
        if self.log:
            first = not os.path.exists(self.log)  # noqa: PTH110
            with open(self.log, "a") as file:  # noqa: PTH123
                print(os.getpid(), self.C, len(y), float(X.sum()), file=file)
            if first and self.kill_once:
                own = psutil.Process()
                (own if self.kill_once == "self" else own.parents()[1]).kill()
        time.sleep(self.seconds)
        self.model_ = LogisticRegression(C=self.C).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


def slow_space(**params):
    family = {
        "class": "tests.samples.Slow",
        "scalers": ["standard"],
        "params": {"C": {"low": 1e-3, "high": 10.0, "log": True}} | params,
    }
    return {"classifiers": {"slow": family}}


def houses(rows=400, seed=0):
    """A skewed price that rises with the area, and is less sure in the old town."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "area": rng.gamma(4, 25, rows).round(1),
            "age": rng.integers(0, 90, rows),
            "town": rng.choice(["old", "new", "None"], rows),
            "garden": rng.random(rows) < 0.4,
        }
    )
    noise = np.where(table.town == "old", 0.25, 0.05) * rng.normal(size=rows)
    price = 2000 * table.area * np.exp(0.2 * table.garden - table.age / 200 + noise)
    table.loc[rng.random(rows) < 0.05, "age"] = np.nan
    return table.assign(price=price.round(2))


def houses_xy(**options):
    table = houses(**options)
    return table.drop(columns="price"), table.price


def reviews(rows=400, seed=0):
    """The words of `note`, and which of 300 shops it is, decide the `stars`."""
    rng = np.random.default_rng(seed)
    filler = [a + b for a in "bcdfgklmnp" for b in ("an", "el", "ix", "or", "um")]
    mood = rng.choice(["awful", "fine", "Great!"], rows)
    notes = [" ".join(rng.permutation([word, *rng.choice(filler, 7)])) for word in mood]
    shop = rng.integers(300, size=rows)
    stars = 3 + (mood == "Great!") - 1.5 * (mood == "awful") + (shop % 2) / 2
    table = pd.DataFrame({"note": notes, "shop": [f"s{n}" for n in shop], "n": rng.random(rows)})
    table.loc[::50, "note"] = None
    return table.assign(stars=(stars + rng.normal(0, 0.1, rows)).round(2))


def sales(days, seed=0):
    """Four shops' daily sales from 2024 on, with a trend and a weekly pattern."""
    rng = np.random.default_rng(seed)
    day, shop = np.divmod(np.arange(4 * days), 4)
    price = rng.uniform(2, 6, len(day)).round(2)
    sold = 100 + 0.1 * day + 15 * shop - 8 * price + 2 * (day % 7) + rng.normal(0, 4, len(day))
    return pd.DataFrame(
        {
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, unit="D"),
            "shop": np.array(["north", "south", "east", "west"])[shop],
            "price": price,
            "sold": sold.round(1),
        }
    )
