"""Sweeps on a GPU. The array tests elsewhere run on it too, through the `device` fixture."""

import numpy as np
import pytest
import xarray as xr

import gramsweep
from gramsweep.clusters import resources
from gramsweep.devices import load_backend
from running import planned, run

OWN = {"ragged": {"sampler": "samplers:ragged"}}
SWEEPS = {
    "everything": {
        "quantities": "all",
        "distributions": OWN,
        "ridge": [0.01, 1],
        "targets": {"bumps": {"harmonics": [0, 1, 1], "noise": 0.1}},
        "test_size": 50,
        "grid": {
            "target": "bumps",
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
SWEEPS["two laws"] = SWEEPS["wide"] | {"grid": SWEEPS["wide"]["grid"] | {"m": [40, 130], "n": [1000, 60_001]}}


def assert_same_numbers(found, expected):
    """Floats agree to 1e-10 of the cell's largest eigenvalue."""
    assert (found.status == 1).all()
    for name in expected.data_vars:
        # These magnify the rounding of a tiny eigenvalue, so they are taken back to its scale.
        scales = {"singular_min": lambda x: x**2 / x.n, "width_sufficient": lambda x: 1 / x}
        scales["condition_number"] = lambda x: expected.lambda_max / x
        scales["condition_number_limit"] = lambda x: expected.lambda_max_limit / x
        scales["label_complexity"] = lambda x: np.log(x) * expected.lambda_min
        scales["label_complexity_limit"] = scales["paper_arora"] = lambda x: np.log(x) * expected.lambda_min_limit
        scales["label_projections"] = lambda x: (x * expected.eigenvalues).sum("eigen_index") / x.sum("eigen_index")
        scales["label_projections_limit"] = lambda x: (x * expected.eigenvalues_limit).sum("eigen_index") / x.m
        scale = scales.get(name, lambda x: x)
        a, b = scale(found[name]), scale(expected[name])
        close = abs(a - b) <= 1e-10 * expected.lambda_max
        assert (close | (a == b) | (a.isnull() & b.isnull())).all(), name


@pytest.mark.parametrize("name", ["everything", "two laws", pytest.param("wide", marks=pytest.mark.drill)])
def test_a_store_begun_on_the_cpu_resumes_on_the_gpu(gpu, name):
    expected = run(SWEEPS[name], "cpu.zarr", trials=2)
    begun = run(SWEEPS[name])
    resumed = run(SWEEPS[name], device=gpu, trials=2)
    xr.testing.assert_equal(resumed.sel(trial=[0]), begun)
    assert_same_numbers(resumed, expected)


def test_a_cell_cut_over_weight_blocks(gpu):
    sweep = {"quantities": ["lambda_max", "lambda_min", "l2_discrepancy"], "grid": {"d": 5, "m": 300, "n": 4000}}
    expected = run(sweep, "cpu.zarr")
    assert_same_numbers(run(sweep, device=gpu, placement="split"), expected)


def test_workers_take_the_card(gpu):
    sweep = {"quantities": ["lambda_max", "lambda_min"], "grid": {"d": 5, "m": 100, "n": 4000, "trials": 8}}
    assert_same_numbers(run(sweep, device=gpu, workers=1), run(sweep, "cpu.zarr"))


def test_host_and_device_arrays_do_not_mix(gpu):
    on_card = load_backend(gpu).xp.ones(3)
    for mix in lambda: on_card + np.ones(3), lambda: np.asarray(on_card):
        with pytest.raises(TypeError):
            mix()


def test_a_missing_gpu_is_an_error_and_never_a_fallback(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    refused = cli("run", "quickstart", "--device", "gpu")
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1)
    assert "device 'gpu'" in refused.stderr
    assert not list(tmp_path.iterdir())


def test_the_planner_gives_each_card_a_worker_and_knows_its_memory(monkeypatch):
    monkeypatch.setattr(resources, "card_memories", lambda: [16e9, 8e9])

    def fitted(m):
        sweep = {"quantities": "lambda_min", "grid": {"d": 10, "m": m, "n": 10**6, "trials": 50}}
        return planned(sweep, device="gpu")[1]

    assert fitted(3000).workers == 2
    with pytest.raises(gramsweep.InputError, match=r"on one GPU, and each has 8\.00 GB"):
        fitted(20_000)
