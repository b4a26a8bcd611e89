"""Files as warehouses, statistics offices and SAS write them."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evogrove import InputError, read_table
from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.schema import Column

YEARS = "year,area,rate\n" + "".join(f"{1990 + n},a{n % 3},{n / 4}\n" for n in range(30))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table").write_text(text)
        return read_table(tmp_path / "table", **options)

    return read


def days(table, name):
    return infer_schema(table[[name]]).encode(table)[:, 0]


def test_parquet_bytes_records_and_infinite_dates(tmp_path):
    columns = {
        "region": pa.array([b"north", b"s\xc3\xbcd"]),
        "hash": pa.array([b"\xff\x01", b"\xfe"]),
        "credit": pa.array([{"score": 0.5, "bureau": {"name": "x"}}, None]),
        "tags": pa.array([[("a", 1)], [("b", 2)]], pa.map_(pa.string(), pa.int64())),
        "until": pa.array([19000, 2**31 - 1], pa.int32()).cast(pa.date32()),
        "since": pa.array([-(2**63) + 1, 0]).cast(pa.timestamp("us")),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert table.region.tolist() == ["north", "süd"] and table.hash[0] == b"\xff\x01"
    assert (table["credit.score"][0], table["credit.bureau.name"][0]) == (0.5, "x")
    assert table["tags.b"][1] == 2 and "credit" not in table
    assert table.until.isna().tolist() == [False, True] == table.since.notna().tolist()


def test_a_model_that_learnt_bytes_as_their_repr_still_knows_them():
    column = Column("region", "category", categories=("b'north'", "b'south'"))
    assert [column.code(cell) for cell in ("south", b"south", "west")] == [1, 1, -1]


def test_an_interval_is_a_duration(tmp_path):
    import duckdb

    duckdb.sql(f"COPY (SELECT INTERVAL '2 days 3 hours' AS wait) TO '{tmp_path}/t.parquet'")
    assert read_table(tmp_path / "t.parquet").wait[0] == pd.Timedelta(hours=51)


def test_the_fields_of_a_json_object_are_columns(read):
    table = read("\n".join(json.dumps({"x": {"a": n, "b": "t"}, "y": n}) for n in range(3)))
    assert table.columns.tolist() == ["x.a", "x.b", "y"] and table["x.a"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: f"{day.year}.{day.month}",
        lambda day: day.strftime("%d%b%Y").upper(),
        lambda day: day.strftime("%d%b%Y:%H:%M:%S").upper(),
        lambda day: day.strftime("%d%b%Y %H:%M:%S").lower(),
    ],
)
def test_months_with_a_dot_and_the_dates_of_sas_are_dates(read, spell):
    months = pd.date_range("2022-01-01", periods=30, freq="MS")
    table = read("when,x\n" + "".join(f"{spell(day)},1\n" for day in months))
    np.testing.assert_array_equal(days(table, "when"), (months - pd.Timestamp(0)).days)


def test_a_dot_before_three_digits_is_not_guessed(read, tmp_path):
    text = "town;income\na;45.300\nb;51.250\n"
    with pytest.raises(InputError, match="decimal mark or a thousands mark"):
        read(text)
    assert read(text, decimal=",").income.tolist() == [45300, 51250]
    assert read(text + "c;7.5\n").income.tolist() == [45.3, 51.25, 7.5]
    book = openpyxl.Workbook()
    for row in (["income", "rate", "typed"], ["45.300", "1,5", 1.125], ["51.250", "2,25", 2.375]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").iloc[0].tolist() == [45300, 1.5, 1.125]


@pytest.mark.parametrize(
    "footer",
    [
        "Source: a made-up office, 2020",
        "(30 rows)",
        "30 rows selected.",
        "All rates are in percent.",
    ],
)
def test_a_note_below_the_table_is_no_row(read, footer):
    with pytest.warns(UserWarning, match="as a note"):
        table = read(f"{YEARS}\n{footer}\n")
    pd.testing.assert_frame_equal(table, read(YEARS))


def test_a_last_row_with_gaps_is_data(read):
    assert len(read(YEARS + "2020,,\n")) == 31


@pytest.mark.parametrize("mark", ["***", "..", "No Data"])
def test_a_mark_among_numbers_is_missing(read, mark):
    rate = read(f"{YEARS}2020,a1,{mark}\n").rate
    assert rate.dtype == float and rate.isna().sum() == 1
