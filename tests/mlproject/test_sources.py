"""Rows from folders, object stores, Delta tables and databases."""

import json
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import sqlalchemy

from evogrove import InputError, load_model, read_table
from evogrove.mlproject.cli import run_job
from tests.jobs import search
from tests.processes import free_port
from tests.samples import customers

TABLE = pd.DataFrame(
    {
        "year": [2023] * 6 + [2024] * 6,
        "zip": ["02139"] + ["10001"] * 11,
        "share": [n / 8 for n in range(12)],
        "note": ["50% :of it"] * 12,
    }
)


def write_parts(ending):
    for year, rows in TABLE.groupby("year"):
        (folder := Path(f"rows/year={year}")).mkdir(parents=True)
        for number, part in ((2, rows[:3]), (10, rows[3:])):
            part = part.drop(columns="year")
            part = part[part.columns[::-1]] if number == 10 else part
            getattr(part, f"to_{ending}")(folder / f"part-{number}.{ending}", index=False)
    Path("rows/_SUCCESS").write_text("done")
    Path("rows/year=2023/.part-2.crc").write_text("crc")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_parts_are_one_table_with_their_partitions(client, ending):
    write_parts(ending)
    for source in ("rows", f"rows/**/*.{ending}", "rows/year=*"):
        pd.testing.assert_frame_equal(read_table(source), TABLE)
    assert len(read_table("rows/*/part-2*")) == 6
    getattr(TABLE.assign(extra=1), f"to_{ending}")(f"rows/year=2024/z.{ending}", index=False)
    with pytest.raises(InputError, match=rf"z\.{ending} has the column.*'extra'"):
        read_table("rows")


def test_a_delta_table_gives_only_its_current_rows_and_its_version_is_logged(client):
    from deltalake import write_deltalake

    write_deltalake("lake", customers(100, seed=1))
    write_deltalake("lake", customers(150), mode="overwrite")
    run = client.get_run(search("lake", candidates=1).run_id)
    profiles = [json.loads(each.dataset.profile) for each in run.inputs.dataset_inputs]
    assert sum(each["num_rows"] for each in profiles) == 150
    source = mlflow.data.get_source(run.inputs.dataset_inputs[0])
    assert (source.path, source.delta_table_version) == (str(Path("lake").absolute()), 1)
    with pytest.raises(InputError, match="_delta_log"):
        read_table("lake/*.parquet")


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def database(request, tmp_path):
    if request.param == "duckdb":
        import duckdb

        with duckdb.connect(tmp_path / "rows.duckdb") as connection:
            connection.from_df(TABLE.astype({"zip": object, "note": object})).create("sales")
        return f"duckdb:///{tmp_path}/rows.duckdb"
    is_file = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/rows.db" if is_file else request.getfixturevalue("postgres")
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        TABLE.to_sql("sales", connection, index=False, if_exists="replace")
    return url


def test_a_query_is_run_as_it_is_and_cannot_write(database):
    query = "SELECT * FROM sales WHERE note LIKE '50% :of%' ORDER BY share"
    for statement in ("DELETE FROM sales RETURNING *", "DROP TABLE sales"):
        with pytest.raises(InputError, match="Cannot read from"):
            read_table(database, query=statement)
    pd.testing.assert_frame_equal(read_table(database, query=query), TABLE)
    pd.testing.assert_frame_equal(read_table(f"{database}#{query}"), TABLE)
    with pytest.raises(InputError, match="Pass `query`"):
        read_table(database)


def test_a_file_a_folder_and_a_query_give_one_model_that_takes_names_in_upper_case(client):
    rows = customers(200)[["age", "spend", "plan", "outcome"]]
    rows.to_csv("rows.csv", index=False)
    Path("parts").mkdir()
    rows[:90].to_parquet("parts/a.parquet", index=False)
    rows[90:].to_parquet("parts/b.parquet", index=False)
    rows.to_sql("t", "sqlite:///rows.db", index=False)
    results = [search(source) for source in ("rows.csv", "parts")]
    results.append(search("sqlite:///rows.db", query="SELECT * FROM t"))
    assert len({result.metrics["test_log_loss"] for result in results}) == 1
    for result, end in zip(results, ("rows.csv", "parts", ".db#SELECT * FROM t"), strict=True):
        tags = {
            tag.key: tag.value
            for tag in client.get_run(result.run_id).inputs.dataset_inputs[0].tags
        }
        uri = json.loads(tags["evogrove.source"])["uri"]
        assert uri.endswith(end)
        pd.testing.assert_frame_equal(read_table(uri), rows)

    shouted = "sqlite:///rows.db#SELECT age AS AGE, spend AS SPEND, plan AS PLAN FROM t"
    rows.rename(columns=str.upper).to_csv("upper.csv", index=False)
    for name, source in enumerate(("rows.csv", shouted, "upper.csv")):
        run_job("predict", model_uri=results[0].model_uri, data=source, output=f"{name}.csv")
    assert len({tuple(pd.read_csv(f"{name}.csv").prediction) for name in range(3)}) == 1


def test_own_marks_for_a_missing_value_are_stored_with_the_model(client):
    rows = customers(300).astype({"age": object})
    rows.loc[::7, "age"], rows.loc[::11, "age"] = "k.A.", -999
    rows.to_csv("rows.csv", index=False)
    uri = search("rows.csv", missing="k.A.,-999").model_uri
    model, row = load_model(uri), rows.iloc[1].to_dict()
    answers = [model.predict_row(row | {"age": age}) for age in (None, -999.0, "K.A.", 60)]
    assert answers[0] == answers[1] == answers[2] != answers[3]
    assert run_job("predict", model_uri=uri, data="rows.csv").metrics["rows_with_warnings"] == 0
    served = mlflow.pyfunc.load_model(uri)
    coded, blank = (served.input_example.assign(age=age) for age in (-999.0, float("nan")))
    assert list(served.predict(coded)) == list(served.predict(blank))
    with pytest.raises(InputError, match="marks"):
        run_job("export", model_uri=uri, format="python")


@pytest.mark.slow
def test_parts_come_from_s3_and_answers_go_there(client, monkeypatch, data):
    import boto3
    from deltalake import write_deltalake
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(variable, "testing")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{port}")
    s3 = boto3.client("s3", "us-east-1", endpoint_url=endpoint)
    s3.create_bucket(Bucket="lake")
    for key in ("rows/a.csv", "rows/b.csv"):
        s3.upload_file(data, "lake", key)
    uri, count = search(data, candidates=1).model_uri, len(customers())
    flags = {"model_uri": uri, "output": "s3://lake/out/scores.parquet"}
    assert run_job("predict", data="s3://lake/rows", **flags).metrics["rows"] == 2 * count
    assert run_job("predict", model_uri=uri, data="s3://lake/rows/a*").metrics["rows"] == count
    s3.download_file("lake", "out/scores.parquet", "scores.parquet")
    assert len(pd.read_parquet("scores.parquet")) == 2 * count
    with pytest.raises(InputError, match="exists already"):
        run_job("predict", data=data, **flags)
    assert read_table("s3://lake/out").shape[0] == 2 * count
    with pytest.raises(InputError, match=r"Cannot read s3://|does not exist"):
        read_table("s3://lake/absent.csv")
    for _ in range(2):
        write_deltalake("lake", TABLE, mode="overwrite")
    for file in filter(Path.is_file, Path("lake").rglob("*")):
        s3.upload_file(str(file), "lake", file.as_posix())
    with pytest.warns(UserWarning, match="version 1"):
        pd.testing.assert_frame_equal(read_table("s3://lake/lake"), TABLE)
    server.stop()
