"""An alias moves only on evidence, and can be given back."""

import mlflow
import numpy as np
import pandas as pd
import pytest

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from tests.jobs import QUICK_EXPLAIN, artifact, search
from tests.samples import QUICK_REGRESSORS, QUICK_SPACE, customers, houses


def train(table, **flags):
    space = QUICK_REGRESSORS[:1] if "price" in table else QUICK_SPACE[:1]
    quick = {"candidates": 1, "space": space, "scheduler": "synchronous"}
    return search(table, **quick | {"model_name": "m", "promote": "champion"} | flags)


def champion(client):
    return int(client.get_model_version_by_alias("m", "champion").version)


@pytest.mark.parametrize("rule", ["better", "not-worse"])
def test_a_few_test_rows_promote_nothing(client, rule):
    train(customers(600))
    result = train(customers(50, seed=1), promote_if=rule)
    assert champion(client) == 1, result.promotion


def test_the_same_recipe_on_new_rows_is_not_worse_and_can_be_rolled_back(client):
    for seed in range(3):
        result = train(customers(4000, seed), promote_if="not-worse")
    assert champion(client) == 3, result.promotion
    for expected in (2, 1):
        result = run_job("rollback", model_name="m", alias="champion")
        assert champion(client) == expected and result.model_uri == f"models:/m/{expected}"
    assert "It became 'champion'" in artifact(result.run_id, "summary.md").read_text()
    for alias, message in (("champion", "no record of which version"), ("other", "No version")):
        with pytest.raises(InputError, match=message):
            run_job("rollback", model_name="m", alias=alias)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda rows: rows.assign(price=rows.price / 1000), "another unit"),
        (lambda rows: rows.assign(price=rows.price * 2.2), "another unit"),
        (lambda rows: rows.assign(rent=rows.pop("price"), price=1), "it predicts 'price'"),
    ],
)
def test_another_label_does_not_take_the_alias(client, change, reason):
    train(houses())
    rows = change(houses(seed=1))
    result = train(rows, target="rent" if "rent" in rows else "price")
    assert champion(client) == 1 and reason in result.promotion


def test_an_alias_that_moved_meanwhile_stays(client, monkeypatch):
    train(customers(), drop="age,plan")
    train(customers(), promote=None)
    create = mlflow.MlflowClient.create_model_version

    def meanwhile(*arguments, **options):
        client.set_registered_model_alias("m", "champion", "2")
        return create(*arguments, **options)

    monkeypatch.setattr(mlflow.MlflowClient, "create_model_version", meanwhile)
    result = train(customers(1000, seed=1))
    assert champion(client) == 2 and "were not compared" in result.promotion


def test_main_always_waits_for_its_explanation(client):
    flags = QUICK_EXPLAIN | {"candidates": 1, "cv": 2, "min_fidelity": 0.999, "max_complexity": 1}
    result = run_job("main", data=customers(), model_name="m", promote="champion", **flags)
    assert result.missed_gate and "its explanation missed a gate" in result.promotion
    assert not client.get_registered_model("m").aliases


def test_a_failed_explanation_leaves_a_registered_model_without_the_alias(client, monkeypatch):
    monkeypatch.setattr("evogrove.SurrogateExplainer.fit", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_job("main", data=customers(), model_name="m", promote="champion", candidates=1, cv=2)
    assert not client.get_registered_model("m").aliases
    assert client.get_run(client.get_model_version("m", "1").run_id).info.status == "FINISHED"


def evaluate(table, **flags):
    return run_job("evaluate", model_uri="models:/m/1", data=table, **flags)


def test_an_unlabelled_month_leaves_worse_standing(client):
    train(customers(1000))
    spoilt = customers(seed=1).assign(age=50, plan="plus")
    assert evaluate(spoilt).details["verdict"] == "worse"
    result = evaluate(customers(seed=2).drop(columns="outcome"))
    version = client.get_model_version("m", "1")
    assert result.details["verdict"] == "unknown"
    assert version.tags["evogrove.evaluation.verdict"] == "worse"
    assert version.tags["evogrove.evaluation.run_id"] == result.run_id
    assert "Worse than when trained" in version.description
    assert "Worse than when trained" in artifact(result.run_id, "summary.md").read_text()


def test_a_verdict_of_the_last_release_is_part_of_the_record(client):
    train(customers())
    for name, value in {"verdict": "worse", "data": "may", "test_f1_weighted": "0.5"}.items():
        client.set_model_version_tag("m", "1", f"evogrove.evaluation.{name}", value)
    for seed in (1, 2):
        evaluate(customers(seed=seed).drop(columns="outcome"))
    assert client.get_model_version("m", "1").tags["evogrove.evaluation.verdict"] == "worse"


@pytest.mark.parametrize("flags", [{"refit_all": True}, {"reference_rows": 0}], ids=str)
def test_the_model_itself_knows_its_recalls_and_its_rows(client, flags):
    def rows(count, seed, signal):
        is_rare = np.random.default_rng(seed).random(count) < 0.03
        table = customers(count, seed).assign(alarm=np.arange(count) % 7 + signal * is_rare)
        return table.assign(outcome=table.pop("outcome").mask(is_rare, "fraud"))

    train(rows(2000, 0, 20), metric="accuracy", **flags)
    assert evaluate(rows(1500, 1, 0)).details["verdict"] == "worse"
    if flags.get("refit_all"):
        with pytest.raises(InputError, match="may have trained on 100%"):
            evaluate(rows(2000, 0, 20), min_score=0.5)
    else:
        scored = pd.read_csv(artifact(evaluate(rows(2000, 0, 20)).run_id, "classes.csv")).rows.sum()
        assert 380 <= scored <= 400


def test_intervals_resample_groups(client):
    def shops(count, seed):
        table = houses(40 * count, seed).assign(shop=np.arange(40 * count) // 40 + 1000 * seed)
        effects = np.random.default_rng(seed).normal(0, 80_000, count).repeat(40)
        return table.assign(price=table.pop("price") + effects)

    train(shops(60, 0), group_column="shop")
    widths = [
        (found := evaluate(shops(20, 1), group_column=name).metrics)["test_rmse_high"]
        - found["test_rmse_low"]
        for name in (None, "none")
    ]
    assert widths[0] > 2 * widths[1]
    assert "lack 'shop'" in evaluate(shops(20, 1).drop(columns="shop")).lines[0]


def test_rare_categories_that_the_run_has_blanked_are_no_drift(client):
    def rows(seed):
        table, rng = customers(800, seed), np.random.default_rng(seed)
        own = [f"firm-{seed}-{n}" for n in range(800)]
        table.insert(
            0, "employer", np.where(rng.random(800) < 0.2, own, rng.choice(["a", "b"], 800))
        )
        return table

    train(rows(0))
    assert evaluate(rows(1)).metrics["drifted_columns"] == 0
    assert evaluate(rows(1).replace({"employer": {"a": "c"}})).metrics["drifted_columns"] == 1
