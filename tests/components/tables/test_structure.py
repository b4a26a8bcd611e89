"""Which rows a search keeps together, with no setting."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier

from evogrove import AutoVoter, AutoVoterRegressor, EnsembleEvolverRegressor, InputError
from evogrove.components.ensembles.members.learnt import inner_folds
from evogrove.components.tables.structure.finding import find_structure
from evogrove.components.tables.structure.structure import Structure
from tests.samples import sales

ROWS = 600


def found(frame, y, time_column=None, group_column=None):
    return find_structure(frame, np.asarray(y), time_column, group_column, None, None)


def dates(start, days):
    return pd.Timestamp(start) + pd.to_timedelta(days, unit="D")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("x7", lambda d: d),
        ("x7", lambda d: d.strftime("%d/%m/%Y")),
        ("date_key", lambda d: d.strftime("%Y%m%d").astype(int)),
        ("ts", lambda d: d.as_unit("s").astype(int)),
    ],
)
def test_a_time_is_found_however_it_is_written(rng, name, spell):
    days = rng.permutation(ROWS)
    frame = pd.DataFrame({name: spell(dates("2022-01-01", days)), "x": rng.normal(size=ROWS)})
    structure = found(frame, (days // 25 % 2))
    assert structure.time_column == name and (np.diff(structure.times[days.argsort()]) == 1).all()


def test_a_relation_that_flips_shows_the_time_though_the_label_looks_steady(rng):
    frame = pd.DataFrame({"x1": dates("2022-01-01", range(ROWS)), "x": rng.normal(size=ROWS)})
    assert found(frame, 1 * ((frame.x > 0) ^ (frame.index > 300))).time_column == "x1"
    assert found(frame, 1 * (frame.x > 0)).time_column is None


@pytest.mark.parametrize(("name", "years"), [("x1", 60), ("date_of_birth", 8)])
def test_a_date_of_birth_is_no_time_even_if_age_decides_the_label(rng, name, years):
    days = rng.integers(0, 365 * years, ROWS)
    assert found(pd.DataFrame({name: dates("1945-01-01", days)}), 1.0 * days).times is None


def test_two_times_are_asked_about_only_if_they_differ(rng):
    first, second = rng.permutation(ROWS), rng.permutation(ROWS)
    frame = pd.DataFrame({"a": dates("2022-01-01", first), "b": dates("2022-01-03", first)})
    assert found(frame, 1.0 * first).time_column == "a"
    frame["b"] = dates("2022-01-01", second)
    with pytest.raises(InputError, match="Pass `time_column`"):
        found(frame, 1.0 * first + second)
    assert found(frame, 1.0 * first + second, "none").times is None


@pytest.mark.parametrize(("name", "spell"), [("customer_id", int), ("x1", "K-{}".format)])
def test_rows_of_one_customer_do_not_flatter_the_search(rng, name, spell):
    owner = rng.permutation(ROWS) // 6
    X = pd.DataFrame(rng.normal(size=(100, 3))[owner] + rng.normal(0, 0.01, (ROWS, 3)))
    X = X.add_prefix("f").assign(**{name: list(map(spell, owner))})
    y, quick = rng.integers(0, 2, 100)[owner], {"space": [ExtraTreesClassifier(10)], "cv": 2}
    search = AutoVoter(**quick, candidates=1, random_state=0).fit(X, y)
    assert search.group_column_ == name and search.cv_score_ < 0.7
    assert name not in [column.name for column in search.schema_.used]
    flattered = AutoVoter(**quick, candidates=1, random_state=0, group_column="none").fit(X, y)
    assert flattered.cv_score_ > 0.9


def test_the_event_wins_over_the_signup_though_tenure_decides_the_label(rng):
    tenure = rng.permutation(ROWS)
    frame = pd.DataFrame({"signup_date": dates("2020-01-01", tenure)})
    frame["txn_dt"] = dates("2023-01-01", rng.permutation(ROWS) // 200 * 30)
    assert found(frame, 1.0 * tenure).time_column == "txn_dt"


@pytest.mark.parametrize("staggered", [0, 1])
def test_snapshots_that_repeat_their_customers_outcome_are_never_parted(rng, staggered):
    customer, month = np.divmod(np.arange(ROWS), 6)
    days = 30 * (month + staggered * (customer // 5))
    frame = pd.DataFrame({"date": dates("2022-01-01", days), "customer_id": customer})
    y = rng.integers(0, 2, 100)[customer]
    structure = found(frame, y)
    assert structure.key_column == "customer_id" and (structure.times is not None) == staggered
    for train, held in [structure.hold_out(y, 0.2, 0), *structure.folds(3, y, 0)]:
        assert not set(customer[train]) & set(customer[held])


def test_a_category_or_a_measurement_is_no_group(rng):
    area = rng.integers(1000, 1100, ROWS)
    frame = pd.DataFrame({"area": area, "size": area + rng.normal(size=ROWS)})
    frame["town"] = [f"town {chr(65 + n % 26)}" for n in area]
    assert found(frame, area + rng.normal(size=ROWS)).groups is None


def test_copies_stay_together_even_with_keys_of_their_own(rng):
    frame = pd.concat([pd.DataFrame(rng.normal(size=(200, 3))).add_prefix("f")] * 3)
    y = np.tile(np.arange(200) < 20, 3).astype(int)
    train, test = found(frame.assign(key=range(600)), y).hold_out(y, 0.2, 0)
    assert not set(train % 200) & set(test % 200) and y[test].sum() == 12


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(12, 80), st.integers(0, 3))
def test_nothing_learns_from_a_later_row_or_from_the_gap(seed, moments, gap):
    rng = np.random.default_rng(seed)
    times, strata = 1.0 * rng.integers(0, moments, 300), np.zeros(300, int)
    structure = Structure(times, gap=gap)
    for train, held in [structure.hold_out(strata, 0.2, seed), *structure.folds(5, strata, seed)]:
        assert times[train].max() + max(gap, 1) <= times[held].min()
        assert np.isin(times, times[held]).sum() == len(held)
    fold, weights = inner_folds(300, None, None, rng, (times, gap))
    for number in np.unique(fold):
        assert (times[weights[:, number] > 0] + max(gap, 1) <= times[fold == number].min()).all()


def test_a_trend_is_extended():
    rows = sales(500)
    past, future = rows[:1400], rows[1800:]
    search = AutoVoterRegressor(candidates=4, cv=2, random_state=0)
    search.fit(past.drop(columns="sold"), past.sold)
    assert search.time_column_ == "date"
    assert abs(np.mean(search.predict(future) - future.sold)) < 4  # a tree is short by 12


def test_the_evolver_finds_a_cycle_that_no_calendar_has(rng):
    days = np.arange(1500) // 2
    X = pd.DataFrame({"date": dates("2022-01-01", days), "x": rng.normal(size=1500)})
    y = 3.0 * (days % 11 < 4) + X.x + rng.normal(0, 0.3, 1500)
    search = EnsembleEvolverRegressor(generations=2, cv=2, random_state=0).fit(X[:1300], y[:1300])
    assert search.features_.feature.str.contains(r"cycle of (?:11|22|33|44|55) days").any()
    assert search.score(X[1300:], y[1300:]) > 0.85
    assert search.predict_row(X.iloc[-1].to_dict())["prediction"] == pytest.approx(
        search.predict(X[-1:])[0], abs=1e-3
    )


@pytest.mark.parametrize("chances, found", [([1] * 8, "year"), (range(1, 9), None)])
def test_the_year_of_a_yearly_record_is_its_time(chances, found):
    rng = np.random.default_rng(0)
    years = rng.choice(np.arange(2015, 2023), 2000, p=np.divide(chances, sum(chances)))
    frame = pd.DataFrame({"x": rng.normal(size=2000), "year": years})
    structure = find_structure(frame, frame.x.to_numpy() + years / 2, None, None, None, None)
    assert structure.time_column == found
