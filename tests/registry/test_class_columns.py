import numpy as np
import pandas as pd
import pytest

from evogrove.registry.black_boxes.class_columns import ClassColumns
from evogrove.registry.black_boxes.outputs import normalise

RISING = np.linspace(0.01, 0.99, 100)


def output(labels, names, second):
    second = np.array(second)
    return pd.DataFrame({"label": labels, names[0]: 1 - second, names[1]: second})


@pytest.mark.parametrize(
    ("labels", "names", "second", "classes"),
    [
        (["no"], ["no", "yes"], [0.7], ["no", "yes"]),
        (["01"], ["probability_02", "probability_01"], [0.3], ["02", "01"]),
        (["p1"], ["p0", "p1"], [0.3], ["p0", "p1"]),
        ([True], ["False", "True"], [0.3], [False, True]),
        ([1.0], ["0.0", "1.0"], [0.3], [0, 1]),
        ([1], ["p0", "p1"], [0.9], [0, 1]),
        ([0, 1], ["p0", "p1"], [0.1, 0.3], [0, 1]),
        ([1, 2], ["p0", "p1"], [0.1, 0.9], [1, 2]),
        ([0, 1], ["p1", "p2"], [0.1, 0.9], [0, 1]),
        (["b", "a"], ["p0", "p1"], [0.1, 0.9], ["b", "a"]),
        (np.where(RISING > 0.2, "a", "b"), [0, 1], RISING, ["b", "a"]),
        (["a", "b", "unsure"], ["a", "b"], [0.1, 0.9, 0.5], ["a", "b"]),
    ],
)
def test_columns_are_named_after_their_classes(labels, names, second, classes):
    shares = normalise(output(labels, names, second), len(second)).probabilities
    assert list(map(repr, shares.columns.tolist())) == list(map(repr, classes))
    assert shares[classes[1]].tolist() == list(second)


@pytest.mark.parametrize(
    ("labels", "names", "second"),
    [
        (["a", "a"], ["p0", "p1"], [0.1, 0.2]),
        ([1, 1], ["p0", "p1"], [0.1, 0.2]),
        ([1, 0], ["p0", "p1"], [0.1, 0.9]),
        (["a", "b"], ["p0", "p1"], [0.1, 0.2]),
        (["a", "b", "a"], ["p0", "p1"], [0.1, 0.8, 0.9]),
        (["a", "unsure"], ["a", "b"], [0.1, 0.6]),
    ],
)
def test_columns_of_unknown_classes_are_not_guessed(labels, names, second):
    assert normalise(output(labels, names, second), len(second)).probabilities is None


def test_a_small_batch_is_named_as_an_earlier_one_was():
    memory = ClassColumns()
    normalise(output(["b", "a"], ["p0", "p1"], [0.1, 0.9]), 2, "auto", memory)
    later = normalise(output(["a"], ["p0", "p1"], [0.8]), 1, "auto", memory)
    assert later.probabilities.columns.tolist() == ["b", "a"]


def test_other_columns_are_left_out():
    table = output(["a"], ["prob_a", "prob_b"], [0.25]).assign(confidence=0.75)
    assert normalise(table, 1).probabilities.to_dict("list") == {"a": [0.75], "b": [0.25]}


def test_probabilities_alone_lose_their_prefix():
    answers = normalise(pd.DataFrame({"probability_a": [0.2], "probability_b": [0.8]}), 1)
    assert answers.values.tolist() == ["b"]
    assert answers.probabilities.columns.tolist() == ["a", "b"]


def test_a_label_is_not_taken_for_the_probability_beside_it():
    answers = normalise(output([0, 1], ["p0", "p1"], [0.2, 0.7]), 2, "probabilities")
    assert answers.probabilities[1].tolist() == [0.2, 0.7]


def test_a_lone_probability_is_of_the_label_that_it_rises_with():
    table = {"label": np.where(RISING > 0.3, "a", "b"), "probability": RISING}
    assert normalise(table, 100).probabilities["a"].tolist() == RISING.tolist()


def test_the_winners_confidence_is_no_classs_probability():
    table = {"label": np.where(RISING > 0.3, "a", "b"), "probability": 0.5 + RISING / 2}
    assert normalise(table, 100).probabilities is None
