import json

import numpy as np
import pandas as pd
import pytest

from evogrove import AutoVoterRegressor, InputError
from evogrove.components.tables.parsing.spelling import Spelling
from evogrove.components.targets.number_labels import NumberLabels

SECONDS = np.arange(3000, 4200, 13)


def labels(cells, decimal=None, trained=None):
    if trained is not None:
        trained = Spelling.from_list(json.loads(json.dumps(trained.spelling)))
    return NumberLabels.of(pd.DataFrame({"y": cells}), "y", decimal, trained)


def lap(n):
    return f"{n // 3600}:{n // 60 % 60:02}:{n % 60:02}".removeprefix("0:")


@pytest.mark.parametrize(
    "spell",
    [
        lap,
        lambda n: pd.Timedelta(seconds=n),
        lambda n: f"PT{n}S",
        lambda n: f"{n // 60}m {n % 60}s",
    ],
)
def test_durations_are_measurements_in_seconds(spell):
    found = labels([*map(spell, SECONDS), None])
    assert found.are_measurements and found.spelling.unit_names == ["seconds"]
    np.testing.assert_array_equal(found.read(), [*SECONDS, np.nan])


def test_a_few_times_of_day_are_classes():
    assert not labels(["09:00", "12:00", "17:30"] * 40).are_measurements


@pytest.mark.parametrize(
    ("training", "decimal", "new", "expected"),
    [
        (list(map(lap, SECONDS)), None, ["12:30", "90"], [750, 90]),
        (["2.500", "3.750"], ",", ["4.775"], [4775]),
        (["8GB", "16GB"], None, ["1TB", "2 TB"], [1000, 2000]),
        (["$900", "$1.2M", "$45K"], None, ["$50K", "$60K"], [50_000, 60_000]),
        (["$5", "$7"], None, ["6", "$-"], [6, 0]),
        (["250 €", "325 €"], ",", ["2.345 €"], [2345]),
        ([250, 325], ",", ["2.345"], [2345]),
        ([5000, 7000], None, ["5k", "6k"], [5000, 6000]),
        (["$1.5m", "$2m"], None, ["$900000", "$3m"], [900_000, 3_000_000]),
        (["5 min", "7 min"], None, pd.to_timedelta(["2h"]), [120]),
        (["5 days", "7 days"], None, pd.to_timedelta(["36h"]), [1.5]),
        (["5 weeks", "7 weeks"], None, pd.to_timedelta(["14D"]), [2]),
    ],
)
def test_new_labels_are_read_as_the_training_labels_were(training, decimal, new, expected):
    assert labels(new, trained=labels(training, decimal)).read().tolist() == expected


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (["$5", "$7"], ["€5", "€6"], r"are in €, and the training labels in \$"),
        (["5 EUR", "7 EUR"], ["5 USD", "6 USD"], "are in USD, and the training labels in EUR"),
        (["R$5", "R$7"], ["$5"], r"are in \$, and the training labels in R\$"),
        (["5 kg", "7 kg"], pd.to_timedelta(["2h"]), "durations, and the model was fitted on kg"),
        (["1:30", "2:30"], ["1,5 h"], "'1,5 h'"),
        (["1:30", "2:30"], ["1,500"], "'1,500'"),
        ([5, 7], ["1:30", "2:30"], "'1:30'"),
        (["1:30", "2:30"], ["$5"], r"'\$5'"),
    ],
)
def test_new_labels_in_another_unit_are_refused(training, new, message):
    with pytest.raises(InputError, match=message):
        labels(new, trained=labels(training)).read()


@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        ([*map(lap, SECONDS), "DNF"], "DNF"),
        ([*(f"{n} kmpl" for n in SECONDS), "7 km/kg"], "7 km/kg"),
        ([*map(str, SECONDS), *["ask"] * 30], "ask"),
    ],
)
def test_a_label_that_is_no_number_is_named(cells, odd):
    assert labels(cells).first_odd == odd
    with pytest.raises(InputError, match=repr(odd)):
        labels(cells).read()


@pytest.mark.parametrize("kind", ["timedelta64[s]", "timedelta64[ns]", object])
def test_a_regressor_predicts_durations_in_seconds(kind):
    X = pd.DataFrame({"x": SECONDS / 10})
    y = pd.Series(pd.to_timedelta(SECONDS, unit="s")).astype(kind)
    model = AutoVoterRegressor(candidates=1, cv=2, n_jobs=1, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), SECONDS, rtol=0.1)
    assert model.score(X, y) == model.score(X, SECONDS)
    assert model.model_.label.spelling.unit_names == ["seconds"]
