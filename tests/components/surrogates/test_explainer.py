import itertools
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor

from evogrove import AutoVoter, InputError, SurrogateExplainer
from tests.samples import QUICK_SPACE, customers_xy

X, Y = customers_xy()
X_NEW = customers_xy(seed=1)[0]


def rule(rows):
    return np.where(
        (rows.age >= 50) & rows.plan.isin(["basic", "family"]) | rows.spend.isna(), "leave", "stay"
    )


def quick(black_box=None, **settings):
    return SurrogateExplainer(
        black_box,
        **{"generations": 6, "population": 16, "query_budget": 2000, "random_state": 0} | settings,
    )


def test_it_recovers_groups_thresholds_and_the_way_of_missing_values():
    state = random.getstate()
    explainer = quick(rule).fit(X)
    assert explainer.score(X_NEW) == 1 and explainer.complexity_ == 3
    assert (
        any("age ≥ 50" in str(found) for found in explainer.rules_) and random.getstate() == state
    )
    assert clone(explainer).fit(X, Y).tree_ == explainer.tree_, "true labels must change nothing"


def test_a_difference_of_products_is_constructed_unless_forbidden():
    scales = pd.DataFrame(itertools.product(range(1, 6), repeat=4), columns=list("abcd"))
    explainer = quick(
        lambda rows: rows.a * rows.b > rows.c * rows.d, generations=15, max_complexity=4
    )
    assert explainer.fit(scales).score(scales) > 0.99
    assert explainer.set_params(constructed=False).fit(scales).score(scales) < 0.85


def test_equal_categories_are_constructed():
    monks = pd.DataFrame(itertools.product("xyz", repeat=5), columns=list("abcde"))
    explainer = quick(
        lambda rows: (rows.a == rows.b) | (rows.e == "x"), generations=12, max_complexity=3
    ).fit(monks)
    assert explainer.score(monks) == 1 and any("a = b" in str(found) for found in explainer.rules_)


def test_synthetic_rows_keep_to_types_ranges_categories_and_the_budget():
    asked = []
    explainer = quick(lambda rows: (asked.append(rows), rule(rows))[1], query_budget=700).fit(X)
    real, made = asked
    assert len(made) == explainer.n_queries_ == 700 and made.dtypes.equals(real.dtypes)
    assert made.age.between(X.age.min(), X.age.max()).all() and set(made.plan.dropna()) <= set(
        X.plan.dropna()
    )
    assert made.spend.equals(made.spend.round(2)) and len(made.merge(X)) < 350


def test_the_front_can_be_steered():
    explainer = quick(AutoVoter(space=QUICK_SPACE, generations=1, random_state=0).fit(X, Y)).fit(X)
    sizes, fidelities = zip(
        *((point.complexity, point.merit) for point in explainer.front_), strict=True
    )
    assert (
        list(sizes) == sorted(set(sizes))
        and list(fidelities) == sorted(set(fidelities))
        and len(sizes) > 3
    )
    assert fidelities[sizes.index(explainer.complexity_)] >= max(fidelities) - 0.0075
    assert explainer.set_params(tolerance=0).choose().complexity_ == sizes[-1]
    assert explainer.set_params(tolerance=1).choose().complexity_ == 0
    explainer.set_params(tolerance=None)
    assert explainer.choose(min_fidelity=0.6).complexity_ == 1
    assert (
        explainer.choose(max_complexity=2).complexity_ <= 2
        and explainer.choose(position=0).n_leaves_ == 1
    )
    assert "<svg" in explainer._repr_html_() and "Average" in explainer.black_box._repr_html_()


def test_costs_and_left_out_columns_change_the_tree():
    twins = X.assign(years=X.age)

    def used(**settings):
        explainer = quick(**settings).fit(twins, twins.age >= 50)
        return [
            explainer.schema_.features[n].name for n in explainer.model_.used_features
        ], explainer.complexity_

    assert used(feature_costs={"years": 0.5}) == (["years"], 0.5) and used(drop=["age"]) == (
        ["years"],
        1,
    )
    with pytest.raises(InputError, match="Did you mean 'years'"):
        used(feature_costs={"yeras": 2})


def test_the_thesis_preset_keeps_a_front_and_picks_its_most_faithful_tree():
    events = []
    explainer = SurrogateExplainer(rule, preset="thesis", random_state=0).fit(
        X, callbacks=[events.append]
    )
    assert (len(events), events[-1].evaluations, explainer.n_queries_) == (51, 5100, 0)
    assert events[-1].hypervolume > events[0].hypervolume
    assert explainer.model_ is explainer.front_[-1].model and explainer.score(X_NEW) > 0.9
    np.testing.assert_allclose(explainer.predict_proba(X_NEW).sum(axis=1), 1)


def test_a_regressor_gets_means_and_r_squared():
    rows = X[["age", "active"]].to_numpy(float)
    forest = RandomForestRegressor(10, random_state=0).fit(rows, rows[:, 0] / 10 + 3 * rows[:, 1])
    explainer = quick(forest).fit(rows)
    assert explainer.classes_ is None and not hasattr(explainer, "predict_proba")
    assert explainer.assess(X_NEW[["age", "active"]].to_numpy(float)).fidelity > 0.9


def test_a_row_is_explained():
    explained = (
        quick(rule).fit(X).explain_row({"age": 70, "spend": 10.0, "plan": "basic", "active": True})
    )
    assert (explained.prediction, explained.agrees, explained.fidelity) == (
        "leave",
        True,
        1,
    ) and "age ≥ 50" in explained.path
    assert 40 < explained.support < 100


def test_the_assessment_is_plain_about_a_poor_tree():
    good = quick(rule, stability_runs=2).fit(X).assess(X_NEW)
    assert (
        good.verdict.startswith("This tree is faithful to the model.")
        and good.interval[0] < 1
        and good.stability.agreement > 0.95
    )
    assert (
        good.fidelity >= good.cart_fidelity > good.majority_fidelity
        and good.per_class.rows.sum() == good.per_leaf.rows.sum() == 300
    )
    poor = quick(lambda rows: rows.age % 2, max_complexity=3).fit(X).assess(X_NEW)
    assert "This tree is not faithful" in poor.verdict and "Do not rely on rule" in poor.verdict
    assert poor.interval[0] < poor.fidelity < poor.interval[1]
