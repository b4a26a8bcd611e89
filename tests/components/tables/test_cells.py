import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from evogrove import AutoVoter, InputError, SurrogateExplainer, read_table
from evogrove.components.tables.checks.duplicates import copied_share
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.parsing.cells import tokens, words_in
from evogrove.components.tables.schema import Column, Schema
from evogrove.components.targets.labels import clean_labels
from tests.spelt_tables import OBJECTS, TEXTS


def cell_reader(values, **settings):
    """Infer a column from `values`, and return a function that encodes new cells by it."""
    schema = infer_schema(pd.concat([pd.DataFrame({"c": values})] * 5), **settings)

    def read(*cells):
        return schema.encode(pd.DataFrame({"c": pd.Series(cells, dtype=object)}))[:, 0].tolist()

    return read


@pytest.mark.parametrize("kind", TEXTS | OBJECTS)
def test_ordered_values_stay_ordered_in_single_precision_alone_or_together(kind):
    frame = pd.DataFrame({"c": [*map((TEXTS | OBJECTS)[kind], range(0, 1000, 4)), None]})
    schema = infer_schema(frame)
    encoded = schema.encode(frame, np.float32)[:, 0]
    assert schema.used[0].kind in ("number", "date")
    assert (np.diff(encoded[:-1]) > 0).all()
    assert np.isnan(encoded[-1])
    alone = [schema.encode(frame.iloc[[n]], np.float32)[0, 0] for n in range(0, 250, 25)]
    np.testing.assert_array_equal(alone, encoded[:-1:25])


def test_numbers_are_read_by_the_remembered_marks_and_units(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n1.317,50 €;1.200\n2,25 €;3.400\n")
    schema = infer_schema(read_table(tmp_path / "t.csv"))
    new = pd.DataFrame({"a": ["1.234", "-0,5 €", 1.234], "b": ["2.500", "-", 2.5]})
    np.testing.assert_array_equal(schema.encode(new), [[1234, 2500], [-0.5, np.nan], [1.234, 2.5]])
    with pytest.raises(InputError, match=r"values in \$.*fitted on €"):
        schema.encode(new.assign(a="$5"))


def test_a_mark_that_training_never_showed_is_not_guessed():
    read = cell_reader([0.5, 1.5])
    assert read("1.234", "$1,234.5") == [1.234, 1234.5]
    with pytest.raises(InputError, match="thousands"):
        read("1,234")


def test_a_retyped_category_matches_but_another_code_does_not():
    read = cell_reader(
        ["1", "2", "02139", "3.1", "3.10", "True", "X", str(10**19 + 1)], categorical=["c"]
    )
    assert read(2.0, "2.0", 2139, True, "TRUE", "x") == read("2", "2", "02139", "True", "True", "X")
    assert len({*read("3.1", "3.10", "02"), *read("2")}) == 4
    assert read("02", str(10**19 + 2), "3.100") == [-1, -1, -1]


def test_case_and_unicode_form_are_one_category_unless_both_are_common():
    read = cell_reader(["Köln"] * 50 + ["KÖLN", "Ko\u0308ln"] + ["m"] * 30 + ["M"] * 30)
    assert read("Köln", "KÖLN", "Ko\u0308ln", "köln") == [0] * 4
    assert sorted(read("m", "M")) == [1, 2]
    assert set(clean_labels(pd.Series(["yes"] * 30 + ["Yes", "no"]))) == {"yes", "no"}


@pytest.mark.parametrize("placeholder", ["9999-12-31", "0000-00-00", "31/12/9999", "0001-01-01"])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y"])
def test_a_placeholder_date_is_missing(placeholder, form):
    days = pd.date_range("2020-01-01", periods=40).strftime(form).tolist()
    np.testing.assert_array_equal(
        cell_reader([placeholder, *days])(placeholder, days[1]), [np.nan, 18263]
    )


def test_a_placeholder_in_parquets_int96_is_missing(tmp_path):
    days = np.array(["2020-01-01", "2020-01-02", "9999-12-31"], "datetime64[us]")
    pq.write_table(pa.table({"c": days}), tmp_path / "t", use_deprecated_int96_timestamps=True)
    table = read_table(tmp_path / "t")
    np.testing.assert_array_equal(infer_schema(table).encode(table)[:, 0], [18262, 18263, np.nan])


VALUES = np.random.default_rng(0).normal(size=(120, 2))
HIGH = VALUES[:, 0] > 0


@pytest.mark.parametrize(
    "make",
    [
        lambda frame: pa.table(frame),
        lambda frame: frame.rename(columns={"a": 7, "b": 3}),
        lambda frame: pd.concat({"top": frame}, axis="columns"),
    ],
    ids=["arrow", "numbers", "two levels"],
)
def test_any_frame_is_matched_by_name(make):
    frame = pd.DataFrame(VALUES, columns=["a", "b"])
    search = AutoVoter(
        space=[DecisionTreeClassifier(random_state=0)], generations=1, cv=2, random_state=0
    )
    search.fit(make(frame), HIGH)
    assert search.score(make(frame[["b", "a"]]), HIGH) == 1


@pytest.mark.parametrize("X", [sparse.csr_array(VALUES), pa.table({"a": VALUES[:, 0]})], ids=type)
def test_a_black_box_gets_rows_in_the_form_that_was_given(X):
    def box(rows):
        assert type(rows) is type(X)
        return np.asarray(rows["a"] if isinstance(rows, pa.Table) else rows.toarray()[:, 0]) > 0

    explainer = SurrogateExplainer(box, generations=1, query_budget=200, random_state=0)
    assert explainer.fit(X).score(X) > 0.98


def test_row_counters_are_left_out_and_measurements_are_not():
    n = np.arange(1, 101)
    frame = pd.DataFrame({"row.names": n, "X": n, "Unnamed: 0": n, "x": 37 * n, "count": n})
    assert [c.name for c in infer_schema(frame).used] == ["x", "count"]


def test_many_unknown_values_are_named_unless_training_led_to_expect_them():
    known = pd.DataFrame(
        {"sex": ["male", "female"] * 50, "town": [f"t{n % 70}" for n in range(100)]}
    )
    new = pd.DataFrame({"sex": ["M", "female"] * 5, "town": ["elsewhere", "t1"] * 5})
    [warning] = UnseenCategories(infer_schema(known).used).count(new).warnings()
    assert warning.startswith("In column 'sex', 50% of the values")


def test_copies_are_told_from_rows_that_are_alike_by_chance():
    for rows, expected in ((pd.DataFrame(VALUES), 0.5), (pd.DataFrame(VALUES > 0), 0)):
        rows = rows.add_prefix("x")
        assert copied_share(infer_schema(rows), rows[:80], rows[40:]) == expected


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S+00:00"])
@pytest.mark.parametrize("far", [(2999, 12, 31), (2400, 2, 29), (1066, 10, 14)], ids=str)
def test_a_date_far_from_now_is_a_date(form, far):
    """pandas 2 cannot parse such years by itself."""
    days = [datetime.date(*far), *(datetime.date(2020, 1, n) for n in range(1, 29))]
    expected = [(day - datetime.date(1970, 1, 1)).days for day in days]
    for cells in (days, [day.strftime(form) for day in days]):
        assert cell_reader(cells)(*cells) == expected


@pytest.mark.parametrize("spell", [int, str])
def test_a_float_that_may_have_rounded_a_long_code_is_refused(spell):
    codes = [10**18, 10**18 + 1, 2 * 10**18 + 1, 123_456_789, 7]
    frame = pd.DataFrame({"c": list(map(spell, codes)) * 5})
    read = cell_reader(frame.c, categorical=["c"])
    assert sorted(read(*codes)) == [0, 1, 2, 3, 4]
    assert read(7.0, 123_456_789.0, "1.23456789e+08") == read(7, 123_456_789, 123_456_789)
    for rounded in (float(10**18 + 1), float(2 * 10**18 + 2), "1e+18", "2,00000E+18"):
        with pytest.raises(InputError, match=r"'c' holds long codes.*as text"):
            read(rounded)
    with pytest.raises(InputError, match="long codes"):
        infer_schema(frame, ["c"]).encode(pd.DataFrame({"c": np.float32([123_456_789])}))


def test_large_floats_match_if_training_had_floats_too():
    assert cell_reader([1e18, 2e18], categorical=["c"])(2e18, 1e18, 3e18) == [1, 0, -1]


def test_emoji_are_words_but_not_in_a_column_of_version_2():
    assert words_in("Top👍🏽👍 ❤️ 🇩🇪🇫🇷!", emoji=True) == ["top", "👍", "👍", "❤", "🇩🇪", "🇫🇷"]
    stored = [{"name": "c", "kind": "text", "slots": [3, 2]}]
    rows = pd.DataFrame({"c": ["👍 good box", "good box"]})
    first, second = Schema.from_list(stored).encode(rows).tolist()
    assert first == second == [2, *tokens("good box", 3, 2)]
    first, second = Schema.from_list([stored[0] | {"emoji": True}]).encode(rows).tolist()
    assert first[0] == 3 and first[2:4] == second[1:3]


PIECES = [" ", " ", "\t", "\n", "\0", "2", ".0", "-", "_", "NA", "Box", "ß", "İ", "\u0301", "¨",
          "\u00a0", "字", "ก", "\u0e34", "👍", "🇩", "ﬁ", "\ud83d"]  # fmt: skip


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), max_size=8),
    st.sampled_from(["text", "category"]),
    st.sampled_from([(1, 0), (3, 7), (0, 0)]),
    st.booleans(),
)
def test_a_column_of_texts_is_read_as_each_of_its_cells_is(texts, kind, slots, emoji):
    column = Column("c", kind, categories=("Box",), slots=slots, words=("box", "2"), emoji=emoji)
    together = np.transpose(column.encode(pd.Series([*texts, "2.0", "2.0 "], dtype=object)))
    np.testing.assert_array_equal(together, list(map(column.encode_text, [*texts, "2.0", "2.0 "])))


@pytest.mark.parametrize("dtype", [object, "string[python]"])
def test_half_a_character_is_read_like_any_other(dtype):
    n = np.arange(120)
    cells = {
        "kind": ["cut \ud83d", "whole"] * 60,
        "note": [f"the box {i} came {'late' if i % 2 else 'early'} \udc4d" for i in n],
    }
    X = pd.DataFrame({name: pd.Series(values, dtype=dtype) for name, values in cells.items()})
    search = AutoVoter(space=[DecisionTreeClassifier()], candidates=1, cv=2, random_state=0)
    assert search.fit(X, n % 2).score(X, n % 2) == 1
    search.predict_reasons(X.head(2)).to_csv().encode()
    explainer = SurrogateExplainer(search, generations=1, query_budget=100, random_state=0)
    assert explainer.fit(X).score(X) == 1
    assert clean_labels(X.kind).tolist()[:2] == ["cut \ufffd", "whole"]
    for values in ([0.5, 1.5], pd.date_range("2020-01-01", periods=9)):
        with pytest.raises(InputError, match="holds '1\ufffd'"):
            cell_reader(values)("1\ud83d")


def test_cells_that_are_equal_but_read_differently_do_not_depend_on_each_other():
    column, cells = Column("c", "text", slots=(2, 0)), [0, False, True, 1, None, "a"]
    together = np.transpose(column.encode(pd.Series(cells, dtype=object)))
    alone = [np.ravel(column.encode(pd.Series([cell], dtype=object))) for cell in cells]
    np.testing.assert_array_equal(together, alone)
