import runpy
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from evogrove import AutoVoter, AutoVoterRegressor, InputError, SurrogateExplainer
from evogrove.components.ensembles.members.refit import refit_on
from evogrove.components.ensembles.tree import Member, Step, Vote
from evogrove.components.persistence.onnx_graph import Graph
from evogrove.components.runtime.outputs import Calibration, Line
from evogrove.components.targets.target import codes_among
from evogrove.mlproject.cli import run_job
from evogrove.registry.exports.catalogue import FORMATS, export
from evogrove.registry.exports.onnx import export as onnx_export
from evogrove.registry.exports.onnx.models import onnx_inputs, open_session, to_onnx
from evogrove.registry.packaging.storage import load_model, save_model
from tests.jobs import artifact, explain, search
from tests.samples import QUICK_SPACE, awkward_table, customers, customers_xy, houses_xy
from tests.surrogate_trees import FRAME, surrogates

FEW = {"n_estimators": 6}
NATIVE = {"native": True, "min_data_per_group": 5, "min_child_samples": 5, "max_cat_to_onehot": 2}
OWN = "evogrove.components.ensembles.own"
MEMBERS = [
    ("sklearn.linear_model.LogisticRegression", {}),
    ("sklearn.svm.LinearSVC", {}),
    (
        "sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
        {"solver": "lsqr", "shrinkage": 0.1},
    ),
    (
        "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis",
        {"solver": "eigen", "shrinkage": 0.1},
    ),
    ("sklearn.naive_bayes.GaussianNB", {"var_smoothing": 0.1}),
    ("sklearn.svm.SVC", {"relative_gamma": 1.0}),
    ("sklearn.svm.SVC", {"kernel": "poly"}),
    ("sklearn.svm.SVC", {"kernel": "linear"}),
    ("sklearn.neighbors.KNeighborsClassifier", {"weights": "distance", "p": 1}),
    ("sklearn.neural_network.MLPClassifier", {"updates": 60}),
    ("sklearn.tree.DecisionTreeClassifier", {"max_depth": 3}),
    ("sklearn.ensemble.RandomForestClassifier", FEW),
    ("sklearn.ensemble.ExtraTreesClassifier", FEW),
    ("sklearn.ensemble.BaggingClassifier", FEW),
    ("sklearn.ensemble.AdaBoostClassifier", FEW),
    ("sklearn.ensemble.GradientBoostingClassifier", FEW),
    ("sklearn.ensemble.HistGradientBoostingClassifier", {"max_iter": 6}),
    ("xgboost.XGBClassifier", FEW),
    ("lightgbm.LGBMClassifier", FEW),
    ("lightgbm.LGBMClassifier", FEW | NATIVE),
    ("catboost.CatBoostClassifier", {"iterations": 6, "depth": 3, "learning_rate": 0.3}),
    (f"{OWN}.network.NetworkClassifier", {"updates": 40, "ramps": 4, "width": 8}),
    (f"{OWN}.kernel.KernelClassifier", {"centres": 60}),
]
REGRESSORS = [
    ("sklearn.linear_model.Ridge", {"target": "log"}),
    ("sklearn.dummy.DummyRegressor", {}),
    ("sklearn.svm.SVR", {"relative_gamma": 1.0}),
    ("sklearn.neighbors.KNeighborsRegressor", {"weights": "distance"}),
    ("sklearn.neural_network.MLPRegressor", {"updates": 60}),
    ("sklearn.tree.DecisionTreeRegressor", {"max_depth": 3}),
    ("sklearn.ensemble.ExtraTreesRegressor", FEW),
    ("sklearn.ensemble.GradientBoostingRegressor", FEW),
    ("sklearn.ensemble.HistGradientBoostingRegressor", {"max_iter": 6}),
    ("sklearn.ensemble.HistGradientBoostingRegressor", {"max_iter": 6, "target": "poisson"}),
    ("xgboost.XGBRegressor", FEW | {"target": "log"}),
    ("xgboost.XGBRegressor", FEW | {"target": "poisson"}),
    ("lightgbm.LGBMRegressor", FEW | NATIVE | {"target": "poisson"}),
    ("catboost.CatBoostRegressor", {"iterations": 6, "depth": 3, "learning_rate": 0.3}),
    (f"{OWN}.network.NetworkRegressor", {"updates": 40, "dropout": 0.1, "width": 8}),
    (f"{OWN}.kernel.KernelRegressor", {"smooth": False, "target": "log"}),
]


def onnx_probabilities(model, rows):
    return np.transpose(open_session(to_onnx(model)).run(None, onnx_inputs(model.schema, rows))[1:])


def scripted(model, tmp_path, X, y):
    export(model, "python", tmp_path, X)
    return runpy.run_path(str(tmp_path / "model.py"))["build"]().fit(X, y)


@pytest.mark.parametrize("classes", [("a", "b"), (1, 2, 3, 4)], ids=len)
@pytest.mark.parametrize(
    ("name", "params"), MEMBERS, ids=[name.rpartition(".")[2] for name, _ in MEMBERS]
)
def test_each_member_is_the_same_when_stored_in_onnx_and_as_a_script(
    name, params, classes, tmp_path
):
    (X, y), (rows, _) = (customers_xy(rows=200, seed=seed, classes=classes) for seed in (0, 1))
    rows.loc[::11, "plan"] = "unseen"
    space = {"classifiers": {"only": {"class": name, "params": params, "scalers": ["squash"]}}}
    fitted = AutoVoter(space=space, generations=1, cv=2, random_state=0).fit(X, y)
    save_model(fitted.model_, tmp_path)
    model, expected = load_model(tmp_path), fitted.predict_proba(rows)
    np.testing.assert_array_equal(model.predict_proba(rows), expected)
    for converted in (
        onnx_probabilities(model, rows),
        scripted(model, tmp_path, X, y).predict_proba(rows),
    ):
        np.testing.assert_allclose(converted, expected, atol=2e-3)


@pytest.mark.parametrize(("name", "params"), REGRESSORS, ids=str)
def test_each_regressor_is_the_same_when_stored_in_onnx_and_as_a_script(name, params, tmp_path):
    (X, y), (rows, _) = houses_xy(rows=200), houses_xy(rows=200, seed=1)
    space = {"regressors": {"only": {"class": name, "params": params, "scalers": ["squash"]}}}
    fitted = AutoVoterRegressor(space=space, generations=1, cv=2, random_state=0).fit(X, y)
    save_model(fitted.model_, tmp_path)
    model = load_model(tmp_path)
    np.testing.assert_array_equal(model.predict_interval(rows), fitted.predict_interval(rows))
    assert export(model, "onnx", tmp_path, rows).agreement == 1
    np.testing.assert_allclose(
        scripted(model, tmp_path, X, y).predict(rows), fitted.predict(rows), rtol=1e-4
    )


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_the_check_of_medians_tells_rounding_from_a_fault_in_any_unit(unit, tmp_path, monkeypatch):
    X, y = houses_xy(rows=200)
    base = (
        AutoVoterRegressor(space=["sklearn.svm.SVR"], generations=1, cv=2, random_state=0)
        .fit(X, y * unit)
        .model_
    )
    chosen = [Member(Step.of(name, params), "standard") for name, params in REGRESSORS[:4]]
    tree = Vote("hard", (Vote("hard", tuple(chosen)), *chosen[2:]))
    parts = {"fitted": dict.fromkeys(chosen, ()), "calibrations": dict.fromkeys(chosen, Line())}
    model = refit_on(replace(base, tree=tree, **parts), X, base.target.encode(y * unit), None, 0)
    rows = houses_xy(rows=200, seed=1)[0]
    assert [export(model, name, tmp_path, rows).miss for name in ("onnx", "python")] == [None] * 2
    moved = replace(
        model, calibration=base.calibration._replace(offset=base.calibration.offset + 2e-3)
    )
    wrong = replace(FORMATS["onnx"], write=lambda _, path: onnx_export.write(moved, path))
    monkeypatch.setitem(FORMATS, "onnx", wrong)
    assert export(model, "onnx", tmp_path, rows).agreement == 0


def test_nested_hard_votes_with_processors_keep_their_tie_rule(tmp_path):
    table = awkward_table()
    X, y = table.drop(columns="label"), table.label
    bayes = Step("sklearn.naive_bayes.GaussianNB")
    base = AutoVoter(space=QUICK_SPACE, generations=1, random_state=0).fit(X, y).model_
    a, b, c, d = chosen = [
        Member(bayes, scaler, Step.of(processor, {"percent": percent}))
        for scaler, processor, percent in [
            ("standard", "pca", 20),
            ("robust", "anova", 10),
            ("minmax", "pca", 40),
            (None, "chi2", 15),
        ]
    ]
    tree = Vote("hard", (Vote("hard", (c, b, a)), d, a, b, c))
    unfitted = replace(
        base,
        tree=tree,
        calibration=None,
        fitted=dict.fromkeys(chosen, ()),
        calibrations=dict.fromkeys(chosen, Calibration(1.0, (0.0,) * 3)),
    )
    model = refit_on(unfitted, X, codes_among(y, base.classes), None, seed=0)
    rows = X.apply(lambda column: np.random.default_rng(len(column.name)).permutation(column))
    expected = model.predict_proba(rows)
    assert (np.diff(np.sort(expected)[:, -2:]) < 1e-3).any(), "no ties to test on"
    for converted in (
        onnx_probabilities(model, rows),
        scripted(model, tmp_path, X, y).predict_proba(rows),
    ):
        np.testing.assert_allclose(converted, expected, atol=1e-9)


@pytest.mark.parametrize("name", FORMATS)
@given(model=surrogates)
def test_a_surrogate_is_the_same_at_thresholds_and_on_missing_values(tmp_path_factory, name, model):
    assert export(model, name, tmp_path_factory.mktemp("export"), FRAME).agreement == 1


def test_dates_and_regressors_are_exported_where_they_can_be(tmp_path):
    days = pd.date_range("2023-01-01", periods=300, freq="29h")
    rows = pd.DataFrame({"day": days.strftime("%d.%m.%Y %H:%M"), "n": np.arange(300) % 9})
    wanted = (
        1.5 * (days.day_of_week > 4)
        + (days > "2023-07-01")
        + 0.3 * (days.month % 6 == 0)
        + 0.7 * (days.hour > 11)
    )
    model = (
        SurrogateExplainer(task="regression", generations=2, random_state=0)
        .fit(rows, wanted)
        .model_
    )
    assert (
        len(model.used_features) >= 3
        and export(model, "sql", tmp_path, rows).agreement
        == export(model, "python", tmp_path, rows).agreement
        == 1
    )
    with pytest.raises(InputError, match="dates in column 'day'"):
        export(model, "onnx", tmp_path, rows)
    model = (
        SurrogateExplainer(task="regression", generations=1, drop=["day"], random_state=0)
        .fit(rows, rows.n / 2)
        .model_
    )
    assert export(model, "onnx", tmp_path, rows).agreement == 1


def test_the_jobs_log_checked_exports(client, data, tmp_path):
    result = search(data, onnx=True, candidates=5, model_name="m")
    assert (
        result.metrics["onnx_agreement"] == 1
        and "KNeighbors" not in artifact(result.run_id, "leaderboard.csv").read_text()
    )
    rows = customers(30, seed=2).astype({"age": float, "active": str})
    labels = mlflow.pyfunc.load_model(result.details["onnx_model_uri"]).predict(rows)["label"]
    assert labels.tolist() == mlflow.pyfunc.load_model("models:/m/1").predict(rows).tolist()
    assert explain(result.details["onnx_model_uri"]).metrics["test_fidelity"] > 0.7
    exported = run_job(
        "export", model_uri=explain("models:/m/1").model_uri, format="sql", output="rules.sql"
    )
    assert exported.metrics == {"sql_agreement": 1} and (
        tmp_path / "rules.sql"
    ).read_text().startswith("CASE")
    with pytest.raises(InputError, match="Only a surrogate"):
        run_job("export", model_uri="models:/m/1", format="sql")


def test_an_unfaithful_export_fails_and_names_the_member(client, searched, monkeypatch):
    uri = searched.model_uri
    affine = Graph.affine
    monkeypatch.setattr(
        Graph, "affine", lambda graph, X, weights, bias: affine(graph, X, -weights, bias)
    )
    result = run_job("export", model_uri=uri, model_name="onnx")
    assert "LogisticRegression" in result.missed_gate and result.metrics["onnx_agreement"] < 0.995
    assert not client.search_registered_models("name = 'onnx'") and not result.model_uri
