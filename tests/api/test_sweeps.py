"""Running, splitting, resuming and extending sweeps."""

import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest
import xarray as xr
from distributed import Client

import gramsweep
import slow
from gramsweep.api.run import execute
from gramsweep.clusters import connect
from gramsweep.clusters.resources import Resources
from gramsweep.devices import cpu
from gramsweep.execute.graphs import graphs_of
from gramsweep.schedule import split
from gramsweep.schedule.jobs import jobs_of
from gramsweep.store.reader import locate
from gramsweep.sweep import loading
from gramsweep.sweep.plan import make_plan
from gramsweep.sweep.study import resolve
from running import planned, run

SWEEP = {
    "inputs": "orthant",
    "quantities": ["eigenvalues", "eigenvalues_limit", "lambda_min", "lambda_min_limit", "deviation", "l2_discrepancy"],
    "distributions": {"ragged": {"sampler": "samplers:ragged"}},
    "grid": {"d": [3, 6], "m": [10, 45, 70], "n": [5, 64, 1500], "distribution": ["uniform", "matching", "ragged"]},
}


def assert_agree(a, b):
    """Floats agree to 1e-12 of the largest eigenvalue, which is above 10 here."""
    xr.testing.assert_allclose(a, b[list(a.data_vars)], rtol=0, atol=1e-11)
    assert set(a.data_vars) == set(b.data_vars)


def computed(sweep, store="s.zarr", **grid):
    changes = [("store", store), *((f"grid.{key}", value) for key, value in grid.items())]
    loaded = loading.load_spec(sweep, changes)
    return execute(loaded, locate(loaded.store), Resources(in_process=True), "cpu", print).computed


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(SWEEP, tmp_path_factory.mktemp("whole") / "s.zarr", trials=2)


def test_two_workers_agree_with_one(whole):
    assert_agree(gramsweep.run(SWEEP, workers=2, trials=2), whole)


@pytest.mark.parametrize("workers", [None, 2])
def test_cells_cut_over_weight_blocks_agree(whole, workers):
    plan, _ = planned(SWEEP)
    assert any(unit.width > 3 for unit in split.cut(plan.study.problem, jobs_of(plan), 2, "split"))
    assert_agree(run(SWEEP, workers=workers, placement="split", trials=2), whole)


def test_small_sweeps_start_no_worker_unless_asked_to(monkeypatch):
    sweep = {"grid": {"d": 3, "m": 5, "n": 50}}
    monkeypatch.setattr(connect, "local", None)
    assert gramsweep.run(sweep).status.all()
    own = {"distribution": "ragged", "distributions": SWEEP["distributions"]}
    for settings in {"workers": 1}, {"memory_limit": "2GB"}, {"n": 10**9}, own:
        with pytest.raises(TypeError, match="not callable"):
            gramsweep.run(sweep, "other.zarr", **settings)


def test_a_large_cell_keeps_every_worker_busy_and_its_graph_computes_nothing():
    sweep = {"quantities": ["lambda_min", "l2_discrepancy"], "grid": {"d": 10, "m": 3000, "n": 10**7}}
    plan = make_plan(resolve(loading.load_spec(sweep)), None)
    (unit,) = split.cut(plan.study.problem, jobs_of(plan), 16)
    for cut in unit.counts[10**7], unit.pairs[10**7]:
        assert {len(stretches) for stretches in cut.rounds()} == {16}
        starts, stops = zip(*chain.from_iterable(cut.rounds()), strict=True)
        assert (*starts, 10**7) == (0, *stops)
    graphs = graphs_of(plan.study.problem, None, unit, {})
    assert sum(len(output.jobs) for built in graphs for output in built.outputs.values()) == 1


def test_a_grid_grown_in_steps_agrees_and_recomputes_nothing(whole):
    first = SWEEP | {"quantities": ["lambda_min", "eigenvalues_limit"]}
    assert computed(first, d=6, m=[10, 70], n=[5, 1500], distribution="uniform") == 4
    before = xr.open_zarr("s.zarr").load()
    assert computed(first, d=6, m=[10, 45, 70], n=[5, 64, 1500], distribution="uniform") == 5
    assert computed(SWEEP, trials=2) == whole.status.size
    assert computed(SWEEP, trials=2) == computed(SWEEP, d=3, m=45) == 0
    after = xr.open_zarr("s.zarr").load()
    assert_agree(after, whole)
    xr.testing.assert_equal(after[list(before.data_vars)].sel({dim: before[dim] for dim in before.dims}), before)


def test_a_value_that_another_cell_shares_is_copied():
    sweep = {"quantities": "lambda_min_limit", "grid": {"d": 3, "m": 20, "n": 5}}
    assert (computed(sweep), computed(sweep, n=[5, 9])) == (1, 0)
    ds = xr.open_zarr("s.zarr").squeeze()
    assert ds.status.values.tolist() == [1, 1]
    assert ds.lambda_min_limit[0] == ds.lambda_min_limit[1] > 0


def test_holes_between_two_grids_are_pending_and_nan():
    sweep = {"quantities": ["lambda_min", "eigenvalues"], "grid": {"d": 3, "m": 5, "n": 50}}
    gramsweep.run(sweep)
    ds = gramsweep.run(sweep, d=2, m=7).squeeze()
    assert ds.status.values.tolist() == [[0, 1], [1, 0]]
    assert (ds.lambda_min.isnull() == (ds.status == 0)).all()
    assert ds.eigenvalues.where(ds.status == 0).isnull().all()


def test_degree_becomes_a_dimension():
    sweep = {"grid": {"d": 3, "m": 5, "n": 50, "degree": 2}}
    one, two = gramsweep.run(sweep), gramsweep.run(sweep, degree=1)
    assert "degree" not in one.dims
    assert two.degree.values.tolist() == [1, 2]
    xr.testing.assert_equal(two.sel(degree=2), one)


def test_too_few_weights_give_exact_zeros():
    ds = gramsweep.run({"quantities": ["eigenvalues", "gram_rank", "lambda_min"], "grid": {"d": 3, "m": 50, "n": 5}})
    assert ds.gram_rank.item() <= 15
    assert ds.lambda_min.item() == ds.eigenvalues.min() == 0


def test_lambda_min_alone_takes_no_whole_spectrum(monkeypatch):
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with monkeypatch.context() as patch, Client(processes=False, set_as_default=False, **loopback) as client:
        patch.setattr(cpu.backend, "eigenvalues", None)
        sweep = {"quantities": ["lambda_min", "lambda_max", "deviation"], "grid": {"d": 5, "m": 150, "n": 900}}
        ds = gramsweep.run(sweep, client=client)
        assert client.submit(abs, -1).result() == 1
        with pytest.warns(UserWarning, match="not callable"):  # which is how a whole spectrum would have shown
            gramsweep.run(sweep, "whole.zarr", client, quantities="eigenvalues")
    assert ds.lambda_min.item() == pytest.approx(slow.spectrum(slow.gram(*gramsweep.draw("sweep.zarr")))[-1], rel=1e-10)


@pytest.mark.parametrize(("sampler", "reason"), [("raises_at_7", "seven is unlucky"), ("dies_at_7", "worker died")])
def test_a_bad_cell_fails_alone(sampler, reason):
    sweep = {
        "distributions": {"mine": {"sampler": f"samplers:{sampler}"}},
        "grid": {"d": 3, "m": 6, "n": [6, 7], "distribution": ["uniform", "mine"]},
    }
    with pytest.warns(UserWarning, match=reason):
        ds = gramsweep.run(sweep).squeeze()
    assert ds.status.values.tolist() == [[1, 1], [1, 2]]


def test_a_script_needs_no_main_guard():
    Path("script.py").write_text(
        "import gramsweep\n"
        "print('started')\n"
        "def mine(rng, n, d): return rng.standard_normal((n, d))\n"
        "grid = {'d': 3, 'm': 4, 'n': 9, 'distribution': 'mine'}\n"
        "ds = gramsweep.run({'grid': grid, 'distributions': {'mine': {'sampler': '__main__:mine'}}})\n"
        "print(ds.status.item(), __file__[-9:])\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True, timeout=120)
    assert done.stdout == "started\n1 script.py\n"
