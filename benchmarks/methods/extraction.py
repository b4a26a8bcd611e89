"""Chapter 5's ways to imitate a black box with a simple model."""

from collections.abc import Callable
from functools import wraps
from unittest import mock

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness.splits import Split
from benchmarks.methods.h2o_black_boxes import BlackBox
from benchmarks.methods.surrogates import fidelity
from evogrove import SurrogateExplainer
from evogrove.components.tables.inference import infer_schema
from evogrove.components.targets.confusion import weighted_f1
from evogrove.components.tradeoff.discretising import fit_states, to_states

_ACCEPTED_DROP = 0.01


def ours(split: Split, kind: str, **settings) -> dict:
    box = BlackBox(split, kind)
    asks = settings.get("preset") != "thesis" and settings.get("query_budget") != 0
    explainer = SurrogateExplainer(box if asks else None, random_state=0, **settings)
    explainer.fit(split.X_train, box.answers)
    return _record(box, explainer.predict(split.X_test), explainer.complexity_)


def _record(box: BlackBox, predicted, complexity) -> dict:
    return {"fidelity": fidelity(box.wanted, predicted), "complexity": int(complexity)}


def _peer(method: Callable[..., tuple]) -> Callable[..., dict]:
    """`method` learns from codes 0..k-1, and gives its test predictions and its complexity."""

    @wraps(method)
    def measure(split: Split, kind: str, **options) -> dict:
        box = BlackBox(split, kind)
        classes, codes = np.unique(box.answers, return_inverse=True)
        if len(classes) == 1:
            return _record(box, classes.repeat(len(box.wanted)), 0)
        predicted, complexity = method(split, codes, **options)
        return _record(box, classes[predicted], complexity)

    return measure


@_peer
def h2o_tree(split: Split, codes: np.ndarray) -> tuple:
    """Depth 6, which gives the published sizes. With over two classes H2O grows one for each."""
    from benchmarks.methods.h2o_frames import fresh_cluster, predict_codes, to_frame

    tree = fresh_cluster().estimators.H2ORandomForestEstimator(
        ntrees=1, mtries=-2, sample_rate=1, max_depth=6, seed=0
    )
    tree.train(y="label", training_frame=to_frame(split.X_train, codes))
    trees, leaves = (
        tree.summary()[name][0] for name in ("number_of_internal_trees", "mean_leaves")
    )
    return predict_codes(tree, split.X_test), round(trees * (leaves - 1))


@_peer
def simplified_tree(split: Split, codes: np.ndarray) -> tuple:
    """Madl's rule: visit a full tree's splits at random, and drop each that costs at most 0.01 of
    F1 on the training rows, until none does."""
    train, test = split.one_hot()
    tree = DecisionTreeClassifier(random_state=0).fit(train, codes)
    nodes, rng = tree.tree_, np.random.default_rng(0)
    left, right = nodes.children_left, nodes.children_right  # views: a change prunes the tree
    counts = nodes.value[:, 0] * nodes.n_node_samples[:, None]
    as_leaf = counts[:, :, None] * np.eye(tree.n_classes_)[counts.argmax(axis=1), None]

    def below(node: int) -> list[int]:
        return [node] if left[node] < 0 else [node, *below(left[node]), *below(right[node])]

    def confusion(node: int) -> np.ndarray:
        return as_leaf[[n for n in below(node) if left[n] < 0]].sum(axis=0)

    table, changed = confusion(0), True
    while changed:
        changed, present = False, set(below(0))
        for node in rng.permutation(sorted(present)):
            pruned = table - confusion(node) + as_leaf[node]
            cheap = weighted_f1(pruned) >= weighted_f1(table) - _ACCEPTED_DROP
            if node in present and left[node] >= 0 and cheap:
                present -= set(below(node))
                table, left[node], right[node], changed = pruned, -1, -1, True
    return tree.predict(test), len(below(0)) // 2


@_peer
def sparse_logistic(split: Split, codes: np.ndarray) -> tuple:
    """One class against the rest, on unscaled columns: scikit-learn's defaults in 2019."""
    train, test = split.one_hot()
    each = LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0)
    model = OneVsRestClassifier(each).fit(train, codes)
    return model.predict(test), sum(np.count_nonzero(part.coef_) for part in model.estimators_)


@_peer
def rule_list(split: Split, codes: np.ndarray, chains: int) -> tuple:
    """Numbers are first cut by entropy into up to five ranges. Complexity counts conditions."""
    import pysbrl

    schema = infer_schema(split.X_train)
    train, test = (schema.encode(rows) for rows in (split.X_train, split.X_test))
    states = fit_states(train, codes, np.ones(len(codes)), schema.category_counts, bins=5)
    model = pysbrl.BayesianRuleList(n_chains=chains, seed=0)
    with mock.patch.object(np, "int", int, create=True):  # pysbrl predates NumPy 1.24
        model.fit(to_states(train, states), codes)
        predicted = model.predict(to_states(test, states))
    return predicted, sum(len(rule.clauses) for rule in model.rule_list)
