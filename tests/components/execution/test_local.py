"""Searches in the places where people run them."""

import multiprocessing
import os
import shutil
import sys
import threading

import numpy as np
import pytest

from evogrove import AutoVoter
from evogrove.components.execution import local
from tests.jobs import search
from tests.processes import ROOT, run
from tests.samples import QUICK_SPACE, customers_xy

X, Y = customers_xy()


def shares(n_jobs=2, **settings):
    model = AutoVoter(space=QUICK_SPACE, candidates=3, n_jobs=n_jobs, random_state=0, **settings)
    return model.fit(X, Y).predict_proba(X)


@pytest.mark.slow
def test_spawned_workers_import_on_nobodys_time(monkeypatch):
    forked = shares()
    monkeypatch.setattr(local, "START_METHOD", "loky")
    np.testing.assert_allclose(shares(1, time_budget=1.5, member_time_limit=0.5), forked)


def test_a_search_runs_inside_a_daemon():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_allclose(pool.apply(shares), shares())


@pytest.mark.filterwarnings("ignore")
def test_no_fork_happens_while_a_thread_of_ours_runs(client, data, tmp_path, monkeypatch):
    (tmp_path / "space.yaml").write_text(
        "classifiers: {good: {class: tests.samples.Slow, scalers: [standard, minmax, none]},"
        " dies: {class: tests.samples.Crashing, scalers: [standard, minmax, none]}}"
    )
    earlier, fork = set(threading.enumerate()), os.fork

    def noting_threads():
        with (tmp_path / "forks").open("a") as notes:
            print(len(set(threading.enumerate()) - earlier), file=notes)
        return fork()

    monkeypatch.setattr(os, "fork", noting_threads)
    search(data, space="space.yaml", candidates=8)
    counts = (tmp_path / "forks").read_text().split()
    assert len(counts) > 3 and set(counts) == {"0"}


@pytest.mark.slow
def test_the_kernels_need_no_folder_to_cache_in(tmp_path):
    """Files stand where the folders would be made, which stops root too."""
    package = shutil.copytree(
        ROOT / "evogrove", tmp_path / "evogrove", ignore=shutil.ignore_patterns("__pycache__")
    )
    (blocked := package / "components/surrogates/search/__pycache__").touch()
    script = (
        "from evogrove.components.surrogates.search import kernels as k; "
        "print(k.__file__, {f.stats.cache_path for f in vars(k).values() if hasattr(f, 'stats')})"
    )
    homeless = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{blocked}/nowhere")
    done = run([sys.executable, "-c", script], cwd=tmp_path, **homeless)
    assert str(package) in done.stdout and "{None}" in done.stdout
