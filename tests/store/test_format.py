"""What every later release owes to the stores that exist. These numbers and the fixture never change."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gramsweep
import slow
from gramsweep.laws.inputs import INPUT_LAWS, given_inputs
from gramsweep.laws.streams import Source
from gramsweep.laws.weights import LAWS
from gramsweep.store import layout
from gramsweep.sweep import study

SWEEP = Path(__file__).parents[1] / "fixtures" / "format1.toml"
ROUNDING = {"rtol": 0, "atol": 1e-11}  # a few times 1e-12 of the largest eigenvalue, or of a unit row

# The first entries of rows 0 and 1029, which lie in different blocks of a stream.
PINNED = {
    "uniform": [-0.6031765242482675, -0.45632837611395877],
    "gaussian": [-0.5025979201201576, -1.4511096382841582],
    "matching": [-0.2914494361603358, -0.45632837611395877],
    "superposition": [0.5383918152303977, -0.876479587107014],
    "orthogonal": [-0.6031765242482675, -0.45632837611395877],
    "antipodal": [-0.6031765242482675, 0.021628979045226017],
    "sobol": [0.8638148591261118, -0.7640228710265256],
}


@pytest.fixture
def store():
    return shutil.copytree(SWEEP.with_suffix(".zarr"), "format1.zarr")


@pytest.mark.parametrize("name", [name for name, law in LAWS.items() if not law.axes])
def test_the_weights_streams_are_pinned(name):
    W = LAWS[name].draw(Source(7, 3, 1, INPUT_LAWS["orthant"]), 0, 1030)
    np.testing.assert_allclose(W[[0, 1029], 0], PINNED[name], **ROUNDING)


def test_the_other_streams_are_pinned():
    X = Source(7, 3, 1, INPUT_LAWS["sphere"]).points(1030)
    np.testing.assert_allclose(X[[0, 1029], 0], [0.5122214640314875, 0.1961938262901351], **ROUNDING)
    assert Source(7, 3, 1, given_inputs(np.ones((50, 3)), shuffle=True)).row_order(5).tolist() == [3, 49, 46, 32, 28]
    assert Source(7, 3, 1, INPUT_LAWS["sphere"]).rng("sampler").random() == 0.01534802332401497


def test_a_format_1_store_opens_and_extends(store):
    before = xr.open_zarr(store).load()
    assert before.status.all()
    after = gramsweep.run(SWEEP, m=[4, 5, 6], n=[6, 7, 9], quantities="lambda_max")
    assert after.status.all()
    xr.testing.assert_equal(after[list(before.data_vars)].sel(m=before.m, n=before.n), before)
    for at in np.ndindex(after.status.shape):  # old cells and new, from today's streams and the kept weights
        cell = after.isel(dict(zip(after.status.dims, at, strict=True)))
        X, W = gramsweep.draw(store, **{axis: cell[axis].item() for axis in after.status.dims})
        spectrum = slow.spectrum(slow.gram(X, W))
        np.testing.assert_allclose(cell.eigenvalues[: len(X)], spectrum, **ROUNDING)
        np.testing.assert_allclose(cell.lambda_max, spectrum[0], **ROUNDING)


@pytest.mark.parametrize(
    ("module", "name", "value", "words"),
    [
        (study, "NUMERICS_VERSION", 0, "computes other numbers"),
        (np.random, "PCG64", np.random.Philox, "random streams are not those"),
        (layout, "FORMAT_VERSION", 0, "Upgrade gramsweep"),
    ],
)
def test_a_release_whose_numbers_differ_is_refused(store, monkeypatch, module, name, value, words):
    monkeypatch.setattr(module, name, value)
    with pytest.raises(gramsweep.InputError, match=words):
        gramsweep.run(SWEEP, n=7)
    assert Path(store, "zarr.json").read_bytes() == (SWEEP.with_suffix(".zarr") / "zarr.json").read_bytes()
