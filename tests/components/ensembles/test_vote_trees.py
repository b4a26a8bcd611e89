import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from evogrove import InputError
from evogrove.components.ensembles import tree as trees
from evogrove.components.ensembles.calibration import fit_calibration
from evogrove.components.ensembles.search import variation
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space
from evogrove.components.ensembles.tree import Member, Step, Vote
from evogrove.components.ensembles.voting import Combiner, MemberScores
from evogrove.components.runtime.outputs import Calibration
from evogrove.components.targets.metrics import Metric

RNG = np.random.default_rng(0)
MEMBERS = [
    Member(Step.of("m", {"n": n, "layers": (n, 2), "base": Step("b")}), "robust") for n in range(4)
]
PREDICTIONS = {
    member: MemberScores(RNG.dirichlet(np.ones(4), 50), Calibration(0.8, (0, 0.1, 0, 0)))
    for member in MEMBERS
}


def votes(*kinds):
    def vote(children):
        odd = st.tuples(*[children] * 3) | st.tuples(*[children] * 5)
        return st.builds(Vote, st.sampled_from(kinds), odd, st.just(()), st.just(0.0))

    return st.recursive(st.sampled_from(MEMBERS), vote, max_leaves=30)


def combiner():
    return Combiner(PREDICTIONS, np.full(4, 0.25))


def plain_label(tree, row):
    if isinstance(tree, Member):
        return PREDICTIONS[tree].scores[row].argmax()
    ballots = [plain_label(child, row) for child in tree.children]
    counts = Counter(ballots)
    return next(label for label in ballots if counts[label] == max(counts.values()))


@given(votes("hard"))
def test_the_combiner_counts_as_a_plain_loop_does(tree):
    assert combiner().labels(tree).tolist() == [plain_label(tree, row) for row in range(50)]


@given(votes("hard", "soft"))
def test_pruning_keeps_labels_and_the_largest_share_is_the_label(tree):
    labels, probabilities = combiner().labels(tree), combiner().probabilities(tree)
    np.testing.assert_array_equal(combiner().labels(trees.prune(tree)), labels)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), labels)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_pruning_works_through_several_levels():
    a, b, c, _ = MEMBERS
    assert trees.prune(Vote("hard", (Vote("hard", (a, b, a)), c, a))) == a


@given(votes("hard", "soft"))
def test_a_tree_survives_json(tree):
    assert trees.from_json(trees.to_json(tree)) == tree


def test_damaged_newer_and_too_deep_trees_are_refused():
    text = trees.to_json(Vote("hard", tuple(MEMBERS[:3])))
    deep = MEMBERS[0]
    for _ in range(150):
        deep = Vote("soft", (deep,))
    for bad, message in [
        (text[:200], "version 3"),
        (text.replace('"version": 3', '"version": 7'), "version 7"),
        (trees.to_json(deep), "deeper"),
    ]:
        with pytest.raises(InputError, match=message):
            trees.from_json(bad)


def test_variation_keeps_trees_well_typed():
    rng = random.Random(0)
    space = load_space(BUILT_IN / "thesis_evolver.yaml", data_shape(100, np.zeros(4, int), 2))

    def new():
        return variation.ramped_tree(lambda: space.sample(rng), "hard", rng)

    tree = new()
    for _ in range(300):
        tree = variation.mutate(variation.cross(tree, new(), rng), new, rng, space)
        for point in variation.points(tree, with_parameters=False):
            if isinstance(node := point.value, Vote):
                assert len(node.children) in (3, 5)
            else:
                dimensions = space.family_of(node).dimensions
                assert all(
                    dimensions[name].to_optuna(value) is not None
                    for name, value in node.classifier.params
                )


def test_failure_diversity_matches_the_thesis_examples():
    labels = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]])
    credit = variation.failure_diversity(labels, labels, np.zeros(4, int))
    assert (credit[0, 1], credit[0, 0], credit[2, 2]) == (1, 0, 1)


@pytest.mark.parametrize(
    "name",
    [
        "f1_weighted",
        "f1_macro",
        "accuracy",
        "balanced_accuracy",
        "roc_auc",
        "neg_log_loss",
        "matthews_corrcoef",
    ],
)
def test_metrics_equal_scikit_learns(name):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(3, size=200), rng.random(200)
    probabilities = np.eye(3)[rng.integers(3, size=(200, 4))].mean(axis=1) * 0.7 + 0.1
    labels = probabilities.argmax(axis=1)
    expected = {
        "f1_weighted": metrics.f1_score(y, labels, average="weighted", sample_weight=weights),
        "f1_macro": metrics.f1_score(y, labels, average="macro", sample_weight=weights),
        "accuracy": metrics.accuracy_score(y, labels, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, labels, sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(
            y, probabilities, multi_class="ovr", average="weighted", sample_weight=weights
        ),
        "neg_log_loss": -metrics.log_loss(y, probabilities, sample_weight=weights),
        "matthews_corrcoef": metrics.matthews_corrcoef(y, labels, sample_weight=weights),
    }
    assert Metric(name, np.array(list("abc")))(y, labels, probabilities, weights) == pytest.approx(
        expected[name]
    )


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(3, 3.0), 3000)
    y = (rng.random((3000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    overconfident = truth**2 / (truth**2).sum(axis=1, keepdims=True)
    calibrated = fit_calibration(overconfident, y, np.ones(3000)).apply(overconfident)
    assert np.abs(calibrated - truth).mean() < np.abs(overconfident - truth).mean() / 3
