import itertools
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from evogrove import AutoVoter, SurrogateExplainer
from evogrove.components.reasons.any_model import attribution_of
from evogrove.components.reasons.background import synthetic_background
from evogrove.components.reasons.importance import mean_contributions
from evogrove.components.reasons.wording import reasons_table
from evogrove.components.tables.inference import infer_schema
from evogrove.registry.packaging.storage import load_model, save_model
from tests.samples import chance_of_event, customers_xy, rare_events

X, Y = customers_xy(rows=600)


@pytest.fixture(scope="module")
def search():
    space = [LogisticRegression(), RandomForestClassifier(10)]
    settings = {"positive_class": "leave", "cv": 2, "n_jobs": 1, "random_state": 0}
    return AutoVoter(space=space, generations=1, **settings).fit(X.assign(constant=1), Y)


def test_contributions_are_shapley_values_by_their_definition(search):
    row, background = X.iloc[3], search.model_.background

    def worth(known):
        return search.predict_proba(background.assign(**row[list(known)]))[:, 0].mean()

    expected = {
        name: sum(
            (worth([*others, name]) - worth(others)) / (4 * math.comb(3, size))
            for size in range(4)
            for others in itertools.combinations(X.columns.drop(name), size)
        )
        for name in X
    }
    actual = search.contributions(X.iloc[[3]]).iloc[0].to_dict()
    assert actual == pytest.approx(expected | {"constant": 0}, abs=1e-5)


def test_with_many_columns_they_still_add_up_and_spare_an_unused_one():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 30))).add_prefix("x")

    def score(frame):
        return frame.x0 * frame.x1 * frame.x2 + 2 * frame.x3

    attribution = attribution_of(score, rows)
    actual, background = attribution.contributions(rows.head(5)), attribution.background
    np.testing.assert_allclose(actual.sum(axis=1), score(rows.head(5)) - score(background).mean())
    np.testing.assert_allclose(actual.x3, 2 * (rows.x3.head(5) - background.x3.mean()))
    assert not actual.x4.any()


def test_a_row_gets_the_same_reasons_alone_among_others_and_when_stored(search, tmp_path):
    together = search.predict_reasons(X.head(8))
    save_model(search.model_, tmp_path)
    stored = load_model(tmp_path)
    alone = [stored.predict_reasons(X.iloc[[n]]) for n in range(8)]
    pd.testing.assert_frame_equal(pd.concat(alone), together, check_exact=True)
    np.testing.assert_allclose(together.score, search.predict_proba(X.head(8))[:, 0], atol=1e-5)


def test_reasons_tell_missing_from_high(search):
    rows = X.iloc[[0, 0, 0]].assign(spend=[59980, np.nan, 1])
    texts = search.predict_reasons(rows, 4).filter(regex=r"reason_\d$").to_numpy().ravel()
    assert [text for text in texts if text.startswith("spend")] == [
        "spend is high (59,980)",
        "spend is missing",
        "spend is low (1)",
    ]


def test_the_background_holds_nobodys_record_and_no_rare_value():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, 500).round(2),
            "savings": rng.lognormal(8, 2, 500).round(2),
            "job": ["astronaut"] * 3 + rng.choice(["cook", "clerk"], 497).tolist(),
        }
    )
    schema = infer_schema(people)
    background = synthetic_background(schema, schema.encode(people, np.float32))
    assert not background.income.isin(people.income).any()
    assert set(background.job) == {"cook", "clerk"}
    assert background.income.median() == pytest.approx(people.income.median(), rel=0.1)


def test_importance_ranks_the_columns_within_the_queries_allowed():
    rows, _ = rare_events(2000)
    batch_sizes = []

    def score(batch):
        batch_sizes.append(len(batch))
        return chance_of_event(batch)

    attribution = attribution_of(score, rows)
    batch_sizes.clear()
    means = mean_contributions(attribution, rows, queries=15_000).means
    assert means.index.tolist() == ["debt", "age", "noise"]
    assert sum(batch_sizes) <= len(rows) + 15_000
    assert mean_contributions(attribution, rows, queries=500) is None


def test_an_explainer_gives_the_black_boxs_contributions_and_not_its_trees():
    rows, y = rare_events(600)
    box = LogisticRegression().fit(rows, y)
    explainer = SurrogateExplainer(
        box, max_complexity=0, generations=1, query_budget=0, random_state=0
    ).fit(rows)
    sums = explainer.contributions(rows.head(6), "fraud").sum(axis=1)
    assert np.ptp(sums - box.predict_proba(rows.head(6))[:, 0]) < 1e-9


@pytest.mark.parametrize("container", [list, np.array])
def test_cells_that_are_lists_get_contributions_and_reasons(container):
    rows = pd.DataFrame({"tags": [container(["a", "b"][: n % 3]) for n in range(30)], "x": 1.0})
    attribution = attribution_of(lambda asked: asked.tags.map(len).to_numpy(float), rows)
    assert attribution.contributions(rows[:3]).tags.tolist() == pytest.approx([-1, 0, 1], abs=0.05)
    assert reasons_table(attribution, rows[:3], 1).reason_1[2].startswith("tags is ['a'")
