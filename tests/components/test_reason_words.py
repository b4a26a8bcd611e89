"""A reason's word follows from the way that its column acts, and every answer has a reason."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from evogrove import AutoVoter
from evogrove.components.reasons.any_model import attribution_of
from evogrove.components.reasons.wording import NO_COLUMN, reasons_table
from evogrove.components.tables.glossary import with_glossary
from evogrove.components.tables.inference import infer_schema

ROWS = pd.DataFrame(np.random.default_rng(0).integers(0, 100, (600, 3)), columns=["a", "b", "c"])


def first_reason(score, described=None, **cells):
    attribution = attribution_of(
        lambda rows: score(rows).to_numpy(float), ROWS, described=described
    )
    return reasons_table(attribution, ROWS.head(1).assign(**cells), 1).reason_1[0]


@pytest.mark.parametrize(
    ("declines", "value", "words"),
    [
        (lambda a: a < 90, 85, "a is low (85)"),
        (lambda a: a > 10, 15, "a is high (15)"),
        (lambda a: a < 90, 95, "a is high (95)"),
        (lambda a: a.between(10, 90), 80, "a is 80"),
        (lambda a: ~a.between(10, 90), 3, "a is low (3)"),
    ],
)
def test_the_word_says_on_which_side_the_other_answer_lies(declines, value, words):
    assert first_reason(lambda rows: declines(rows.a), a=value) == words


def test_there_is_no_word_where_the_column_acts_the_other_way_in_this_row():
    assert first_reason(lambda r: r.a * (1 - 1.1 * (r.b > 98)), a=99, b=50) == "a is high (99)"
    attribution = attribution_of(lambda r: (r.a * (1 - 1.1 * (r.b > 98))).to_numpy(float), ROWS)
    reasons = reasons_table(attribution, ROWS.head(1).assign(a=99, b=99), 2)
    assert reasons.reason_2[0] == "a is 99" and reasons.reason_2_contribution[0] > 0


def test_each_column_of_a_group_has_its_own_word_unless_it_acts_against_the_group():
    grouped = with_glossary(infer_schema(ROWS), {name: {"group": "All"} for name in ROWS})
    words = first_reason(
        lambda r: 3 * (r.b < 90) + 9 * (r.c > 10) - r.a / 999, grouped, a=95, b=85, c=15
    )
    assert words == "All: c is high (15), b is low (85), a is 95"


@pytest.mark.parametrize("threshold", [0.2, 0.01])
def test_a_declined_row_that_is_better_than_the_typical_ones_has_a_true_reason(threshold):
    risk = 1 / (1 + np.exp((ROWS.b - ROWS.a) / 20))
    y = np.where(np.random.default_rng(1).random(len(ROWS)) < risk, "declined", "approved")
    settings = {"candidates": 1, "cv": 2, "random_state": 0, "positive_class": "declined"}
    rows = ROWS[["a", "b"]]
    model = AutoVoter(space=[LogisticRegression()], threshold=threshold, **settings).fit(rows, y)
    declined = rows[model.predict(rows) == "declined"]
    closest = declined.iloc[np.argsort(declined.a - declined.b)[:25]]
    reasons = model.predict_reasons(closest, 2, supporting=True)
    assert reasons.reason_1.str.match(r"a is high|b is low").all()
    assert (reasons.score > reasons.baseline).all()
    np.testing.assert_allclose(reasons.score, model.predict_proba(closest)[:, 1], atol=1e-5)


def test_a_row_better_than_every_typical_one_is_compared_with_copies_of_itself():
    def reason(risk):
        attribution = attribution_of(lambda rows: pd.DataFrame({"declined": risk(rows)}), ROWS)
        row = pd.DataFrame({"a": [-500], "b": 60, "c": 1})
        return reasons_table(attribution, row, 1, supporting=np.array(["declined"])).reason_1[0]

    assert reason(lambda rows: (rows.a + rows.b + 500) / 1000) == "b is high (60)"
    assert reason(lambda rows: 0 * rows.a + 1.0) == NO_COLUMN
