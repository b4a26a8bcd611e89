import json

import numpy as np
import pandas as pd
import pytest

from evogrove import InputError
from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import hold_out, make_folds
from evogrove.components.targets.labels import clean_labels
from evogrove.components.targets.leakage import leaking_columns
from evogrove.components.targets.target import Classes
from tests.samples import customers_xy


def test_each_kind_of_column_is_recognised():
    rows = np.arange(900)
    frame = pd.DataFrame(
        {
            "PassengerId": rows,
            "ticket": [f"T{n}" for n in rows],
            "remark": [f"this is remark number {n}" for n in rows],
            "same": 1,
            "count": rows,
            "ratio": np.where(rows % 7, rows / 7, np.inf),
            "town": [f"town {n % 100}" for n in rows],
            "joined": pd.date_range("2020-01-01", periods=900).strftime("%d/%m/%Y"),
            "flag": rows % 2 == 0,
        }
    )
    schema = infer_schema(frame)
    assert [column.note for column in schema.columns[:4]] == [
        "identifier",
        "identifier",
        "free text",
        "constant",
    ]
    assert [column.kind for column in schema.used] == [
        "number",
        "number",
        "category",
        "date",
        "boolean",
    ]
    assert len(schema.used[2].categories) == 100
    encoded = schema.encode(frame)
    assert np.isnan(encoded[0, 1]) and encoded[31, 3:6].tolist() == [18293, 2, 6]
    assert Schema.from_list(json.loads(json.dumps(schema.to_list()))) == schema


def test_a_stored_column_knows_whether_it_never_varied():
    frame = pd.DataFrame({"same": 1, "blank": None, "dropped": 1, "n": [1.5, 2.5]})
    stored = infer_schema(frame, drop=["dropped"]).to_list()
    assert stored[0] == {"name": "same", "kind": "left out", "note": "constant"}
    columns = Schema.from_list(json.loads(json.dumps(stored))).columns
    assert [column.name for column in columns if column.never_varied] == ["same", "blank"]


def test_decisions_are_not_made_again_for_new_rows():
    schema = infer_schema(
        pd.DataFrame({"code": [1, 1, 2] * 5, "flag": [True, False, True] * 5, "n": range(15)}),
        ["code"],
    )
    new = pd.DataFrame(
        {"n": ["4", "?", None], "flag": ["FALSE", 1, None], "code": ["2.0", 9, None], "extra": 0}
    )
    np.testing.assert_array_equal(schema.encode(new), [[1, 0, 4], [-1, 1, np.nan], [np.nan] * 3])
    with pytest.raises(InputError, match="'flag'"):
        schema.encode(new.drop(columns="flag"))
    with pytest.raises(InputError, match="'many'"):
        schema.encode(new.assign(n="many"))


def test_unclear_dates_and_stray_text_are_not_guessed():
    dates = pd.DataFrame({"day": ["01/02/2024", "03/04/2024"]})
    with pytest.raises(InputError, match="`day_first="):
        infer_schema(dates)
    assert infer_schema(dates, day_first=True).encode(dates)[:, 1].tolist() == [2, 4]
    with pytest.raises(InputError, match="'12x'"):
        infer_schema(pd.DataFrame({"n": [*map(str, range(99)), "12x"]}))


def test_a_mistyped_column_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'spend'"):
        infer_schema(customers_xy()[0], drop="Spent")


def test_labels_are_cleaned_and_measurements_refused():
    assert clean_labels(pd.Series([" a", "b ", None, "?"])).tolist() == ["a", "b"]
    assert clean_labels(pd.Series([1.0, np.nan, 2.0])).dtype == "int64"
    assert Classes.of(np.arange(300) % 100)[0].width == 100
    with pytest.raises(InputError, match="continuous"):
        Classes.of(np.random.default_rng(0).normal(size=100))


def test_only_a_column_that_gives_the_label_away_is_named():
    X, y = customers_xy()
    X["refund"] = np.where(y == "leave", X.age, np.nan)
    assert leaking_columns(infer_schema(X), X, *Classes.of(y.to_numpy())) == ["refund"]


def test_splits_respect_rare_classes_groups_and_time():
    y, groups = np.r_[np.arange(99) % 2, 2], np.arange(100) // 5
    train, test = hold_out(y, 0.2, seed=0)
    assert 99 in train and len(test) == 20
    for fitted, scored in [hold_out(y, 0.2, 0, groups=groups), *make_folds(5, y, groups, 0)]:
        assert len(scored) and not set(groups[fitted]) & set(groups[scored])
    train, test = hold_out(y, 0.22, 0, times=groups)
    assert groups[train].max() < groups[test].min()
