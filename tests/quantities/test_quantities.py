"""Generic tests over the registries: every quantity, distribution and degree."""

import itertools
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import linalg, stats

import gramsweep
import slow
from gramsweep.laws.weights import LAWS
from gramsweep.quantities import QUANTITIES
from gramsweep.quantities.registry import needs_targets, stored
from running import run

ANY_DEGREE = [name for name in LAWS if name not in ("matching", "gaussian")] + ["ragged", "trained"]
OWN = {"ragged": {"sampler": "samplers:ragged"}, "trained": {"train": {"steps": 20, "rate": 0.003, "test_size": 200}}}
BOUNDS = [name for name in QUANTITIES if name.startswith("bound_")]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """d from 2 to 100, nd on both sides of m, and duplicate and antiparallel inputs."""
    folder = tmp_path_factory.mktemp("stores")
    rows = np.random.default_rng(0).standard_normal((60, 4))
    rows[20], rows[5], rows[40] = rows[3], -rows[4], rows[7] + 1e-9
    np.save(folder / "twins.npy", rows)
    grid = {"m": [1, 2, 12, 60], "n": [1, 6, 70], "distribution": ANY_DEGREE, "degree": [1, 2, 3]}
    sweeps = {
        "sphere": {"grid": grid | {"d": [2, 3, 10, 100]}},
        "orthant": {
            "inputs": "orthant",
            "grid": grid | {"d": [2, 5], "degree": 1, "distribution": list(LAWS), "n": [6, 150], "trials": 2},
        },
        "twins": {"inputs": {"path": folder / "twins.npy", "shuffle": False}, "subgradient": 0.5, "grid": grid},
        "wide": {"delta": 0.2, "grid": {"d": [3, 20], "m": [8, 40], "n": [300, 3000], "degree": [1, 2], "trials": 10}},
    }
    for name, sweep in sweeps.items():
        run(sweep | {"quantities": "all", "distributions": OWN}, folder / name)
    return {name: folder / name for name in sweeps}


def oracle(X, W, degree, subgradient, matching):
    m, n, lengths = len(X), len(W), np.linalg.norm(W, axis=1)
    scale = np.mean(lengths ** (2 * degree - 2))
    G_n, unscaled = slow.gram(X, W, degree, subgradient), slow.limit(X, degree, matching)
    G, off = scale * unscaled, ~np.eye(m, dtype=bool)
    values, limits = slow.spectrum(G_n), slow.spectrum(G)
    S, k = slow.slopes(X, W, degree, subgradient), slow.kernel(X, degree=degree)
    E = S @ S.T / n - scale * ((k - 2.0 ** -X.shape[1]) / (1 - 2.0 ** (1 - X.shape[1])) if matching else k)
    alive = lengths > 0
    pairs = slow.kernel(slow.unit(W[alive]), degree=degree)
    found = {
        "eigenvalues": values,
        "eigenvalues_limit": slow.spectrum(unscaled),
        "lambda_min": values[-1],
        "lambda_max": values[0],
        "lambda_min_limit": limits[-1],
        "lambda_max_limit": limits[0],
        "limit_scale": scale,
        "deviation": np.linalg.norm(G_n - G, 2),
        "weight_norm": np.sum(lengths**degree),
        "kernel_error_max": np.abs(E).max(),
        "regularizer": (np.sum(pairs**2) - np.sum(pairs.diagonal() ** 2)) / (n * (n - 1)) if n > 1 else np.nan,
    }
    if m > 1:
        found |= {
            "coherence": np.abs(X @ X.T)[off].max(),
            "u_statistic": np.mean(E[off] ** 2),
            "kernel_error_variance": np.var(E[off] ** 2),
        }
    slack = {
        "bound_weyl": limits[-1] - found["deviation"],
        "bound_frobenius": np.sqrt(1 - 1 / m) * np.linalg.norm((G_n - G)[off]) + np.abs(np.diag(G_n - G)).max(),
        "bound_closest_pair": G[0, 0] - np.abs(G[off]).max() if m > 1 else np.nan,
    }
    if limits[-1] > 1e-6 * limits[0]:
        slack["bound_whitened"] = max(linalg.eigvalsh(G_n, G)[0], 0) * limits[-1]
    return found, slack, max(values[0], limits[0])


@pytest.mark.parametrize("name", ["sphere", "orthant", "twins"])
def test_draw_and_dense_algebra_reproduce_the_store(stores, name):
    ds = xr.open_zarr(stores[name], chunks=None).load()
    dims = ds.status.dims
    cells = list(itertools.product(*(ds[dim].values.tolist() for dim in dims)))
    for index in np.random.default_rng(0).permutation(len(cells))[:120]:
        at = dict(zip(dims, cells[index], strict=True))
        cell, (X, W) = ds.sel(at), gramsweep.draw(stores[name], **at)
        matching = at["distribution"] == "matching"
        exact, slack, top = oracle(X, W, int(cell.degree), ds.subgradient, matching)
        for key, expected in exact.items():
            value = cell[key].values[: at["m"]] if cell[key].ndim else cell[key].values
            np.testing.assert_allclose(value, expected, rtol=1e-11, atol=1e-12 * top, err_msg=f"{key} at {at}")
        for key, expected in slack.items():  # these carry a rounding allowance, of about 1e-12 of the traces
            np.testing.assert_allclose(cell[key], expected, rtol=1e-9, atol=1e-9 * top, err_msg=f"{key} at {at}")
        # It is the square that is a difference of terms the size of k², and so good to their rounding.
        squared = gramsweep.l2_discrepancy(W, int(cell.degree)) ** 2
        assert cell.l2_discrepancy**2 == pytest.approx(squared, rel=1e-12, abs=1e-14)
        assert np.isnan(cell.eigenvalues[at["m"] :]).all()
        assert cell.gram_rank == np.count_nonzero(cell.eigenvalues.values[: at["m"]]) <= at["n"] * at["d"]
        assert cell.singular_min == math.sqrt(at["n"] * cell.lambda_min)


@pytest.mark.parametrize("name", BOUNDS)
def test_bounds_hold_as_often_as_they_claim(stores, name):
    applied = 0
    for store in stores.values():
        ds = xr.open_zarr(store, chunks=None)
        assert (ds.status == 1).all()
        bound, target = ds[name], ds[ds[name].target]
        wrong = int((bound > target if bound.side == "lower" else bound < target).sum())
        applied += (count := int(bound.notnull().sum()))
        assert wrong <= stats.binom.ppf(1 - 1e-4, count, 1 - bound.probability), store.name
    assert applied > 100


def test_bounds_are_nan_where_their_assumptions_fail(stores):
    sphere, orthant = (xr.open_zarr(stores[name], chunks=None) for name in ("sphere", "orthant"))
    for name in "bound_chernoff", "bound_bernstein", "bound_l2", "width_sufficient":
        assert sphere[name].drop_sel(distribution="uniform").isnull().all()
    assert sphere.bound_discrepancy.sel(degree=[2, 3]).isnull().all()
    assert sphere.bound_discrepancy.sel(distribution=["ragged", "trained"]).isnull().all()
    assert orthant.bound_discrepancy.isnull().all()
    assert orthant[["bound_hadamard", "bound_l2"]].sel(distribution="matching").to_dataarray().isnull().all()


def test_terms_are_in_the_order_that_the_proofs_need(stores):
    ds = xr.open_zarr(stores["sphere"], chunks=None).sel(degree=1)
    assert (ds.linf_discrepancy_lower <= ds.linf_discrepancy_upper).all()
    assert (ds.l2_discrepancy <= ds.linf_discrepancy_upper).all()
    certain = ds.linf_discrepancy_upper.where(ds.linf_discrepancy_upper_probability == 1)
    assert not (ds.kernel_error_max > certain + 1e-15).any()
    xr.testing.assert_allclose(ds.rho, ds.rho_l2 + ds.rho_cross + ds.rho_linf + ds.rho_diagonal)
    xr.testing.assert_allclose(
        ds.rho_l2, np.log(ds.d) / np.sqrt(ds.d) * ds.m * ds.l2_discrepancy, check_dim_order=False
    )
    xr.testing.assert_allclose(ds.paper_lemma5, (ds.gamma_m * ds.m / 2 - ds.rho) * ds.n)


def test_the_proved_bounds_say_something_in_high_dimension():
    ds = run({"quantities": "bounds", "grid": {"d": 50, "m": 200, "n": 5000, "trials": 3}})
    for name in "bound_whitened", "bound_chernoff", "bound_hadamard":
        assert (ds[name] > 0).all()
    assert (ds.width_sufficient < 5000).all()
    assert (ds.lambda_min > ds.lambda_min_limit / 2).all()


def test_the_dataset_describes_itself(stores):
    ds = xr.open_zarr(stores["sphere"])
    assert set(ds.data_vars) == {name for name in stored() if not needs_targets(name)} | {"status"}
    for name, variable in ds.variables.items():
        assert variable.attrs["long_name"]
        assert variable.attrs["description"]
        if name in QUANTITIES and not QUANTITIES[name].along:
            assert (variable.dtype, variable.dims) == ("float64", ds.status.dims)
    assert ds.gamma.dims == ("degree", "d", "order")
    assert "n" not in ds.eigenvalues_limit.dims
    roles = dict(zip(ds.distribution.values, ds.limit_kernel.values, strict=True))
    assert {name for name, role in roles.items() if role == "reference"} == {"superposition", "ragged", "trained"}


def test_the_variable_reference_is_current():
    docs = Path(__file__).parents[2] / "docs"
    made = subprocess.run([sys.executable, docs / "make_variables.py"], capture_output=True, check=True)
    assert made.stdout.decode() == (docs / "variables.md").read_text(encoding="utf-8")
