import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evogrove import InputError, read_table
from evogrove.components import limits
from evogrove.components.tables.files.writing import write_csv
from tests.samples import awkward_table, customers

TABLE = customers(60).assign(town=["Köln", "Besançon", "São Paulo"] * 20)
CLEAN = TABLE.to_csv(index=False)


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("train.csv", text)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, startrow=2)
            book.sheets[name]["A1"] = "Customers, 2024"
    return buffer.getvalue()


FORMS = {
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n", 3),
    "title": "Customer export\nMade on Monday, by the shop\n\n" + CLEAN,
    "padded title": "Customer export,,,,,\n,,,,,\n" + CLEAN,
    "index": TABLE.to_csv(),
    "row names": TABLE.to_csv(index_label=False),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "question marks": TABLE.to_csv(index=False, na_rep="?"),
    "NA": TABLE.to_csv(index=False, na_rep="NA"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "parquet": TABLE.to_parquet(),
    "xlsx": workbook(data=TABLE),
    "json lines": TABLE.to_json(orient="records", lines=True),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "table.dat").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return read_table(tmp_path / "table.dat", **options)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    pd.testing.assert_frame_equal(read(FORMS[form]), TABLE)


def test_a_file_without_a_header_keeps_its_first_row(read):
    table = read(TABLE.to_csv(index=False, header=False))
    pd.testing.assert_frame_equal(table.set_axis(TABLE.columns, axis=1), TABLE)


def test_arff_keeps_declared_categories(read):
    table = read(
        "% about\n@RELATION r\n@attribute 'a b' real\n@attribute c {1,2}\n@data\n1.5,1\n?,2\n"
    )
    assert table["c"].tolist() == ["1", "2"] and table["a b"].isna().tolist() == [False, True]


def test_codes_stay_text_and_repeated_names_are_numbered(read):
    table = read("zip,a,a,price\n01234,1,,$5.50\n99999,2,inf,$7.25\n")
    assert table.to_dict("list") | {"a.1": 0} == {
        "zip": ["01234", "99999"],
        "a": [1, 2],
        "a.1": 0,
        "price": [5.5, 7.25],
    }
    assert table["a.1"].dtype == float


def test_awkward_names_survive(read):
    pd.testing.assert_frame_equal(read(awkward_table().to_csv(index=False)), awkward_table())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,234;x\n2,345;y\n", "--decimal"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", "more than 2 cells"),
        ("1.5,2.5,rare\n" + "1.1,2.2,common\n" * 9, "--header"),
        ("7,,,,\n" + "1,2,3,4,5\n" * 9, "--skip-rows 0"),
        (workbook(one=TABLE, two=TABLE), "--sheet"),
        (gzip.compress(CLEAN.encode())[:300], "complete"),
        ("", "no rows"),
        ("a,b\n", "no data rows"),
        ('[{"a": 1}]', "JSON Lines"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_an_unclear_file_names_its_remedy(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_flags_settle_what_is_unclear(read):
    assert read("a;b\n1,234;x\n", decimal=",").a.tolist() == [1.234]
    assert read("a;b\n1,234;x\n", decimal=".").a.tolist() == [1234]
    assert len(read("1.5,2.5,rare\n" + "1.1,2.2,common\n" * 9, header=False)) == 10
    assert len(read("7,,,,\n" + "1,2,3,4,5\n" * 9, skip_rows=0)) == 10


@pytest.mark.parametrize(
    ("limit", "unit"), [("MAX_BYTES", "bytes"), ("MAX_ROWS", "rows"), ("MAX_COLUMNS", "columns")]
)
def test_limits_count_what_is_inside_a_compressed_file(read, monkeypatch, limit, unit):
    monkeypatch.setattr(limits, limit, 5000)
    with pytest.raises(InputError, match=f"limit of 5,000 {unit}"):
        read(gzip.compress(b"1," * 6000 + b"1\n" * 6000))


def test_written_cells_are_not_formulas(tmp_path):
    write_csv(
        pd.DataFrame({"=a": ["=1+1", "@x", "-5", "plain"], "n": [-1, 2, 3, 4]}),
        tmp_path / "out.csv",
    )
    assert (tmp_path / "out.csv").read_text().split() == [
        "'=a,n",
        "'=1+1,-1",
        "'@x,2",
        "-5,3",
        "plain,4",
    ]


@given(
    numbers=st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x, 2)), min_size=8, max_size=8),
    words=st.lists(
        st.text("abc ,;\"'|", max_size=6).map(lambda text: f"w{text}w"), min_size=8, max_size=8
    ),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, numbers, words, delimiter, newline):
    table = pd.DataFrame({"number": [*numbers, 0.5], "word": [*words, "x"], "count": np.arange(9)})
    path = tmp_path_factory.mktemp("table") / "t.txt"
    table.to_csv(
        path,
        index=False,
        sep=delimiter,
        decimal="," if delimiter == ";" else ".",
        lineterminator=newline,
    )
    pd.testing.assert_frame_equal(read_table(path), table)


@pytest.mark.filterwarnings("ignore")
def test_an_openml_set_comes_with_its_label_last(openml_titanic):
    table = read_table(f"openml:{openml_titanic}")
    assert table.shape == (1309, 14) and set(table.iloc[:, -1]) == {"0", "1"}
    with pytest.raises(InputError, match="Check the number"):
        read_table("openml:1")


def test_json_lines_keep_their_types_whatever_a_column_is_called(read):
    table = read('{"date": "01/02/2024", "created_at": 1700000000, "zip": "02139"}\n' * 2)
    assert table.iloc[0].tolist() == ["01/02/2024", 1700000000, "02139"]
