"""Whether `evaluate` says that a model holds, is worse, or that it cannot tell."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from evogrove.mlproject.cli import run_job
from tests.jobs import artifact, explain, log_sklearn, search
from tests.samples import customers, houses, rare_events

NEW = customers(1500, seed=1)


def evaluate(uri, rows, name="new", **flags):
    rows.to_csv(f"{name}.csv", index=False)
    return run_job("evaluate", model_uri=uri, data=f"{name}.csv", **flags)


def shuffled(rows, column):
    return rows.assign(**{column: np.random.default_rng(0).permutation(rows[column])})


def test_months_get_their_verdicts_and_one_row_each_in_the_history(client):
    customers(2000, seed=2).to_csv("train.csv", index=False)
    trained = search("train.csv", model_name="m", test_size=0.5)
    uri, then = trained.model_uri, f"{trained.metrics['test_f1_macro']:.3f}"
    explain(uri)
    client.update_model_version("m", 1, "Ours.")

    good = evaluate(uri, NEW.rename(columns={"outcome": "OUTCOME"}), "march")
    assert good.details == {"verdict": "holds", "explanation_verdict": "holds"}
    assert evaluate(uri, NEW.head(30), "april").details["verdict"] == "unknown"
    assert "No column has drifted" not in evaluate(uri, NEW.head(30), "april").page
    bad = evaluate(uri, shuffled(NEW, "outcome"), "may")
    now = f"{bad.metrics['test_f1_macro']:.3f}"
    assert bad.lines[0].startswith(
        f"Worse than when trained: its Macro F1 is {now}, and was {then}. Do not rely on"
    )
    version = client.get_model_version("m", 1)
    assert version.tags["evogrove.evaluation.verdict"] == "worse"
    assert version.description.startswith("Ours.") and version.description.count("[Latest") == 1
    assert bad.run_id in version.description and "Worse than" in version.description

    evaluate(uri, NEW.head(30), "april")
    assert client.get_model_version("m", 1).tags["evogrove.evaluation.verdict"] == "worse"

    fewer = NEW[(NEW.outcome == "stay") | (NEW.index % 4 == 0)]
    assert "The label has moved" in evaluate(uri, fewer, "summer").lines[0]

    moved = NEW.drop(columns="outcome").assign(
        age=NEW.age + 25, plan=NEW.plan.replace("plus", "gold")
    )
    last = evaluate(uri, moved, "june")
    assert last.lines[0].startswith("Unknown: these rows have no labels.")
    assert last.lines[0].endswith("The column 'outcome' is missing.")
    drift = pd.read_csv(artifact(last.run_id, "drift.csv"), index_col="column")
    assert (
        drift.new_categories["plan"] == "gold" and drift.psi["age"] > 1 > 0.1 > drift.psi["spend"]
    )
    history = last.page.partition('class="history"')[2].partition("</table>")[0]
    assert history.count("<tr>") == 1 + 5 and now in history


def test_training_rows_do_not_show_that_a_model_holds(client):
    customers(1500).to_csv("train.csv", index=False)
    uri = search("train.csv").model_uri
    so_far = evaluate(uri, pd.concat([customers(1500), shuffled(NEW, "outcome").head(60)]))
    assert so_far.details["verdict"] != "holds" and "so those are not scored" in so_far.page
    assert so_far.metrics["test_accuracy"] < 0.92


def test_a_regressors_error_and_coverage_are_judged(client):
    houses(2000).to_csv("train.csv", index=False)
    uri, new = search("train.csv").model_uri, houses(1500, seed=1)
    assert evaluate(uri, new).details == {"verdict": "holds", "coverage_verdict": "holds"}
    alike = new[new.price.between(*new.price.quantile([0.3, 0.7]))]
    assert evaluate(uri, alike).details["verdict"] != "worse"  # though its R² is far lower
    dearer = evaluate(uri, new.assign(price=1.5 * new.price))
    assert dearer.details == {"verdict": "worse", "coverage_verdict": "worse"}


def test_a_model_is_not_called_worse_than_on_rows_that_it_memorised(client):
    def rows(seed):
        X, y = rare_events(3000, seed)
        return X.assign(label=y)

    train = rows(0)
    train.to_csv("train.csv", index=False)
    forest = RandomForestClassifier(30, random_state=0).fit(train.iloc[:, :-1], train.label)
    uri, flags = log_sklearn(forest).model_uri, {"target": "label", "reference_data": "train.csv"}
    first = evaluate(uri, rows(1), "first", **flags)
    assert first.details["verdict"] == "unknown" and "may have trained" in first.lines[0]
    assert "on first" in evaluate(uri, rows(2), "second", **flags).page
    assert evaluate(uri, shuffled(rows(3), "label"), **flags).details["verdict"] == "worse"
