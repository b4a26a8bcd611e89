"""Reading a few rows cell by cell gives what reading whole columns gives."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove import InputError
from evogrove.components.runtime import records
from evogrove.components.tables.parsing.spelling import Spelling
from evogrove.components.tables.schema import Column, Schema

PARTS = ("date", "month", "weekday", "hour")
SPELLINGS = [
    Spelling(),
    Spelling(","),
    Spelling(".", True, ("$",), ornate=True),
    Spelling(",", True, ("€",), ornate=True),
    Spelling(".", False, ("%",), ornate=True),
    Spelling(".", False, ("kg",), ornate=True),
    Spelling(clock="h:m"),
]
FORMATS = ["ISO8601", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%y", "%b %Y"]
ODD = [None, np.nan, pd.NA, pd.NaT, "", " ", "NA", "?", True, 3, 3.0, "3", 1e39, np.inf, 10**400]
ODD += [Decimal("1.5"), np.float32(0.1), np.int8(4), np.bool_(False), [1], "\ud800", "٣"]
DURATIONS = [pd.Timedelta(hours=36), datetime.timedelta(hours=36), np.timedelta64(36, "h")]
TYPED = [*DURATIONS, np.timedelta64(3000, "ns"), np.timedelta64("NaT"), np.datetime64("2024-01-02")]
TYPED += [pd.Timestamp("2024-01-02", tz="Asia/Tokyo"), pd.Period("2024-01"), datetime.time(1, 2)]
TYPED += [np.float16(0.1), np.float32(0.1), np.float32(2**24), np.uint64(2**60), 1 + 2j]
ODD += TYPED
NUMBER_TEXTS = st.from_regex(r"-?[$€]?[0-9]{1,4}([.,][0-9]{1,3}){0,2}( ?[€%]| kg)?", fullmatch=True)
MOMENTS = st.datetimes(datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31)) | st.datetimes(
    datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)
)
DATE_TEXTS = st.builds(
    datetime.datetime.strftime,
    MOMENTS,
    st.sampled_from([*FORMATS[1:], "%Y-%m-%d", "%Y-%m-%dT%H:%M"]),
)
NAMES = st.sampled_from(["a", "A ", "b c", "007", "7", 7, 7.0, "true", "No", 2**60, 2.0**60])
CATEGORIES = ("a", "b c", "007", "true", str(2**60))
CASES = st.one_of(
    st.tuples(
        st.builds(Column, st.just("x"), st.just("number"), spelling=st.sampled_from(SPELLINGS)),
        st.just(NUMBER_TEXTS | st.floats() | st.integers()),
    ),
    st.tuples(
        st.sampled_from([Column("x", "date", date_format=f, date_parts=PARTS) for f in FORMATS]),
        st.just(DATE_TEXTS | MOMENTS | st.dates()),
    ),
    st.tuples(
        st.sampled_from(
            [
                Column("x", "category", categories=CATEGORIES),
                Column("x", "category", categories=CATEGORIES, long_codes=True),
                Column("x", "category", categories=("7", "3"), coded=True),
                Column("x", "category", categories=CATEGORIES, slots=(2, 3)),
                Column("x", "boolean", categories=("false", "true")),
                Column("x", "text", slots=(3, 0), words=("b",)),
            ]
        ),
        st.just(NAMES),
    ),
)


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except (InputError, OverflowError):
        return np.array("refused")


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=500)
@given(CASES, st.data())
def test_the_quick_readers_agree_with_the_general_ones(case, data):
    column, usual = case
    cells = data.draw(st.lists(usual | usual | st.sampled_from(ODD), min_size=1, max_size=2))
    frame, schema = pd.DataFrame({"x": pd.Series(cells, dtype=object)}), Schema((column,))
    np.testing.assert_array_equal(
        outcome(records.encode, schema, frame), outcome(schema.encode, frame)
    )
    np.testing.assert_array_equal(
        outcome(records.encode_record, schema, {"x": cells[0]}), outcome(schema.encode, frame[:1])
    )


IN_DAYS = Column("x", "number", spelling=Spelling(".", False, ("days",), ornate=True))
PLAIN_NUMBER = Column("x", "number", span=(0, 9))


@pytest.mark.parametrize(
    "column",
    [
        PLAIN_NUMBER,
        IN_DAYS,
        *(Column("x", "number", spelling=spelling) for spelling in SPELLINGS[-2:]),
        Column("x", "date", date_parts=PARTS),
        Column("x", "category", categories=("0.1", "1 days 12:00:00", "2024-01-02")),
        Column("x", "category", categories=CATEGORIES, long_codes=True),
        Column("x", "text", slots=(3, 0)),
    ],
)
def test_a_cell_is_read_alike_in_a_row_and_in_a_column_of_its_type(column):
    schema = Schema((column,))
    for cell in TYPED:
        alone = outcome(records.encode_record, schema, {"x": cell})
        typed = outcome(schema.encode, pd.DataFrame([{"x": cell}]))
        np.testing.assert_array_equal(alone, typed, repr(cell))


@pytest.mark.parametrize("cell", DURATIONS)
def test_a_duration_is_converted_to_a_known_unit_and_refused_for_an_unknown_one(cell):
    assert records.encode_record(Schema((IN_DAYS,)), {"x": cell}) == 1.5
    with pytest.raises(InputError, match="fitted on plain numbers"):
        records.encode_record(Schema((PLAIN_NUMBER,)), {"x": cell})


@pytest.mark.parametrize(
    ("column", "cell", "first"),
    [
        (Column("x", "number", spelling=SPELLINGS[2]), "$1,317.50", 1317.5),
        (Column("x", "number", spelling=SPELLINGS[3]), "-1.317,50 €", -1317.5),
        (Column("x", "number"), "12", 12),
        (Column("x", "date", date_parts=PARTS), "1970-01-03", 2),
        (Column("x", "date", date_format="%d/%m/%Y", date_parts=PARTS), "01/02/1970", 31),
        (Column("x", "category", categories=CATEGORIES), "B C", 1),
    ],
)
def test_usual_cells_never_reach_the_general_reader(column, cell, first, monkeypatch):
    monkeypatch.delattr(Column, "encode")
    assert records.encode_record(Schema((column,)), {"x": cell})[0, 0] == first
