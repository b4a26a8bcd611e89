"""Counterfactuals and dependences name only values that a column takes, and nobody's own."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from evogrove import AutoVoter, InputError
from evogrove.components.ensembles import storage
from evogrove.components.reasons.any_model import attribution_of, counterfactuals_of
from evogrove.components.reasons.counterfactuals import Aim
from evogrove.components.reasons.dependence import dependences
from evogrove.components.reasons.domain import domain_of
from evogrove.components.tables.inference import infer_schema
from evogrove.components.targets.predictions import Predictions

pytestmark = pytest.mark.filterwarnings(
    "ignore::evogrove.components.reasons.counterfactuals.NoCounterfactualWarning"
)
N, RNG = 1200, np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "term": RNG.choice([6, 12, 24, 36, 61], N),
        "late": np.where(RNG.random(N) < 0.4, 99_999_999, RNG.integers(0, 40, N)),
        "usage": np.where(RNG.random(N) < 0.1, RNG.uniform(500, 9000, N), RNG.random(N)).round(5),
        "income": RNG.lognormal(10, 0.5, N).round(2),
        "home": RNG.choice(["family", "own", "rent"], N),
        "contact": [f"p{n}@example.org" if n % 3 else "none" for n in range(N)],
    }
)


def changes(approves, rows, changeable, typical=LOANS):
    def ask(asked):
        return Predictions(np.where(approves(asked), "approved", "declined"), "labels")

    schema = infer_schema(typical, ["contact"] if "contact" in typical else [])
    return counterfactuals_of(ask, typical, schema, changeable, Aim()).changed_rows(rows, 3)


@pytest.fixture(scope="module")
def model():
    y = LOANS.term / 20 + (LOANS.home == "own") + np.random.default_rng(1).normal(0, 0.2, N) > 2
    rows = pd.get_dummies(LOANS.drop(columns="contact"), columns=["home"])
    search = AutoVoter(
        space=[DecisionTreeClassifier(max_depth=3)], candidates=1, cv=2, random_state=0
    )
    return storage.from_files(storage.to_files(search.fit(rows, y).model_))


@pytest.mark.parametrize(
    ("approves", "now", "changeable", "expected"),
    [
        (lambda r: r.term > 36, {"term": 12}, "term", 61),
        (lambda r: r.late > 50, {"late": 3}, "late", 99_999_999),
        (lambda r: r.usage < 0.605, {"usage": 0.7}, "usage", 0.6),
        (lambda r: r.usage < 0.605, {"usage": 8000.0}, "usage=down", 0.6),
        (lambda r: r.usage < 0.605, {"usage": 0.7}, "usage=..0.255", 0.255),
        (lambda r: r.usage < 0.605, {"usage": 0.7}, {"usage": (0.1, 0.3)}, 0.3),
        (lambda r: r.term > 12, {"term": 12}, "term=30..", 36),
        (lambda r: r.term > 12, {"term": 12}, "term = 6|48|72", 48),
        (lambda r: r.term > 12, {"term": 12}, {"term": [72, 48]}, 48),
        (lambda r: r.term != 24, {"term": 24}, "term=up:12|61", 61),
        (lambda r: r.home != "rent", {"home": "rent"}, "home=own", "own"),
    ],
)
def test_the_nearest_value_that_is_taken_and_allowed_is_named(approves, now, changeable, expected):
    [name] = now
    assert changes(approves, LOANS.head(1).assign(**now), changeable)[name].tolist() == [expected]


@pytest.mark.parametrize(
    ("changeable", "message"),
    [
        ("term=40..50", "takes no value"),
        ("usage=2..400", "takes no value"),
        ("term=50..40", "Swap"),
        ("term=sideways", "cannot move"),
        ("home=castle", "no value 'castle'"),
        ({"home": []}, "empty"),
    ],
)
def test_limits_that_cannot_be_kept_are_refused(changeable, message):
    with pytest.raises(InputError, match=message):
        changes(lambda rows: rows.term > 12, LOANS.head(1), changeable)


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("dtype", [int, bool])
def test_indicators_change_together(dtype, drop_first):
    rows = pd.get_dummies(
        LOANS[["home", "term"]], columns=["home", "term"], dtype=dtype, drop_first=drop_first
    )
    rows = rows.sample(frac=1, axis="columns", random_state=0)
    renting = rows[(LOANS.home == "rent") & (LOANS.term == 12)].head(1)
    found = changes(lambda r: (r.home_own + 0) * (r.term_61 + 0) > 0, renting, list(rows), rows)
    assert [name for name in sorted(rows) if found[name].item()] == ["home_own", "term_61"]
    assert changes(lambda r: r.home_own > 0, renting, "home_own", rows).empty
    not_renting = changes(lambda r: r.home_rent == 0, renting, "home_rent", rows)
    assert len(not_renting) == drop_first


def test_one_odd_value_does_not_make_a_column_finer_elsewhere():
    limits = np.r_[np.random.default_rng(0).geometric(0.1, N - 1) * 10_000, 16_001]
    rows = LOANS.assign(limit=limits)
    found = changes(lambda r: r.limit > 452_000, rows.head(1), "limit", rows)
    assert found.limit.item() in (460_000, 470_000)


def test_indicators_are_found_without_a_shared_name_and_unrelated_flags_are_not():
    rows = pd.get_dummies(LOANS.home).assign(short=LOANS.term < 20, rich=LOANS.income > 30_000)
    assert domain_of(infer_schema(rows), rows).indicators == [(["family", "own", "rent"], True)]


def test_a_stored_model_proposes_possible_rows_and_holds_nobodys_number(model):
    rows = pd.get_dummies(LOANS.drop(columns="contact"), columns=["home"]).head(12)
    found = model.counterfactuals(["term", *rows.filter(like="home")], Aim()).changed_rows(rows, 3)
    assert found.index.nunique() == 12 and found.term.isin(LOANS.term).all()
    assert (found.filter(like="home").sum(axis=1) == 1).all()
    stored = json.dumps([model.domain.to_dict(), model.background.to_dict("list")])
    numbers = {float(text) for text in re.findall(r"\d+\.?\d*", stored)}
    assert numbers.isdisjoint([*LOANS.income, *LOANS.usage[LOANS.usage > 1]])
    older = replace(model, domain=None).counterfactuals("term", Aim()).changed_rows(rows, 1)
    assert len(older) and older.term.isin(LOANS.term).all()


def test_nobody_is_offered_what_is_someone_elses():
    row = LOANS.iloc[[1]]
    assert changes(lambda r: r.contact.str.match(r"p[2-9]"), row, "contact").empty
    assert (
        changes(lambda r: r.contact != row.contact.item(), row, "contact").contact.item() == "none"
    )
    written = LOANS.assign(income=LOANS.income.map("${:,.2f}".format))
    found = changes(
        lambda r: r.income.str.replace(r"[$,]", "", regex=True).astype(float) >= 40_000,
        written.head(1).assign(income="$20,000.00"),
        "income",
        written,
    )
    assert found.income.tolist() == ["$40,000.00"]


def test_dependence_shows_missing_values_and_no_rare_one():
    rows = LOANS[["income", "contact"]].mask(np.arange(2 * N).reshape(N, 2) % 10 < 2)
    attribution = attribution_of(lambda r: r.isna().sum(axis=1).to_numpy(float), rows)
    income, contact = dependences(attribution, rows, infer_schema(rows, ["contact"]).used, None)
    assert contact.table.value.tolist() == ["none", "(missing)"]
    assert set(income.positions).isdisjoint(LOANS.income)
    for table in (income.table, contact.table):
        assert (table.value.iloc[-1], table.share.iloc[-1]) == ("(missing)", 0.2)
        assert table.mean_score.iloc[-1] - table.mean_score[0] == pytest.approx(1)
