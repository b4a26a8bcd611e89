import random
import time

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVR

from evogrove.components.ensembles.learners.catalogue import at_size, model_size, shared_fit
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.learners.histogram import _read_trees
from evogrove.components.ensembles.members.tasks import FinalFit, FitGroup, FoldFit, group_by_fit
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space
from evogrove.components.ensembles.spaces.space import PROCESSOR
from evogrove.components.ensembles.tree import Member, Step
from evogrove.components.runtime.neighbours import stored_rows
from evogrove.components.tables.splitting import make_folds
from evogrove.components.targets.target import Classes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def rows():
    X, y = make_classification(150, 10, n_informative=5, n_classes=3, random_state=0)
    return TrainingData(
        X.astype(np.float32),
        y,
        Classes(np.arange(3)),
        np.zeros(10, int),
        make_folds(3, y, None, 0),
        seed=1,
    )


@pytest.mark.parametrize(
    ("name", "parameter", "others"),
    [
        ("sklearn.ensemble.RandomForestClassifier", "n_estimators", {}),
        ("sklearn.ensemble.ExtraTreesClassifier", "n_estimators", {}),
        ("sklearn.ensemble.AdaBoostClassifier", "n_estimators", {}),
        ("sklearn.ensemble.GradientBoostingClassifier", "n_estimators", {}),
        ("xgboost.XGBClassifier", "n_estimators", {"subsample": 0.7}),
        ("sklearn.neighbors.KNeighborsClassifier", "n_neighbors", {}),
        ("sklearn.neighbors.KNeighborsClassifier", "n_neighbors", {"weights": "distance"}),
    ],
)
def test_a_shared_fit_equals_separate_ones(rows, name, parameter, others):
    members = [Member(Step.of(name, {parameter: size} | others)) for size in (3, 7, 12)]
    [group] = group_by_fit(members)
    train, validation = rows.folds[0]
    shared = FoldFit(group, 0).run(rows).scores
    final = FinalFit(group, 150).run(rows)
    for member, scores in zip(members, shared, strict=True):
        alone = rows.fit(member, train, 0)
        np.testing.assert_allclose(
            scores, alone.scores(alone.prepare(rows.X[validation])), atol=1e-6
        )
        whole = rows.fit(member, np.arange(150), "all")
        np.testing.assert_allclose(final[member].scores(rows.X), whole.scores(rows.X), atol=1e-6)


def test_boosters_whose_prefixes_differ_do_not_share():
    members = [
        Member(Step.of("xgboost.XGBClassifier", {"n_estimators": n, "booster": "gblinear"}))
        for n in (3, 7)
    ]
    assert len(group_by_fit(members)) == 2


def test_the_private_attributes_that_we_read_from_scikit_learn_are_still_there():
    X = np.array([[3.0], [7.0]] * 30)
    y = X[:, 0]
    stored_X, codes = stored_rows(KNeighborsClassifier().fit(X, y))
    assert (stored_X.tolist(), codes.tolist()) == (X.tolist(), [0, 1] * 30)
    assert SVR(gamma="auto").fit(X, y)._gamma == 1
    booster = HistGradientBoostingRegressor(max_iter=2, categorical_features=[0], random_state=0)
    trees, base, [categories] = _read_trees(booster.fit(X, y))
    assert (len(trees), base, categories.tolist(), model_size(booster)) == (2, [5], [3, 7], 2)


def test_lightgbm_keeps_no_history_of_its_validation_losses(rows):
    member = Member(Step.of("lightgbm.LGBMClassifier", {"n_estimators": 3}))
    train, validation = rows.folds[0]
    fitted = rows.fit(member, train, 0, EarlyStopping([3], 600), validation)
    assert fitted.classifier.evals_result_ == {}


def test_preprocessing_sees_only_the_folds_training_rows(rows):
    train, validation = rows.folds[0]
    rows.X[validation] += 1000
    fitted = rows.fit(Member(Step("sklearn.naive_bayes.GaussianNB"), "standard"), train, 0)
    assert np.abs(fitted.preprocessing.centre).max() < 5


@pytest.mark.parametrize(
    "file", ["default.yaml", "thesis_evolver.yaml", "thesis_autovoter.yaml", "tradeoff.yaml"]
)
def test_every_family_and_processor_of_a_built_in_space_fits(rows, file):
    space = load_space(BUILT_IN / file, data_shape(2000, np.zeros(10, int), 3))
    rng = random.Random(0)
    processors = {
        step.name: step for step in space.families[0].dimensions[PROCESSOR].values if step
    }
    members = [family.sample(rng) for family in space.families]
    members += [
        Member(Step("sklearn.naive_bayes.GaussianNB"), None, step) for step in processors.values()
    ]
    rows.X[::9, 0] = np.nan
    for group in group_by_fit(at_size(m, min(shared_fit(m)[1], 40)) for m in members):
        np.testing.assert_allclose(
            FoldFit(group, 0).run(rows).scores.sum(axis=2), 1, atol=1e-4, err_msg=str(group)
        )


def test_preparing_the_rows_counts_in_a_final_fits_time(rows, monkeypatch):
    """Otherwise the fit of a large table overruns, is killed, and leaves only a small sample's."""
    base, _ = shared_fit(Member(Step.of("xgboost.XGBClassifier", {"n_estimators": 9})))
    task = FinalFit(FitGroup(base, (3, 6, 9)), 150, seconds=1000)
    assert list(task.run(rows)) == [at_size(base, 9)]
    prepare, clock = TrainingData._prepare, time.perf_counter

    def slowly(*arguments):
        monkeypatch.setattr(time, "perf_counter", lambda: clock() + 2000)
        return prepare(*arguments)

    monkeypatch.setattr(TrainingData, "_prepare", slowly)
    assert list(task.run(rows)) == [at_size(base, 3)]
