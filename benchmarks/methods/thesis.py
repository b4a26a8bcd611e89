"""The comparison methods of the thesis's chapters 3 and 5."""

import time
from unittest import mock

import numpy as np
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness.splits import Split
from benchmarks.methods.surrogates import fidelity
from evogrove import SurrogateExplainer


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


def comparison(split: Split, name: str, seed: int) -> dict:
    model, (train, test) = comparison_methods()[name], split.one_hot()
    model.set_params(**{key: seed for key in model.get_params() if key.endswith("random_state")})
    started = time.perf_counter()
    model.fit(train, split.y_train)
    return {"seconds": time.perf_counter() - started} | split.scores(model.predict(test))


def _h2o_model(estimator, X, y):
    """The fitted model, and a function from rows to its class codes."""
    from benchmarks.methods.h2o_frames import predicted_codes, to_frame

    estimator.train(y="label", training_frame=to_frame(X, y))
    return lambda rows: predicted_codes(estimator.predict(to_frame(rows)).as_data_frame())


def explanations(split: Split, black_box: str, trees: int) -> dict:
    """Every method's fidelity to one H2O black box, and its complexity."""
    from h2o import estimators

    from benchmarks.methods.h2o_frames import fresh_cluster

    fresh_cluster()
    estimator = {
        "rf": lambda: estimators.H2ORandomForestEstimator(ntrees=trees, seed=0),
        "gb": lambda: estimators.H2OGradientBoostingEstimator(ntrees=trees, seed=0),
        "dl": lambda: estimators.H2ODeepLearningEstimator(seed=0),
    }[black_box]()
    ask = _h2o_model(estimator, split.X_train, split.y_train)
    answers, wanted = ask(split.X_train), ask(split.X_test)
    found = {}
    for name, explainer in (
        ("default", SurrogateExplainer(ask, random_state=0)),
        ("thesis", SurrogateExplainer(preset="thesis", random_state=0)),
    ):
        explainer.fit(split.X_train, answers)
        found[name] = (explainer.predict(split.X_test), explainer.complexity_)
    for name, method in (
        ("brl", _rule_list),
        ("sdt", _simplified_tree),
        ("dt", _h2o_tree),
        ("lr", _sparse_logistic),
    ):
        found[name] = (
            method(split, answers)
            if len(set(answers)) > 1
            else (np.full(len(wanted), answers[0]), 0)
        )
    record = {"accuracy": fidelity(split.y_test, wanted)}
    for name, (predicted, complexity) in found.items():
        record |= {
            f"fidelity_{name}": fidelity(wanted, predicted),
            f"complexity_{name}": int(complexity),
        }
    return record


def _h2o_tree(split: Split, answers):
    """One tree of H2O's default boosting depth, on all rows and columns."""
    from h2o.estimators import H2ORandomForestEstimator

    tree = H2ORandomForestEstimator(ntrees=1, mtries=-2, sample_rate=1, max_depth=6, seed=0)
    predict = _h2o_model(tree, split.X_train, answers)
    summary = tree.summary()
    return predict(split.X_test), summary["number_of_internal_trees"][0] * (
        summary["mean_leaves"][0] - 1
    )


def _simplified_tree(split: Split, answers):
    """scikit-learn's tree, cut back by cost-complexity pruning."""
    train, test = split.one_hot()
    tree = DecisionTreeClassifier(ccp_alpha=0.01, random_state=0).fit(train, answers)
    return tree.predict(test), tree.get_n_leaves() - 1


def _sparse_logistic(split: Split, answers):
    train, test = split.one_hot()
    scaler = StandardScaler().fit(train)
    model = LogisticRegression(l1_ratio=1, solver="saga", tol=1e-3, random_state=0).fit(
        scaler.transform(train), answers
    )
    return model.predict(scaler.transform(test)), np.count_nonzero(model.coef_)


def _rule_list(split: Split, answers):
    """Scalable Bayesian rule lists on features cut by a small entropy tree; complexity is
    conditions."""
    import pysbrl

    from evogrove.components.tables.inference import infer_schema
    from evogrove.components.tradeoff.discretising import fit_states, to_states

    schema = infer_schema(split.X_train)
    train, test = (schema.encode(rows) for rows in (split.X_train, split.X_test))
    classes, codes = np.unique(answers, return_inverse=True)
    states = fit_states(train, codes, schema.category_counts, bins=5)
    model = pysbrl.BayesianRuleList(
        min_rule_len=1, max_rule_len=2, min_support=0.05, iters=5000, n_chains=2, seed=0
    )
    with mock.patch.object(np, "int", int, create=True):  # pysbrl predates NumPy 1.24
        model.fit(to_states(train, states), codes)
    return classes[model.predict(to_states(test, states))], sum(
        len(rule.clauses) for rule in model.rule_list
    )
