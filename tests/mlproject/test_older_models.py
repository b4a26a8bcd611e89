"""Models that, like those of 0.3.0, neither recognise their training rows nor store a score."""

from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest

from evogrove import InputError, evaluate
from evogrove.components.tables.seen_rows import trained_share
from evogrove.mlproject.cli import run_job
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from evogrove.registry.packaging import mlflow_model
from tests.jobs import search


def rows(count, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 3)).round(4), columns=list("abc"))
    return table.assign(y=np.where(table.a + rng.normal(0, noise, count) > 0, "yes", "no"))


def older_model(**flags):
    searched = search(rows(3000, 0), candidates=1, **flags)
    model = load_own(versions.resolve(searched.model_uri))
    model = replace(model, seen=None, label=replace(model.label, test_scores=None))
    with mlflow.start_run(searched.run_id):
        return mlflow_model.log_model(model, "older").model_uri


SO_FAR = pd.concat([rows(3000, 0), rows(300, 1, noise=9)])


def test_a_small_sample_of_the_training_rows_shows_that_a_table_repeats_them(client):
    uri = older_model(reference_rows=150)
    so_far = SO_FAR.head(3050)
    assert evaluate(uri, so_far).details["verdict"] == "unknown"
    for gate in ({"fail_on": "worse"}, {"min_score": 0.5}):
        with pytest.raises(InputError, match="may have trained on"):
            evaluate(uri, so_far, **gate)
    assert evaluate(uri, rows(1000, 2), min_score=0.5, fail_on="worse").missed_gate is None


def test_training_rows_are_left_out_if_the_run_kept_all_of_them(client):
    result = evaluate(older_model(), SO_FAR, fail_on="worse")
    assert 850 < result.metrics["labelled_rows"] <= 900  # the test rows and the new ones
    assert "Worse than when trained" in result.missed_gate


@pytest.mark.parametrize("kept", [0, 5000])
def test_a_copy_is_judged_as_its_original_is(client, kept):
    uri, spoilt = older_model(reference_rows=kept), rows(500, 3, noise=9)
    copy = run_job("export", model_uri=uri, format="mlflow", model_name="copy").model_uri
    original, copied = evaluate(uri, spoilt), evaluate(copy, spoilt)
    assert copied.lines[0] == original.lines[0] and copied.details["verdict"] == "worse"
    assert ("largest_drift" in copied.metrics) == bool(kept)


@pytest.mark.parametrize("values", [4, 1000])
def test_rows_that_are_equal_by_chance_are_not_taken_for_training_rows(values):
    for seed in range(20):
        trained, new = np.random.default_rng(seed).integers(values, size=(2, 50_000, 5)) * 1.0
        assert trained_share(new[:2000], trained[:1000], len(trained)) < 0.1
    assert values == 4 or trained_share(trained[::-1], trained[:1000], len(trained)) > 0.3


def test_status_reads_an_explanations_verdict_from_its_sentence(client, searched):
    client.set_model_version_tag("churn", "1", "evogrove.explanation.status", "done")
    sentence = "This tree is not faithful to the model: it is a rough sketch."
    client.update_model_version("churn", "1", f"Fidelity 0.848.\nVerdict: {sentence}")
    assert run_job("status").lines[-1].endswith("explanation not faithful")
