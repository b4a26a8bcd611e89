import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evogrove import read_table
from evogrove.components.io import reading, streams
from evogrove.components.io.options import ReadingWarning, ReadOptions

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["Allied Freight", "All Saints", "Summit Oil", "Total Wine", "Overall Ltd", "Total", "Sum"]


def firms(rows):
    n = np.arange(rows)
    return pd.DataFrame({"firm": [f"Firm {i}" for i in n], "staff": 5 + n % 7, "sales": n / 4 + 1})


def total(caption, rows, **changes):
    sums = {"firm": caption, "staff": rows.staff.sum(), "sales": rows.sales.sum()}
    return pd.DataFrame([sums | changes])


def written(folder, *parts):
    pd.concat(parts).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


@given(
    name=st.sampled_from(NAMES),
    row=st.integers(0, 298),
    staff=st.sampled_from([1, 11, 18, 4000, 10**9]),
)
def test_a_firm_is_no_total_whatever_its_name_and_size(tmp_path_factory, name, row, staff):
    rows = firms(300)
    rows.loc[row] = name, staff, 0.125
    pd.testing.assert_frame_equal(read_table(written(tmp_path_factory.mktemp("t"), rows)), rows)


@pytest.mark.parametrize("changes", [{"staff": 10**6, "sales": 10**6}, {"staff": 7, "sales": ""}])
def test_a_last_total_without_proof_is_kept_and_named(tmp_path, changes):
    rows = firms(200)
    with pytest.warns(ReadingWarning, match=r"Row 202 .* 'Total'.* kept"):
        assert len(read_table(written(tmp_path, rows, total("Total", rows, **changes)))) == 201


@pytest.mark.parametrize("changes", [{}, {"staff": 8}, {"staff": "", "sales": ""}])
def test_a_total_beside_a_mean_or_without_any_number_is_skipped(tmp_path, changes):
    rows = firms(30)
    rows.loc[9, "firm"] = "All Saints"
    with pytest.warns(ReadingWarning, match="Skipped row 32 of"):
        table = read_table(written(tmp_path, rows, total("Total", rows, **changes)))
    assert table.firm.tolist() == rows.firm.tolist()


@pytest.mark.parametrize(
    "ends", [[5500], [1, 3, 4, 5500], [1200, 1300, 3700, 5500], [2000, 5500]], ids=str
)
def test_totals_are_proven_across_chunks(tmp_path, monkeypatch, ends):
    monkeypatch.setattr(reading, "_CHUNK_CELLS", 1)
    monkeypatch.setattr(streams, "_BLOCK", 15_000)
    rows, parts = firms(5500), []
    rows.loc[2500, ["firm", "staff"]] = "Total Wine", 10**5
    for start, end in zip([0, *ends], ends, strict=False):
        parts += [rows[start:end], total("Subtotal", rows[start:end])]
    path = written(tmp_path, *parts, total("Grand total", rows))
    chunks = list(reading.read_chunks(path, ReadOptions(tell=lambda note: None)))
    assert len(chunks) > 4
    pd.testing.assert_frame_equal(pd.concat(chunks, ignore_index=True), rows)


@pytest.mark.parametrize("name", ["All Saints", "Total"])
@pytest.mark.parametrize("with_total", [False, True])
def test_one_sum_of_a_few_rows_amid_the_data_is_chance(tmp_path, name, with_total):
    rows = firms(40)
    rows.loc[2] = total(name, rows[:2]).iloc[0]
    path = written(tmp_path, rows, *([total("Grand total", rows)] if with_total else []))
    [table] = reading.read_chunks(path, ReadOptions(tell=lambda note: None))
    pd.testing.assert_frame_equal(table, rows)


def test_a_row_of_numbers_is_kept_though_it_equals_the_header(tmp_path):
    (tmp_path / "t.csv").write_text("0,1,2\n5,6,7\n0,1,2\n3,4,4\n")
    with pytest.warns(ReadingWarning, match="Row 3 .* equals the header.* kept"):
        assert read_table(tmp_path / "t.csv")["0"].tolist() == [5, 0, 3]
