"""An explanation changes only when the model has, and its verdict does not hang on a row."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from evogrove import SurrogateExplainer
from evogrove.components.base.start_from import InheritanceWarning


def table(rows, seed):
    rng = np.random.default_rng(seed)
    numbers = pd.DataFrame(rng.uniform(0, 100, (rows, 3)).round(1), columns=["debt", "age", "pay"])
    return numbers.assign(plan=rng.choice(["basic", "plus", "family", "trial"], rows))


def rule(rows, debt=70):
    return np.where((rows.debt > debt) & rows.plan.isin(["basic", "trial"]), "leave", "stay")


def quick(box, rows, **settings):
    usual = {"generations": 4, "population": 12, "query_budget": 3000, "random_state": 1}
    return SurrogateExplainer(box, **usual | settings).fit(rows)


X, LATER, HELD_OUT = table(1000, 0), table(1100, 1), table(2000, 2)


@pytest.fixture(scope="module")
def first():
    return quick(rule, X, random_state=0)


def test_the_tree_is_kept_whatever_the_order_of_columns_and_categories(first):
    rows = LATER[LATER.plan != "trial"].iloc[:, ::-1]
    later = quick(lambda each: rule(each, 70.2), rows, start_from=first)
    assert later.changes_.unchanged and later.changes_.summary == "the rules are unchanged"
    np.testing.assert_array_equal(later.predict(HELD_OUT), first.predict(HELD_OUT))
    assert sum(each.leaf.rows for each in later.rules_) == len(rows)


def test_a_threshold_moves_before_a_split_is_added(first):
    later = quick(lambda rows: rule(rows, 55), LATER, start_from=first)
    changes = later.changes_
    assert changes.moved and not changes.added and not changes.dropped
    assert later.score(HELD_OUT) > 0.99
    was = changes.lines[0].partition("(was: ")[2]
    assert was and "THEN" not in was


def test_a_new_rule_is_added_to_those_that_still_hold(first):
    def changed(rows):
        return np.where((rows.age > 80) & (rows.debt <= 70), "leave", rule(rows))

    later = quick(changed, LATER, start_from=first)
    assert not later.changes_.dropped and any("age" in str(each) for each in later.changes_.added)
    assert later.score(HELD_OUT) > 0.99


def test_limits_and_lost_columns_overrule_the_earlier_tree(first):
    assert quick(rule, LATER, start_from=first, max_complexity=1).complexity_ == 1
    without = quick(rule, LATER, start_from=first, drop=["plan"])
    assert without.changes_.dropped and "plan" not in str(without.rules_)
    with pytest.warns(InheritanceWarning, match="another kind of answer"):
        assert quick(lambda rows: rows.debt / 7, LATER, start_from=first).changes_ is None


def test_a_regression_tree_keeps_its_numbers_until_they_are_wrong():
    def price(rows, step=10):
        return step * (rows.plan == "plus") + rows.age / 50

    old = quick(price, X, max_complexity=1)
    assert quick(price, LATER, start_from=old, max_complexity=1).changes_.unchanged
    dearer = quick(lambda rows: price(rows, 20), LATER, start_from=old, max_complexity=1)
    assert dearer.changes_.moved and dearer.score(HELD_OUT) > 0.98


@pytest.mark.slow
def test_stability_is_what_the_next_seed_gives():
    def wavy(rows):
        return rows.debt + 30 * np.sin(rows.age / 9) + rows.pay / 3 > 80

    settings = {"query_budget": None, "generations": 2}
    run, rerun = (
        quick(wavy, X, stability_runs=1, **settings),
        quick(wavy, X, random_state=2, **settings),
    )
    stability = run.assess(HELD_OUT).stability
    assert stability.leaves == (rerun.n_leaves_,)
    assert stability.fidelities == [pytest.approx(rerun.score(HELD_OUT))]


def test_two_rows_do_not_reverse_a_verdict_and_it_says_how_many_would_settle_it(first):
    rows = HELD_OUT.head(300)
    answers, standings = rule(rows), []
    for position in np.flatnonzero(answers == "leave")[:25]:
        standings.append(first.assess(rows, predictions=answers).standing)
        if standings[-3:] == ["close"] * 3:
            close = first.assess(rows, predictions=answers)
        answers[position] = "stay"
    assert (standings[0], standings[-1]) == ("faithful", "unfaithful")
    assert standings.count("close") > 4 and not close.faithful
    assert "too close to call" in close.verdict and "would settle it" in close.verdict


def test_a_rule_with_few_held_out_rows_is_named_with_their_number(first):
    leaves = first.predict(HELD_OUT) == "leave"
    rows = pd.concat([HELD_OUT[leaves].head(3), HELD_OUT[~leaves]])
    [number] = [each.number for each in first.rules_ if each.prediction == "leave"]
    assessment = first.assess(rows)
    assert f"Rule {number} was tested on only 3 held-out rows." in assessment.sentences
    assert assessment.fidelity > 0.99 and assessment.standing == "close"


def test_the_sound_rules_of_a_rough_tree_are_named():
    def partly_wild(rows):
        return (rows.debt > 70) & ((rows.age * 10).round() % 2 == 0)

    assessment = quick(partly_wild, X, max_complexity=1).assess(HELD_OUT)
    assert assessment.reliable_share == pytest.approx(0.7, abs=0.03)
    assert f"covers {assessment.reliable_share:.0%} of rows, and the model" in assessment.verdict


def test_no_leaf_names_a_class_that_the_model_only_memorised():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(3000, 12))).add_prefix("x")
    y = rng.random(3000) < np.where(rows.x0 > 1, 0.15, 0.03)
    forest = RandomForestClassifier(40, random_state=0).fit(rows[:1500], y[:1500])
    explainer = quick(forest, rows[:1500])
    assert forest.predict(rows[1500:]).mean() < 0.005 and not explainer.predict(rows).any()
    assert "memorised" in explainer.assess(rows[1500:]).verdict
