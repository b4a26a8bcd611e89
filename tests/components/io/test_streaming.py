"""Chunks hold what a whole read does, and only the columns that are asked for."""

import numpy as np
import pandas as pd
import pytest

from evogrove import InputError
from evogrove.components.io import reading, streams
from evogrove.components.io.options import ReadOptions
from evogrove.registry.sources import read_source, row_count, source_chunks

N = np.arange(3003)
TABLE = pd.DataFrame(
    {
        "Share": np.where(N < 1500, N / 7, N),
        "count": N,
        "flag": np.where(N < 1500, N % 2 == 0, None),
        "note": [f'a, "b"\nline {n}' if n < 2000 else str(n) for n in N],
        "last": np.where(N % 5, "x", None),
    }
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reading, "_CHUNK_CELLS", 1)
    monkeypatch.setattr(streams, "_BLOCK", 5000)


def streamed(source, **options):
    return list(source_chunks(source, ReadOptions(**options)))


@pytest.mark.parametrize("spaced", [False, True])
def test_chunks_of_text_keep_their_values_and_types(tmp_path, spaced):
    text = TABLE.to_csv(index=False, float_format="%.17g").replace(",\n", "\n")  # short rows
    (tmp_path / "t.csv").write_text(text.replace(',"a', ', "a') if spaced else text)
    chunks, whole = streamed("t.csv"), read_source("t.csv", ReadOptions())
    assert len(chunks) > 2 and len({str(c.drop(columns="flag").dtypes) for c in chunks}) == 1
    for table in (pd.concat(chunks), whole):
        assert (
            table.astype(object).fillna("").to_numpy().tolist()
            == TABLE.astype(object).fillna("").to_numpy().tolist()
        )


@pytest.mark.parametrize(
    ("usual", "last"), [(N, "007"), (N, "0x1F"), (N / 7, "007"), (N, "1" * 19), (N, "1-2")]
)
def test_one_late_code_keeps_plain_numbers_text(usual, last):
    pd.DataFrame({"a": [*usual, last], "b": "x"}).to_csv("t.csv", index=False)
    assert read_source("t.csv", ReadOptions()).a.iloc[[0, -1]].tolist() == [str(usual[0]), last]


def test_a_late_stray_quote_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "1,x\n" * 3000 + '2,"y\n' + "1,x\n" * 3000)
    with pytest.raises(InputError, match="row 3002"):
        streamed("t.csv")


@pytest.mark.parametrize("source", ["t.csv", "t.parquet", "frame"])
def test_only_the_columns_in_use_are_read(source):
    TABLE.to_parquet("t.parquet")
    TABLE.drop(columns="note").to_csv("t.csv", index=False)
    source = TABLE if source == "frame" else source
    options = {"only": frozenset({"share", "count", "absent"}), "skipped": frozenset({"count"})}
    pd.testing.assert_frame_equal(
        pd.concat(streamed(source, **options), ignore_index=True), TABLE[["Share"]]
    )
    assert row_count(source, ReadOptions()) == pytest.approx(len(TABLE), abs=1)


def test_a_column_that_is_not_read_still_shows_the_decimal_mark(tmp_path):
    (tmp_path / "t.tsv").write_text("income\trate\n45.300\t1,5\n51.250\t2,25\n")
    [chunk] = streamed("t.tsv", only=frozenset({"income"}))
    assert chunk.to_dict("list") == {"income": [45300, 51250]}


def test_long_codes_survive_a_part_without_any(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/1.jsonl").write_text(f'{{"id": {2**62 + 1}}}\n')
    (tmp_path / "parts/2.jsonl").write_text('{"id": null}\n{"id": 1}\n')
    assert streamed("parts")[0].id.tolist()[0] == 2**62 + 1
