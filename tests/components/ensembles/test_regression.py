import random

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_absolute_error, mean_pinball_loss, mean_squared_error

from evogrove import AutoVoterRegressor, EnsembleEvolverRegressor, InputError, SurrogateExplainer
from evogrove.components.ensembles.learners.catalogue import at_size, shared_fit
from evogrove.components.ensembles.members.processors import PROCESSORS_OF_NUMBERS
from evogrove.components.ensembles.members.tasks import FoldFit, group_by_fit
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.monotone import worst_reversals
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space
from evogrove.components.ensembles.tree import Member, Step, Vote
from evogrove.components.ensembles.voting import Combiner, MemberScores
from evogrove.components.runtime.outputs import Line
from evogrove.components.tables.splitting import make_folds
from evogrove.components.targets.goal import GoalWarning
from evogrove.components.targets.target import Standardised
from tests.samples import QUICK_REGRESSORS, houses_xy

X, Y = houses_xy()
X_NEW, Y_NEW = houses_xy(rows=3000, seed=1)
BOOSTED = {"class": "xgboost.XGBRegressor", "params": {"n_estimators": 40, "max_depth": 2}}


def family(entry, **params):
    return entry | {"params": entry.get("params", {}) | params}


SPACE = {
    "regressors": {
        "ridge": {"class": Ridge, "scalers": ["standard"]},
        "log": family(BOOSTED, target="log"),
        "poisson": family(BOOSTED, target="poisson"),
    }
}


def quick(kind=AutoVoterRegressor, **settings):
    return kind(**{"space": SPACE, "generations": 1, "cv": 3, "random_state": 0} | settings)


def covered(model, rows, truth):
    lower, upper = model.predict_interval(rows).T
    return (lower <= truth) & (truth <= upper)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(X, Y)


@pytest.fixture(scope="module")
def fitted_on_more_rows():
    return quick().fit(*houses_xy(rows=1500))


@pytest.fixture
def rows():
    target, y = Standardised.of(Y.to_numpy())
    features = np.random.default_rng(0).normal(size=(len(y), 10)).astype(np.float32)
    features[:, 0] = X.area / 50
    folds = make_folds(3, target.strata(y), None, 0)
    return TrainingData(features, y, target, np.zeros(10, int), folds, seed=1)


def test_it_predicts_new_rows_and_reports_its_error_as_a_positive_number(fitted):
    error = mean_squared_error(Y_NEW, fitted.predict(X_NEW)) ** 0.5
    assert fitted.score(X_NEW, Y_NEW) > 0.8
    assert fitted.cv_score_ == pytest.approx(error, rel=0.25)
    assert fitted.leaderboard_.cv_score[1:].is_monotonic_increasing


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_the_unit_of_the_target_changes_nothing_else(metric):
    settings = {"generations": 2, "population": 15, "crossover": "pfc", "metric": metric}
    plain = quick(EnsembleEvolverRegressor, **settings).fit(X, Y)
    for factor in (1e6, 3.7e-15):
        scaled = quick(EnsembleEvolverRegressor, **settings).fit(X, Y * factor)
        assert scaled.tree_ == plain.tree_
        assert scaled.cv_score_ == pytest.approx(factor * plain.cv_score_, rel=1e-9, abs=0)
        for method in ("predict", "predict_interval", "contributions"):
            actual = np.asarray(getattr(scaled, method)(X.head(5)))
            expected = getattr(plain, method)(X.head(5))
            np.testing.assert_allclose(actual / factor, expected, rtol=1e-9, atol=1e-6)


def test_the_unit_changes_no_explanation(fitted):
    def explained(predictions):
        tree = SurrogateExplainer(
            task="regression", generations=2, max_complexity=5, random_state=0
        )
        return tree.fit(X, predictions), tree.assess(X, predictions=predictions).cart_fidelity

    predictions = fitted.predict(X)
    plain, cart = explained(predictions)
    for rescaled in (1e6 * predictions, 1e-20 * predictions, 1.7e9 + predictions / 1e4):
        other, other_cart = explained(rescaled)
        assert len({rule.outcome for rule in other.rules_}) == plain.n_leaves_ > 2
        assert other_cart == pytest.approx(cart)
        np.testing.assert_allclose(other.model_.leaf_agreements, plain.model_.leaf_agreements, 1e-5)


def test_a_target_far_from_zero_keeps_its_detail():
    shifted = quick(space=[Ridge()]).fit(X, 1e12 + Y / 1e5)
    assert shifted.score(X_NEW, 1e12 + Y_NEW / 1e5) > 0.8


def test_a_soft_vote_is_a_weighted_mean_and_a_hard_one_a_median():
    predictions = np.random.default_rng(0).normal(size=(3, 50))
    voters = tuple(Member(Step(name)) for name in "abc")
    pairs = zip(voters, predictions, strict=True)
    combiner = Combiner.of(
        {m: MemberScores(scores[:, None], Line()) for m, scores in pairs}, np.zeros(1)
    )
    np.testing.assert_allclose(
        combiner.labels(Vote("soft", voters, (5, 3, 2))), [0.5, 0.3, 0.2] @ predictions
    )
    np.testing.assert_array_equal(
        combiner.labels(Vote("hard", voters)), np.sort(predictions, axis=0)[1]
    )


@pytest.mark.parametrize("settings", [{}, {"coverage": 0.6}, {"voting": "hard"}])
def test_intervals_hold_their_share_of_new_rows(settings, fitted_on_more_rows):
    model = quick(**settings).fit(*houses_xy(rows=1500)) if settings else fitted_on_more_rows
    assert covered(model, X_NEW, Y_NEW).mean() == pytest.approx(model.coverage, abs=0.035)


def test_intervals_are_wider_where_the_model_is_less_sure(fitted_on_more_rows):
    model = fitted_on_more_rows
    widths = np.ptp(model.predict_interval(X_NEW), axis=1)
    old = X_NEW.town == "old"
    constant_width = 2 * np.quantile(abs(model.predict(X_NEW) - Y_NEW), 0.9)
    assert widths[old].mean() > 2 * widths[~old].mean()
    assert covered(model, X_NEW[old], Y_NEW[old]).mean() > 0.85
    assert widths.mean() < constant_width


def test_an_interval_widens_where_the_members_disagree(fitted):
    largest = X.nlargest(1, "area")
    usual, unusual = (
        np.ptp(fitted.predict_interval(largest.eval(f"area = area * {k}"))) for k in (1, 3)
    )
    assert unusual > 1.2 * usual


def test_counts_get_no_negative_answer_and_their_zeros_are_covered():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2400, 2))
    counts = rng.poisson(np.exp(1.5 * rows[:, 0] - 1))
    model = quick(metric="neg_mean_poisson_deviance").fit(rows[:800], counts[:800])
    assert model.predict(3 * rows).min() > 0
    assert model.predict_interval(rows).min() == 0
    assert covered(model, rows[800:], counts[800:]).mean() > 0.86
    assert 0 < model.cv_score_ < 1.3


def test_other_scales_are_tried_only_on_a_skewed_target_that_is_never_negative():
    def tried(skew):
        space = load_space(BUILT_IN / "regression.yaml", data_shape(500, np.zeros(3), 1, skew))
        drawn = [space.sample(random.Random(seed)) for seed in range(200)]
        return {member.classifier.get("target", "plain") for member in (*drawn, *space.portfolio)}

    assert tried(2.0) == {"plain", "log", "poisson"}
    assert tried(0.1) == tried(-np.inf) == {"plain"}
    assert "target" not in str(quick().fit(X, Y - Y.mean()).leaderboard_.candidate.tolist())


def test_the_metric_steers_the_prediction():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 2))
    y = rows[:, 0] + rng.lognormal(size=3000)
    upper = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    mean, median, high = (
        quick(space=[Ridge()], metric=metric).fit(rows[:1000], y[:1000]).predict(rows[1000:])
        for metric in ("rmse", "neg_mean_absolute_error", upper)
    )
    assert mean_absolute_error(y[1000:], median) < 0.95 * mean_absolute_error(y[1000:], mean)
    assert (y[1000:] < high).mean() == pytest.approx(0.9, abs=0.03)


def test_weights_steer_the_fit_and_the_intervals():
    rng = np.random.default_rng(0)
    rows, counted = rng.normal(size=(800, 1)), np.arange(800) % 2 == 0
    y = np.where(counted, rows[:, 0], 50 - rows[:, 0]) + rng.normal(0, 0.1, 800)
    model = quick(space=[Ridge(0.01)]).fit(rows, y, sample_weight=1.0 * counted)
    assert model.score(rows[counted], y[counted]) > 0.98
    assert np.ptp(model.predict_interval(rows), axis=1).mean() < 0.5


def test_groups_keep_a_memorising_member_from_looking_good():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    rows, y = rng.normal(size=(60, 3))[groups], rng.normal(size=60)[groups]
    search = quick(space=["sklearn.tree.DecisionTreeRegressor"], cv=5)
    assert search.fit(rows, y, groups=range(300)).cv_score_ < 0.2
    assert search.fit(rows, y).cv_score_ > 0.8  # it finds the copies
    assert search.fit(rows, y, groups=groups).cv_score_ > 0.8


def test_a_monotone_column_holds_against_the_data():
    model = quick(monotone={"age": "up", "area": "up"}).fit(X, Y)
    assert max(worst_reversals(model.model_, X_NEW).values()) < 1e-6
    assert model.score(X_NEW, Y_NEW) > 0.7


def test_reasons_add_up_to_the_prediction(fitted):
    reasons, contributions = fitted.predict_reasons(X.head(6)), fitted.contributions(X.head(6))
    np.testing.assert_allclose(
        reasons.baseline + contributions.sum(axis=1), reasons.prediction, rtol=1e-5
    )
    assert reasons.reason_1_column.mode()[0] == "area"
    assert "explained_class" not in reasons


def test_two_workers_and_a_resumed_search_find_the_same_model(fitted, tmp_path):
    first = quick(n_jobs=2, checkpoint=tmp_path).fit(X, Y)
    resumed = quick(checkpoint=tmp_path).fit(X, Y)
    assert resumed.n_fits_ == 0
    for other in (first, resumed):
        np.testing.assert_array_equal(other.predict_interval(X), fitted.predict_interval(X))


@pytest.mark.parametrize(
    ("name", "parameter", "others"),
    [
        ("sklearn.ensemble.ExtraTreesRegressor", "n_estimators", {}),
        ("sklearn.ensemble.GradientBoostingRegressor", "n_estimators", {"target": "log"}),
        ("xgboost.XGBRegressor", "n_estimators", {"target": "poisson"}),
        ("sklearn.neighbors.KNeighborsRegressor", "n_neighbors", {"weights": "distance"}),
    ],
)
def test_a_shared_fit_equals_separate_ones(rows, name, parameter, others):
    members = [Member(Step.of(name, {parameter: size} | others)) for size in (3, 7, 12)]
    [group], (train, validation) = group_by_fit(members), rows.folds[0]
    for member, scores in zip(members, FoldFit(group, 0).run(rows).scores, strict=True):
        alone = rows.fit(member, train, 0)
        expected = alone.scores(alone.prepare(rows.X[validation]))
        np.testing.assert_allclose(scores, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_every_family_and_processor_learns(rows):
    space = load_space(BUILT_IN / "regression.yaml", data_shape(2000, np.zeros(10, int), 1, 2.0))
    ridge, rng = Step("sklearn.linear_model.Ridge"), random.Random(0)
    members = [family.sample(rng)._replace(processor=None) for family in space.families]
    members += [Member(ridge, None, Step.of(n, {"percent": 90})) for n in PROCESSORS_OF_NUMBERS]
    rows.X[::9, 1] = np.nan
    for group in group_by_fit(at_size(m, min(shared_fit(m)[1], 40)) for m in members):
        [predictions] = FoldFit(group, 0).run(rows).scores
        assert np.corrcoef(predictions[:, 0], rows.y[rows.folds[0][1]])[0, 1] > 0.3, str(group)


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, 0 * Y + 3, "constant"),
        ({}, X.town, "holds text"),
        ({}, Y.mask(Y.median() < Y, np.inf), "infinity"),
        ({"preset": "thesis"}, Y, "published method for classes"),
        ({"coverage": 90}, Y, "between 0 and 1"),
        ({"metric": "f1_weighted"}, Y, "does not work on numbers"),
        ({"metric": "rmes"}, Y, "rmse"),
        ({"metric": make_scorer(mean_squared_error)}, Y, "greater_is_better=False"),
        ({"metric": "neg_mean_squared_log_error"}, -Y, "does not work on this target"),
        ({"space": ["sklearn.svm.SVC"]}, Y, "not a scikit-learn regressor"),
        ({"space": {"regressors": {"a": family({"class": Ridge}, target="poisson")}}}, Y, "log"),
    ],
)
def test_what_cannot_be_regressed_is_refused(settings, y, message):
    with pytest.raises(InputError, match=message):
        quick(**settings).fit(X, y)


def test_it_warns_of_intervals_and_percentages_that_mean_little():
    with pytest.warns(GoalWarning, match="too few to place intervals of 99%"):
        quick(space=QUICK_REGRESSORS, coverage=0.99).fit(X.head(40), Y.head(40))
    with pytest.warns(GoalWarning, match="which is 0 in 5 rows"):
        quick(space=QUICK_REGRESSORS, metric="neg_mean_absolute_percentage_error").fit(
            X, pd.Series(np.r_[np.zeros(5), Y[5:]])
        )
