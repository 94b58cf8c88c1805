"""Stores that gain the model's axes, or widths, after they were made; and users' functions in them."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import gramsweep
import slow
import slow_models
from gramsweep import InputError
from gramsweep.store import layout
from gramsweep.store.reader import Store
from running import run

FIXTURES = Path(__file__).parents[1] / "fixtures"
NTK = {"kernel": "ntk", "distribution": "gaussian"}
SMALL = {"grid": {"d": 3, "m": 4, "n": 5}}


def test_an_axis_is_absent_then_a_scalar_then_a_dimension():
    ds = run(SMALL, quantities=["lambda_min", "gamma"])
    assert ("depth" in ds.coords, ds.format_version, ds.gamma.dims) == (False, 1, ("d", "order"))
    ds = run(SMALL, depth=1)
    assert (ds.depth.dims, ds.format_version, "bias" in ds.coords) == ((), 2, False)
    ds = run(SMALL, depth=3, bias=0.25, kernel="first", distribution="gaussian")
    assert ds.lambda_min.dims == ("depth", "bias", "d", "m", "n", "distribution", "trial")
    assert (ds.depth.values.tolist(), ds.bias.values.tolist(), ds.kernel.item()) == ([1, 3], [0, 0.25], "first")
    assert ds.status.sum() == 2
    xr.testing.assert_identical(xr.open_zarr("sweep.zarr").load(), ds)


def test_a_released_store_extends_along_activation():
    store = shutil.copytree(FIXTURES / "format1.zarr", "format1.zarr")
    before, sweep = xr.open_zarr(store).load(), FIXTURES / "format1.toml"
    model = {"activation": ["relu", "tanh"], "kernel": "first", "distribution": "uniform", "n": [6, 9]}
    after, fresh = run(sweep, **model), run(sweep, "fresh.zarr", **model)
    xr.testing.assert_equal(after.sel(activation="relu", drop=True).drop_vars("kernel"), before)
    xr.testing.assert_allclose(after.sel(distribution=["uniform"]), fresh, rtol=0, atol=1e-12)
    assert after.eigenvalues.sel(activation="tanh", distribution="uniform").notnull().any()
    kept = {"m": before.m[0], "n": before.n[0], "distribution": before.distribution[-1], "trial": 0}
    np.testing.assert_array_equal(
        gramsweep.draw(store, **kept)[1], gramsweep.draw(FIXTURES / "format1.zarr", **kept)[1]
    )


def test_a_format_2_store_opens_and_extends():
    """The fixture never changes."""
    store = shutil.copytree(FIXTURES / "format2.zarr", "format2.zarr")
    before = xr.open_zarr(store).load()
    assert sorted(Store.open(store).failures.values())[0].startswith("FloatingPointError")
    with pytest.warns(UserWarning, match="overflowed"):
        after, fresh = (run(FIXTURES / "format2.toml", path, n=[6, 7]) for path in (store, "fresh.zarr"))
    xr.testing.assert_equal(after.sel(n=before.n), before)
    xr.testing.assert_allclose(after, fresh, rtol=1e-11, atol=1e-12)


def test_a_format_3_store_opens_and_extends(capsys):
    """The fixture never changes."""
    store = shutil.copytree(FIXTURES / "format3.zarr", "format3.zarr")
    before = xr.open_zarr(store).load()
    assert (before.format_version, gramsweep.plan(FIXTURES / "format3.toml").cells_to_do) == (3, 0)
    after, fresh = (run(FIXTURES / "format3.toml", path, ratio=[1.5, 2, 3]) for path in (store, "fresh.zarr"))
    assert "edited" not in capsys.readouterr().err
    xr.testing.assert_equal(after.sel(ratio=before.ratio), before)
    xr.testing.assert_allclose(after, fresh, rtol=1e-5, atol=1e-12)  # training is in float32
    cell = {"inputs": "ragged", "d": 4, "ratio": 3, "steps": 6, "distribution": "sgd", "trial": 0}
    spectrum = slow.spectrum(slow.gram(*gramsweep.draw(store, **cell)))
    np.testing.assert_allclose(before.eigenvalues.sel(cell), spectrum, atol=1e-12)


def test_without_widths():
    ds = run({"grid": {"d": 3, "m": 6} | NTK})
    assert (set(ds.data_vars), "n" in ds.coords) == ({"eigenvalues_limit", "lambda_min_limit", "status"}, False)
    assert gramsweep.draw("sweep.zarr")[1] is None
    ds = run({"quantities": "bounds", "grid": {"d": 3, "m": 6} | NTK})
    assert {"bound_hadamard", "bound_closest_pair"} < set(ds.data_vars)
    assert "bound_weyl" not in ds
    wide = run({"quantities": "lambda_min", "grid": {"d": 3, "m": 6, "n": [4, 9]} | NTK})
    assert wide.status.all()
    assert (wide.lambda_min_limit == ds.lambda_min_limit).all()
    with pytest.warns(UserWarning, match="stay pending"):
        more = run({"grid": {"d": 4, "m": 6} | NTK}).sel(d=4)
    assert (more.lambda_min_limit.notnull() & more.lambda_min.isnull()).all()


WHOLE = {"m": [3, 8], "n": [2, 12], "depth": [1, 2], "activation": ["relu", "erf"], "bias": [0, 0.5], "degree": [1, 2]}
WHOLE |= {"kernel": ["first", "ntk"], "distribution": ["uniform", "gaussian"]}
NAMES = ["lambda_min", "lambda_min_limit", "eigenvalues", "eigenvalues_limit", "gamma", "coherence", "log_multiplicity"]
BASE = {"max_order": 3, "grid": {"d": 30}}


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


parts = st.fixed_dictionaries({"m": some(WHOLE["m"])}, optional={k: some(v) for k, v in WHOLE.items() if k != "m"})


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    with pytest.warns(UserWarning, match="G is NaN"):
        return run(BASE, tmp_path_factory.mktemp("fresh") / "s.zarr", quantities=NAMES, **WHOLE)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=20)
@given(st.lists(st.tuples(parts, some(NAMES)), min_size=1, max_size=4), st.sampled_from([1 << 18, 300]))
def test_any_history_of_axes_ends_in_the_fresh_store(fresh, steps, chunk_entries):
    with tempfile.TemporaryDirectory() as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "_CHUNK_ENTRIES", chunk_entries)
        for grid, names in steps:
            grid = {"kernel": "first", "distribution": "uniform"} | grid if len(grid) > 2 else grid
            try:
                run(BASE, store, quantities=names, **grid)
            except InputError as error:
                assert any(words in str(error) for words in ("must name both", "no meaning", "grid.n"))  # noqa: PT017
        found = run(BASE, store, quantities=NAMES, **WHOLE)
    found = found.sel({axis: fresh[axis] for axis in ("activation", "kernel", "distribution")})
    assert found.status.all()
    xr.testing.assert_allclose(found, fresh, rtol=1e-11, atol=1e-12)


def test_a_variable_that_gains_an_axis_is_nan_where_cells_have_no_meaning():
    sweep = {"quantities": "gamma", "max_order": 2, "grid": {"d": 3, "m": 4, "n": 5, "degree": [1, 2]}}
    run(sweep, distribution=["uniform", "matching"])
    run(sweep, distribution="gaussian")
    grown, fresh = (run(sweep, store, distribution=["uniform", "matching", "gaussian"]) for store in (None, "fresh"))
    assert grown.gamma.sel(degree=2, distribution="matching").isnull().all()
    xr.testing.assert_equal(grown, fresh)


def test_a_sweep_s_own_gaussian_shadows_the_built_in_one():
    own = {"distributions": {"gaussian": {"sampler": "samplers:ragged"}}}
    ds = run(SMALL | own, distribution="gaussian", quantities="gamma")
    assert (ds.limit_kernel.item(), ds.gamma.dims) == ("reference", ("d", "order"))
    with pytest.raises(InputError, match=r"distributions\.gaussian is not what it was"):
        run(SMALL, distribution="gaussian")


def test_an_edited_or_shadowed_function_is_refused():
    def sweep(factor):
        functions = {"function": lambda u: factor * np.sin(u), "derivative": lambda u: factor * np.cos(u)}
        return SMALL | {"activations": {"tanh": functions}}

    before = run(sweep(2), activation="tanh", **NTK)
    for changed in sweep(3), SMALL:
        with pytest.raises(InputError, match=r"activations\.tanh is not the function that it was"):
            run(changed, activation="tanh", n=6, **NTK)
    xr.testing.assert_equal(run(sweep(2), activation="tanh", n=6, **NTK).sel(n=[5]), before)
    assert run(SMALL, activation="erf", **NTK).status.sum() == 3  # the store's own function is not needed for that


def test_lost_values_of_a_user_s_function_wait_for_its_sweep():
    before = run(SMALL | slow_models.TABLES, activation=["mish", "erf"], quantities="lambda_max", **NTK)
    next(Path("sweep.zarr/lambda_max").glob("c*")).unlink()
    assert run(SMALL, activation="erf", quantities="lambda_max", **NTK).status.values.ravel().tolist() == [0, 1]
    xr.testing.assert_equal(run(SMALL | slow_models.TABLES, activation="mish", quantities="lambda_max", **NTK), before)
