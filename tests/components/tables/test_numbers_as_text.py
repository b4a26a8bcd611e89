"""Text that holds numbers is read as numbers, or a message names the cell that prevents it."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evogrove import InputError, read_table
from evogrove.components.tables.inference import ColumnWarning, infer_schema
from evogrove.components.tables.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan
MANY = [n + 0.5 for n in range(100, 200)]


def spelt(form, *more):
    return [*map(form.format, MANY), *more]


def frame_of(cells):
    return pd.DataFrame({"c": cells, "other": np.arange(len(cells)) / 7})


def stored_schema(frame, **settings):
    return Schema.from_list(json.loads(json.dumps(infer_schema(frame, **settings).to_list())))


def numbers(schema, cells):
    return schema.encode(frame_of(cells))[:, 0]


SPELLINGS = {
    "accounting": (spelt(" ${:,.2f} ", " $-   ", "$ -", "$   (1,200.00)"), [0, 0, -1200]),
    "accounting euros": (spelt("{} €", "- €", "-   €", "–€"), [0, 0, 0]),
    "accounting code": (spelt("USD {}", "USD -"), [0]),
    "no percentage": (spelt("{}%", "-%", "nan%"), [NAN, NAN]),
    "no amount": (spelt("${}", "$nan", "$N/A", "-"), [NAN] * 3),
    "india": (spelt("{}", "4,25,000", "-1,23,45,678.5", "5,000"), [425000, -12345678.5, 5000]),
    "rupees": (spelt("Rs. {}", "Rs. 4,25,000"), [425000]),
    "rupee sign": (spelt("₹{}", "₹ 4,25,000", "₹-"), [425000, 0]),
    "won": (spelt("₩{}", "₩1,500"), [1500]),
    "reals": (spelt("R$ {}", "R$ -"), [0]),
    "gaps": (spelt("{} bhp", "null bhp", "bhp", "NaN bhp", "- bhp", "? bhp"), [NAN] * 5),
    "gap first": (["null kW"] * 3 + spelt("{} kW", "7kW"), [7]),
    "speed": (spelt("{} km/h", "7 KM/H"), [7]),
    "area": (spelt("{} m²", "7m²"), [7]),
    "two words": (spelt("{} sq ft", "1,200 sq ft"), [1200]),
    "price per hour": (spelt("${}/hr", "$7/hr"), [7]),
    "volts": (spelt("{}V", "-7V"), [-7]),
    "inches": (spelt('{}"', '15.6"'), [15.6]),
    "weights": (spelt("{} kg", "500 g", "2 Kgs", "10 lbs"), [0.5, 2, 4.5359237]),
    "sizes": (["8GB", "8GB", "16 gb", "512MB", "1TB"], [8, 16, 0.512, 1000]),
    "sizes and zero": (["0"] * 5 + ["128GB", "256GB"], [0, 128, 256]),
    "sizes and none": (["2GB"] * 3 + ["None"] * 5 + ["2GB", "4GB"], [NAN, 2, 4]),
    "terms": ([" 36 months", " 60 months"], [36, 60]),
    "plurals": (["1 year", "2 years", "3 years", "6 months"], [1, 2, 3, 0.5]),
    "doors": (["1 door", "2 doors", "4 doors"], [1, 2, 4]),
    "few prices": (["$5", "$10", "$20"], [5, 10, 20]),
    "thousands": (["$900", "$45K", "$120k", "$1.2M"], [900, 45e3, 120e3, 1.2e6]),
    "lakhs": (["95,000.5", "5.5 Lakh", "7 Lakh", "1.2 Crore"], [95000.5, 5.5e5, 7e5, 1.2e7]),
    "kelvin": (["273K", "300K", "350K"], [273, 300, 350]),
    "minutes": (["30 min", "45 min", "90 min"], [30, 45, 90]),
    "few durations": (["30 min", "45 min", "2h", "1h 30m"], [1800, 2700, 7200, 5400]),
}


@pytest.mark.parametrize("through_a_file", [False, True], ids=["frame", "file"])
@pytest.mark.parametrize("kind", SPELLINGS)
def test_ordinary_spellings_are_numbers_alone_or_together(kind, through_a_file, tmp_path):
    cells, last = SPELLINGS[kind]
    frame = frame_of(cells)
    if through_a_file:
        frame.to_csv(tmp_path / "t.csv", index=False)
        frame = read_table(tmp_path / "t.csv")
    schema = stored_schema(frame)
    assert schema.used[0].kind == "number"
    np.testing.assert_allclose(schema.encode(frame)[-len(last) :, 0], last)
    np.testing.assert_allclose([numbers(schema, [cell])[0] for cell in cells[-len(last) :]], last)


def test_new_sizes_keep_their_order_and_other_units_are_refused():
    schema = stored_schema(frame_of(["8GB", "16GB", "4GB"]))
    assert schema.used[0].note == "in GB"
    assert numbers(schema, ["64GB", "2 TB", "32", 12]).tolist() == [64, 2000, 32, 12]
    with pytest.raises(InputError, match=r"'3 kg' where the model expects a number in GB"):
        numbers(schema, ["3 kg"])


def test_a_rare_unit_that_does_not_convert_is_missing_and_named():
    with pytest.warns(ColumnWarning, match=r"in kmpl, but also holds .* '99.9 xx/xx'"):
        schema = stored_schema(frame_of(spelt("{} kmpl", "26.6 km/kg", "30 km/kg")))
    np.testing.assert_array_equal(numbers(schema, ["20 kmpl", "21 km/kg"]), [20, NAN])


def test_the_files_decimal_mark_settles_numbers_with_units(tmp_path):
    frame = pd.DataFrame({"c": ["1,200 cc", "1,400 cc"] * 5, "other": [1, 2] * 5})
    with pytest.warns(ColumnWarning, match="'1,200'.*`decimal="):
        assert infer_schema(frame).columns[0].kind == "category"
    frame.to_csv(tmp_path / "t.csv", index=False)
    for decimal, expected in ((".", 1600), (",", 1.6)):
        schema = stored_schema(read_table(tmp_path / "t.csv", decimal=decimal))
        assert numbers(schema, ["1,600 cc"]) == expected


def test_a_second_currency_is_named_once(tmp_path):
    frame = frame_of(spelt("${}", "€7.5", "€8.5"))
    frame.to_csv(tmp_path / "t.csv", index=False)
    for read in (lambda: frame, lambda: read_table(tmp_path / "t.csv")):
        with pytest.warns(UserWarning, match=r"mostly in \$, but also holds '€7.5'") as caught:
            infer_schema(read())
        assert len(caught) == 1


ODD = {
    "words": (spelt("{}", *["unknown", "ask"] * 10), "unknown"),
    "mostly words": (spelt("{}", *["on request"] * 300), "on request"),
    "typo beside a unit": (spelt("{} kg", "heavy"), "xxxxx"),
    "common second unit": (spelt("{} kmpl") + spelt("{} km/kg")[:60], "999.9 xx/xx"),
    "three units": (spelt("{} hp") + spelt("{} kW") + spelt("{} PS"), "999.9 xx"),
    "currency codes": (spelt("USD {}", "EUR 5"), "EUR 5"),
    "bounds": (spelt("{}", *["<0.5"] * 20), "<0.5"),
    "all bounds": (spelt("~{}"), "~100.5"),
    "open end": (["0", "1", "2", "3+"] * 9, "3+"),
    "few with a dash": (["1", "2", "3", "-"] * 9, "-"),
    "few sizes": (["8GB", "16GB", "shared"] * 9, "shared"),
    "a leading zero": (spelt("{}", "0123"), "0123"),
    "two decimal marks": (spelt("{}", *["7,25"] * 20), "7,25"),
    "fractions": (["1/2", "3/4", "1", "2"] * 9, "1/2"),
    "other digits": (["١٢", "٣٤", "٢٣"] * 9, "١٢"),
    "dates": ([*(f"2024-03-{n:02}" for n in range(1, 29)), "soon"], "soon"),
    "several numbers": (spelt("{}   8   307.0"), "999.9   9   999.9"),
    "numbers that would join": (spelt("{} 200"), "999.9 999"),
    "durations": ([*(f"1:{n:02}:30" for n in range(60)), "DNF"], "DNF"),
}  # fmt: skip


@pytest.mark.parametrize("kind", ODD)
def test_the_first_odd_cell_is_named_unless_the_user_has_decided(kind):
    cells, odd = ODD[kind]
    with pytest.warns(ColumnWarning) as caught:
        schema = infer_schema(frame_of(cells), detail="words")
    [message] = (str(warning.message) for warning in caught)
    assert f" {odd!r}. " in message and "'c'" in message
    assert ("`delimiter='whitespace'`" in message) == ("numbers" in kind)
    assert schema.columns[0].kind != "number"
    for decided in ("categorical", "drop"):
        infer_schema(frame_of(cells), **{decided: ["c"]})
    infer_schema(frame_of(pd.Categorical(cells)))


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd", "4th"],
        ["9am", "5pm", "12pm"],
        ["$", "$$", "$$$"],
        ["18-24", "25-34", "65+"],
        ["GRP 1", "GRP 2", "GRP 3"],
        ["A1", "A2", "B1"],
        ["1", "2", "3"],
        ["none", "-", "some"],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABCDEF"],
        [f"{n * 997:05}" for n in range(60)],
        [f"10.0.{n}.7" for n in range(60)],
        [f"{n} {chr(65 + n % 20)}ton Road" for n in range(1, 60)],
    ],
    ids=lambda cells: cells[0],
)
def test_names_and_codes_with_digits_stay_categories_without_a_word(cells):
    assert infer_schema(frame_of(cells * 5)).columns[0].kind == "category"


@given(
    form=st.sampled_from(["{}", "{} kg", "{}GB", "${}", "{}%", "EUR {}", "{} m²", "{}k"]),
    values=st.integers(2, 60),
    odd=st.text("abkgM019 .,-+$€%()/", min_size=1, max_size=6).map(str.strip).filter(bool),
    odd_share=st.floats(0.01, 0.9),
)
def test_mostly_numbers_are_never_anything_else_in_silence(form, values, odd, odd_share):
    cells = [form.format(n + 0.25) for n in range(values)] * 5
    cells += [odd] * int(np.ceil(odd_share * (len(cells) - 1)))
    messages = []
    try:
        column = infer_schema(frame_of(cells), tell=messages.append).columns[0]
    except InputError as error:
        assert "'c'" in str(error)
        return
    assert column.kind == "number" or messages or "came as text" in column.note


def test_columns_of_version_2_are_decided_and_read_as_they_were():
    for kind in ("accounting", "india", "gaps", "weights", "sizes", "few durations", "speed"):
        frame = frame_of(SPELLINGS[kind][0] * 3 + SPELLINGS[kind][0][-3:] * 9)
        column = infer_schema(frame, as_version_2=True, tell=lambda _: None).columns[0]
        assert column.kind == "category"
    stored = [
        {"name": "c", "kind": "number", "spelling": [".", False, ["K"], "", True]},
        {"name": "other", "kind": "category", "categories": ["4,25,000", "$-", "8GB"]},
    ]
    # The reader now gives numbers for the first two of these categories.
    rows = pd.DataFrame({"c": ["500K", "900", "-"], "other": [425000, 0, "8GB"]})
    np.testing.assert_array_equal(
        Schema.from_list(stored).encode(rows), [[500, 0], [900, 1], [NAN, 2]]
    )


def test_millions_of_money_are_not_mixed_with_plain_amounts():
    frame = frame_of(["$1.5m", "$900000", "$2m"] * 10)
    assert stored_schema(frame).encode(frame)[:3, 0].tolist() == [1.5e6, 9e5, 2e6]


@pytest.mark.parametrize("form", ["5 ft {} in", "1 hr {} mins"])
def test_a_quantity_in_two_units_is_named(form):
    with pytest.warns(ColumnWarning, match=f"mostly numbers.*{form.format(0)}"):
        infer_schema(frame_of([form.format(n % 12) for n in range(60)]))
