"""Tiles on a cluster: the tree of actors, what passes through the driver, and the loss of workers."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from distributed import Client, Nanny, Scheduler, SpecCluster
from distributed.utils import open_port

from drill import Drill, until
from gramsweep.execute import pools
from gramsweep.execute.recorder import Recorder
from gramsweep.execute.tiled_cells import TiledProgress
from gramsweep.matrix import preconditioner, solves
from running import run

SWEEP = {"quantities": ["bound_certified", "lambda_max"], "grid": {"d": 5, "m": 900, "n": 3000}}
SMALLEST = solves.smallest
SUPPORT = Path(__file__).parents[1] / "support"


def assert_agrees(found):
    dense = run(SWEEP, False)
    assert found.status == 1
    xr.testing.assert_allclose(found[["lambda_min", "lambda_max"]], dense[["lambda_min", "lambda_max"]], rtol=1e-6)
    assert 0.99 * dense.lambda_min < found.bound_certified < dense.lambda_min


def threads(workers, each):
    options = {"processes": False, "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    return Client(n_workers=workers, threads_per_worker=each, **options)


@pytest.mark.parametrize(("workers", "each"), [(1, 1), (3, 2), (7, 1)])
def test_any_tree_gives_the_dense_values_with_few_tasks_and_lets_go(workers, each, monkeypatch):
    monkeypatch.setattr(preconditioner, "COLUMNS", 8)  # so that matrices this small are balanced too
    monkeypatch.setattr(preconditioner, "_WORTH", 0)
    with threads(workers, each) as client:
        assert_agrees(run(SWEEP, False, client, placement="rounded tiles"))
        assert client.cluster.scheduler.n_tasks < 50 + workers  # the solves take over a hundred steps
        client.submit(int).result()
        assert not any(client.run(lambda dask_worker: len(dask_worker.state.actors)).values())


def test_progress_moves_within_a_variable(monkeypatch):
    shown, saved = [], []
    monkeypatch.setattr(TiledProgress, "_show", lambda self, share: shown.append(share))
    monkeypatch.setattr(
        Recorder, "record", lambda *given, record=Recorder.record: saved.append(len(shown)) or record(*given)
    )
    run(SWEEP, False, placement="tiles", quantities="lambda_min")
    assert saved[0] > 50
    assert (np.diff(shown) > 0).all()
    assert shown[-2] < shown[-1] == 1


def killing(victim):
    """A solver that kills a worker at its thirtieth call on the team, once."""

    def smallest(team, *arguments):
        from gramsweep.matrix.solves import smallest

        pids, total, calls = team.gather(lambda part: os.getpid()), team.total, []

        def sabotaged(*given, **keywords):
            calls.append(given)
            if len(calls) == 30 and not marker.exists():
                marker.touch()
                os.kill(pids[victim], signal.SIGKILL)
            return total(*given, **keywords)

        team.total = sabotaged
        return smallest(team, *arguments)

    marker = Path("killed").resolve()
    return smallest


@pytest.mark.drill
@pytest.mark.parametrize("victim", [0, 1, 3], ids=["the leader", "a leaf", "the child of another"])
def test_a_worker_lost_mid_solve_costs_only_time(monkeypatch, victim):
    monkeypatch.setattr(solves, "smallest", killing(victim))
    with Client(n_workers=4, threads_per_worker=1, dashboard_address="127.0.0.1:0", set_as_default=False) as client:
        assert_agrees(run(SWEEP, False, client, placement="rounded tiles"))
    assert Path("killed").exists()


@pytest.mark.drill
def test_the_others_take_over_from_a_worker_that_has_no_successor(monkeypatch, capsys):
    lead = pools.ClusterPool.lead

    def leaving(self, function, *arguments):
        if function is solves.is_above:
            self.client.cluster.scale(1)
            self.client.sync(self.client.cluster._correct_state)
        return lead(self, function, *arguments)

    monkeypatch.setattr(pools.ClusterPool, "lead", leaving)
    with threads(2, 2) as client:
        assert_agrees(run(SWEEP, False, client, placement="rounded tiles"))
    assert "tiles have 1 of their 2 workers" in capsys.readouterr().err


def test_a_run_that_is_cut_short_keeps_the_variables_that_it_finished(monkeypatch):
    def interrupt(*given):
        raise KeyboardInterrupt

    names = ["lambda_min_limit", "lambda_max_limit", "bound_certified"]
    with monkeypatch.context() as patch:
        patch.setattr(solves, "is_above", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(SWEEP, "s.zarr", quantities=names, placement="tiles")
    before, solved = xr.open_zarr("s.zarr").load(), []
    assert before.lambda_min > 0
    monkeypatch.setattr(solves, "smallest", lambda team, name, top: solved.append(name) or SMALLEST(team, name, top))
    after = run(SWEEP, "s.zarr", quantities=names, placement="tiles")
    assert [name.kernel for name in solved] == ["G_n"]
    assert (after.status, after.lambda_min_limit) == (1, before.lambda_min_limit)


@pytest.mark.drill
def test_a_driver_that_is_killed_resumes_with_the_variables_that_it_finished(tmp_path):
    script = f"""
import os, signal, running
from gramsweep.matrix.tiled import TiledMatrix
TiledMatrix.certified_smallest = lambda *given: os.kill(os.getpid(), signal.SIGKILL)
running.run({SWEEP}, "s.zarr", workers=2, placement="tiles")
"""
    with Drill(tmp_path).python("-c", script, env=os.environ | {"PYTHONPATH": str(SUPPORT)}) as driver:
        assert driver.wait(300) == -signal.SIGKILL
    before = xr.open_zarr("s.zarr").load()
    assert (before.status, before.lambda_min > 0, before.bound_certified.isnull()) == (0, True, True)
    after = run(SWEEP, "s.zarr", placement="tiles")
    assert_agrees(after)
    assert after.lambda_min == before.lambda_min


@pytest.mark.drill
@pytest.mark.parametrize("is_noticed", [True, False])
def test_a_worker_that_comes_back_at_its_old_address_takes_its_share_again(monkeypatch, is_noticed):
    lead, homes = pools.ClusterPool.lead, []

    def killing(self, function, *arguments):
        if function is solves.is_above:
            victim, workers = self._homes[1], self.client.cluster.scheduler.workers
            known = workers[victim]
            os.kill(self.client.run(os.getpid)[victim], signal.SIGKILL)
            until(lambda: is_noticed or workers.get(victim, known) is not known)
        found = lead(self, function, *arguments)
        homes.append(set(self._homes))
        return found

    monkeypatch.setattr(pools.ClusterPool, "lead", killing)
    nannies = {
        i: {"cls": Nanny, "options": {"nthreads": 1, "host": "127.0.0.1", "worker_port": open_port("127.0.0.1")}}
        for i in range(2)
    }
    scheduler = {"cls": Scheduler, "options": {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0"}}
    with SpecCluster(nannies, scheduler) as cluster, Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        assert_agrees(run(SWEEP, False, client, placement="rounded tiles"))
    assert homes[0] == homes[-1]
