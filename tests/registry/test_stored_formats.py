import json
import shutil

import mlflow
import numpy as np
import pytest
import sklearn
from mlflow.entities.model_registry import ModelVersion, ModelVersionTag

from evogrove import read_table
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.reference_rows import read_reference_rows
from evogrove.registry.packaging.storage import load_model
from evogrove.registry.record import Record
from evogrove.tracking.run import stored_settings
from tests.make_stored import search
from tests.processes import ROOT

pytestmark = pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests" / "stored").iterdir()), ids=lambda path: path.name
)
readable = pytest.mark.skipif(
    sklearn.__version__.startswith(("1.7.", "1.8.")), reason="stored by a later scikit-learn"
)


@readable
def test_stored_models_predict_as_they_did(stored):
    rows = read_table(stored / "rows.csv")
    for name, expected in json.loads((stored / "expected.json").read_text()).items():
        np.testing.assert_allclose(
            load_model(stored / name).predict_proba(rows)[:, 0], expected, atol=1e-5
        )


@readable
def test_stored_models_decide_as_they_did(stored):
    """Version 1 said the likelier of its two classes."""
    rows, file = read_table(stored / "rows.csv"), stored / "labels.json"
    for name, shares in json.loads((stored / "expected.json").read_text()).items():
        likelier = np.where(np.array(shares) >= 0.5, "leave", "stay").tolist()
        expected = json.loads(file.read_text())[name] if file.exists() else likelier
        assert load_model(stored / name).predict(rows).tolist() == expected


def test_stored_regressors_give_the_numbers_and_intervals_that_they_did(stored):
    if not (file := stored / "numbers.json").exists():
        pytest.skip("version 1 has no regression ensembles")
    rows = read_table(stored / "reviews.csv")
    for name, expected in json.loads(file.read_text()).items():
        model = load_model(stored / name)
        found = np.c_[model.predict(rows), model.predict_interval(rows)]
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)


def test_stored_models_of_rows_in_time_predict_as_they_did(stored):
    if not (file := stored / "sales.json").exists():
        pytest.skip("members have timings since version 4")
    found = load_model(stored / "timed").predict(read_table(stored / "sales.csv"))
    np.testing.assert_allclose(found, json.loads(file.read_text()), atol=1e-3)


def test_a_stored_text_model_predicts_as_it_did(stored):
    if not (file := stored / "texts.csv").exists():
        pytest.skip("models carry an encoder since version 4")
    model, rows = load_model(stored / "embedding"), read_table(file)
    assert model.schema.embedded == ["review"]
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], rows.expected, atol=1e-3)


def test_a_stored_record_is_read(stored):
    if not (file := stored / "record.json").exists():
        pytest.skip("versions have had a record since 0.4.0")
    entries = Record.of(
        ModelVersion(
            "m",
            "1",
            0,
            tags=[ModelVersionTag(*pair) for pair in json.loads(file.read_text()).items()],
        )
    ).entries
    assert 0.5 < float(entries["training"].facts["test_f1_macro"]) <= 1
    assert entries["explanation"].facts["data_source"] == "reference_rows"


def test_a_stored_checkpoint_saves_its_fits(stored, tmp_path):
    rows = read_table(stored / "rows.csv")
    resumed = search(
        shutil.copytree(stored / "checkpoint", tmp_path / "checkpoint"),
        rows.drop(columns="outcome"),
        rows.outcome,
    )
    assert resumed.n_fits_ == 0 and resumed.cv_score_ > 0.7


def test_a_stored_runs_files_are_read(stored, client, tmp_path):
    with mlflow.start_run() as run:
        mlflow.log_artifacts(str(stored / "run"))
    run_id = run.info.run_id
    assert (
        attachment.read_summary(run_id)["explains"] == "models:/m/1"
        and stored_settings(run_id)[0] == "explain"
    )
    assert len(read_reference_rows(run_id, tmp_path).test) == 20
