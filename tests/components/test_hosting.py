"""An estimator is a good guest in its caller's process."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import parallel_config

from evogrove import AutoVoter, EnsembleEvolver, SurrogateExplainer
from evogrove.components.base.budget import SearchInterruptedWarning
from tests.samples import QUICK_SPACE, Slow, customers_xy

X, Y = customers_xy(rows=120)


def raising(number):
    return [lambda generation: generation.index or signal.raise_signal(number)]


def test_sigterm_reaches_the_hosts_handler_and_the_search_goes_on():
    received = []
    previous = signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
    try:
        search = AutoVoter(generations=3, cv=2, random_state=0)
        search.fit(X, Y, callbacks=raising(signal.SIGTERM))
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert received == [signal.SIGTERM]
    assert search.stopped_by_ == "generations"


def test_ctrl_c_ends_a_search_with_a_warning_and_a_model():
    search = AutoVoter(generations=50, cv=2, random_state=0)
    with pytest.warns(SearchInterruptedWarning, match="only the best so far"):
        search.fit(X, Y, callbacks=raising(signal.SIGINT))
    assert search.stopped_by_ == "interrupt" and search.score(X, Y) > 0.7
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_members_can_be_fitted_in_the_callers_process(tmp_path):
    def fitted(name, **settings):
        space = [Slow(log=str(tmp_path / name)), *QUICK_SPACE]
        search = AutoVoter(space=space, generations=2, cv=2, random_state=0, **settings).fit(X, Y)
        processes = {int(line.split()[0]) for line in (tmp_path / name).read_text().splitlines()}
        return processes, search.predict_proba(X)

    workers, expected = fitted("forked")
    own, probabilities = fitted("synchronous", scheduler="synchronous")
    with parallel_config(backend="sequential"):
        sequential, _ = fitted("sequential")
    assert own == sequential == {os.getpid()} and os.getpid() not in workers
    np.testing.assert_array_equal(probabilities, expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: EnsembleEvolver(
            preset="thesis", space=QUICK_SPACE, generations=8, population=20, random_state=seed
        ),
        lambda seed: SurrogateExplainer(preset="thesis", generations=5, random_state=seed),
        lambda seed: SurrogateExplainer(generations=4, random_state=seed),
    ],
    ids=["votes", "thesis trees", "trees"],
)
def test_seeded_searches_in_two_threads_find_what_they_find_alone(make):
    def search(seed):
        history = []
        found = make(seed).fit(X, Y, callbacks=[history.append])
        return found.tree_, [generation.best_fitness for generation in history]

    alone = [search(seed) for seed in (1, 2)]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(search, (1, 2))) == alone
