import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from evogrove import AutoVoter, AutoVoterRegressor, InputError
from evogrove.components.execution import cluster as dask_cluster
from tests.processes import free_port, is_gone, started, wait_until
from tests.samples import Hanging, customers_xy, reviews, slow_space

distributed = pytest.importorskip("distributed")
X, Y = customers_xy()


@pytest.fixture(scope="module")
def scheduler():
    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address = f"tcp://127.0.0.1:{port}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as cleanup:
        for command in (["scheduler", "--port", port], *[["worker", address, "--nthreads", 1]] * 2):
            cleanup.enter_context(started([*dask, *command, *loopback], stderr=subprocess.DEVNULL))
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_a_cluster_gives_the_local_result_though_a_member_hangs_and_a_worker_is_killed(
    scheduler, tmp_path
):
    log = tmp_path / "log"
    space = slow_space(log=str(log), kill_once="parent")
    space["classifiers"]["hangs"] = {"class": Hanging, "share": 1e-9}
    search = AutoVoter(space=space, candidates=6, member_time_limit=4, random_state=0)
    remote = search.set_params(scheduler=scheduler).fit(X, Y).predict_proba(X)
    remote_fits, tree = log.read_text().splitlines(), search.tree_
    assert list(search.failures_) == ["Hanging()"]
    wait_until(lambda: all(is_gone(int(line.split()[0])) for line in remote_fits))
    local = search.set_params(scheduler=None).fit(X, Y).predict_proba(X)
    assert search.tree_ == tree
    np.testing.assert_allclose(remote, local)
    assert len(log.read_text().splitlines()) == 2 * len(remote_fits) - 1


@pytest.mark.slow
def test_a_cluster_gives_the_local_numbers_and_intervals_from_text(scheduler):
    rows = reviews()
    stars = rows.pop("stars")
    local, remote = (
        AutoVoterRegressor(candidates=2, cv=2, random_state=0, n_jobs=1, scheduler=address)
        .fit(rows, stars)
        .predict_interval(rows)
        for address in (None, scheduler)
    )
    np.testing.assert_allclose(remote, local)


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(dask_cluster, "_CONNECT_SECONDS", 0.5)
    with pytest.raises(InputError, match="No Dask scheduler"):
        AutoVoter(scheduler=f"tcp://127.0.0.1:{free_port()}", generations=1, random_state=0).fit(
            X, Y
        )
