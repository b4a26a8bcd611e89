"""Jobs on rows that arrive in time: their splits, their scores and their promotions."""

import numpy as np
import pandas as pd
import pytest

import evogrove
from evogrove import InputError
from evogrove.mlproject.cli import run_job
from tests.jobs import artifact
from tests.samples import sales

QUICK = {"candidates": 4, "n_jobs": 1, "cv": 2}
MONTHLY = {"model_name": "m", "promote": "champion", "promote_if": "not-worse"}


def search(rows, **flags):
    return run_job("autovoter", data=rows, **QUICK | flags)


def rmse(uri, rows):
    return np.sqrt(np.mean((evogrove.load_model(uri).predict(rows) - rows.sold) ** 2))


def test_the_score_foretells_the_next_rows_and_the_model_learns_the_latest(client):
    rows = sales(440)
    past, future = rows[rows.date < "2025-02-04"], rows[rows.date >= "2025-02-04"]
    past.sample(frac=1, random_state=0).to_csv("sales.csv", index=False)
    result = evogrove.train("sales.csv", **QUICK, model_name="m", generations=None)
    assert rmse(result.model_uri, future) == pytest.approx(result.metrics["test_rmse"], rel=0.15)
    assert "split in time by &#39;date&#39;" in result.page and "How the score ages" in result.page
    assert evogrove.load_model(result.model_uri).model_.training_rows == len(past)

    dearer = rows.assign(price=rows.price + 3 * (rows.date >= "2025-02-04"))
    assert evogrove.evaluate(result.model_uri, dearer).metrics["largest_drift"] > 0.4
    later = evogrove.evaluate(result.model_uri, rows, period="month")
    periods = pd.read_csv(artifact(later.run_id, "periods.csv"))
    assert periods.month.tolist()[-2:] == ["2025-02", "2025-03"]
    assert periods.low.between(0, periods.rmse).all() and periods.rows.sum() <= len(future)
    assert "date" not in pd.read_csv(artifact(later.run_id, "drift.csv")).column.tolist()


def test_the_order_of_the_file_does_not_matter_and_the_gap_is_left_out(client):
    rows = sales(200)
    first, second = (search(each, gap="10d") for each in (rows, rows[::-1]))
    assert first.metrics["test_rmse"] == second.metrics["test_rmse"]
    table = pd.read_csv(artifact(first.run_id, "backtest.csv"))
    assert table.origin.nunique() == 3 and len(table) == 6 and (table.origin <= table["from"]).all()
    assert "Training on 604 rows; 160 rows are held out." in first.page
    with pytest.raises(InputError, match="Cannot read --gap"):
        search(rows, gap="1m")


def test_latest_rows_whose_outcomes_are_not_known_yet_are_refused(client):
    rows = sales(200).assign(sold=lambda t: np.where((t.price > 5) & (t.index < 600), "yes", "no"))
    with pytest.raises(InputError, match="have one label"):
        search(rows)


def test_a_shop_that_opened_lately_is_known_to_the_model(client):
    rows = sales(200)
    is_new = (rows.date > "2024-06-20") & (rows.shop == "north")
    rows.loc[is_new, "shop"] = "harbour"
    model = evogrove.load_model(search(rows).model_uri)
    assert "harbour" not in str(model.predict_all(rows[is_new]).warnings.tolist())


@pytest.mark.parametrize("spoil", ["shuffled", "in cents"])
def test_sound_months_are_promoted_and_a_spoilt_one_is_not(client, spoil):
    rows = sales(420)
    month = [rows[rows.date < end] for end in ("2024-12-01", "2025-01-01", "2025-02-01")]
    search(month[0], **MONTHLY)
    second = search(month[1][::-1], **MONTHLY, start_from="models:/m@champion")
    assert second.details["promoted"], second.promotion
    assert "as trained on the rows before 2024-12-01" in second.page
    spoilt, is_new = month[2].copy(), month[2].date >= "2025-01-01"
    labels = spoilt.sold[is_new].to_numpy()
    spoilt.loc[is_new, "sold"] = (
        np.random.default_rng(0).permutation(labels) if spoil == "shuffled" else 100 * labels
    )
    assert not search(spoilt, **MONTHLY).details["promoted"]
    again = search(month[1], **MONTHLY)
    assert not again.details["promoted"] and "Wait for new rows" in again.promotion


def test_without_time_both_models_are_scored_on_rows_that_neither_saw(client):
    rows = sales(400).drop(columns="date").sample(frac=1, random_state=0)
    search(rows[:1200], **MONTHLY)
    result = search(pd.concat([rows[1200:], rows[:1200]]), **MONTHLY)
    assert result.metrics["holder_test_rmse"] == pytest.approx(result.metrics["test_rmse"], rel=0.1)
    assert "did not train on" not in result.promotion  # no test row had to be left out
