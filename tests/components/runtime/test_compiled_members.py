"""The runtime gives what each library's own estimator gives."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsRegressor

from evogrove.components.ensembles.members.fitted import compile_members
from evogrove.components.ensembles.members.learnt import LearntFeatures
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.tree import Member, Step
from evogrove.components.runtime.neighbours import NearestRows
from evogrove.components.runtime.predictors import Library
from evogrove.components.runtime.program import Program
from evogrove.components.targets.target import Classes, Standardised

OWN = "evogrove.components.ensembles.own"
TREES = {"n_estimators": 12}
CATEGORICAL = {"native": True, "min_data_per_group": 2, "cat_smooth": 1, "min_child_samples": 3}
FOR_BOTH = [
    ("lightgbm.LGBM{}", TREES),
    ("lightgbm.LGBM{}", TREES | CATEGORICAL),
    ("lightgbm.LGBM{}", TREES | {"min_child_samples": 1000}),
    ("xgboost.XGB{}", TREES | {"max_depth": 4, "gamma": 0.5}),
    ("catboost.CatBoost{}", {"iterations": 6, "depth": 3}),
    ("sklearn.ensemble.HistGradientBoosting{}", {"max_iter": 6, "min_samples_leaf": 3}),
    ("sklearn.ensemble.ExtraTrees{}", {"n_estimators": 4}),
    ("sklearn.tree.DecisionTree{}", {"max_depth": 5}),
    ("sklearn.dummy.Dummy{}", {}),
    (OWN + ".network.Network{}", {"updates": 30, "width": 8, "ramps": 4}),
    (OWN + ".kernel.Kernel{}", {"centres": 20, "smooth": False}),
    (OWN + ".kernel.Kernel{}", {"centres": 20}),
]
CLASSIFIERS = [
    *((path.format("Classifier"), params) for path, params in FOR_BOTH),
    ("sklearn.linear_model.LogisticRegression", {}),
    (
        "sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
        {"solver": "lsqr", "shrinkage": 0.1},
    ),
    (
        "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis",
        {"solver": "eigen", "shrinkage": 0.3},
    ),
    ("sklearn.naive_bayes.GaussianNB", {"var_smoothing": 0.01}),
    ("sklearn.svm.LinearSVC", {}),
    ("sklearn.svm.SVC", {}),
    ("sklearn.svm.SVC", {"kernel": "poly", "degree": 2, "coef0": 1.0}),
]
REGRESSORS = [
    *((path.format("Regressor"), params) for path, params in FOR_BOTH),
    ("lightgbm.LGBMRegressor", TREES | {"target": "poisson"}),
    ("xgboost.XGBRegressor", TREES | {"target": "poisson"}),
    ("sklearn.ensemble.HistGradientBoostingRegressor", {"max_iter": 4, "target": "poisson"}),
    ("sklearn.linear_model.Ridge", {"target": "log"}),
    ("sklearn.svm.SVR", {"kernel": "linear"}),
]
LEFT_TO_LIBRARIES = [
    ("sklearn.neighbors.KNeighborsClassifier", {"weights": "distance"}),
    ("sklearn.neighbors.KNeighborsClassifier", {"p": 1}),
    ("sklearn.linear_model.RidgeClassifier", {}),
    ("lightgbm.LGBMClassifier", TREES | {"sigmoid": 2.0}),
    ("catboost.CatBoostClassifier", {"iterations": 4, "native": True}),
]
COUNTS = np.array([0, 0, 0, 2, 5, 40])


def encoded(rows, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(rows, 3)).round(1), rng.integers(-1, COUNTS[3:], (rows, 3))]
    signal = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 4] % 2 + X[:, 5] % 3
    X[:, 1:][rng.random((rows, 5)) < 0.1] = np.nan
    return X.astype(np.float32), signal


def assert_same_scores(members, classes, seed, learnt):
    """Fit each member on two sets of rows, the second without a class, and run all together."""
    X, signal = encoded(240, seed)
    if classes:
        ranks = signal.argsort().argsort()
        target, y = Classes.of(ranks * classes // len(X))
    else:
        target, y = Standardised.of(np.exp(signal / 3))
    features = LearntFeatures.needed(COUNTS, (), 0) if learnt else None
    data = TrainingData(X, y, target, COUNTS, [], seed, learnt=features)
    subsets = [np.arange(len(X)), np.flatnonzero(y != 1 if classes > 2 else X[:, 4] != 2)]
    fitted = {}
    for member in members:
        first, second = (data.fit(member, rows, n) for n, rows in enumerate(subsets))
        fitted[member] = replace(first, twins=(second,))
    compiled = compile_members(fitted)
    program = Program(list(compiled.values()), target.width)
    new = np.vstack([X[:60], encoded(90, seed + 1)[0], np.full((1, 6), np.nan, np.float32)])
    new[-2, 0] = 1e6
    in_batch = program.scores(new)
    for (member, model), scores in zip(fitted.items(), in_batch, strict=True):
        prepared = {p: p.prepare(p.learnt.transform(new) if learnt else new) for p in model.parts}
        expected = np.mean([part.scores(rows) for part, rows in prepared.items()], axis=0)
        np.testing.assert_allclose(scores.T[:-2], expected[:-2], atol=5e-5, err_msg=str(member))
        np.testing.assert_allclose(scores.T[-1], expected[-1], atol=5e-5, err_msg=str(member))
    assert np.isfinite(in_batch).all()
    for row in range(0, 150, 10):
        alone = program.scores(new[row : row + 1])
        np.testing.assert_allclose(alone[..., 0], in_batch[..., row], atol=2e-5)
    return [fits[0].predictor for fits in compiled.values()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_every_known_family_compiles_to_the_same_scores(classes):
    families = CLASSIFIERS if classes else REGRESSORS
    members = [Member(Step.of(*family), "standard") for family in families]
    predictors = assert_same_scores(members, classes, 0, learnt=classes == 2)
    assert not any(isinstance(predictor, Library) for predictor in predictors)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [2, 4])
def test_any_other_estimator_is_left_to_its_library(classes):
    members = [Member(Step.of(*family), "robust") for family in LEFT_TO_LIBRARIES]
    predictors = assert_same_scores(members, classes, 0, learnt=True)
    assert all(isinstance(predictor, Library) for predictor in predictors)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("decimals", [0, 4])
def test_one_rows_neighbours_are_scikit_learns_also_among_ties(weights, decimals):
    rng = np.random.default_rng(0)
    X = (50 + rng.normal(size=(400, 3))).round(decimals).astype(np.float32)
    estimator = KNeighborsRegressor(7, weights=weights, algorithm="brute")
    estimator.fit(X[:300], rng.normal(size=300))
    found = [NearestRows(estimator, 0).outputs(row[None])[0, 0] for row in X[250:]]
    np.testing.assert_allclose(found, estimator.predict(X[250:]), atol=1e-4)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=25)
@given(st.data(), st.sampled_from([0, 2, 3]), st.integers(0, 100), st.booleans())
def test_any_members_with_any_preprocessing_share_one_program(data, classes, seed, learnt):
    def member(family, scaler, processor, impute):
        takes_codes = "native" in family[1] or "Hist" in family[0]
        is_pca = processor is not None and processor.name == "pca"
        return Member(
            Step.of(*family), scaler, None if takes_codes and is_pca else processor, impute
        )

    members = st.builds(
        member,
        st.sampled_from(CLASSIFIERS if classes else REGRESSORS),
        st.sampled_from(["standard", "squash", "minmax"]),
        st.sampled_from([None, *(Step.of(name, {"percent": 50}) for name in ("anova", "pca"))]),
        st.sampled_from(["median", "mode"]),
    )
    assert_same_scores(data.draw(st.lists(members, min_size=1, max_size=3)), classes, seed, learnt)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("path", "objective", "classes"),
    [
        ("lightgbm.LGBMClassifier", "regression", 2),
        ("lightgbm.LGBMRegressor", "binary", 0),
        ("xgboost.XGBClassifier", "reg:squarederror", 2),
    ],
)
def test_a_booster_with_an_objective_of_the_other_task_keeps_its_scores(path, objective, classes):
    step = Step.of(path, {"n_estimators": 6, "objective": objective})
    assert_same_scores([Member(step, "standard")], classes, 0, learnt=False)
