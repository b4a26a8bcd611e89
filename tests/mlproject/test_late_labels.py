"""Labels that come after the answers, estimates until then, and rates by group."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from evogrove import InputError, evaluate, load_model
from evogrove.components.evaluation.group_ratios import group_ratios
from evogrove.mlproject.cli import run_job
from tests.jobs import artifact, log_sklearn, search


def loans(rows, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    sex = rng.choice(["f", "m"], rows)
    debt = rng.normal(shift + 0.8 * (sex == "f"), 1, rows)
    table = pd.DataFrame({"debt": debt, "income": rng.normal(size=rows), "sex": sex})
    is_bad = rng.random(rows) < 1 / (1 + np.exp(2 - 3 * debt + table.income))
    ids = [f"{seed}{n:018}" for n in range(rows)]
    return table.assign(loan=ids, outcome=np.where(is_bad, "default", "repaid"))


@pytest.fixture
def model(client):
    loans(3000, 0).to_csv("train.csv", index=False)
    return search("train.csv", model_name="risk", drop="sex", candidates=1).model_uri


def test_stored_answers_are_judged_as_they_were_served(model):
    new = loans(1500, 1)
    new.drop(columns="outcome").to_csv("new.csv", index=False)
    labels = new[["loan", "outcome"]].sample(frac=1, random_state=0)
    labels.to_csv("labels.csv", index=False)
    late = {"labels": "labels.csv", "id_column": "loan", "fail_on": "worse"}
    direct, joined = evaluate(model, new), evaluate(model, "new.csv", **late)
    assert joined.metrics["test_f1_macro"] == direct.metrics["test_f1_macro"]
    assert (joined.details["verdict"], joined.missed_gate) == ("holds", None)

    scoring = {"model_uri": model, "keep": "loan", "probabilities": True}
    run_job("predict", data="new.csv", output="strict.csv", threshold=0.995, **scoring)
    answers = pd.read_csv("strict.csv")
    assert set(answers.model_uri) == {"models:/risk/1"}
    assert pd.Timestamp.now("UTC") - pd.Timestamp(answers.scored_at[0]) < pd.Timedelta("5min")
    served = run_job("evaluate", data="strict.csv", **late)
    assert served.metrics["test_accuracy"] == (answers.prediction == new.outcome).mean()
    assert served.metrics["test_roc_auc"] == pytest.approx(direct.metrics["test_roc_auc"])
    assert served.details["verdict"] == "worse" and "Worse than" in served.missed_gate

    run_job("predict", data="train.csv", output="known.parquet", **scoring)
    mixed = pd.concat(
        [
            pd.read_parquet("known.parquet").head(500),
            *[answers.astype({"loan": str}).assign(loan=lambda t, n=n: t.loan + n) for n in "abc"],
        ]
    )
    known = evaluate(model, mixed, labels=loans(3000, 0), id_column="loan")
    assert "may have trained on these rows" in known.lines[0]
    defaults = evaluate(model, "new.csv", **late | {"labels": labels.query("outcome == 'default'")})
    assert (defaults.details["verdict"], defaults.missed_gate) == ("unknown", None)

    flipped = labels.head(1).assign(outcome="other")
    for rows, given, message in [
        (new, pd.concat([labels, flipped]), "1 repeated IDs have labels that differ"),
        (pd.concat([new, new.head(2)]), labels, "2 IDs are repeated"),
        (new, labels.assign(loan="x" + labels.loan), "No ID in `labels`"),
        (answers.assign(model_uri="models:/other/1"), labels, "none is from models:/risk/1"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(model, rows, labels=given, id_column="loan")


def test_rows_without_a_label_are_counted_compared_and_estimated(model, capsys):
    new = loans(3000, 2, shift=-0.7)
    truth = evaluate(model, new).metrics["test_f1_macro"]
    waiting = evaluate(model, new.drop(columns="outcome"), fail_on="worse")
    low, high = (waiting.metrics[f"estimated_f1_macro_{end}"] for end in ("low", "high"))
    assert low < truth < high < low + 0.12
    assert (waiting.details["verdict"], waiting.missed_gate) == ("unknown", None)
    assert "link between the columns and the label is unchanged" in waiting.page

    early = pd.concat([new[new.debt > 0], loans(7, 3)])[["loan", "outcome"]]
    some = evaluate(model, new.drop(columns="outcome"), labels=early, id_column="loan")
    said = capsys.readouterr().err
    assert some.metrics["labelled_rows"] == (new.debt > 0).sum()
    assert f"{(new.debt <= 0).sum():,} rows have no label yet" in said
    assert "differ from the others in the model's answers and in 'debt'" in said
    assert "7 IDs in `labels` match no row" in said


def test_an_estimate_allows_for_the_error_of_the_probabilities_on_the_last_labels(model):
    def noisy(seed):
        table = loans(3000, seed)
        return table.assign(outcome=table.outcome.where(table.index % 2 == 0, "repaid"))

    noisy(5).to_csv("march.csv", index=False)
    march = evaluate(model, "march.csv").metrics
    assert march["expected_f1_macro"] > march["test_f1_macro"] + 0.1
    april = evaluate(model, noisy(6).drop(columns="outcome"))
    truth = evaluate(model, noisy(6)).metrics
    for name in ("f1_macro", "roc_auc"):
        estimate = april.metrics[f"estimated_{name}"]
        assert estimate == pytest.approx(truth[f"test_{name}"], abs=0.04)
        assert april.metrics[f"estimated_{name}_high"] > march[f"expected_{name}"]
    assert f"It was {march['test_f1_macro']:.3f} on march." in april.page


def test_the_group_ratio_is_a_gate_on_a_column_that_is_no_feature(model):
    new = loans(2000, 4).drop(columns="outcome")
    gate = {"slice_by": "sex", "min_group_ratio": 0.55}
    named = evaluate(model, new, favourable_class="repaid", **gate)
    rates = pd.Series(named_answers(model, new) == "repaid").groupby(new.sex).mean()
    assert named.metrics["group_ratio"] == pytest.approx(rates["f"] / rates["m"])
    assert named.missed_gate is None
    table = pd.read_csv(artifact(named.run_id, "group_ratios.csv")).set_index("group")
    assert table.low["f"] < table.ratio["f"] < table.high["f"] < 1 == table.ratio["m"]
    assert "name the favourable one" in evaluate(model, new, **gate).missed_gate
    strict = {"slice_by": "sex", "min_group_ratio": 0.8, "favourable_class": "repaid"}
    searched = search("train.csv", model_name="fair", drop="sex", candidates=1, **strict)
    assert "Rows with sex = f get the answer 'repaid'" in searched.missed_gate


def named_answers(model, rows):
    return load_model(model).predict(rows)


def test_the_interval_of_a_ratio_holds_the_true_one():
    rng, groups = np.random.default_rng(0), pd.DataFrame({"g": ["a"] * 80 + ["b"] * 400})
    held = 0
    for _ in range(200):
        answers = rng.random(480) < np.where(groups.g == "a", 0.3, 0.6)
        row = group_ratios(groups, ["g"], 1 * answers, {1: "yes"}, None).set_index("group").loc["a"]
        held += row.low < 0.5 < row.high
    assert stats.binomtest(int(held), 200, 0.95).pvalue > 0.01


def test_every_group_that_is_large_enough_is_judged():
    groups = pd.DataFrame({"g": [f"g{n // 100}" for n in range(2980)] + ["stray"]})
    answers = (np.arange(2981) % 2 == 0) & (np.arange(2981) < 2900)
    ratios = group_ratios(groups, ["g"], 1 * answers, {1: "yes"}, None).set_index("group").ratio
    assert len(ratios) == 30 and ratios["g29"] == 0 and set(ratios.drop("g29")) == {1}


@pytest.mark.parametrize("classes", [(False, True), ("01", "10")])
def test_a_foreign_models_stored_answers_score_as_its_rows_do(client, classes):
    rows = loans(1200, 5).assign(outcome=lambda t: np.take(classes, 1 * (t.outcome == "default")))
    X, new = rows[["debt", "income"]], rows.tail(600)
    uri = log_sklearn(LogisticRegression().fit(X.head(600), rows.outcome.head(600)), "f").model_uri
    new.drop(columns="outcome").to_csv("new.csv", index=False)
    run_job(
        "predict", model_uri=uri, data="new.csv", keep="loan", probabilities=True, output="p.csv"
    )
    late = {"labels": new[["loan", "outcome"]], "id_column": "loan"}
    evaluate(uri, "p.csv", **late | {"labels": late["labels"].head(4)})
    stored, direct = evaluate(uri, "p.csv", **late), evaluate(uri, new, target="outcome")
    assert "no earlier score" in stored.lines[0]  # four labels are no baseline
    for name in ("test_f1_macro", "test_roc_auc", "test_log_loss"):
        assert stored.metrics[name] == pytest.approx(direct.metrics[name])
