"""Families that stop early, and what becomes of their fits."""

import doctest
import sys

import numpy as np
import pytest
import yaml
from scipy.optimize import approx_fprime

import evogrove
from evogrove import AutoVoterRegressor, KernelRegressor
from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.learners.lightgbm import LightGbm
from evogrove.components.ensembles.members import folds
from evogrove.components.ensembles.members.tasks import FinalFit, FitGroup, FoldFit, group_by_fit
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.own import kernel, network
from evogrove.components.ensembles.own.network import _Trainer
from evogrove.components.ensembles.spaces import loading
from evogrove.components.ensembles.tree import Member, Step, members
from evogrove.components.tables.splitting import make_folds
from evogrove.components.targets.target import Standardised
from evogrove.registry.exports.catalogue import export
from evogrove.registry.packaging.storage import load_model, save_model
from tests.samples import houses_xy

NETWORK = "evogrove.components.ensembles.own.network.NetworkRegressor"
ITERATIVE = [
    ("xgboost.XGBRegressor", "n_estimators", {}),
    ("lightgbm.LGBMRegressor", "n_estimators", {"subsample": 0.7}),
    ("catboost.CatBoostRegressor", "iterations", {"learning_rate": 0.2, "depth": 3}),
    (NETWORK, "updates", {"width": 16}),
]
X, Y = houses_xy(rows=300)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 4)).astype(np.float32)
    target, y = Standardised.of(features[:, 0] + rng.normal(size=200))
    split = make_folds(3, target.strata(y), None, 0)
    return TrainingData(features, y, target, np.zeros(4, int), split, seed=1)


def ladder(name, parameter, others, sizes):
    return group_by_fit(Member(Step.of(name, {parameter: n} | others)) for n in sizes)[0]


@pytest.mark.parametrize("family", ITERATIVE, ids=lambda family: family[0])
def test_a_fit_ends_when_it_gains_nothing_and_equals_separate_ones_until_then(rows, family):
    group = ladder(*family, (5, 20, 1000, 4000))
    result = FoldFit(group, 0, seconds=600).run(rows)
    assert 20 < result.reached < 1000
    assert (len(result.scores), result.out_of_time) == (3, False)
    for size, scores in zip((5, 20), result.scores, strict=False):
        [alone] = FoldFit(FitGroup(group.base, (size,)), 0).run(rows).scores
        np.testing.assert_allclose(scores, alone, atol=1e-5)


@pytest.mark.parametrize("family", ITERATIVE, ids=lambda family: family[0])
def test_without_time_it_ends_at_its_first_size(rows, family):
    result = FoldFit(ladder(*family, (5, 20, 1000)), 0, seconds=1e-9).run(rows)
    assert (result.reached, result.out_of_time, len(result.scores)) == (5, True, 1)


@pytest.mark.parametrize("family", ITERATIVE, ids=lambda family: family[0])
def test_a_truncated_model_has_the_size_and_predictions_of_a_separate_fit(rows, family):
    """Truncating a booster sets private attributes, so this fails if its library changes them."""
    group = ladder(*family, (5, 20))
    small = group.members[0]
    truncated = FinalFit(group, 200).run(rows)[small]
    alone = FinalFit(FitGroup(group.base, (5,)), 200).run(rows)[small]
    assert truncated.classifier.get_params()[family[1]] == 5
    np.testing.assert_allclose(truncated.scores(rows.X), alone.scores(rows.X), atol=1e-6)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", ["Network", "Kernel"])
def test_a_public_path_gives_the_same_member_as_the_full_one(tmp_path, family, task):
    name = family + task
    full_path = f"evogrove.components.ensembles.own.{family.lower()}.{name}"
    shape = loading.data_shape(500, np.zeros(3), 2 if task == "Classifier" else 1)
    file = tmp_path / "space.yaml"
    for path in (f"evogrove.{name}", full_path):
        file.write_text(yaml.dump({"classifiers": {"ours": {"class": path}}}))
        assert loading.load_space(file, shape, onnx=True).portfolio == (Member(Step(full_path)),)
    [member] = loading.load_space([getattr(evogrove, name)()], shape).portfolio
    assert member == Member(Step(full_path))
    assert type(learner_of(member.classifier)).__name__ == family


@pytest.mark.parametrize("module", [kernel, network])
def test_the_examples_of_our_own_estimators_run(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed


def test_a_network_is_the_mean_of_its_folds_also_when_resumed_stored_and_exported(tmp_path):
    params = {"updates": 80, "width": 8}
    entry = {"class": "evogrove.NetworkRegressor", "params": params, "scalers": ["squash"]}
    space = {"regressors": {"n": entry}}
    search = AutoVoterRegressor(
        space=space, candidates=1, random_state=0, checkpoint=tmp_path / "c"
    )
    first = search.fit(X, Y).predict(X)
    np.testing.assert_array_equal(search.fit(X, Y).predict(X), first)
    save_model(search.model_, tmp_path)
    model = load_model(tmp_path)
    assert [len(fits) for fits in model.fitted.values()] == [5]
    np.testing.assert_array_equal(model.predict(X), first)
    assert [export(model, name, tmp_path, X).agreement for name in ("onnx", "python")] == [1, 1]
    past = [(np.arange(end), np.arange(end, end + 100)) for end in (100, 200)]
    [refitted] = search.set_params(cv=past, checkpoint=None).fit(X, Y).model_.fitted.values()
    assert len(refitted) == 1


def test_after_a_search_on_a_sample_the_booster_grows_on_all_rows(monkeypatch):
    monkeypatch.setattr(folds, "_MAX_FITTED_CELLS", 0)
    monkeypatch.setattr(folds, "_MIN_FITTED_ROWS", 300)
    space = {
        "regressors": {"l": {"class": "lightgbm.LGBMRegressor", "params": {"n_estimators": 16}}}
    }
    compiled, compile = [], LightGbm.compile

    def spy(learner, model, step):
        compiled.append(model.booster_)
        return compile(learner, model, step)

    monkeypatch.setattr(LightGbm, "compile", spy)
    search = AutoVoterRegressor(space=space, candidates=1, time_budget=600, random_state=0)
    [member] = members(search.fit(*houses_xy(rows=3000)).tree_)
    booster = compiled[-1]
    assert member.classifier.get("n_estimators") == booster.num_trees() > 16
    assert booster.dump_model()["tree_info"][0]["tree_structure"]["internal_count"] == 3000


def test_a_library_that_does_not_load_is_left_out(monkeypatch):
    def classes():
        shape = loading.data_shape(500, np.zeros(3), 2)
        space = loading.load_space(loading.BUILT_IN / "default.yaml", shape)
        return {member.classifier.title for member in space.portfolio}

    installed = classes()
    monkeypatch.setitem(sys.modules, "catboost", None)
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert installed - classes() == {"CatBoost", "LGBM"}


def test_the_networks_gradient_is_that_of_its_loss():
    rng = np.random.default_rng(0)
    state = _Trainer([3, 4, 4, 1], np.array([0, 1, 1]), np.zeros(1), rng)
    state._parameters += rng.normal(0, 0.3, len(state._parameters))
    inputs, start = rng.normal(size=(6, 3)).astype(np.float32), state._parameters.copy()
    state.backward(state.forward(inputs, None, rng))

    def loss(parameters):
        state._parameters[:] = parameters
        return float((state.forward(inputs, None, rng) ** 2).sum() / 2)

    np.testing.assert_allclose(state._gradient, approx_fprime(start, loss, 1e-3), atol=0.03)


@pytest.mark.parametrize("centres", [1000, 100])
def test_the_kernel_finds_the_columns_that_matter(centres):
    inputs = np.random.default_rng(0).normal(size=(600, 6))
    y = np.sin(2 * inputs[:, 0]) + inputs[:, 1]
    model = KernelRegressor(centres=centres, random_state=0).fit(inputs[:400], y[:400])
    assert model.scales_[0] > 10 * model.scales_[2:].max()
    assert model.score(inputs[400:], y[400:]) > 0.98
