"""A search that resumes an older checkpoint must encode its rows as that release did."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from evogrove import AutoVoter

pytestmark = pytest.mark.filterwarnings("ignore:Column .* is mostly numbers")
N = np.arange(120)
X = pd.DataFrame(
    {
        "memory": [f"{2 ** (n % 5)}GB" for n in N],
        "power": ["null kW" if n % 9 == 0 else f"{n % 30} kW" for n in N],
        "price": [f"{1 + n % 40},25,000" for n in N],
        "views": [f"{n % 40}K" if n % 3 else f"{n}" for n in N + 1],
        "wait": [("30 min", "1h", "2h")[n % 3] for n in N],
        "review": [f"the box {n} came {('late', 'today')[n % 2]} {'👍👎'[n % 2]}" for n in N],
    }
)
DIGEST = "e8cc89196d2fd30ab9aaff6276c85fdd7e98cff5b02969dc098792225199d673"
"""What the release with format version 2 wrote for these rows."""
DIGEST_3 = "efcdeceba95694ebd29fb1216df747fa9965712cd83fe4bf302b12285d17474a"


def search(checkpoint, rows=X):
    folds = [(N[:60], N[60:]), (N[60:], N[:60])]
    settings = {"space": [LogisticRegression()], "candidates": 1, "cv": folds}
    return AutoVoter(checkpoint=checkpoint, random_state=0, **settings).fit(rows, N % 2)


@pytest.fixture
def older(tmp_path):
    header = {"format": "evogrove.checkpoint", "version": 2, "seed": 0, "data": DIGEST}
    (tmp_path / "checkpoint.json").write_text(json.dumps(header))
    return tmp_path


def test_it_goes_on_with_the_columns_that_it_had(older):
    first, resumed = search(older), search(older)
    assert first.n_fits_ > 0 and resumed.n_fits_ == 0
    assert resumed.schema_.columns[0].kind == "category"
    assert search(None).schema_.columns[0].kind == "number"


def test_rows_that_are_now_read_otherwise_are_fitted_again_and_leave_it_untouched(older):
    with pytest.warns(UserWarning, match="makes all its fits again"):
        assert search(older, X.assign(price=N % 40)).n_fits_ > 0
    assert [path.name for path in older.iterdir()] == ["checkpoint.json"]


def test_one_of_version_3_goes_on_with_its_rare_categories(tmp_path):
    rows = pd.DataFrame({"n": N / 7, "town": [f"town {min(n, 40)}" for n in N]})
    header = {"format": "evogrove.checkpoint", "version": 3, "seed": 0, "data": DIGEST_3}
    (tmp_path / "checkpoint.json").write_text(json.dumps(header))
    first, resumed = search(tmp_path, rows), search(tmp_path, rows)
    assert first.n_fits_ > 0 and resumed.n_fits_ == 0
