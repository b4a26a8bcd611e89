"""One CI file, month after month: lineage, promotion and explanations that stay put."""

import re

import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from tests.jobs import QUICK_EXPLAIN, artifact, explain, log_sklearn, search
from tests.samples import customers

CHAMPION = "models:/churn@champion"
MONTHLY = {"model_name": "churn", "promote": "champion", "start_from": CHAMPION}


def main(data, **flags):
    usual = {"data": data, "candidates": 1, "cv": 2, "n_jobs": 1, **QUICK_EXPLAIN, **MONTHLY}
    return run_job("main", **usual | flags)


def champion(client):
    return int(client.get_model_version_by_alias("churn", "champion").version)


def test_each_month_starts_from_the_champion(client, data):
    first = main(data, generations=0, promote_if="not-worse")
    assert "starts afresh" in " ".join(first.lines) and not first.metrics["kept_previous_tree"]
    second = main(data, generations=0, promote_if="not-worse", seed=0)
    assert champion(client) == 2 and second.metrics["kept_previous_tree"]
    version = client.get_model_version("churn", "2")
    assert version.tags["evogrove.parent"] == "models:/churn/1"
    assert "the rules are unchanged" in version.description
    assert first.details["explanation_run_id"] in version.description
    assert 0 < client.get_run(second.run_id).data.metrics["reliable_share"] <= 1

    third = main(data, threshold=0.9, promote_if="surely-better")
    assert champion(client) == 2 and not third.details["promoted"]
    descent = pd.read_csv(artifact(third.details["search_run_id"], "descent.csv"))
    assert list(descent.model) == ["models:/churn/1", "models:/churn/2", "this model"]
    assert descent.iloc[0, 1] == pytest.approx(first.metrics["test_f1_weighted"])
    note = client.get_run(third.run_id).data.tags["mlflow.note.content"]
    links = dict(re.findall(r"\[([^]]+)]\(\S+/runs/(\w+)", note))
    assert links["Ancestor churn/1"] == first.details["search_run_id"]
    assert links["Earlier explanation"] == second.details["explanation_run_id"]
    changes = artifact(third.details["explanation_run_id"], "changes.txt").read_text("utf-8")
    assert changes.startswith("The decision has moved") and "the earlier tree's is" in changes

    afresh = explain("models:/churn/2", start_from="none")
    assert not afresh.metrics["kept_previous_tree"]
    assert "Changes" not in client.get_model_version("churn", "2").description
    assert explain("models:/churn/2", start_from=first.details["surrogate_uri"]).metrics[
        "kept_previous_tree"
    ]


def test_with_promote_if_the_alias_waits_for_the_explanation(client, data):
    result = main(data, promote_if="better", min_fidelity=1.0, max_complexity=1)
    assert result.missed_gate and not result.details["promoted"]
    assert not client.get_registered_model("churn").aliases


def test_a_start_that_cannot_serve_gets_a_message_and_no_run(client, data):
    rows = customers()
    foreign = log_sklearn(DummyClassifier().fit(rows, rows.iloc[:, -1])).model_uri
    for flags, message in (
        ({"start_from": foreign}, "not one of evogrove's ensembles"),
        ({"start_from": "models:/churn/7"}, "Cannot find"),
        ({"generations": 0}, "at least 1"),
        ({"promote_if": "better"}, "goes with --promote"),
        (MONTHLY | {"promote_if": "best"}, "must be one of"),
    ):
        with pytest.raises(InputError, match=message):
            search(data, **flags)
