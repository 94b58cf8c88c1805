"""Whatever was run before, a store ends as one fresh serial run leaves it."""

import tempfile
from contextlib import suppress

import numpy as np
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gramsweep
from gramsweep.store.folder import Folder
from running import PLACEMENTS, run

GRID = {"m": [7, 40], "n": [3, 70, 150], "distribution": ["uniform", "matching", "ragged"], "degree": [1, 2]}
ON_TILES = ["lambda_max", "lambda_max_limit", "deviation", "bound_frobenius", "u_statistic", "lambda_min"]
OTHERS = ["l2_discrepancy", "regularizer", "gamma_m", "coherence", "paper_lemma12", "limit_scale"]
WHOLE = ["eigenvalues", "eigenvalues_limit", "bound_weyl"]  # which tiles refuse, or give only to 1% of λ
SWEEP = {"inputs": "orthant", "distributions": {"ragged": {"sampler": "samplers:ragged"}}, "grid": {"d": 4} | GRID}
LAST = [{"degree": 1}, {}]  # in the second, `matching` at degree 2 has no meaning


pytestmark = pytest.mark.filterwarnings("ignore:.* will be NaN")


class Killed(BaseException):
    pass


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


@st.composite
def runs(draw, quantities, placements):
    placement = draw(st.sampled_from(placements))
    grid = {axis: draw(some(values)) for axis, values in GRID.items()}
    if "matching" in grid["distribution"]:  # and `matching` at degree 2, which has no meaning, needs company
        grid["degree"] = sorted({1, *grid["degree"]}) if len(grid["distribution"]) > 1 else [1]
    grid["trials"] = draw(st.integers(1, 2))
    return grid, draw(some(quantities)), placement, draw(st.none() | st.integers(1, 70))


histories = st.sampled_from([(ON_TILES + OTHERS, PLACEMENTS), (ON_TILES + OTHERS + WHOLE, PLACEMENTS[:2])]).flatmap(
    lambda kind: st.tuples(st.lists(runs(*kind), min_size=1, max_size=4), st.sampled_from(PLACEMENTS[:2]))
)


def run_until(store, grid, quantities, placement, writes=None):
    """`writes` files are written, and then the run is cut off."""
    write, count = Folder.write, iter(range(10**6))

    def limited(self, files):
        for key, data in files.items():
            if writes is not None and next(count) >= writes:
                raise Killed
            write(self, {key: data})

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(Folder, "write", limited)
        return run(SWEEP, store, quantities=quantities, placement=placement, **grid)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    store = tmp_path_factory.mktemp("fresh") / "s.zarr"
    for grid in LAST:
        ds = run(SWEEP, store, quantities=ON_TILES + OTHERS + WHOLE, trials=2, **grid)
    return store, ds


@settings(max_examples=25)
@given(histories)
@example(([({"n": 70, "distribution": "matching", "degree": 1}, ["lambda_min"], "auto", None)], "split"))
def test_any_history_ends_in_the_fresh_store(fresh, history):
    (steps, last_placement), (fresh_store, expected) = history, fresh
    names = sorted({name for _, quantities, *_ in steps for name in quantities})
    with tempfile.TemporaryDirectory() as store:
        for step in steps:
            run_until(store, *step)
        for grid in LAST:
            found = run_until(store, grid | {"trials": 2}, names, last_placement)
        cell = {"m": 7, "n": 150, "distribution": "ragged", "degree": 2, "trial": 1}
        np.testing.assert_array_equal(gramsweep.draw(store, **cell)[1], gramsweep.draw(fresh_store, **cell)[1])
    assert set(names) <= set(found.data_vars)
    assert "owed" not in found.attrs
    found = found.sel(distribution=expected.distribution)
    tolerance = 1e-6 if any(placement == "tiles" for _, _, placement, _ in steps) else 0
    for name in found.data_vars:  # to 1e-12 of the largest eigenvalue, which is about 10
        xr.testing.assert_allclose(found[name], expected[name], rtol=2 * tolerance, atol=1e-11)
