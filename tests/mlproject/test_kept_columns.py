"""`predict --keep` copies columns as they came."""

import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evogrove.components.io import reading, streams, typed_formats
from evogrove.mlproject.cli import run_job
from tests.samples import customers

ROWS = 2100
X = customers(ROWS).drop(columns="outcome")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_CELLS", 4000)
    monkeypatch.setattr(streams, "_BLOCK", 50_000)
    monkeypatch.setattr(typed_formats, "_BATCH_ROWS", 700)


def predict(searched, data, keep, output="out.parquet", **flags):
    keep = ",".join(keep)
    run_job("predict", model_uri=searched.model_uri, data=data, keep=keep, output=output, **flags)
    return output


def late(first, last):
    return [first] * (ROWS - 1) + [last]


@pytest.mark.parametrize("source", ["in.parquet", "parts"])
def test_parquet_columns_keep_their_types_and_values(searched, source):
    kept = pa.table(
        {
            "id": pa.array(range(ROWS), pa.int32()),
            "long": late(-(2**62) - 1, None),
            "price": pa.array(late(Decimal("9.99"), Decimal("120.50")), pa.decimal128(12, 2)),
            "flag": late(None, True),
            "never": pa.nulls(ROWS, pa.int8()),
            "whole": late(1.0, None),
            "day": late(None, dt.date(9999, 12, 31)),
            "at": pa.array(late(0, 1), pa.timestamp("ms", "Asia/Tokyo")),
            "level": pa.array(
                [f"level {max(n - 1500, 0)}" for n in range(ROWS)]
            ).dictionary_encode(),
            "items": late([], [2**62 + 1, None]),
            "uuid": late(b"\xff" * 16, None),
            "a.b": late({"n": None}, {"n": 1}),
            "pairs": pa.array(late([], [("a", 1)]), pa.map_(pa.string(), pa.int8())),
        }
    )
    table = pa.table(dict(X) | dict(zip(kept.column_names, kept.columns, strict=True)))
    pq.write_table(table, "in.parquet", row_group_size=900)
    Path("parts").mkdir()
    pq.write_table(table[:1000], "parts/0.parquet")
    pq.write_table(table[1000:], "parts/1.parquet")
    names = ["age", *kept.column_names]
    found = pq.read_table(predict(searched, source, names), columns=names)
    given = pq.read_table("in.parquet", columns=names)
    assert found.schema == given.schema and found.to_pylist() == given.to_pylist()
    assert pd.read_parquet("out.parquet")["long"][0] == -(2**62) - 1


def test_lists_and_records_reach_a_csv_file_whole(searched):
    kept = {"items": [[2**60 + 1, None, *range(1500)]] * 3, "record": [{"n": 2**60 + 1}] * 3}
    pq.write_table(pa.table(dict(X.head(3)) | kept), "in.parquet")
    found = pd.read_csv(predict(searched, "in.parquet", kept, "out.csv"))
    assert {name: list(map(json.loads, found[name])) for name in kept} == kept


def test_an_index_that_pandas_saved_can_be_kept(searched):
    index = pd.Index(np.arange(ROWS) ** 2, name="id")
    X.set_axis(index).to_parquet("in.parquet")
    assert pd.read_parquet(predict(searched, "in.parquet", ["id"])).id.tolist() == list(index)


def test_json_cells_survive_a_change_of_type(searched):
    kept = {"age": late(30, 30.5), "id": late(7, None), "code": late(1, "A1"), "x": late(None, [1])}
    records = json.loads(X.to_json(orient="records"))
    lines = (record | {name: kept[name][n] for name in kept} for n, record in enumerate(records))
    Path("in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    found = pq.read_table(predict(searched, "in.jsonl", kept), columns=list(kept))
    assert found.to_pydict() == kept | {"code": late("1", "A1")}
    assert found["id"].type == pa.int64()
    as_text = pd.read_csv(predict(searched, "in.jsonl", ["id"], "out.csv"), dtype=str)
    assert set(as_text.id.dropna()) == {"7"}


def test_a_csv_feature_may_turn_fractional_late(searched):
    X.assign(age=late("30", "30.5"), id=late("", "007")).to_csv("in.csv", index=False)
    found = pq.read_table(predict(searched, "in.csv", ["age", "id"])).to_pydict()
    assert (found["age"], found["id"]) == (late(30, 30.5), late(None, "007"))


@pytest.mark.parametrize("read", [pd.read_csv, pd.read_parquet])
def test_a_kept_column_makes_way_for_an_output_of_its_name(searched, read, capsys):
    kept = {"prediction": "a", "input_prediction": "b", "probability_stay": "c", "reason_1": "d"}
    X.head(3).assign(**kept).to_csv("in.csv", index=False)
    output = f"out.{read.__name__.removeprefix('read_')}"
    found = read(predict(searched, "in.csv", kept, output, probabilities=True, reasons=1))
    assert found.iloc[0, :4].to_dict() == {
        "input_input_prediction": "a",
        "input_prediction": "b",
        "input_probability_stay": "c",
        "input_reason_1": "d",
    }
    assert set(found.prediction) <= {"stay", "leave"}
    assert "'reason_1' is written as 'input_reason_1'" in capsys.readouterr().err


def test_a_kept_cell_that_reads_like_a_gap_is_copied(searched):
    countries = ["NA", "null", None, "DE"]
    X.head(4).assign(country=countries).to_csv("in.csv", index=False)
    assert pq.read_table(predict(searched, "in.csv", ["country"]))[0].to_pylist() == countries


def test_long_ids_and_line_breaks_reach_a_csv_file_from_every_format(searched):
    ids = [2**62 + 1, None, -(2**62) - 3]
    kept = {"id": ids, "code": [2**64 - 1, 7, None], "note": ["a\rb", "c", "d\r\ne"]}
    cells = {name: pd.Series(values, dtype=object) for name, values in kept.items()}
    table = X.head(3).assign(**cells)
    table.to_csv("in.csv", index=False, lineterminator="\r\n")
    Path("in.jsonl").write_text("\n".join(map(json.dumps, table.to_dict("records"))))
    types = {"id": pa.array(ids).dictionary_encode(), "code": pa.array(kept["code"], pa.uint64())}
    pq.write_table(pa.table(dict(table) | types), "in.parquet")
    table.astype({"id": "string", "code": "string"}).to_excel("in.xlsx", index=False)
    expected = {name: [str(cell or "") for cell in values] for name, values in kept.items()}
    for ending in ("csv", "jsonl", "parquet", "xlsx"):
        output = predict(searched, f"in.{ending}", kept, f"{ending}.csv")
        found = pd.read_csv(output, dtype=str, keep_default_na=False)[list(kept)].to_dict("list")
        notes = found["note"]  # a reader of text may change the kind of line break
        assert [note.splitlines() for note in notes] == [["a", "b"], ["c"], ["d", "e"]], ending
        assert found == expected | {"note": notes}, ending
