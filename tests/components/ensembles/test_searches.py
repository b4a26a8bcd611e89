import multiprocessing
import random
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import make_scorer, recall_score
from sklearn.naive_bayes import GaussianNB

from evogrove import (
    AutoVoter,
    EnsembleEvolver,
    InputError,
)
from evogrove.components.base.errors import SearchFailedError
from evogrove.components.ensembles.members import cache, scheduler
from evogrove.components.ensembles.tree import members
from tests.samples import (
    QUICK_SPACE,
    Crashing,
    Failing,
    Hanging,
    customers_xy,
    slow_space,
)

X, Y = customers_xy(rows=160)
X_NEW, Y_NEW = customers_xy(rows=400, seed=1)
SEARCHES = {
    "evolver": lambda: EnsembleEvolver(candidates=18, cv=2),
    "thesis evolver": lambda: EnsembleEvolver(
        preset="thesis", generations=6, population=12, cv=2, crossover="pfc"
    ),
    "thesis autovoter": lambda: AutoVoter(preset="thesis", candidates=3, cv=2),
    "hard votes": lambda: EnsembleEvolver(voting="hard", generations=2, space=QUICK_SPACE),
    **{
        name: lambda name=name: AutoVoter(strategy=name, candidates=14, cv=2, space=slow_space())
        for name in ("random", "gp", "tpe")
    },
}


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.slow
def test_one_worker_and_two_find_the_same_good_model(name):
    python_state = random.getstate()
    numpy_state = np.random.get_state()[1].copy()
    events = []
    one = SEARCHES[name]().set_params(random_state=3, n_jobs=1).fit(X, Y, callbacks=[events.append])
    two = SEARCHES[name]().set_params(random_state=3, n_jobs=2).fit(X, Y)
    assert one.tree_ == two.tree_ and not one.hit_time_limit_
    np.testing.assert_array_equal(one.predict_proba(X_NEW), two.predict_proba(X_NEW))
    assert one.score(X_NEW, Y_NEW) > 0.75
    assert [event.index for event in events] == list(range(len(events))) and events[
        -1
    ].evaluations == one.n_evaluations_
    assert random.getstate() == python_state and (np.random.get_state()[1] == numpy_state).all()
    assert not multiprocessing.active_children()


@pytest.mark.slow
def test_members_that_fail_hang_or_crash_are_recorded_and_skipped():
    search = AutoVoter(
        space=[Failing(), Hanging(), Crashing(), GaussianNB()],
        generations=1,
        member_time_limit=1.5,
        random_state=0,
    )
    with pytest.warns(FitFailedWarning, match="never works"):
        search.fit(X, Y)
    assert sorted(search.failures_.values()) == [
        "ArithmeticError: never works",
        "it passed its time limit",
        "its worker process died",
    ]
    assert search.hit_time_limit_ and [m.classifier.title for m in members(search.tree_)] == [
        "GaussianNB"
    ]


def test_a_worker_that_is_killed_once_changes_nothing(tmp_path):
    calm, hit = (
        AutoVoter(
            space=slow_space(log=str(tmp_path / str(kill)), kill_once=kill),
            candidates=1,
            random_state=0,
        ).fit(X, Y)
        for kill in (None, "self")
    )
    assert not hit.failures_ and hit.cv_score_ == calm.cv_score_ and hit.n_fits_ == calm.n_fits_ + 1


def test_it_says_when_nothing_can_be_fitted(monkeypatch):
    monkeypatch.setattr(scheduler, "_MIN_OVERTIME", 1.0)
    with pytest.raises(SearchFailedError, match="never works"):
        AutoVoter(space=[Failing()], generations=2, random_state=0).fit(X, Y)
    with pytest.raises(InputError, match="Raise the time budget"):
        AutoVoter(space=[Hanging()], time_budget=0.3, random_state=0).fit(X, Y)


def test_the_budget_ends_a_fit_that_its_own_limit_would_not():
    started = time.monotonic()
    search = AutoVoter(
        space=[GaussianNB(), Hanging()],
        time_budget=2,
        member_time_limit=500,
        n_jobs=2,
        random_state=0,
    ).fit(X, Y)
    assert search.stopped_by_ == "time_budget" and time.monotonic() - started < 6


def test_a_resumed_search_repeats_no_fit_and_ends_alike(tmp_path):
    def search(generations, **options):
        return AutoVoter(
            space=slow_space(), generations=generations, random_state=0, **options
        ).fit(X, Y)

    first = search(2, checkpoint=tmp_path)
    resumed = search(3, checkpoint=tmp_path)
    unbroken = search(3)
    assert resumed.tree_ == unbroken.tree_ and first.n_fits_ + resumed.n_fits_ == unbroken.n_fits_
    with pytest.raises(InputError, match="other rows"):
        AutoVoter(generations=1, checkpoint=tmp_path, random_state=0).fit(X_NEW, Y_NEW)
    part = next(tmp_path.glob("*.npz"))
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(InputError, match=r"version 4.*truncated"):
        search(3, checkpoint=tmp_path)
    header = tmp_path / "checkpoint.json"
    header.write_text(header.read_text().replace('"version": 4', '"version": 9'))
    with pytest.raises(InputError, match="version 9"):
        search(3, checkpoint=tmp_path)


def test_the_cache_keeps_to_its_cap(monkeypatch):
    held, trim = [], cache.MemberCache.trim
    monkeypatch.setattr(
        cache.MemberCache,
        "trim",
        lambda self, keep: (trim(self, keep), held.append(len(self) - len(keep))),
    )
    search = EnsembleEvolver(
        space=slow_space(), generations=4, cache_mb=3 * 160 * 18 / 2**20, random_state=0
    ).fit(X, Y)
    assert search.n_evaluations_ > 10 and max(held) <= 3


def test_the_thesis_samples_large_data_until_its_last_generation(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 101)))
    space = slow_space(log=str(tmp_path / "log"))
    search = EnsembleEvolver(
        preset="thesis", space=space, generations=2, population=3, random_state=0
    ).fit(wide, wide[0] > 0)
    sizes = [int(line.split()[2]) for line in (tmp_path / "log").read_text().splitlines()]
    assert list(dict.fromkeys(sizes)) == [80, 400, 500] and search.stopped_by_ == "generations"


def test_groups_keep_a_memorising_member_from_looking_good():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    rows = rng.normal(size=(60, 3))[groups]
    labels = rng.integers(2, size=60)[groups]
    search = AutoVoter(space=["sklearn.tree.DecisionTreeClassifier"], generations=1, random_state=0)
    assert (
        search.fit(rows, labels, groups=range(300)).cv_score_ > 0.95
        and search.fit(rows, labels, groups=groups).cv_score_ < 0.7
    )


@pytest.mark.filterwarnings("ignore:recall_score ignores one kind of error")
def test_weights_and_scorers_steer_the_model():
    search = AutoVoter(space=QUICK_SPACE, generations=1, random_state=0, metric="accuracy")
    plain = (search.fit(X, Y).predict(X_NEW) == "leave").mean()
    assert (
        search.fit(X, Y, sample_weight=np.where(Y == "leave", 20, 1)).predict(X_NEW) == "leave"
    ).mean() > plain + 0.1
    rare = (Y == "stay") | (np.arange(len(Y)) % 6 == 0)

    def recall(**settings):
        fitted = AutoVoter(space=QUICK_SPACE, generations=1, random_state=0, **settings).fit(
            X[rare], Y[rare]
        )
        return recall_score(Y_NEW, fitted.predict(X_NEW), pos_label="leave")

    assert recall(metric="log_loss", class_weight="balanced") > recall(metric="log_loss") + 0.1
    assert (
        recall(metric=make_scorer(recall_score, pos_label="leave"))
        > recall(metric="log_loss") + 0.1
    )


def test_soft_votes_are_chosen_for_metrics_on_probabilities():
    search = EnsembleEvolver(
        preset="thesis",
        space=slow_space(),
        generations=1,
        population=8,
        cv=2,
        metric="roc_auc",
        random_state=0,
    )
    assert any("soft vote" in name for name in search.fit(X, Y).leaderboard_.candidate)


def test_a_space_of_ones_own(tmp_path):
    (tmp_path / "space.yaml").write_text(
        "classifiers: "
        "{ridge: {class: sklearn.linear_model.RidgeClassifier, "
        "params: {alpha: {low: 1e-2, high: 10.0}}}}"
    )
    for space in (
        tmp_path / "space.yaml",
        [BaggingClassifier(RidgeClassifier(alpha=2), n_estimators=3)],
    ):
        search = AutoVoter(space=space, generations=2, cv=2, random_state=0).fit(X, Y)
        assert (
            all("Ridge" in str(member) for member in members(search.tree_))
            and search.score(X_NEW, Y_NEW) > 0.8
        )
    for bad, message in [
        ("no.such.Thing", "Cannot import"),
        ("sklearn.svm.SVR", "not a scikit-learn classifier"),
    ]:
        with pytest.raises(InputError, match=message):
            AutoVoter(space=[bad], random_state=0).fit(X, Y)


@pytest.mark.parametrize("labels", [(True, False), (3, 10), (0.5, 1.5), ("a", "b", "c")])
def test_labels_come_back_as_they_were_given(labels):
    rows, y = customers_xy(classes=labels)
    predicted = (
        AutoVoter(space=QUICK_SPACE, generations=1, random_state=0)
        .fit(rows, y)
        .predict(rows.assign(plan="unseen"))
    )
    assert set(predicted.tolist()) == set(labels) and type(predicted.tolist()[0]) is type(labels[0])


@pytest.mark.filterwarnings("ignore")
def test_a_hundred_classes_and_one_with_a_single_row():
    y = np.r_[np.arange(396) % 99, 99]
    rows = np.c_[y % 10, y // 10] + np.random.default_rng(0).normal(0, 0.05, (397, 2))
    search = AutoVoter(space=QUICK_SPACE, generations=1, random_state=0).fit(rows, y)
    assert search.predict_proba(rows).shape == (397, 100) and search.score(rows, y) > 0.9
