"""G_n and G for given arrays."""

from unittest.mock import patch

import mpmath
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramsweep
import slow
from gramsweep.devices import load_backend
from gramsweep.devices.cpu import cores
from gramsweep.devices.cpu import counts as counting
from gramsweep.devices.cpu.limit import relu
from gramsweep.model.activation import Rectifier
from gramsweep.model.coactivation import CoactivationSum
from gramsweep.model.inputs import Inputs
from gramsweep.model.kernels import finite_kernel

seeds = st.integers(0, 2**32)


def draw(seed, m, n, d):
    rng = np.random.default_rng(seed)
    return slow.unit(rng.standard_normal((m, d))), slow.unit(rng.standard_normal((n, d)))


def counts(X, W, device="cpu"):
    backend = load_backend(device)
    total = backend.xp.zeros((len(X), len(X)))
    inputs = Inputs(backend, X)
    summing = CoactivationSum(Rectifier(1), inputs, inputs, [total])
    summing.add(Rectifier(1).living(W, unit_rows=True))
    summing.finish()
    return np.tril(backend.to_host(total))


def dense_counts(X, W):
    S = slow.slopes(X, W)
    return np.tril(S @ S.T)


@pytest.mark.parametrize("n", [1, 63, 64, 65, 4095, 4097, 2**16 + 77])
@pytest.mark.parametrize(("m", "d"), [(1, 2), (65, 3), (530, 60)])
def test_counts_are_exact(device, m, n, d):
    X, W = draw(n, m, n, d)
    assert np.array_equal(counts(X, W, device), dense_counts(X, W))


@pytest.mark.drill
def test_counts_are_exact_past_float32s_integers(device):
    X, W = draw(0, 5, 1001, 2)
    X[:3], W[:990] = np.abs(X[:3]), np.abs(W[:990])
    repeats = 17_001
    expected = repeats * dense_counts(X, W)
    assert expected.max() > 2**24
    assert np.array_equal(counts(X, np.tile(W, (repeats, 1)), device), expected)


@pytest.mark.parametrize("pairwise", [False, True])
@given(seeds, st.integers(1, 1100), st.integers(1, 700), st.integers(2, 12), st.booleans())
def test_counts_of_any_shape(pairwise, seed, m, n, d, orthant):
    X, W = draw(seed, m, n, d)
    X = np.abs(X) if orthant else X
    with patch.object(counting, "pairwise_is_faster", lambda *_: pairwise):
        assert np.array_equal(counts(X, W), dense_counts(X, W))


@pytest.mark.parametrize("d", [3, 70])
def test_threads_change_no_count_and_no_sum(monkeypatch, d):
    X, W = draw(d, 1100, 9001, d)
    alone = gramsweep.l2_discrepancy(X)
    monkeypatch.setattr(cores, "_SHARE", 1e-9)
    monkeypatch.setattr(cores, "blas_threads", lambda: 3)
    assert np.array_equal(counts(X, W), dense_counts(X, W))
    assert gramsweep.l2_discrepancy(X) == alone


@pytest.mark.parametrize(("degree", "subgradient"), [(1, 0), (1, 0.4), (3, 0)])
def test_the_smaller_side_has_the_same_spectrum(device, degree, subgradient):
    rng = np.random.default_rng(0)
    X, W = slow.unit(rng.integers(1, 4, (90, 4)) * rng.choice([-1, 1], (90, 4))), rng.integers(-2, 3, (9, 4)) * 1.0
    W[2], backend = 0, load_backend(device)
    activation = Rectifier(degree, at_kink=subgradient)
    kernel = finite_kernel(activation, 4, len(W), lambda: [activation.living(W)])
    dual = backend.to_host(kernel.dual(Inputs(backend, X).leading(80)))
    expected = slow.spectrum(slow.gram(X[:80], W, degree, subgradient))
    assert not expected[len(dual) :].any()
    np.testing.assert_allclose(slow.spectrum(dual), expected[: len(dual)], rtol=0, atol=1e-13 * expected[0])


@pytest.mark.parametrize("d", [2, 7, 300])
def test_signs_too_fine_for_float32_are_rechecked(device, d):
    X, W = draw(d, 90, 90, d)
    W = slow.unit(W - np.sum(W * X, axis=1, keepdims=True) * X)
    W = slow.unit(W + np.resize([1e-12, -1e-12, 1e-9, -1e-8], (90, 1)) * X)
    assert np.array_equal(counts(X, W, device), dense_counts(X, W))


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("subgradient", [0, 0.3, 1])
def test_kinks_dead_units_and_lengths(device, degree, subgradient):
    rng = np.random.default_rng(1)
    X, W = rng.integers(-2, 3, (70, 4)).astype(float), rng.integers(-2, 3, (300, 4)).astype(float)
    W[::7], X[3] = 0, 0
    found = gramsweep.gram(X, W, degree, subgradient=subgradient, device=device)
    expected = slow.gram(X, W, degree, subgradient)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14 * expected.max())


def test_an_input_orthogonal_to_every_weight_has_the_subgradient_squared():
    assert gramsweep.gram([[0, 0, 1]], [[1, 0, 0], [0, 2, 0]], subgradient=0.5).item() == 0.25


def test_slopes_that_overflow_are_refused():
    with pytest.raises(gramsweep.InputError, match="overflowed"):
        gramsweep.gram([[1, 0], [0, 1]], [[1e200, 1]], degree=3)


def test_rows_of_extreme_length_keep_their_direction():
    X, W = draw(2, 9, 40, 5)
    assert np.array_equal(gramsweep.gram(X, W * 2.0**600), gramsweep.gram(X, W * 2.0**-600))


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("d", [2, 3, 40])
def test_limit_matches_the_closed_form(device, d, degree):
    X, _ = draw(d, 150, 1, d)
    X[1], X[2] = X[0], -X[0]
    expected = slow.limit(X, degree)
    found = gramsweep.gram_limit(X, degree, device=device)
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-14 * expected.max())
    assert np.array_equal(found, found.T)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_limit_is_the_mean_of_sampled_gram_matrices(degree):
    X, W = draw(degree, 6, 400_000, 4)
    S = slow.slopes(X, W, degree)
    standard_error = np.abs(X @ X.T) * np.sqrt((S**2 @ S.T**2) / len(W) / len(W))
    difference = gramsweep.gram(X, W, degree) - gramsweep.gram_limit(X, degree)
    assert (np.abs(difference) <= 4.5 * standard_error + 1e-9).all()


def test_the_arccos_polynomial_has_every_digit():
    cosines = np.linspace(-1, 1, 2001)
    with mpmath.workdps(30):
        expected = [float(mpmath.acos(-mpmath.mpf(c)) / (2 * mpmath.pi)) for c in cosines]
    compiled = numba.njit(relu)
    np.testing.assert_allclose([compiled(cosine) for cosine in cosines], expected, rtol=1e-15)


def test_duplicate_inputs_give_no_nan():
    values = np.linalg.eigvalsh(gramsweep.gram_limit(np.ones((2, 3)) / np.sqrt(3)))
    np.testing.assert_allclose(values, [0, 1], atol=1e-15)


def test_close_inputs_keep_their_smallest_eigenvalue():
    G = gramsweep.gram_limit([[1, 0], [np.cos(1e-4), np.sin(1e-4)]])
    assert np.linalg.eigvalsh(G)[0] == pytest.approx(1.5917994e-5, abs=5e-13)
    assert G.diagonal().tolist() == [0.5, 0.5]


@pytest.mark.parametrize("angle", [1e-3, 1e-7, 1e-12])
def test_angles_near_zero_and_pi_keep_full_accuracy(device, angle):
    cos, sin = np.cos(angle), np.sin(angle)
    G = gramsweep.gram_limit([[1, 0], [cos, sin], [-cos, sin]], device=device)
    assert G[0, 1] == pytest.approx(cos * (np.pi - angle) / (2 * np.pi), rel=1e-15, abs=0)
    assert G[0, 2] == pytest.approx(-cos * angle / (2 * np.pi), rel=1e-15, abs=0)


@given(seeds, st.integers(1, 40), st.integers(1, 80), st.integers(2, 9), st.integers(1, 3))
def test_gram_matrices_are_semidefinite_and_blind_to_rotation(seed, m, n, d, degree):
    X, W = draw(seed, m, n, d)
    Q = np.linalg.qr(np.random.default_rng(seed + 1).standard_normal((d, d)))[0]
    for matrix, rotated in [
        (gramsweep.gram(X, W, degree), gramsweep.gram(X @ Q, W @ Q, degree)),
        (gramsweep.gram_limit(X, degree), gramsweep.gram_limit(X @ Q, degree)),
    ]:
        np.testing.assert_allclose(matrix, rotated, atol=1e-13)
        assert np.linalg.eigvalsh(matrix)[0] > -1e-13


@pytest.mark.parametrize(
    ("X", "W", "words"),
    [
        ([[1, np.nan]], [[1, 0]], "row 0 of X"),
        ([[1], [2]], [[1]], "d ≥ 2"),
        (np.ones((4, 3)), np.ones((3, 5)), "transpose"),
        ([["a", "b"]], [[1, 0]], "real numbers"),
        (np.ones((10**6, 2)), [[1, 0]], "GB"),
    ],
)
def test_bad_arrays_are_named(X, W, words):
    with pytest.raises(gramsweep.InputError, match=words):
        gramsweep.gram(X, W)
