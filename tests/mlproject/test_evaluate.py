import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import f1_score

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from tests.jobs import artifact, explain, log_function, log_sklearn, search
from tests.samples import customers

NEW = customers(1500, seed=1)


def evaluate(uri, rows=NEW, **flags):
    rows.to_csv("new.csv", index=False)
    return run_job("evaluate", model_uri=uri, data="new.csv", **flags)


def text(result, name="report.html"):
    return artifact(result.run_id, name).read_text()


def test_evaluations_form_a_history_and_change_nothing_approved(client, tmp_path):
    customers(1000).to_csv("train.csv", index=False)
    uri = search("train.csv", model_name="m", costs="leave=3", positive_class="leave").model_uri
    explain(uri, no_constructed=True)
    before = client.get_model_version("m", 1)

    first = evaluate(uri, slice_by="plan", min_score=0.7, min_fidelity=0.7, max_drift=0.1)
    predictions = load_own(versions.resolve(uri)).predict(NEW)
    assert not first.missed_gate
    assert first.metrics["test_f1_weighted"] == pytest.approx(
        f1_score(NEW.outcome, predictions, average="weighted")
    )
    assert first.metrics["test_cost"] == pytest.approx(
        np.mean((predictions != NEW.outcome) * np.where(NEW.outcome == "leave", 3, 1))
    )
    assert first.metrics["drifted_columns"] == 0
    assert pd.read_csv(artifact(first.run_id, "slices.csv")).rows.sum() == len(NEW)
    tree = load_own(versions.resolve("models:/m-surrogate/1")).predict(NEW)
    assert first.metrics["explanation_fidelity"] == pytest.approx(
        f1_score(predictions, tree, average="weighted")
    )

    shifted = NEW.drop(columns="outcome").assign(age=NEW.age + 25)
    second = evaluate(uri, shifted, max_drift=0.1)
    assert "largest_drift" in second.missed_gate
    assert pd.read_csv(artifact(second.run_id, "drift.csv")).column[0] == "age"
    assert "these rows have no labels" in text(second)
    assert 'class="history"' in text(second) and 'class="history"' not in text(first)

    after = client.get_model_version("m", 1)
    ours = {
        key: value
        for key, value in after.tags.items()
        if key.startswith(("evogrove.evaluation.", "evogrove.record."))
    }
    assert after.tags == before.tags | ours
    assert after.description.startswith(before.description)
    assert ours["evogrove.evaluation.run_id"] == second.run_id
    assert float(ours["evogrove.evaluation.test_cost"]) == pytest.approx(
        first.metrics["test_cost"], abs=1e-3
    )
    linked = client.get_logged_model(after.source.removeprefix("models:/")).metrics
    assert first.run_id in {metric.run_id for metric in linked if metric.key == "test_cost"}
    with pytest.raises(InputError, match="needs labels"):
        evaluate(uri, shifted, min_score=0.5)
    with pytest.raises(InputError, match="'spend'"):
        evaluate(uri, NEW.drop(columns="spend"))
    with pytest.raises(InputError, match="Spell the labels"):
        evaluate(uri, NEW.assign(outcome=NEW.outcome.map({"stay": "no", "leave": "yes"})))
    rare = evaluate(uri, NEW.assign(outcome=NEW.outcome.mask(NEW.index < 9, "died")))
    assert "its 9 rows count as missed" in text(rare)


def by_age(rows):
    return np.where(rows.age > 50, "leave", "stay")


def test_two_foreign_versions_are_compared_by_rules(client):
    log_function(by_age, "m")
    log_function(lambda r: np.where((r.plan == "basic") & (r.age < 30), "leave", by_age(r)), "m")
    result = evaluate("models:/m/2", against="models:/m/1", target="outcome")
    changed = (NEW.plan == "basic") & (NEW.age < 30)
    assert result.metrics["agreement"] == pytest.approx(1 - changed.mean())
    assert result.metrics["difference_high"] < 0
    rule = text(result, "differences.txt").splitlines()[2]
    assert "plan is basic" in rule
    assert "age < 30" in rule
    assert "version 2 predicts leave and version 1 predicts stay" in rule
    assert "No drift: the model has no reference rows" in text(result)
    assert "No explanation is attached" in text(result)
    for gate in ("max_drift", "min_fidelity"):
        with pytest.raises(InputError, match="needs"):
            evaluate("models:/m/2", **{gate: 0.5})
    numbered = log_function(lambda rows: 1 * (rows.age > 50)).model_uri
    with pytest.raises(InputError, match="same classes"):
        evaluate("models:/m/2", against=numbered, target="outcome")


@pytest.mark.charts
def test_a_regressor_gets_errors_and_residuals(client):
    rows = NEW[["age", "spend"]].dropna()
    model = LinearRegression().fit(rows[["age"]], rows.spend)
    rows.to_csv("known.csv", index=False)
    result = evaluate(
        log_sklearn(model).model_uri,
        rows,
        target="spend",
        slice_by="age",
        reference_data="known.csv",
    )
    assert result.metrics["test_r2"] == pytest.approx(model.score(rows[["age"]], rows.spend))
    assert result.metrics["largest_drift"] == 0
    assert "Misses (residuals)" in text(result)
    other = log_sklearn(LinearRegression().fit(rows[["age"]], rows.spend + 40)).model_uri
    compared = evaluate(log_sklearn(model).model_uri, rows, target="spend", against=other)
    assert "this model is better" in text(compared, "differences.txt")


def test_no_gate_passes_on_a_quiet_or_broken_month(client):
    known = NEW[["age", "spend"]].assign(spend=0)
    known.to_csv("known.csv", index=False)
    uri = log_function(
        lambda rows: np.where(rows.age + 0 * rows.spend > 76, "leave", "stay")
    ).model_uri
    flags = {"reference_data": "known.csv", "max_drift": 0.1}
    quiet = evaluate(
        uri, known.assign(age=known.age.clip(upper=76)), positive_class="leave", **flags
    )
    assert quiet.metrics["prediction_drift"] == 1
    assert evaluate(uri, known.assign(spend=9), **flags).metrics["drifted_columns"] == 1
    assert not evaluate(uri, known.assign(spend=9), drop="spend", **flags).missed_gate
    with pytest.raises(InputError, match="needs 50 rows"):
        evaluate(uri, known.head(3), **flags)
    with pytest.raises(InputError, match="--positive-class"):
        evaluate(uri, known.assign(y=NEW.outcome), target="y", metric="recall")


def test_a_model_of_many_classes(client):
    rows = pd.DataFrame({"a": np.arange(500) % 25}).assign(
        y=lambda table: "c" + table.a.astype(str)
    )
    uri = log_function(lambda given: "c" + given.a.astype(str)).model_uri
    assert evaluate(uri, rows, target="y").metrics["test_accuracy"] == 1
