"""Reasons that can go into a letter, and changes that really get another answer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import evogrove
from evogrove import AutoVoter, AutoVoterRegressor, InputError, SurrogateExplainer
from evogrove.components.reasons.any_model import attribution_of
from evogrove.components.reasons.counterfactuals import NoCounterfactualWarning
from evogrove.components.reasons.dependence import dependences
from evogrove.components.reasons.wording import amount_text
from evogrove.components.tables.glossary import read_glossary
from evogrove.components.tables.parsing.spelling import Spelling
from evogrove.components.tables.schema import Column
from tests.samples import customers_xy

QUICK = {"candidates": 1, "cv": 2, "random_state": 0}
X, Y = customers_xy(rows=600)
GLOSSARY = {
    "age": {"name": "Age in years", "code": "007"},
    "spend": {"name": "Monthly spend", "group": "Use", "code": "U1"},
    "active": {"group": "Use"},
}


@pytest.fixture(scope="module")
def model():
    settings = {"space": [LogisticRegression(max_iter=500)], "glossary": GLOSSARY, "threshold": 0.3}
    return AutoVoter(positive_class="stay", **settings, **QUICK).fit(X, Y)


@pytest.fixture(scope="module")
def regressor():
    return AutoVoterRegressor(space=[Ridge()], **QUICK).fit(X, 2 * X.age - X.spend.fillna(0) / 3)


def test_supporting_reasons_speak_for_the_answer(model, regressor):
    reasons = model.predict_reasons(X.head(20), 3, supporting=True)
    assert (
        reasons.prediction.nunique() == 2 and (reasons.explained_class == reasons.prediction).all()
    )
    assert (reasons.filter(like="contribution") >= 0).all(axis=None) and (
        reasons.reason_3 == ""
    ).any()
    numbers = regressor.predict_reasons(X.head(20), 3, supporting=True)
    sides = numbers.filter(like="contribution").mul(numbers.score - numbers.baseline, axis=0)
    assert (sides >= 0).all(axis=None) and (numbers.reason_1 != "").all()


def test_a_stored_glossary_names_codes_and_groups_the_reasons(model, client, tmp_path):
    evogrove.save_model(model, tmp_path / "model")
    loaded, row = evogrove.load_model(tmp_path / "model"), X.head(1).assign(age=79, spend=1.23456)
    reasons = loaded.predict_reasons(row).iloc[0]
    found = {reasons[f"reason_{n}_column"]: n for n in (1, 2, 3)}
    assert set(found) == {"age", "Use", "plan"}
    assert reasons[f"reason_{found['age']}"] == "Age in years is high (79)"
    assert reasons[f"reason_{found['age']}_code"] == "007"
    assert reasons[f"reason_{found['Use']}"].startswith("Use: Monthly spend is low (1.23), active")
    total = loaded.contributions(row).sum(axis=1).iloc[0] + reasons.baseline
    assert total == pytest.approx(loaded.predict_proba(row)[0, 1], abs=1e-5)


def test_a_glossary_stays_text_and_is_checked(tmp_path):
    (file := tmp_path / "glossary.yaml").write_text("age: {name: No, code: 007}\n2021: Last year")
    expected = {"age": {"name": "No", "code": "007"}, "2021": {"name": "Last year"}}
    assert read_glossary(file, ["age", "2021"]) == expected
    for wrong, message in (
        ({"aeg": "Age"}, "aeg"),
        ({"age": {"title": "Age"}}, "title"),
        ({"age": "plan"}, "two columns"),
        ({"age": {"group": "plan"}}, "also a column"),
    ):
        with pytest.raises(InputError, match=message):
            read_glossary(wrong, list(X))


@pytest.mark.parametrize(
    ("spelling", "number", "text"),
    [
        (Spelling(), 67.408284966, "67.4"),
        (Spelling(), 1234567.8, "1,234,568"),
        (Spelling(units=("$",)), -12.5, "-$12.50"),
        (Spelling(units=("%",)), 3.14159, "3.14%"),
        (Spelling(units=("kg",)), 70, "70 kg"),
        (Spelling(clock="h:m"), 5400, "1:30:00"),
    ],
)
def test_values_are_written_as_people_do(spelling, number, text):
    assert amount_text(Column("x", "number", spelling=spelling), number) == text


def test_the_baseline_is_near_the_mean_score_of_a_very_rare_class():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(6000, 3))).add_prefix("x")
    y = rows.x0 > 2.5
    ours = AutoVoter(space=[DecisionTreeClassifier(max_depth=2)], **QUICK).fit(rows, y)
    assert ours.predict_reasons(rows.head(1)).baseline[0] == pytest.approx(y.mean(), rel=0.2)
    foreign = attribution_of(lambda each: (each.x0 > 2.5).to_numpy(float), rows)
    assert -foreign.contributions(rows.head(1)).x0[0] == pytest.approx(y.mean(), rel=0.2)


@pytest.mark.filterwarnings(
    "ignore::evogrove.components.reasons.counterfactuals.NoCounterfactualWarning"
)
def test_every_counterfactual_is_valid_allowed_small_and_repeatable(model):
    rows = X.head(25).set_axis(range(100, 125))
    found = model.counterfactuals(rows, "age=down,spend,plan")
    before = rows.loc[found.index]
    assert list(found)[:4] == list(X) and found.index.nunique() > 20
    assert (model.predict(found[list(X)]) != model.predict(before)).all()
    assert found.active.equals(before.active) and (found.age <= before.age).all()
    assert found.age.dtype == X.age.dtype and found.age.min() >= X.age.min()
    assert found.spend.max() <= X.spend.max()
    assert found.groupby(level=0).changed_columns.is_monotonic_increasing.all()
    by_age = found[(found.changed_columns == 1) & (found.age != before.age)][list(X)]
    one_less = by_age.assign(age=by_age.age + 1)
    assert len(by_age) and (model.predict(one_less) != model.predict(by_age)).all()
    alone = model.counterfactuals(rows.loc[[found.index[-1]]], ["plan", "spend", "age=down"])
    pd.testing.assert_frame_equal(alone, found.loc[[found.index[-1]]], check_dtype=False)
    assert any("if Age in years were" in words for words in found.counterfactual)


def test_a_bound_is_reached_or_it_is_said_that_none_was_found(regressor):
    row = X.head(1).assign(age=30)
    aim = regressor.predict(row)[0] + 20
    [found] = regressor.counterfactuals(row, {"age": "up"}, at_least=aim).itertuples()
    assert found.prediction >= aim and found.age in (40, 41)
    with pytest.warns(NoCounterfactualWarning, match="No change"):
        assert regressor.counterfactuals(row, "age=down", at_least=aim).empty
    for changeable, options, message in (
        ("", {"at_least": 1}, "Name the changeable"),
        ("plan=up", {"at_least": 1}, "no up or down"),
        ("aeg", {"at_least": 1}, "aeg"),
        ("age", {}, "Aim at a bound"),
        ("age", {"at_least": 2, "at_most": 1}, "Swap"),
        ("age=up,age=down", {"at_least": 1}, "twice"),
    ):
        with pytest.raises(InputError, match=message):
            regressor.counterfactuals(row, changeable, **options)


def test_a_black_box_without_scores_gives_changes_that_work_only_together():
    def grade(rows):
        return np.select([(rows.age > 60) & (rows.plan == "plus"), rows.active], ["a", "b"], "c")

    explainer = SurrogateExplainer(grade, generations=1, query_budget=0, random_state=0).fit(X)
    row = X.head(1).assign(age=30, plan="basic")
    found = explainer.counterfactuals(row, list(X), for_class="a")
    assert found[["age", "plan", "changed_columns"]].to_numpy().tolist() == [[61, "plus", 2]]


def test_a_black_box_gets_cells_as_its_own_rows_spell_them():
    def approves(rows):
        return (rows.age.str[1:].astype(int) > 60) | (rows.plan == " plus")

    rows = X.assign(age="$" + X.age.astype(str), plan=" " + X.plan.astype(object).fillna("basic"))
    explainer = SurrogateExplainer(approves, generations=1, query_budget=0, random_state=0)
    found = explainer.fit(rows).counterfactuals(
        rows[:1].assign(age="$30", plan=" basic"), "age,plan"
    )
    assert found[["age", "plan"]].to_numpy().tolist() == [["$30", " plus"], ["$61", " basic"]]


def test_dependence_shows_which_way_a_column_acts_within_the_queries(regressor):
    attribution = regressor.model_.attribution()
    age, spend, *_ = dependences(attribution, X, attribution.inputs, None)
    assert np.polyfit(age.positions, age.table.mean_score, 1)[0] == pytest.approx(2, abs=0.05)
    assert spend.table.mean_score[
        :-1
    ].is_monotonic_decreasing and age.table.share.sum() == pytest.approx(1)
    asked = []
    foreign = attribution_of(lambda rows: asked.append(len(rows)) or rows.age.to_numpy(float), X)
    asked.clear()
    assert dependences(foreign, X, attribution.inputs, 400) and sum(asked) <= len(X) + 400
