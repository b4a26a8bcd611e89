"""A file holds all its chunks exactly, whatever the first one's types."""

import csv
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evogrove.components.base.errors import JobError
from evogrove.components.io.writing import write_chunks


def written(path, *chunks):
    assert write_chunks((pd.DataFrame({"k": c}) for c in chunks), path) == sum(map(len, chunks))
    return pq.read_table(path)["k"].to_pylist()


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ([1], [0.5], [1, 0.5]),
        ([None], [True], [None, True]),
        ([np.nan], ["a"], [None, "a"]),
        (["a"], [np.nan], ["a", None]),
        ([2**62 + 1], [np.nan], [2**62 + 1, None]),
        ([Decimal("9.9")], [Decimal("120.55")], [Decimal("9.9"), Decimal("120.55")]),
        ([[]], [[1]], [[], [1]]),
        ([{"a": 1}], [{"b": "x"}], [{"a": 1, "b": None}, {"a": None, "b": "x"}]),
        (pd.Categorical(["a"]), pd.Categorical(list("bcd")), list("abcd")),
        ([1], ["A1"], ["1", "A1"]),
        ([1, "A1", None], [True], ["1", "A1", None, "true"]),
        ([2**62 + 1], [0.5], [str(2**62 + 1), "0.5"]),
        ([1], [10**30], ["1", str(10**30)]),
        ([{}], [{}], ["{}", "{}"]),
    ],
    ids=str,
)
def test_a_column_takes_a_type_that_holds_all_its_chunks(tmp_path, first, later, expected):
    assert written(tmp_path / "out.parquet", first, later) == expected


JSON_CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text("a1", max_size=2),
    lambda cells: st.lists(cells, max_size=2) | st.dictionaries(st.text("ab", max_size=1), cells),
    max_leaves=3,
)


@given(st.lists(st.lists(JSON_CELLS, min_size=1, max_size=3), min_size=1, max_size=3))
def test_any_json_cells_are_written_and_gaps_stay_gaps(tmp_path_factory, chunks):
    path = tmp_path_factory.getbasetemp() / "any.parquet"
    cells = written(path, *(pd.Series(chunk, dtype=object) for chunk in chunks))
    assert [cell is None for cell in cells] == [cell is None for c in chunks for cell in c]


@pytest.mark.parametrize("read", [pd.read_csv, pd.read_parquet])
def test_a_later_chunks_columns_are_matched_by_name(tmp_path, read):
    path = tmp_path / f"out.{read.__name__.removeprefix('read_')}"
    first = pd.DataFrame({"a": [1], "b": [2]})
    with pytest.raises(JobError, match="'b'"):
        write_chunks([first, first[["a"]]], path)
    assert not list(tmp_path.iterdir())
    write_chunks([first, first[["b", "a"]]], path)
    assert read(path).to_dict("list") == {"a": [1, 1], "b": [2, 2]}


@given(st.lists(st.text('a,"\r\n', min_size=1, max_size=4), min_size=1, max_size=3))
def test_any_text_stays_one_cell_of_a_csv_file(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    write_chunks([pd.DataFrame({"a\rb": texts, "n": 1})] * 2, path)
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["a\rb", "n"]
    assert [(text.removeprefix("'"), n) for text, n in rows] == [(t, "1") for t in texts * 2]
