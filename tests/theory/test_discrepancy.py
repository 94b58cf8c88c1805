"""L2 discrepancy (Theorem 8)."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import gramsweep
import slow
from gramsweep.devices.cpu import pairs

ORACLE = json.loads((Path(__file__).parents[1] / "support/oracle.json").read_text())
SHAPES = {
    "cross_polytope": lambda d: np.r_[np.eye(d), -np.eye(d)],
    "simplex": lambda d: np.linalg.svd(np.eye(d + 1) - 1 / (d + 1))[0][:, :d],
    "polygon": lambda n: np.exp(2j * np.pi * np.arange(n) / n)[:, None].view(float),
}


@pytest.mark.parametrize(("shape", "size"), [(shape, size) for shape in SHAPES for size in ORACLE["L2sq"][shape]])
def test_regular_shapes_match_the_oracle(device, shape, size):
    found = gramsweep.l2_discrepancy(SHAPES[shape](int(size)), device=device) ** 2
    assert found == pytest.approx(float(ORACLE["L2sq"][shape][size]), abs=2e-16, rel=1e-14)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("d", [2, 5, 40])
def test_pairs_match_a_dense_sum(device, d, degree):
    W = slow.unit(np.random.default_rng(d).standard_normal((1100 if d < 10 else 300, d)))
    W[5], W[6] = W[4], -W[4]
    constant = ORACLE["Ek2"][str(degree)].get(str(d))
    mean_square = np.mean(slow.kernel(W, degree=degree) ** 2)
    # The constant E k² drops out of a difference from a single weight's discrepancy.
    single = gramsweep.l2_discrepancy(W[:1], degree, device=device) ** 2
    peak = slow.kernel(W[:1], degree=degree).item() ** 2
    found = gramsweep.l2_discrepancy(W, degree, device=device) ** 2
    assert found - single == pytest.approx(mean_square - peak, rel=1e-13)
    assert constant is None or single == pytest.approx(peak - float(constant), rel=1e-13)


@given(st.integers(1, 330), st.floats(0, 1), st.sampled_from([2, 9, pairs._BLAS_FROM]), st.integers(1, 2))
def test_any_stretch_of_weighted_pairs(n, share, d, degree):
    rng, start = np.random.default_rng(n), int(share * n)
    U, weight = slow.unit(rng.standard_normal((n, d))), rng.random(n)
    terms = np.tril(slow.kernel(U, degree=degree) ** 2 * np.outer(weight, weight), -1)
    assert pairs.pair_sum(U, weight, degree, start) == pytest.approx(terms[start:].sum(), rel=1e-13, abs=1e-20)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("dead", [0, 3])
def test_theorem_8_agrees_with_sampling_equation_51(degree, dead):
    rng = np.random.default_rng(degree)
    W = rng.standard_normal((9, 3)) * 0.6
    W[:dead] = 0
    X, Y = (slow.unit(rng.standard_normal((200_000, 3))) for _ in range(2))
    angles = np.arccos(np.sum(X * Y, axis=1))
    k = slow.kernel(np.c_[np.cos(angles), np.sin(angles), 0 * angles], np.eye(3)[:1], degree)[:, 0]
    squares = (np.mean(slow.slopes(X, W, degree) * slow.slopes(Y, W, degree), axis=1) - k) ** 2
    assert gramsweep.l2_discrepancy(W, degree) ** 2 == pytest.approx(squares.mean(), abs=4 * stats.sem(squares))


def test_the_mean_over_uniform_weights():
    rng, n, d = np.random.default_rng(0), 30, 6
    squares = [gramsweep.l2_discrepancy(rng.standard_normal((n, d))) ** 2 for _ in range(3000)]
    expected = (1 / 4 - 1 / 16 - special.polygamma(1, d / 2) / (8 * np.pi**2)) / n
    assert np.mean(squares) == pytest.approx(expected, abs=4 * stats.sem(squares))


def test_mercer_spectrum_is_a_labelled_dataset():
    found = gramsweep.mercer_spectrum(784, 50, degree=1)
    for order, value in ORACLE["gamma"]["1"]["784"].items():
        assert found.gamma.sel(order=int(order)).item() == pytest.approx(float(value), rel=1e-10, abs=0)
    assert np.exp(found.log_multiplicity.sel(order=1)).item() == pytest.approx(784)
