import mlflow
import numpy as np
import pytest

from evogrove import AutoVoter, TradeoffSearch
from evogrove.components.ensembles.learners.catalogue import box_type, model_size
from evogrove.components.ensembles.tree import Member, Step, Vote
from evogrove.components.metrics import Metric
from evogrove.components.tradeoff.displays import display
from evogrove.components.tradeoff.verdict import compare
from evogrove.mlproject.cli import run_job
from evogrove.registry.storage import load_model, save_model
from tests.jobs import all_runs, artifact
from tests.samples import customers_xy

OURS = "evogrove.components.tradeoff"
WHITE_BOXES = {
    "sklearn.tree.DecisionTreeClassifier": {"max_leaf_nodes": 12},
    f"{OURS}.evolved_tree.EvolvedTree": {},
    f"{OURS}.rule_list.RuleList": {},
    f"{OURS}.decision_table.DecisionTable": {},
    f"{OURS}.bayes_network.BayesNetwork": {"augmented": True},
    f"{OURS}.model_tree.LogisticModelTree": {},
    "sklearn.linear_model.LogisticRegression": {},
    "sklearn.neighbors.KNeighborsClassifier": {},
}


def lone(name, X, y, **params):
    family = {
        "class": name,
        "params": params,
        "scalers": ["none" if "Decision" in name else "standard"],
    }
    return AutoVoter(
        space={"classifiers": {"only": family}}, generations=1, cv=2, voting="hard", random_state=0
    ).fit(X, y)


@pytest.mark.parametrize("name", WHITE_BOXES, ids=lambda name: name.rpartition(".")[2])
def test_each_white_box_learns_shows_itself_and_can_be_stored(name, tmp_path):
    (X, y), (X_new, y_new) = (
        customers_xy(rows=600, seed=seed, classes=("a", "b", "c")) for seed in (0, 1)
    )
    search = lone(name, X, y, **WHITE_BOXES[name])
    assert search.score(X_new, y_new) > 0.6 and box_type(search.tree_) == "white"
    save_model(search.model_, tmp_path)
    model = load_model(tmp_path)
    np.testing.assert_array_equal(model.predict_proba(X_new), search.predict_proba(X_new))
    shown = display(model, X_new)
    assert "age" in (shown.svg or "") + ("" if shown.table is None else shown.table.to_csv())
    assert model_size(model.fitted[model.tree].classifier) > 1


def test_augmenting_naive_bayes_captures_an_interaction():
    X = np.random.default_rng(0).choice(["p", "q"], (400, 3))
    naive, augmented = (
        lone(f"{OURS}.bayes_network.BayesNetwork", X, X[:, 0] == X[:, 1], augmented=flag)
        for flag in (False, True)
    )
    assert naive.cv_score_ < 0.7 and augmented.cv_score_ == 1


def test_shown_coefficients_are_in_the_users_units():
    X, y = customers_xy()
    search = lone("sklearn.linear_model.LogisticRegression", X[["age"]], y)
    constant, slope = display(search.model_, X).table["for stay"]
    np.testing.assert_allclose(
        1 / (1 + np.exp(-constant - slope * X.age)), search.predict_proba(X)[:, 1], atol=2e-3
    )


def test_the_taxonomy():
    tree, forest, svm = (
        Step(f"sklearn.{name}")
        for name in ("tree.DecisionTreeClassifier", "ensemble.RandomForestClassifier", "svm.SVC")
    )
    bagged_svm = Step.of("sklearn.ensemble.BaggingClassifier", {"estimator": svm})
    assert [box_type(Member(step)) for step in (tree, forest, svm, bagged_svm)] == [
        "white",
        "grey",
        "black",
        "black",
    ]
    assert box_type(Vote("soft", (Member(tree), Member(tree, "standard")))) == "grey"
    assert (
        box_type(Vote("soft", (Member(tree), Member(forest))))
        == box_type(Member(tree, None, Step("pca")))
        == "black"
    )


@pytest.mark.parametrize(
    ("rows", "noise", "white", "conclusive"),
    [(5000, 1.0, True, True), (5000, 3.0, False, True), (20, 1.0, True, False)],
)
def test_the_verdict(rows, noise, white, conclusive):
    rng = np.random.default_rng(0)
    y, errors = np.arange(rows) % 2, rng.normal(size=rows)
    shares = [1 / (1 + np.exp(np.outer(y + scale * errors, [1, -1]))) for scale in (noise, 1.0)]
    verdict = compare(("a", "b"), *shares, y, Metric("roc_auc", np.arange(2)), 0.01)
    assert (verdict.recommend_white, verdict.conclusive, "too few" not in verdict.sentence) == (
        white,
        conclusive,
        conclusive,
    )


@pytest.mark.filterwarnings("ignore")
def test_the_papers_joint_search_still_ends_with_both_sides():
    search = TradeoffSearch(preset="paper", candidates=4, seeds=2, cv=2, random_state=0).fit(
        *customers_xy(rows=150)
    )
    assert search.selections_.selected.sum() == 2 and set(search.selections_.search) == {"joint"}
    assert search.white_.best.box == "white" != search.other_.best.box


@pytest.mark.filterwarnings("ignore")
def test_the_job_registers_both_models_and_marks_one(client, data):
    result = run_job(
        "tradeoff",
        data=data,
        candidates=3,
        seeds=1,
        cv=2,
        max_complexity=6,
        model_name="churn",
        n_jobs=1,
    )
    aliases = client.get_registered_model("churn").aliases
    assert (
        aliases["recommended"] == aliases[result.details["recommended"].replace("_", "-")]
        and len(set(aliases.values())) == 2
    )
    assert (
        client.get_model_version_by_alias("churn", "white-box").tags["evogrove.box_type"] == "white"
    )
    assert (
        result.metrics["white_box_size"] <= 6
        and result.metrics["loss_low"] < result.metrics["loss"] < result.metrics["loss_high"]
    )
    children = [
        run for run in all_runs(client) if run.data.tags.get("mlflow.parentRunId") == result.run_id
    ]
    assert {run.info.run_name.split()[0]: run.info.status for run in children} == dict.fromkeys(
        ("white", "grey", "black", "autovoter"), "FINISHED"
    )
    assert (
        max(len(client.get_metric_history(run.info.run_id, "trial_roc_auc")) for run in children)
        >= 3
    )
    assert "Ship the" in artifact(result.run_id, "report.html").read_text()
    for alias in ("white-box", "non-white-box"):
        model = mlflow.pyfunc.load_model(f"models:/churn@{alias}")
        assert model.predict(model.input_example)[0] in ("stay", "leave")
