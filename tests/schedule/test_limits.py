"""Sizes that once crashed, hung or ran out of memory. Memory is measured, and so these need Linux."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st

import gramsweep
from gramsweep.clusters import connect
from gramsweep.clusters.resources import Resources
from gramsweep.devices.cpu import lapack
from gramsweep.schedule import split, tiling
from gramsweep.schedule.fit import fit
from gramsweep.schedule.jobs import jobs_of
from gramsweep.sweep import loading
from gramsweep.sweep.plan import make_plan
from gramsweep.sweep.study import resolve
from running import planned, run

NTK = 'kernel = "ntk"\ndistribution = "gaussian"'
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads and limits memory as Linux does")
two_cores = pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")


@given(st.integers(1, 60), st.integers(1, 25), st.integers(0, 70))
def test_panels_give_the_whole_product_and_factor(m, panel, repeated):
    F = np.random.default_rng(m).standard_normal((m, 80))
    total = np.ones((m + 2, m + 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lapack, "PANEL", panel)
        lapack.add_outer(total, F)
        A = F @ F.T + 1
        np.testing.assert_allclose(np.tril(total[:m, :m]), np.tril(A), atol=1e-12)
        total[min(repeated, m), min(repeated, m)] = -1
        L, valid = lapack.cholesky(total, m)
    assert valid == min(repeated, m)
    np.testing.assert_allclose(np.tril(L[:valid, :valid]), np.linalg.cholesky(A[:valid, :valid]), atol=1e-12)


@two_cores
@pytest.mark.skipif(psutil.virtual_memory().total < 12e9, reason="needs 12 GB")
@pytest.mark.drill
def test_a_large_product_on_two_threads():
    code = """if True:
        import numpy as np, threadpoolctl
        from gramsweep.devices.cpu import backend
        X = np.random.default_rng(0).standard_normal((24_000, 784))
        with threadpoolctl.threadpool_limits(2):
            np.testing.assert_allclose(backend.cosines(X)[-1, :-1], X[:-1] @ X[-1], atol=1e-10)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@two_cores
def test_a_lone_local_worker_gets_every_core():
    laws = {"a": {"sampler": "samplers:blas_threads"}}
    gramsweep.run({"grid": {"d": 2, "m": 1, "n": 1, "distribution": "a"}, "distributions": laws})
    assert gramsweep.draw("sweep.zarr")[1].min() > 1


def peak_of_workers(*arguments):
    """The most memory that any process under a run held."""
    peak, run = 0, psutil.Popen([sys.executable, "-m", "gramsweep", "run", *arguments], stdout=subprocess.DEVNULL)
    while run.poll() is None:
        with suppress(psutil.Error, OSError, TypeError):
            for child in run.children(recursive=True):
                peak = max(
                    peak, 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1])
                )
        time.sleep(0.05)
    assert run.returncode == 0
    return peak


@on_linux
@pytest.mark.parametrize(
    ("kind", "memory", "quantities", "grid"),
    [
        (split.Packed, None, '["bounds", "eigenvalues", "u_statistic"]', "d = 5\nm = 1500\nn = 1000\ntrials = 4"),
        (split.Split, None, '"lambda_max"', "d = 5\nm = 2000\nn = { start = 2e5, stop = 4e5, count = 90 }"),
        (tiling.Tiled, "700MB", '["lambda_min", "deviation"]', "d = 5\nm = 6000\nn = 20_000"),
        (split.Packed, None, '"deviation"', f"d = 20\nm = 1500\nn = 700\ndepth = 8\ntrials = 4\n{NTK}"),
    ],
    ids=["packed", "split", "tiled", "deep"],
)
@pytest.mark.drill
def test_measured_memory_stays_within_the_plans(kind, memory, quantities, grid):
    Path("s.toml").write_text(f"quantities = {quantities}\n[grid]\n{grid}")
    fitted = planned("s.toml", 2, memory)[1]
    assert {type(unit) for unit in [*fitted.units, *fitted.tiled]} == {kind}
    measured = peak_of_workers("s.toml", "--workers=2", *([f"--memory-limit={memory}"] if memory else []))
    assert fitted.peak / 3 < measured <= fitted.peak


@on_linux
@pytest.mark.parametrize(("n", "code", "words"), [("1e9", 2, "needs"), ("3e7", 0, "rough time")])
@pytest.mark.drill
def test_planning_a_vast_sum_over_pairs_takes_little_memory(n, code, words):
    Path("s.toml").write_text(f'quantities = "l2_discrepancy"\n[grid]\nd = 2\nm = 1\nn = {n}\ntrials = 1000')
    script = 'ulimit -v 3000000; exec "$0" -m gramsweep plan s.toml --workers 1 --memory-limit 4GB'
    done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, words in done.stdout + done.stderr) == (code, True), done.stderr


def test_a_larger_m_that_needs_no_matrix_keeps_no_cell_off_tiles():
    sweep = {"quantities": ["gamma_m", "lambda_min"], "grid": {"d": 10, "m": [20_000, 30_000], "n": 1000}}
    plan = make_plan(resolve(loading.load_spec(sweep)), None)
    problem, (job,) = plan.study.problem, jobs_of(plan)
    jobs = [job.only(problem, (c._replace(names=("gamma_m",)) if c.m == 30_000 else c for c in job.family.cells))]
    assert [unit.m for unit in fit(problem, jobs, Resources(2, "1.5GB").capacity(problem, jobs)).tiled] == [20_000]


@pytest.mark.parametrize("fits", [True, False])
def test_tiles_wait_once_for_a_worker_that_left_and_say_so(monkeypatch, capsys, fits):
    sweep = {"quantities": "lambda_max", "grid": {"d": 5, "m": 150, "n": 100, "trials": 3}}
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    await_workers, tiled = connect.Connection.await_workers, tiling.tiled

    def after_one_has_left(self, *arguments):
        if len(workers := list(self.client.nthreads())) == 2:
            self.client.retire_workers(workers[:1])
        await_workers(self._replace(succession=0.5), *arguments)

    def needing_two(problem, job, cells, room):
        return tiled(problem, job, cells, room if fits or room.workers == 2 else room._replace(limit=1e6))

    with Client(processes=False, n_workers=2, threads_per_worker=1, set_as_default=False, **loopback) as client:
        dense = gramsweep.run(sweep, "dense.zarr", client)
        monkeypatch.setattr(connect.Connection, "await_workers", after_one_has_left)
        monkeypatch.setattr(tiling, "tiled", needing_two)
        if fits:
            xr.testing.assert_allclose(run(sweep, client=client, placement="tiles"), dense, rtol=1e-6)
        else:
            with pytest.warns(UserWarning, match="3 cells .* workers have left: m=150 needs"):
                run(sweep, client=client, placement="tiles")
    assert capsys.readouterr().err.count("tiles have 1 of their 2 workers; waiting") == 1
