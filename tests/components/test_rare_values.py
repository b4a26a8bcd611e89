"""A value that fewer than five rows have is in no model, tree, export or report."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from evogrove import AutoVoter, SurrogateExplainer, save_model
from evogrove.components.ensembles.members.evolved import EvolvedFeatures
from evogrove.components.evaluation.drift import drift_table
from evogrove.components.evaluation.slices import slice_table
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.expressions import GroupStatistic
from evogrove.components.tables.inference import ColumnWarning, infer_schema
from evogrove.components.tables.parsing.cells import tokens
from evogrove.registry.exports.python import to_python

N = np.arange(200)
Y = np.where(N % 2, "yes", "no")


def people(start=0):
    """In each column, what holds "secret" is in four rows at most."""
    return pd.DataFrame(
        {
            "contact": [
                ("none", "desk")[n % 2] if n < 120 else f"secret{n // 4}" for n in N + start
            ],
            "account": [f"secret{n // 2}" for n in N + start],
            "note": [f"{('late', 'fine')[n % 2]} says secret{n} secret{n} " * 3 for n in N + start],
            "phone": 5_550_123_411 + start + N[::-1],
        }
    )


def search():
    return AutoVoter(space=[LogisticRegression()], candidates=1, cv=2, random_state=0)


@pytest.fixture(scope="module")
def fitted():
    return search().fit(people(), Y)


def test_a_saved_model_and_its_script_hold_no_rare_value(fitted, tmp_path):
    save_model(fitted, tmp_path / "model")
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    stored = b"".join(files).decode(errors="replace") + to_python(fitted.model_)
    assert "desk" in stored
    for value in ("secret3", "secret4", "5550123411", "5550123610"):
        assert value not in stored
    assert [column.name for column in fitted.schema_.used] == ["contact", "note", "phone"]


def test_a_word_that_one_row_repeats_has_no_hash_in_the_vocabulary(fitted):
    [[part]] = fitted.model_.fitted.values()
    [(vocabulary, _)] = part.learnt.vocabularies
    assert tokens("late", 1, 0)[0] in vocabulary
    assert not np.isin([tokens(f"secret{n}", 1, 0) for n in N], vocabulary).any()


def test_a_tree_names_no_rare_value_and_asks_the_model_about_real_ones():
    rows = people()

    def black_box(asked):
        assert all(asked[name].isin(rows[name]).all() for name in ("contact", "account"))
        return np.where(asked.contact.str.startswith("secret"), "a", "b")

    explainer = SurrogateExplainer(black_box, generations=2, random_state=0).fit(rows)
    assert "secret" not in str(explainer.schema_) + to_python(explainer.model_)
    assert (explainer.predict(rows) == black_box(rows)).all()


def test_new_rare_values_are_not_warned_of_where_training_had_many(fitted):
    new = people().assign(contact=people().contact.str.replace("secret", "other"))
    assert not fitted.predict_all(new).warnings.any()
    assert not list(UnseenCategories(fitted.schema_.used).count(new).warnings())


def test_a_tiny_table_with_nothing_to_name_still_trains():
    rows = pd.DataFrame({"colour": ["red", "blue"] * 4})
    with pytest.warns(ColumnWarning, match="No value of 'colour' is in 5 rows"):
        model = search().fit(rows, Y[:8])
    np.testing.assert_allclose(model.predict_proba(rows), 0.5, atol=0.05)


def test_reports_name_the_common_values_only():
    then, now = (people(start)[["contact"]] for start in (0, 1000))
    now.iloc[:5] = "kiosk"
    schema = infer_schema(then)
    drift = drift_table(schema, then, now).iloc[0]
    slices = slice_table(then, ["contact"], None, None)
    [warning] = UnseenCategories(schema.used).count(now).warnings()
    assert drift.new_categories == "kiosk" and drift.movement.shares.now.sum() == pytest.approx(1)
    assert slices.group.tolist() == ["none", "desk", "(all others)"]
    assert "'kiosk', a cell of the form 'xxxxxx999'" in warning
    assert "secret" not in f"{drift.movement}{warning}"


def test_a_rare_spelling_is_stored_only_if_any_program_could_have_made_it():
    [column] = infer_schema(pd.DataFrame({"c": ["gold", "tin"] * 20 + ["GOLD", "gOlD"]})).columns
    assert column.variants == ("GOLD",) and "gOlD" not in column.note
    assert column.code("gOlD") == column.code("gold")


@pytest.mark.parametrize("statistic", ["target", "count"])
@pytest.mark.parametrize(("sizes", "listed"), [([20, 4, 5, 1], 2), ([4, 4, 1], 0)])
def test_group_statistics_list_no_small_group(statistic, sizes, listed):
    keys = np.repeat(np.arange(len(sizes)), sizes)[:, None].astype(np.float32)
    stage = EvolvedFeatures((GroupStatistic(statistic, (0,)),), [0], 0).fit(keys, keys[:, 0] ** 2)
    [table] = stage.formulas_.tables
    assert (table.values != table.default).sum() == listed and len(table.groups) == max(listed, 1)


@given(st.lists(st.integers(0, 10**7) | st.integers(0, 99), min_size=2, unique=True))
def test_the_ends_of_a_range_are_nobodys_phone_number(offsets):
    phones = 5_551_234_567 + np.array(offsets)
    [column] = infer_schema(pd.DataFrame({"phone": phones})).columns
    assert not np.isin(column.span, phones[phones % 10**6 > 0]).any()


def test_numbers_that_only_a_few_rows_give_are_left_out():
    frame = pd.DataFrame({"phone": np.where(N == 7, 5_551_234_567, np.nan), "n": N / 3})
    assert [column.name for column in infer_schema(frame).used] == ["n"]
