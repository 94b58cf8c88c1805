"""Sweeps on a GPU. The array tests elsewhere run on it too, through the `device` fixture."""

import pytest
import xarray as xr

import gramsweep
from gramsweep.numerics import cards
from gramsweep.sweep import spec
from gramsweep.sweep.plan import make_plan
from gramsweep.sweep.sizing import Resources, fit
from gramsweep.sweep.study import resolve
from placements import place

OWN = {"ragged": {"sampler": "samplers:ragged"}}
SWEEPS = {
    "everything": {
        "quantities": "all",
        "distributions": OWN,
        "grid": {
            "d": [3, 30],
            "m": [9, 200],
            "n": [7, 900],
            "degree": [1, 2, 3],
            "distribution": ["uniform", "ragged"],
        },
    },
    "wide": {
        "inputs": "orthant",
        "quantities": ["lambda_min", "lambda_max", "lambda_min_limit", "lambda_max_limit", "deviation"],
        "grid": {"d": [4, 40], "m": [700, 2300], "n": [1000, 150_001], "distribution": ["uniform", "matching"]},
    },
}


def assert_same_numbers(found, expected):
    """Floats agree to 1e-10 of the cell's largest eigenvalue."""
    assert (found.status == 1).all()
    for name in expected.data_vars:
        # These two magnify the rounding of a tiny eigenvalue, so they are taken back to its scale.
        scale = {"singular_min": lambda x: x**2 / x.n, "width_sufficient": lambda x: 1 / x}.get(name, lambda x: x)
        a, b = scale(found[name]), scale(expected[name])
        close = abs(a - b) <= 1e-10 * expected.lambda_max
        assert (close | (a == b) | (a.isnull() & b.isnull())).all(), name


@pytest.mark.parametrize("name", SWEEPS)
def test_a_store_begun_on_the_cpu_resumes_on_the_gpu(gpu, name):
    expected = gramsweep.run(SWEEPS[name], "cpu.zarr", trials=2)
    begun = gramsweep.run(SWEEPS[name])
    resumed = gramsweep.run(SWEEPS[name], device=gpu, trials=2)
    xr.testing.assert_equal(resumed.sel(trial=[0]), begun)
    assert_same_numbers(resumed, expected)


def test_a_cell_cut_over_weight_blocks(gpu, monkeypatch):
    sweep = {"quantities": ["lambda_max", "lambda_min", "l2_discrepancy"], "grid": {"d": 5, "m": 300, "n": 40_000}}
    expected = gramsweep.run(sweep, "cpu.zarr")
    place(monkeypatch, "split")
    assert_same_numbers(gramsweep.run(sweep, device=gpu), expected)


def test_a_missing_gpu_is_an_error_and_never_a_fallback(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    refused = cli("run", "quickstart", "--device", "gpu")
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1)
    assert "device 'gpu'" in refused.stderr
    assert not list(tmp_path.iterdir())


def test_the_planner_gives_each_card_a_worker_and_knows_its_memory(monkeypatch):
    monkeypatch.setattr(cards, "memories", lambda: [16e9, 8e9])

    def fitted(m):
        sweep = {"quantities": "lambda_min", "grid": {"d": 10, "m": m, "n": 10**6, "trials": 50}}
        return fit(make_plan(resolve(spec.load(sweep), "gpu"), None), Resources())

    assert fitted(3000).workers == 2
    with pytest.raises(gramsweep.InputError, match=r"on one GPU, and each has 8\.00 GB"):
        fitted(20_000)
