"""For every kind of column, the same source does not drift, and a new source does."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove import read_table
from evogrove.components.evaluation.drift import drift_table, watched
from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.schema import Schema


def word(number):
    return "".join("bcdfghklmn"[int(digit)] + "a" for digit in str(number))


KINDS = {
    "whole numbers": lambda codes: codes[0],
    "fractions": lambda codes: codes[0] / 7,
    "timestamps": lambda codes: 1.7e9 + 3600.0 * codes[0],
    "dates": lambda codes: pd.Timestamp(2000, 1, 1) + pd.to_timedelta(codes[0], "D"),
    "names": lambda codes: [word(code) for code in codes[0]],
    "codes": lambda codes: [f"Z-{code:05}" for code in codes[0]],
    "text": lambda codes: [" ".join(map(word, row)) for row in codes.T],
}


def sample(kind, values, rows, seed, skewed, offset=0):
    rng = np.random.default_rng(seed)
    codes = offset + (values * rng.random((5, rows)) ** (3 if skewed else 1)).astype(int)
    cells = pd.Series(KINDS[kind](codes))
    return pd.DataFrame({"x": cells.mask(rng.random(rows) < 0.03), "other": rng.random(rows)})


def saved(table, file_type, folder):
    if file_type == "float32":
        return table.astype({"x": "float32"}) if table.x.dtype.kind == "f" else table
    path = folder / f"rows.{file_type}"
    if file_type == "jsonl":
        table.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        getattr(table, f"to_{file_type}")(path, index=False)
    return read_table(path)


@settings(max_examples=50)
@given(
    kind=st.sampled_from(list(KINDS)),
    values=st.sampled_from([2, 12, 260, 1000, 5000]),
    rows=st.sampled_from([400, 1500]),
    skewed=st.booleans(),
    file_type=st.sampled_from(["csv", "parquet", "jsonl", "float32"]),
    foreign=st.booleans(),
)
def test_only_a_new_source_drifts(kind, values, rows, skewed, file_type, foreign, tmp_path_factory):
    then, folder = sample(kind, values, 1500, 0, skewed), tmp_path_factory.mktemp("drift")
    schema = infer_schema(then, detail="plain" if foreign else "words", tell=lambda _: None)
    schema = watched(schema, then, (), all_given=foreign)

    def drifted(offset):
        now = saved(sample(kind, values, rows, 1, skewed, offset), file_type, folder)
        return drift_table(schema, then, now).query("drifted").column.tolist()

    assert drifted(0) == []
    is_watched = "x" in (column.name for column in schema.used)  # not if all its values are rare
    assert drifted(10_000) == ["x"] or (not is_watched and not foreign)


def test_a_part_of_the_rows_with_new_codes_drifts_by_about_its_share():
    then = sample("codes", 3000, 5000, 0, False)
    now = pd.concat([sample("codes", 3000, n, 1, False, at) for n, at in ((1400, 0), (600, 9000))])
    [size] = drift_table(infer_schema(then), then, now).query("drifted").drift
    assert size == pytest.approx(0.3, abs=0.05)


def test_a_small_shift_among_large_close_numbers_is_no_rounding():
    then = pd.DataFrame({"x": 1.7e9 + np.random.default_rng(0).normal(size=1000)})
    assert drift_table(infer_schema(then), then, then + 1).drifted.all()


def test_other_emoji_drift():
    def texts(emoji, seed):
        drawn = np.random.default_rng(seed).choice(list(emoji), (400, 6))
        return pd.DataFrame({"x": ["we found it " + "".join(row) for row in drawn]})

    then = texts("😀👍🎉🌞", 0)
    schema = infer_schema(then, text=["x"], detail="words")
    schema = Schema((replace(schema.columns[0], kind="text"),))
    assert not drift_table(schema, then, texts("😀👍🎉🌞", 1)).drifted.any()
    assert drift_table(schema, then, texts("😡👎💩😢", 1)).drifted.all()


@pytest.mark.parametrize(("before", "after"), [("float64", "float32"), ("float32", "float64")])
def test_fractions_that_are_categories_match_in_either_precision(before, after):
    rows = pd.DataFrame({"x": [0.1, 0.2, 250.13] * 100})
    schema = infer_schema(rows.astype(before), categorical=["x"])
    assert (schema.encode(rows.astype(after)) == schema.encode(rows.astype(before))).all()
    assert not drift_table(schema, rows.astype(before), rows.astype(after)).drifted.any()
    assert drift_table(schema, rows.astype(before), rows + 1e-7).drifted.all()
