"""Cases in which a number once came out wrong, each held to its right value."""

import math

import mpmath
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import gramsweep
import slow
from gramsweep.devices.cpu import lanczos
from gramsweep.laws.diverse import regularizer_and_gradient
from gramsweep.matrix import tiled
from running import PLACEMENTS, run

RNG = np.random.default_rng(0)
X, W = (slow.unit(RNG.standard_normal((rows, 20))) for rows in (200, 300))
OF_DEGREE_1 = ["lambda_min", "lambda_max", "lambda_min_limit", "lambda_max_limit", "deviation", "kernel_error_max"]


def of_weights(W, quantities, store="s.zarr", placement="auto", **grid):
    np.save(f"{store}.npy", W)
    grid = {"d": W.shape[1], "n": len(W), "distribution": "mine"} | grid
    sweep = {"quantities": quantities, "grid": grid, "distributions": {"mine": {"path": f"{store}.npy"}}}
    return run(sweep, store, placement=placement).squeeze()


@pytest.mark.drill
def test_extending_a_store_gives_each_law_its_own_counts():
    sweep = {"inputs": "orthant", "quantities": ["lambda_min", "lambda_max"], "grid": {"d": 4, "m": 500, "n": 10**6}}
    gramsweep.run(sweep, workers=2, distribution="matching")
    ds = gramsweep.run(sweep, workers=2, distribution=["uniform", "matching"], n=[10**6, 3 * 10**6])
    assert ds.lambda_min.sel(n=10**6).values.ravel() == pytest.approx([0.00331553, 0.00291368], rel=1e-5)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("exponent", [-25, -17, 17, 26])
def test_scaling_the_weights_scales_every_value(placement, exponent):
    """By powers of two near 1e±5, and near the ends of float64."""
    G_n, scale = slow.gram(X, W, 20), 2.0 ** (38 * exponent)
    G = gramsweep.gram_limit(X, 20)
    np.save("X.npy", X)
    np.save("W.npy", 2.0**exponent * W)
    sweep = {
        "inputs": {"path": "X.npy", "shuffle": False},
        "quantities": [*OF_DEGREE_1, "bound_weyl", "bound_frobenius", "l2_discrepancy"],
        "grid": {"m": 200, "n": 300, "degree": 20, "distribution": "mine"},
        "distributions": {"mine": {"path": "W.npy"}},
    }
    ds = run(sweep, placement=placement).squeeze()
    finite, limit, deviation = slow.spectrum(G_n), slow.spectrum(G), np.linalg.norm(G_n - G, 2)
    expected = [finite[-1], finite[0], limit[-1], limit[0], deviation, abs((G_n - G) / (X @ X.T)).max()]
    for name, value in zip(OF_DEGREE_1, expected, strict=True):
        assert ds[name].item() / scale == pytest.approx(value, rel=1e-6, abs=0), name
        assert placement == "tiles" or abs(ds[name].item() / scale - value) <= 1e-12 * finite[0], name
    assert deviation <= ds.bound_frobenius.item() / scale <= 2 * np.linalg.norm(G_n - G)
    assert -2 * np.linalg.norm(G_n - G) <= ds.bound_weyl.item() / scale <= limit[-1] - deviation
    assert ds.l2_discrepancy.item() == pytest.approx(gramsweep.l2_discrepancy(2.0**exponent * W, 20), rel=1e-12)


@pytest.mark.parametrize("factor", [1e-5, 1e5])
def test_analyze_leaves_out_only_what_float64_cannot_hold(factor):
    found, plain = (gramsweep.analyze(X, c * W, degree=20, trials=0) for c in (factor, 1))
    assert found.omitted.split() == ["u_statistic", "kernel_error_variance"]
    for name in [*OF_DEGREE_1, "bound_weyl", "bound_whitened", "bound_frobenius", "bound_hadamard"]:
        assert found[name].item() / factor**38 == pytest.approx(plain[name].item(), abs=1e-12 * plain.lambda_max.item())


def test_a_small_deviation_on_tiles_keeps_its_digits():
    weights = 1e-3 * slow.unit(np.random.default_rng(1).standard_normal((500, 200)))
    dense = of_weights(weights, ["deviation", "lambda_max"], "dense", m=300, degree=4)
    found = of_weights(weights, ["deviation", "lambda_max"], "tiled", "tiles", m=300, degree=4)
    xr.testing.assert_allclose(found, dense, rtol=1e-6, atol=0)
    crowded = 1e-23 * np.linspace(-0.9, 1, 2000)  # as the spectrum of G_n − G is in a wide network
    assert 1e23 * tiled._norm(2000, lambda V: V * crowded, True) == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize(("factor", "words"), [(1e-10, "underflowed"), (1e10, "overflowed")])
def test_a_matrix_beyond_float64_fails_its_cell(placement, factor, words):
    with pytest.warns(UserWarning, match=f"{words} float64; scale the weights"):
        assert of_weights(factor * W, "lambda_min", placement=placement, m=200, degree=20).status == 2


def test_a_value_beyond_float64_costs_its_cell_nothing_else():
    with pytest.warns(UserWarning, match="u_statistic underflowed"):
        ds = of_weights(1e-5 * W, ["u_statistic", "bound_frobenius"], m=20, degree=20)
    assert ds.u_statistic.isnull()
    assert 0 < ds.deviation < ds.bound_frobenius


def test_a_long_inactive_unit_hides_no_short_active_one():
    found = gramsweep.analyze(abs(X), np.r_[[-1e5 * np.ones(20)], 1e-5 * W], degree=20, trials=0)
    expected = 300 / 301 * slow.spectrum(slow.gram(abs(X), W, 20))[0]
    assert 1e190 * found.lambda_max.item() == pytest.approx(expected, rel=1e-12)


@given(st.integers(-1000, 1000), st.integers(-1000, 1000), st.sampled_from([1, 2, 3, 20]))
def test_the_array_functions_are_right_or_refuse_at_any_scale(a, b, degree):
    x, w = X[:5, :3], W[:7, :3]
    a, b = a // degree, b // degree
    for compute, plain, exponent in [
        (lambda: gramsweep.gram(2.0**a * x, 2.0**b * w, degree), slow.gram(x, w, degree), 2 * (a + b) * degree - 2 * b),
        (lambda: gramsweep.gram_limit(2.0**a * x, degree), gramsweep.gram_limit(x, degree), 2 * a * degree),
    ]:
        if -1022 <= math.log2(plain.max()) + exponent < 1024:
            np.testing.assert_allclose(np.ldexp(compute(), -exponent), plain, rtol=0, atol=1e-13 * plain.max())
        else:
            with pytest.raises(gramsweep.InputError, match="flowed float64"):
                compute()


@pytest.mark.parametrize("factor", [1e-200, 1e-100, 1e100, 1e150, 1e160])
def test_l2_at_any_scale(factor):
    w = W[:9]
    pairs, one = np.mean(slow.kernel(w, degree=2) ** 2), slow.kernel(w[:1], degree=2).item() ** 2
    constant, mass = one - gramsweep.l2_discrepancy(w[:1], 2) ** 2, mpmath.mpf(factor) ** 2
    expected = mpmath.sqrt(mass**2 * pairs - (2 * mass - 1) * constant)
    if expected > 1e308:
        with pytest.raises(gramsweep.InputError, match="overflowed"):
            gramsweep.l2_discrepancy(factor * w, 2)
    else:
        assert gramsweep.l2_discrepancy(factor * w, 2) == pytest.approx(float(expected), rel=1e-12)


def hiding(start):
    """Inputs and weights whose G_n is singular, with the top eigenvector of G_n − G orthogonal to `start`.

    Inputs are orthogonal, and so G is I/2, except for a last two that no unit tells apart. Their block of G_n − G has
    the largest eigenvalue, and turning the pair against the units turns its eigenvector.
    """
    m = len(start)
    shares = np.resize([0.4, 0.6], m - 2)  # so few eigenvalues that an iteration ends before rounding can help it
    W = np.where(np.arange(1000)[:, None] < 1000 * np.r_[shares, 0, 0], 1.0, -1.0)
    X = np.eye(m)
    W[:500, -2] = 1  # the last input but one is active on half of the units, and the last on none
    first, second = start[-2:]

    def block(angle):
        X[-1, -2:] = math.cos(angle), math.sin(angle)
        W[:, -1] = -1e9
        return slow.gram(X[-2:], W) - slow.limit(X[-2:])

    def overlap(angle):
        top = np.linalg.eigh(block(angle))[1][:, 0]
        return top[0] / top[1] * first + second

    block(optimize.brentq(overlap, 1e-3, math.pi - 1e-3, xtol=1e-17))
    return X, W


def test_no_start_vector_fools_a_bound(monkeypatch):
    """The last input activates no unit, so λ_min is 0. An iteration that never looks at it finds G_n close to G."""
    inputs, weights = np.eye(50), np.random.default_rng(0).standard_normal((4000, 50))
    weights[:, -1] = -1
    monkeypatch.setattr(lanczos, "start_vector", lambda operator, m: np.r_[np.ones(m - 1), 0] / math.sqrt(m - 1))
    found = gramsweep.analyze(inputs, weights, trials=0)
    assert found.deviation < 0.1
    assert found.bound_weyl.item() == pytest.approx(0, abs=1e-9)
    assert found.bound_weyl <= found.lambda_min == 0


def test_no_start_vector_fools_the_norms_of_the_inputs(monkeypatch):
    inputs = np.eye(63, 70)
    inputs[60:, 59] = 10  # a cluster of four, which an iteration from the first input never sees
    np.save("X.npy", inputs)
    sweep = {"inputs": {"path": "X.npy", "shuffle": False}, "grid": {"m": 63, "n": 10**4}}
    sweep["quantities"] = names = ["bound_bernstein", "bound_chernoff", "width_sufficient"]
    right = run(sweep, "right.zarr")
    monkeypatch.setattr(lanczos, "start_vector", lambda operator, m: np.eye(m)[0])
    fooled = run(sweep, "fooled.zarr")
    assert fooled.deviation < right.deviation
    xr.testing.assert_allclose(fooled[names], right[names], rtol=1e-9)


def test_an_input_made_for_the_probe_vector_gets_its_true_deviation():
    start = next(v for m in range(40, 99) if abs((v := np.random.default_rng(m).standard_normal(m))[-1] / v[-2]) < 0.3)
    inputs, weights = hiding(start)
    found = gramsweep.analyze(inputs, weights, trials=0)
    expected = np.linalg.norm(slow.gram(inputs, weights) - slow.limit(inputs), 2)
    assert found.deviation.item() == pytest.approx(expected, rel=1e-12)
    assert found.bound_weyl <= found.lambda_min == 0


def test_the_test_loss_bound_covers_a_small_test_sample():
    rng = np.random.default_rng(0)
    np.save("X.npy", rng.standard_normal((10_010, 3)))
    np.save("y.npy", np.where(np.arange(10_010) < 500, 100.5, 0.25))
    sweep = {
        "inputs": {"path": "X.npy", "targets": "y.npy"},
        "quantities": "bound_test_loss",
        "grid": {"m": [10_000, 10_010], "n": 2, "distribution": "t", "trials": 40},
        "distributions": {"t": {"train": {"steps": 0, "init": 0.1}}},
    }
    ds = run(sweep)
    assert (ds.test_loss <= ds.bound_test_loss).sel(m=10_000).mean() >= 1 - ds.delta
    assert ds.bound_test_loss.sel(m=10_010).isnull().all()  # no example is left to test on


@pytest.mark.parametrize("inputs", ["sphere", "orthant", {"path": "X.npy"}])
def test_the_papers_lemmas_are_nan_outside_their_hypotheses(inputs):
    np.save("X.npy", X[:, :3])
    laws = {"mine": {"sampler": "samplers:ragged"}}
    sweep = {"inputs": inputs, "quantities": "bounds", "distributions": laws, "grid": {"d": 3, "m": 5, "n": 9}}
    run(sweep, degree=[1, 2])  # from which no value may be copied to the other laws
    ds = run(sweep, degree=[1, 2], distribution=["uniform", "antipodal", "mine"])
    relu, sphere = ds.degree == 1, inputs == "sphere"
    holds = {5: relu & sphere, 6: (relu | (ds.distribution != "mine")) & sphere, 7: relu & sphere}
    for number, expected in (holds | {12: relu & (ds.distribution == "uniform")}).items():
        for name in f"paper_lemma{number}", f"paper_lemma{number}_probability":
            assert (ds[name].notnull() == expected).all(), name


def test_analyze_assumes_no_hypothesis():
    found = gramsweep.analyze(X, W, trials=0)
    assert found[[name for name in found.data_vars if name.startswith("paper_")]].to_dataarray().isnull().all()


def test_a_teachers_zeros_have_no_sign():
    laws = {"t": {"train": {"teacher": 1, "rate": 0.1, "steps": 1000}}}
    grid = {"d": 10, "m": 100, "n": 200, "distribution": "t"}
    ds = run({"quantities": ["train_loss", "train_error"], "grid": grid, "distributions": laws})
    assert ds.train_loss < 1e-10
    assert ds.train_error == 0


@pytest.mark.parametrize("placement", ["auto", "split"])
def test_the_regularizer_is_the_one_that_training_minimises(placement):
    weights = W[:40] * np.linspace(0, 3, 40)[:, None]
    ds = of_weights(weights, ["regularizer", "l2_discrepancy"], placement=placement, m=1, degree=3)
    assert ds.regularizer.item() == pytest.approx(regularizer_and_gradient(weights, 3)[0], rel=1e-12)
    assert ds.l2_discrepancy.item() == pytest.approx(gramsweep.l2_discrepancy(weights, 3), rel=1e-12)


def test_a_figure_joins_no_values_along_a_dimension_that_it_does_not_know():
    ds = run({"grid": {"d": 3, "m": 5, "n": [10, 20, 40]}})
    for dim, words in ("run", "2 values along 'run'"), ("n", "repeats a value of 'n'"):
        with pytest.raises(gramsweep.InputError, match=words):
            gramsweep.figure(xr.concat([ds, 2 * ds], dim, data_vars="all"), "lambda_min")
    for one in xr.concat([ds], "run", data_vars="all"), ds.assign(notes=("note", [1, 2])):
        line = gramsweep.figure(one, "lambda_min").axes[0].lines[0]
        assert line.get_xdata().tolist() == [10, 20, 40]
