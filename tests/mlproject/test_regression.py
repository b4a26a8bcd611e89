import numpy as np
import pandas as pd
import pytest

from evogrove import InputError
from evogrove.components.targets.number_labels import NumberLabels
from evogrove.mlproject.cli import run_job
from evogrove.mlproject.flags import AutovoterFlags
from evogrove.mlproject.jobs.from_flags import read_and_split
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from tests.jobs import all_runs, artifact, search
from tests.processes import model_server
from tests.samples import houses

TABLE = houses()


@pytest.fixture
def sales(tmp_path):
    TABLE.to_csv(tmp_path / "sales.csv", index=False)
    return str(tmp_path / "sales.csv")


def loaded(path, table, flags=None, **writing):
    table.to_csv(path / "rows.csv", index=False, **writing)
    return read_and_split(AutovoterFlags(data=str(path / "rows.csv"), **flags or {}))


@pytest.mark.parametrize(
    ("spell", "writing"),
    [
        ("{:.2f}".format, {}),
        ("{:.12f}".format, {}),
        ("${:,.2f}".format, {}),
        ("{:.2f} EUR".format, {}),
        (float, {"sep": ";", "decimal": ","}),
    ],
)
def test_a_target_gives_the_same_numbers_however_it_is_spelt(tmp_path, spell, writing):
    clean = loaded(tmp_path, TABLE)
    spelt = loaded(tmp_path, TABLE.assign(price=TABLE.price.map(spell)), **writing)
    assert spelt.target.labels is None
    np.testing.assert_allclose(spelt.train.price, clean.train.price)


def test_an_ambiguous_target_is_read_as_the_other_columns_are():
    cells = pd.Series([f"{n},{n + 100}" for n in range(1, 60)], name="y")
    read = NumberLabels.of(pd.DataFrame({"x": 0.5, "y": cells}), "y", None).read()
    assert read[0] == 1101
    with pytest.raises(InputError, match="`decimal=','`"):
        NumberLabels.of(pd.DataFrame({"x": 1, "y": cells}), "y", None).read()


def test_dots_that_may_group_thousands_are_asked_about(tmp_path):
    price = (TABLE.price / 100).map("{:,.0f}".format).str.replace(",", ".")
    table = TABLE[["town"]].assign(price=price)
    with pytest.raises(InputError, match="`decimal=','`"):
        loaded(tmp_path, table)
    assert loaded(tmp_path, table, {"decimal": ","}).train.price.min() > 100


def test_labels_in_another_currency_are_refused(client):
    for name, form in (("euros", "{:.2f} €"), ("dollars", "${:.2f}")):
        TABLE.assign(price=TABLE.price.map(form.format)).to_csv(f"{name}.csv", index=False)
    with pytest.raises(InputError, match=r"are in \$, and the training labels in €"):
        search("euros.csv", test_data="dollars.csv")
    with pytest.raises(InputError, match="Convert them"):
        run_job(
            "evaluate", model_uri=search("euros.csv", candidates=1).model_uri, data="dollars.csv"
        )


def test_rows_without_a_finite_target_are_dropped_and_counted(tmp_path, capsys):
    price = TABLE.price.astype(object)
    price[:5] = [None, np.inf, -np.inf, "n/a", "?"]
    rows = loaded(tmp_path, TABLE.assign(price=price))
    assert len(rows.train) + len(rows.test) == len(TABLE) - 5
    assert "5 rows of `data` have no label, or an infinite one" in capsys.readouterr().err


def test_auto_keeps_what_can_be_classes_and_says_so(tmp_path, capsys):
    table = TABLE.assign(price=np.arange(len(TABLE)) % 15)
    rows = loaded(tmp_path, table)
    assert rows.target.width == 15
    said = capsys.readouterr().err
    assert "pass `task='regression'`" in said and "Task: classification" in said
    assert loaded(tmp_path, table, {"task": "regression"}).target.labels is None
    loaded(tmp_path, table, {"task": "classification"})
    assert "Warning" not in capsys.readouterr().err


def test_a_column_that_gives_the_number_away_is_named(tmp_path):
    rows = loaded(tmp_path, houses(2000).eval("tax = price * 0.07"), {"target": "price"})
    assert rows.leaks == ["tax"]


@pytest.mark.parametrize(
    ("job", "flags", "message"),
    [
        ("autovoter", {"target": "town", "task": "regression"}, "holds the text"),
        ("autovoter", {"target": "flat", "task": "regression"}, "constant"),
        ("autovoter", {"target": "stray"}, "holds the text 'tbd'"),
        ("autovoter", {"target": "town", "coverage": 0.8}, "--task regression"),
        ("autovoter", {"target": "town", "metric": "rmse"}, "--task regression"),
        ("autovoter", {"task": "regress"}, "must be one of"),
        ("autovoter", {"threshold": 0.3, "costs": "a=1"}, "no --costs or --threshold"),
        ("evolve", {"class_weight": "balanced"}, "no --class-weight"),
        ("evolve", {"preset": "thesis"}, "published method for classes"),
        ("evolve", {"min_score": 0.8}, "lower is better.*--max-error"),
        ("evolve", {"metric": "r2", "max_error": 5.0}, "--min-score instead"),
        ("main", {"for_class": "a"}, "no --for-class"),
        ("tradeoff", {}, "compares classifiers"),
    ],
)
def test_what_does_not_go_with_the_task_is_refused_before_any_run(client, job, flags, message):
    stray = ["tbd", *np.arange(1, len(TABLE)) / 8]
    TABLE.assign(flat=2.5, stray=stray).to_csv("rows.csv", index=False)
    drop = None if flags.get("target") == "stray" else "stray"
    with pytest.raises(InputError, match=message):
        run_job(job, **{"data": "rows.csv", "target": "price", "drop": drop} | flags)
    assert not all_runs(client)


@pytest.mark.charts
def test_a_regression_goes_through_the_whole_product(client, sales):
    flags = {"candidates": 2, "cv": 2, "n_jobs": 1, "query_budget": 500, "stability_runs": 0}
    result = run_job(
        "main",
        data=sales,
        max_complexity=8,
        model_name="m",
        onnx=True,
        monotone="area=up",
        slice_by="town",
        **flags,
    )
    metrics = result.metrics
    assert 0 < metrics["test_mae"] < metrics["test_rmse"] < metrics["baseline_mean_rmse"] / 2
    assert metrics["test_coverage"] > 0.8
    assert metrics["onnx_agreement"] == 1
    assert metrics["test_fidelity"] > 0.8
    assert not result.missed_gate
    assert "lower is better" in result.lines[0]
    assert "within their interval" in artifact(result.run_id, "report.html").read_text()

    model, new = load_own(versions.resolve("models:/m/1")), houses(300, seed=3)
    new.to_csv("new.csv", index=False)
    run_job("predict", model_uri="models:/m/1", data="new.csv", intervals=True, output="out.csv")
    expected = np.c_[model.predict(new), model.predict_interval(new)]
    np.testing.assert_allclose(pd.read_csv("out.csv")[["prediction", "lower", "upper"]], expected)
    with pytest.raises(InputError, match="regression ensembles have intervals"):
        run_job("predict", model_uri="models:/m-surrogate/1", data="new.csv", intervals=True)

    judged = run_job("evaluate", model_uri="models:/m/1", data="new.csv", max_error=1000.0)
    inside = new.price.between(expected[:, 1], expected[:, 2])
    assert judged.metrics["test_coverage"] == pytest.approx(inside.mean())
    assert "above 1000" in judged.missed_gate

    with model_server("models:/m/1") as post:
        records = new.head(5).astype(object).where(new.notna(), None).to_dict("records")

        def ask(**params):
            return post(json={"dataframe_records": records, "params": params})

        np.testing.assert_allclose(ask().json()["predictions"], expected[:5, 0], rtol=1e-5)
        served = pd.DataFrame(ask(predict_method="predict_interval").json()["predictions"])
        np.testing.assert_allclose(served[["lower", "upper"]], expected[:5, 1:], rtol=1e-5)
        assert "area is" in ask(predict_method="predict_reasons").text
        assert "no classes" in ask(threshold=0.5).text
        assert ask(predict_method="predict_proba").status_code == 400


def test_a_lower_error_is_promoted_and_a_higher_one_gated(client, sales):
    settings = {"model_name": "m", "promote": "champion", "candidates": 1}
    search(sales, drop="area", **settings)
    better = search(sales, refit_all=True, **settings)
    worse = search(sales, drop="area", min_score=-1e9, **settings)
    assert (better.details["promoted"], worse.details["promoted"]) == (True, False)
    assert better.metrics["holder_test_rmse"] > better.metrics["test_rmse"] > 0
    assert better.metrics["lead_over_holder_low"] > 0
    gated = search(sales, drop="area", max_error=better.metrics["test_rmse"], **settings)
    assert "not registered" in gated.missed_gate


def test_no_alias_moves_between_tasks(client, sales):
    settings = {"model_name": "m", "promote": "champion", "candidates": 1}
    search(sales, drop="garden", **settings)
    assert "the other numbers" in search(sales, target="garden", **settings).lines[-2]


def test_later_rows_that_leave_the_intervals_get_a_warning(client, tmp_path, capsys):
    day = np.arange(len(TABLE))
    TABLE.assign(day=day, price=TABLE.price * np.where(day < 320, 1, 3)).to_csv(
        "t.csv", index=False
    )
    result = search("t.csv", target="price", time_column="day", candidates=1)
    assert result.metrics["test_coverage"] < 0.3
    assert "The intervals were widened to fit" in capsys.readouterr().err
