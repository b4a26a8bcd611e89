"""`predict_all` and `predict_row` give the whole answer, with warnings on odd cells."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from evogrove import AutoVoter, AutoVoterRegressor, InputError, SurrogateExplainer
from tests.samples import customers_xy, reviews

X, Y = customers_xy()
QUICK = {"candidates": 4, "cv": 3, "random_state": 0}
ROW = {"age": 40, "spend": 80.0, "plan": "basic", "active": True}


@pytest.fixture(scope="module")
def classifier():
    return AutoVoter(**QUICK).fit(X, Y)


@pytest.fixture(scope="module")
def regressor():
    return AutoVoterRegressor(**QUICK).fit(reviews().drop(columns="stars"), reviews().stars)


def assert_rows_match_the_table(model, rows):
    table = model.predict_all(rows)
    one_by_one = [model.predict_row(record) for record in rows.to_dict("records")]
    json.dumps(one_by_one)
    pd.testing.assert_frame_equal(pd.DataFrame(one_by_one, rows.index), table, atol=1e-5)
    assert table.prediction.tolist() == model.predict(rows).tolist()
    return table


def test_a_classifier_gives_its_label_with_its_probabilities(classifier):
    table = assert_rows_match_the_table(classifier, X[::-1])
    assert list(table) == ["prediction", "probability_leave", "probability_stay", "warnings"]
    np.testing.assert_allclose(table.iloc[:, 1:3], classifier.predict_proba(X[::-1]))
    assert not table.warnings.any()
    assert classifier.predict_row(ROW, threshold=0.0)["prediction"] == "stay"
    assert classifier.predict_all(X[:0]).shape == (0, 4)


def test_a_regressor_gives_its_number_with_its_interval(regressor):
    rows = reviews(150, seed=1)
    table = assert_rows_match_the_table(regressor, rows)
    assert list(table) == ["prediction", "lower", "upper", "warnings"]
    np.testing.assert_allclose(table[["lower", "upper"]], regressor.predict_interval(rows))


def test_a_surrogate_answers_alike():
    tree = SurrogateExplainer(generations=1, random_state=0).fit(X, Y)
    assert_rows_match_the_table(tree, X[:30])
    assert "plan" in tree.predict_row(ROW | {"plan": "gold"})["warnings"][0]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"age": 95, "spend": None, "plan": None}, []),
        ({"spend": -5e9}, ["spend is"]),
        ({"age": -1}, ["age is"]),
        ({"age": 500}, ["far outside training's 18 to 79"]),
        ({"plan": "gold", "age": None}, ["age is missing", "plan is 'gold'"]),
        (dict.fromkeys(ROW), ["Every column is missing", "age is missing", "active is missing"]),
    ],
)
def test_odd_cells_get_warnings(classifier, change, expected):
    warnings = classifier.predict_row(ROW | change)["warnings"]
    assert len(warnings) == len(expected)
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))
    many = pd.DataFrame([ROW] * 200 + [ROW | change])
    assert classifier.predict_all(many).warnings.tolist() == [[]] * 200 + [warnings]


def test_a_text_that_is_cut_gets_a_warning(regressor):
    [warning] = regressor.predict_row({"note": "ban " * 99, "shop": "s1", "n": 0.5})["warnings"]
    assert "99 words" in warning


def test_a_row_that_is_no_record_or_lacks_a_column_is_refused(classifier):
    with pytest.raises(InputError, match="use predict_all"):
        classifier.predict_row(X)
    with pytest.raises(InputError, match=r"lack the column.*'plan'"):
        classifier.predict_row({"age": 3, "spend": 1, "active": True})
    assert classifier.predict_row(X.iloc[0]) == classifier.predict_row(X.iloc[0].to_dict())


def test_threads_share_a_model_that_has_been_pickled(classifier):
    records = X.to_dict("records")
    expected = list(map(classifier.predict_row, records))
    copy = pickle.loads(pickle.dumps(classifier))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(copy.predict_row, records)) == expected


@pytest.fixture(scope="module")
def odd_ranges():
    amounts = np.linspace(0, 90_000, 60)
    columns = {"balance": amounts - 12.5, "debt": 12.5 - amounts, "stamp": 1.7e12 + amounts}
    rows = pd.DataFrame(columns | {"code": [20_000_001, 20_000_004] * 30})
    return rows, AutoVoter(candidates=1, cv=2, categorical=["code"], random_state=0).fit(
        rows, amounts > 40_000
    )


def test_a_sign_that_training_had_only_near_zero_gets_no_warning(odd_ranges):
    rows, model = odd_ranges
    assert not model.predict_all(rows).warnings.any()


def test_a_warning_has_the_digits_that_tell_its_numbers_apart(odd_ranges):
    rows, model = odd_ranges
    [warning] = model.predict_row(rows.iloc[9].to_dict() | {"stamp": 1.7e12 + 5e5})["warnings"]
    assert "1,700,000,500,000, far outside" in warning and "to 1,700,000,100,000" in warning


def test_a_record_in_single_precision_cannot_pass_for_a_neighbouring_code(odd_ranges):
    rows, model = odd_ranges
    with pytest.raises(InputError, match="long codes"):
        model.predict_row(rows.iloc[9].to_dict() | {"code": np.float32(20_000_003)})
