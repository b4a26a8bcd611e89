"""The eleven comparison methods of the thesis's chapter 3."""

import time

from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness.splits import Split


def comparison_methods() -> dict:
    """At scikit-learn's defaults and on unscaled columns, as published."""
    members = {
        "svm": SVC(),
        "logistic_regression": LogisticRegression(),
        "k_nn": KNeighborsClassifier(),
        "naive_bayes": GaussianNB(),
        "decision_tree": DecisionTreeClassifier(),
        "random_forest": ensemble.RandomForestClassifier(),
        "adaboost": ensemble.AdaBoostClassifier(),
        "gradient_boosting": ensemble.GradientBoostingClassifier(),
    }
    return members | {
        "bagged_nn": ensemble.BaggingClassifier(MLPClassifier()),
        "extra_trees": ensemble.ExtraTreesClassifier(),
        "voting_classifier": ensemble.VotingClassifier(list(members.items())),
    }


def fit(split: Split, name: str, seed: int) -> dict:
    model, (train, test) = comparison_methods()[name], split.one_hot()
    model.set_params(**{key: seed for key in model.get_params() if key.endswith("random_state")})
    started = time.perf_counter()
    model.fit(train, split.y_train)
    return {"seconds": time.perf_counter() - started} | split.scores(model.predict(test))
