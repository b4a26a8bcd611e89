"""A generation's mean fitness is that of its candidates, and no copy of the best."""

import pytest
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from evogrove import AutoVoter, EnsembleEvolver


def first_generation(kind, space, **settings):
    events = []
    search = kind(space=space, generations=1, cv=2, scheduler="synchronous", random_state=0)
    search.set_params(**settings).fit(*load_iris(return_X_y=True), callbacks=[events.append])
    return events[0]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(AutoVoter, {}), (AutoVoter, {"voting": "hard"}), (EnsembleEvolver, {"max_features": 0})],
)
def test_a_useless_member_lowers_the_mean(kind, settings):
    alone = first_generation(kind, [LogisticRegression()], **settings)
    mixed = first_generation(kind, [LogisticRegression(), DummyClassifier()], **settings)
    assert mixed.mean_fitness < min(mixed.best_fitness, alone.mean_fitness) - 0.05
