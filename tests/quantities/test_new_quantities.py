"""A new quantity is one function, and the planner, the workers and the store need nothing more."""

import numpy as np
import pytest
import xarray as xr

import gramsweep
import slow
from gramsweep.execute import tasks
from gramsweep.grid import EIGEN_INDEX, Dimension
from gramsweep.quantities import QUANTITIES
from gramsweep.quantities.registry import ingredient, quantity
from running import PLACEMENTS, run

SWEEP = {
    "grid": {"d": 4, "m": [20, 50], "n": 300, "degree": 2, "distribution": ["uniform", "ragged"]},
    "distributions": {"ragged": {"sampler": "samplers:ragged"}},
}


@pytest.fixture(autouse=True)
def _registry_restored():
    before = dict(QUANTITIES)
    yield
    for name in QUANTITIES.keys() - before.keys():
        del QUANTITIES[name]


def cells(ds):
    """Each cell, with its weights and the true spectra of G_n and G."""
    for m in SWEEP["grid"]["m"]:
        for law in SWEEP["grid"]["distribution"]:
            X, W = gramsweep.draw("sweep.zarr", m=m, distribution=law)
            spectra = slow.spectrum(slow.gram(X, W, 2)), slow.spectrum(np.mean(W**2) * 4 * slow.limit(X, 2))
            yield ds.sel(m=m, distribution=law).squeeze(), W, *spectra


def test_a_scalar_from_the_spectrum():
    @quantity("spectral gap of G_n", limit=True)
    def gap(eigenvalues):
        """The largest eigenvalue of G_n, less the second."""
        return eigenvalues[0] - eigenvalues[1]

    ds = run(SWEEP, quantities=["gap", "gap_limit"])
    for cell, _, finite, limit in cells(ds):
        assert [cell.gap, cell.gap_limit] == pytest.approx([finite[0] - finite[1], limit[0] - limit[1]], rel=1e-10)
    assert ds.gap_limit.attrs["description"] == "The largest eigenvalue of G, less the second."
    with pytest.raises(gramsweep.InputError, match="at m=50, gap would need"):
        run(SWEEP, "tiled.zarr", quantities="gap", placement="tiles")


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_scalar_from_the_trace_and_the_largest_eigenvalue(placement):
    @quantity("stable rank of G_n", limit=True)
    def stable_rank(trace, lambda_max):
        """The trace of G_n over lambda_max."""
        return trace / lambda_max

    ds = run(SWEEP, quantities=["stable_rank", "stable_rank_limit"], placement=placement)
    for cell, _, *spectra in cells(ds):
        expected = [values.sum() / values[0] for values in spectra]
        assert [cell.stable_rank, cell.stable_rank_limit] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_vector_along_a_new_dimension(placement):
    @quantity("powers of the norm", along=Dimension("power", "power", "To which it is raised.", 1, 3))
    def norm_powers(lambda_max):
        """lambda_max, its square and its cube."""
        return lambda_max ** np.arange(1, 4)

    run(SWEEP, quantities="norm_powers", placement=placement, m=50)
    ds = run(SWEEP, quantities="norm_powers", placement=placement)
    assert ds.power.values.tolist() == [1, 2, 3]
    for cell, _, finite, _ in cells(ds):
        assert cell.norm_powers.values == pytest.approx(finite[0] ** ds.power.values, rel=1e-10)
    assert gramsweep.figures("sweep.zarr") is not None
    del QUANTITIES["norm_powers"]  # the store knows the dimension without it
    assert gramsweep.draw("sweep.zarr", m=20, distribution="uniform")[0].shape == (20, 4)
    xr.testing.assert_equal(xr.open_zarr("sweep.zarr"), ds)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_vector_that_applies_to_some_laws_only(placement):
    @quantity("share of each unit", along=Dimension("unit", "unit", "A row of W.", 1, "n"), assumes={"free_lengths"})
    def unit_shares(lengths, lambda_max):
        """The length of each weight, over lambda_max."""
        return lengths / lambda_max

    run(SWEEP, quantities="unit_shares", placement=placement, n=7)
    ds = run(SWEEP, quantities="unit_shares", placement=placement)
    assert ds.status.all()
    assert ds.unit_shares.sel(distribution="uniform").isnull().all()
    assert (ds.unit_shares.sel(distribution="ragged").count("unit") == ds.n).all()
    X, W = gramsweep.draw("sweep.zarr", m=50, n=300, distribution="ragged")
    expected = np.linalg.norm(W, axis=1) / slow.spectrum(slow.gram(X, W, 2))[0]
    assert ds.unit_shares.sel(m=50, n=300, distribution="ragged").values.ravel() == pytest.approx(expected, rel=1e-10)


def test_a_quantity_that_takes_a_matrix_is_kept_off_tiles_until_it_has_a_cost():
    @quantity("third eigenvalue")
    def third(G_n):
        """Counting from the largest."""
        return G_n.eigenvalues()[2]

    for cell, _, finite, _ in cells(run(SWEEP, quantities="third")):
        assert cell.third.item() == pytest.approx(finite[2], rel=1e-10)
    with pytest.raises(gramsweep.InputError, match="third would need"):
        run(SWEEP, "tiled.zarr", quantities="third", placement="tiles")


def test_a_misspelt_need_or_fact_is_named_before_any_work(tmp_path):
    quantity("mistake")(lambda lamda_max: lamda_max)
    with pytest.raises(LookupError, match="Did you mean 'lambda_max'"):
        run(SWEEP, quantities="<lambda>")
    with pytest.raises(LookupError, match="Did you mean 'iid'"):
        ingredient(assumes={"idd"})(lambda: 0)
    assert not list(tmp_path.iterdir())


def test_a_limit_is_of_G_whatever_the_order_of_registering():
    @quantity("doubled spread", limit=True)
    def doubled(top_share):
        return 2 * top_share

    @quantity("share of the largest", limit=True)
    def top_share(G_n):
        return np.linalg.norm(G_n.to_array(), 2) / G_n.trace()

    for cell, _, *spectra in cells(run(SWEEP, quantities=["doubled", "doubled_limit"])):
        expected = [2 * values[0] / values.sum() for values in spectra]
        assert [cell.doubled, cell.doubled_limit] == pytest.approx(expected, rel=1e-10)


def test_a_limit_cannot_rest_on_G_n():
    @quantity("nullity of G_n", limit=True)
    def nullity(gram_rank, m):
        return m - gram_rank

    with pytest.raises(LookupError, match="nullity_limit needs gram_rank, which is of G_n"):
        run(SWEEP, quantities="nullity_limit")


def test_declarations_that_would_change_or_share_other_values_are_refused():
    def trace(m): ...
    def delta(m): ...
    def total(network): ...

    for function, message in (trace, "is taken"), (delta, "is taken"), (total, "must declare the axes"):
        with pytest.raises(ValueError, match=message):
            ingredient()(function)


@pytest.mark.parametrize(
    ("along", "value"), [(None, np.ones(2)), (None, None), (EIGEN_INDEX, np.ones(51)), (EIGEN_INDEX, 1.0)]
)
def test_a_value_of_the_wrong_shape_fails_its_cell_by_name(along, value):
    @quantity("mistake", along=along)
    def mistake(lambda_max):
        return value

    with pytest.warns(UserWarning, match="mistake must return a"):
        assert run(SWEEP, quantities="mistake").mistake.isnull().all()


def test_ctrl_c_keeps_the_cells_that_a_run_in_this_process_has_finished(monkeypatch):
    monkeypatch.setattr(tasks, "_REPORT_EVERY", -1.0)

    @quantity("width")
    def width(n):
        if n == 3:
            raise KeyboardInterrupt
        return float(n)

    with pytest.raises(KeyboardInterrupt):
        run({"grid": {"d": 3, "m": 5, "n": [1, 2, 3]}}, quantities="width")
    np.testing.assert_equal(xr.open_zarr("sweep.zarr").width.values.ravel(), [1, 2, np.nan])
