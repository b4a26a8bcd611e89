import bz2
import csv
import doctest
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evogrove import InputError, read_table
from evogrove.components.base import limits
from evogrove.components.io import streams
from evogrove.components.io.options import ReadingWarning
from evogrove.components.io.writing import write_csv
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
        if "hidden" in sheets:
            book.sheets["hidden"].sheet_state = "hidden"
            book.book.active = 1
    return buffer.getvalue()


FORMS = {
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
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
    "quick bzip2": bz2.compress(CLEAN.encode(), 1),
    "lined up with tabs": TABLE.to_csv(index=False, sep="\t", na_rep="NA").replace("\t", "\t\t"),
    "hidden sheet": workbook(hidden=TABLE.head(), data=TABLE),
    "code fence": f"```csv\n{CLEAN}```\n",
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


@pytest.mark.parametrize(
    ("content", "flag", "value"),
    [
        (TABLE.to_csv(index=False, quotechar="'", quoting=csv.QUOTE_NONNUMERIC), "quote", "single"),
        (TABLE.to_csv(index=False, sep=" ", na_rep="NA"), "delimiter", "whitespace"),
        (
            TABLE.to_string(index=False).replace("São Paulo", '"São Paulo"'),
            "delimiter",
            "whitespace",
        ),
    ],
    ids=["single quotes", "spaces between", "lined up"],
)
def test_a_rare_form_names_the_flag_that_gives_the_clean_table(read, content, flag, value):
    with pytest.raises(InputError, match=f"`{flag}='{value}'`"):
        read(content)
    pd.testing.assert_frame_equal(read(content, **{flag: value}), TABLE)


@pytest.mark.parametrize(
    ("content", "flag", "value", "first_row"),
    [
        ("address\n76 Oak St\n12 Elm St\n9 Ash Rd\n", "delimiter", ",", ["76 Oak St"]),
        ("net weight\n70 kg\n82 kg\n9 kg\n", "delimiter", ",", ["70 kg"]),
        ("name     age\nAnn Lee  49\nBob Ray  18\n", "delimiter", "whitespace", ["Ann Lee", 49]),
        ("a b\n1,5 2,25\n3,5 4,75\n", "delimiter", "whitespace", [1.5, 2.25]),
        ("a b\n1\t2\n3\t4\n", "delimiter", "whitespace", [1, 2]),
        ("a\t\tb\nlong\t2\nx\t\t4\n", "delimiter", "whitespace", ["long", 2]),
        ('"a" "b"\n"1" 5 "x y"\n"2" 7 "z"\n', "delimiter", "whitespace", [5, "x y"]),
        ("title,y\n'Heroes',1\nHeroes 2,0\nx,1\n", "quote", "double", ["'Heroes'", 1]),
        ("a,y\n'p, q',1\nr,0\ns,1\nt,1\n", "quote", "single", ["p, q", 1]),
        ("n,price\n1,£7.50\n2,£8.25\n".encode("cp1252"), "encoding", "cp1252", [1, 7.5]),
    ],
    ids=range(10),
)
def test_what_could_be_read_in_two_ways_is_asked(read, content, flag, value, first_row):
    with pytest.raises(InputError, match=f"`{flag}"):
        read(content)
    assert read(content, **{flag: value}).iloc[0].tolist() == first_row


def test_a_windows_file_gives_the_clean_table_and_names_its_encoding(read):
    with pytest.warns(ReadingWarning, match="pass `encoding`"):
        table = read(CLEAN.replace("\n", "\r\n").encode("cp1252"))
    pd.testing.assert_frame_equal(table, TABLE)


def test_the_docstrings_examples_run():
    [examples] = doctest.DocTestFinder().find(read_table, globs={})
    assert doctest.DocTestRunner().run(examples).failed == 0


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
        ("a;b\n1,234;x\n2,345;y\n", "`decimal="),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", "more than 2 cells"),
        ("1.5,2.5,rare\n" + "1.1,2.2,common\n" * 9, "`header="),
        ("7,,,,\n" + "1,2,3,4,5\n" * 9, "`skip_rows=0`"),
        (workbook(one=TABLE, two=TABLE), "`sheet`"),
        (gzip.compress(CLEAN.encode())[:300], "complete"),
        ("", "no rows"),
        ("a,b\n", "no data rows"),
        ("a,b\n1,2,3,4\n" + "5,6\n" * 5, "Row 2 .* more than 2"),
        ('a,b,c\n1,x,2\n2,"y,3\n3,z,4\n4,5",6\n7,w,8\n', "row 3 .*`quote="),
        ('a,b,c\n1,x,2\n2,y,"3\n3,z,4\n', "row 3 .*`quote="),
        (b"ARROW1\0\0", "Feather"),
        (b"\xd0\xcf\x11\xe0\xa1", "xls"),
        (b"$FL2@(#) SPSS", "SPSS"),
        (b"<stata_dta><header>", "Stata"),
        (b"HEADER RECORD*******LIBRARY", "SAS"),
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
    assert read('a§b§c\n1§"x§y"§2\n', delimiter="§").iloc[0].tolist() == [1, "x§y", 2]
    assert read("a  b\n1 2\n3   4\n", delimiter=" ").b.tolist() == [2, 4]
    with pytest.raises(InputError, match=r"Row 11 .* 2 of 3"):
        read("a b c\n" + "1 2 3\n" * 9 + "4 5\n", delimiter="whitespace")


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


HEADER, BODY = CLEAN.split("\n", 1)
SUMS = f"{TABLE.age.sum()},{TABLE.spend.sum():.2f}"


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (f"{CLEAN}Total,{TABLE.spend.sum():.2f},,,,\n", "row 62 .* totals"),
        (f"{CLEAN}{SUMS},,,,\n", "row 62 .* totals"),
        (f"{HEADER}\nyears,EUR,,,,\n{BODY}", "row 2 .* header"),
        (CLEAN.replace("\n", f"\n{HEADER}\n", 9).replace(f"{HEADER}\n", "", 1), "repeated header"),
    ],
    ids=["total", "sums", "units", "repeated"],
)
def test_rows_that_are_no_data_are_skipped_with_a_note(read, content, note):
    with pytest.warns(ReadingWarning, match=note):
        pd.testing.assert_frame_equal(read(content), TABLE)


def test_real_rows_that_look_odd_are_kept(read):
    assert len(read("brand,n\nTotal,1\nShell,2\nBP,3\nTotal,4\n")) == 4
    assert read('a,b\n1,"two\nlines"\n2,"x"\n').b[0] == "two\nlines"
    assert read("name\nAnn Lee\nBo Li\n").shape == (2, 1)
    assert read("a,b\n'90s,1\nrock 'n' roll,2\n").a.tolist() == ["'90s", "rock 'n' roll"]
    assert len(read(f"a,b\n1,{'x' * 200_000}\n2,y\n").b[0]) == 200_000
    assert read(",a\n5200,1\n480,2\n9100,3\n").column_1.tolist() == [5200, 480, 9100]
    assert read('a,b\n1,"x\n2,y\n3,z"\n', quote="none").b.tolist() == ['"x', "y", 'z"']


def test_arff_with_dates_weights_tabs_and_fractions(read):
    text = (
        "@relation\tr\n@attribute\tday\tdate 'dd/MM/yyyy'\n@attribute n integer\n"
        "@attribute c {'a b',v}\n@data\n02/01/2020,1.5,'a b', {0.5}\n?\t2\tv\n"
    )
    with pytest.warns(ReadingWarning, match="weights"):
        table = read(text)
    assert table.iloc[0].tolist() == [pd.Timestamp("2020-01-02"), 1.5, "a b"]
    assert table.iloc[1, 1:].tolist() == [2, "v"]


def test_utf_8_is_known_wherever_the_sample_cuts_it(read):
    for shift in range(3):
        assert set(read(f"a{'a' * shift},b\n" + "東京,1\n" * 130_000).iloc[:, 0]) == {"東京"}


def stray_cell():
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1048576"] = "a", "x"
    book.save(buffer)
    return buffer.getvalue()


def repeated_text():
    cells = pa.DictionaryArray.from_arrays(np.zeros(30_000, "i4"), ["x" * 10**5])
    buffer = io.BytesIO()
    pq.write_table(pa.table({"a": cells}), buffer, compression="zstd", store_schema=False)
    return buffer.getvalue()


def many_keys():
    return "".join(f'{{"k{n}": 1}}\n' for n in range(200_000))


@pytest.mark.parametrize("make", [stray_cell, repeated_text, many_keys])
def test_a_small_file_that_would_fill_the_memory_is_refused(read, make):
    with pytest.raises(InputError, match="past the limit"):
        read(make())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "shape", "first_row"),
    [
        (
            "date,sales\n16 May 2001,32\n17 May 2001,96\n18 May 2001,7\n",
            (3, 2),
            ["16 May 2001", 32],
        ),
        ("a ,b ,y\n7 ,77 ,0\n29 ,19 ,1\n3 ,4 ,1\n", (3, 3), [7, 77, 0]),
        ("a\t\tb\n5\t6\t7\n8\t9\t1\n2\t3\t4\n", (3, 3), [5, 6, 7]),
        (
            "when\ta\ty\n" + "2020-01-18 10:14\t9\tu\n" * 8 + "x\t9\n",
            (9, 3),
            ["2020-01-18 10:14", 9, "u"],
        ),
        ('text,y\n"Hi Bob,\nbye",ham\nok,ham\nwin,spam\n', (3, 2), ["Hi Bob,\nbye", "ham"]),
        ('n,at\n1,"85 Elm St\nBoston, MA"\n2,x\n3,z\n', (3, 2), [1, "85 Elm St\nBoston, MA"]),
        ("rating,a,b\nGood,5,30\nAverage,,41\nPoor,7,50\nAverage,9,33\n", (4, 3), ["Good", 5, 30]),
        ("kind,a,b\n" + "Partial,777,54\nTotal loss,865,\n" * 5, (10, 3), ["Partial", 777, 54]),
        ("s,c\nS0,<0.5\n" + "".join(f"S{n},{n}.5\n" for n in range(1, 9)), (9, 2), ["S0", "<0.5"]),
        ("n,y\n" + "1,u\n0,v\n" * 5 + "5,u\n", (11, 2), [1, "u"]),
        (",a\n" + "".join(f"{400 + 5 * n},1\n" for n in range(40)), (40, 2), [400, 1]),
        ("v,y\n3.10,u\n3.1,v\n", (2, 2), ["3.10", "u"]),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_an_ordinary_file_sets_off_no_special_reading(read, content, shape, first_row):
    table = read(content)
    assert table.shape == shape
    assert table.iloc[0].tolist() == first_row


SALES = "shop,n,y\n" + "".join(f"s{n},{n},{'uv'[n % 2]}\n" for n in range(1, 9))


@pytest.mark.parametrize(
    "content",
    [
        SALES + "Total,36,NA\nMean,4.5,NA\n",
        SALES + "Total (8 shops),36,-\nSource: our tills\n",
        SALES + "All,36,u\n",
        SALES.replace("s5,", "North total,10,\ns5,") + "South total,26,\nGrand Total,36,\n",
        SALES.replace("\n", "\n,$000,\n", 1),
        SALES.replace("\n", "\n,-,\n", 1),
        SALES.replace("\n", "\n----,--,--\n", 1),
    ],
    ids=range(7),
)
def test_other_totals_and_headers(read, content):
    with pytest.warns(ReadingWarning):
        assert read(content).n.tolist() == list(range(1, 9))


def test_a_stray_quote_is_found_among_blank_lines_and_real_quotes(read):
    stray = SALES.replace("s2", '"s2').replace("s6", 's6"') + '"a\nb",9,u\n"c\nd",9,u\n'
    with pytest.raises(InputError, match="swallows"):
        read(stray.replace("\n", "\n\n"))


def test_numbers_lined_up_before_a_tab_are_asked_about(read):
    text = "".join(f'{n / 2:<7}{n % 4:<4}{n or "?":<5}1\t"make {n} b"\n' for n in range(30))
    with pytest.raises(InputError, match="`delimiter='whitespace'`"):
        read(text)
    assert read(text, delimiter="whitespace").iloc[3].tolist() == [1.5, 3, 3, 1, "make 3 b"]
    assert read(text, delimiter="tab", header=False).shape == (30, 2)
    assert read("place\tname\n" + text).shape == (30, 2)


def test_a_first_row_of_accounting_zeros_is_data(read):
    rows = "".join(f"s{n},${n}.50,${n}.25\n" for n in range(1, 9))
    assert read("shop,a,b\ns0, $-  , $-  \n" + rows).iloc[0].tolist() == ["s0", 0, 0]


def test_long_integers_beside_a_gap_keep_their_digits(read):
    assert read(f"code,n\n{10**17 + 1},1\n,2\n").code[0] == 10**17 + 1


def test_half_a_character_in_json_lines_is_replaced(read):
    assert read('{"a\\ud83d": "cut \\ud83d"}\n').to_dict("list") == {"a\ufffd": ["cut \ufffd"]}


@pytest.mark.parametrize("form", ["gzip", "zip"])
def test_a_highly_compressed_file_is_refused_from_its_start(read, monkeypatch, form):
    """Its end is damaged, so a reader that went on to the limit would report that."""
    monkeypatch.setattr(streams, "_PROJECTED_FROM", 2**23)
    monkeypatch.setattr(limits, "MAX_BYTES", 30 * 2**20)
    text = (b"1," * 500 + b"1\n") * 36_000
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", text)
    packed = bytearray(gzip.compress(text, 1) if form == "gzip" else buffer.getvalue())
    middle = len(packed) * 2 // 3
    packed[middle : middle + 2000] = b"\xff" * 2000
    with pytest.raises(InputError, match="past the limit"):
        read(bytes(packed))


def test_text_that_swells_beyond_measure_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "_UNCHECKED_BYTES", 2**20)
    with pytest.raises(InputError, match="times its own size"):
        read(lzma.compress(b"1,1\n" * 2**20))
