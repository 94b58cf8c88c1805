"""L2 discrepancy (Theorem 8)."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import gramsweep
import slow
from gramsweep.devices.cpu import pairs, simd, single_pairs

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


@given(st.integers(1, 330), st.floats(0, 1), st.sampled_from([2, 9, simd.BLAS_FROM]), st.integers(1, 2))
def test_any_stretch_of_weighted_pairs(n, share, d, degree):
    rng, start = np.random.default_rng(n), int(share * n)
    U, weight = slow.unit(rng.standard_normal((n, d))), rng.random(n)
    terms = np.tril(slow.kernel(U, degree=degree) ** 2 * np.outer(weight, weight), -1)
    assert pairs.pair_sum(U, weight, degree, start) == pytest.approx(terms[start:].sum(), rel=1e-13, abs=1e-20)


SPREAD = {
    "uniform": lambda rng, n, d: rng.standard_normal((n, d)),
    "signs": lambda rng, n, d: rng.choice([-1.0, 1.0], (n, d)),
    "repeated": lambda rng, n, d: np.tile(rng.standard_normal((n // 2, d)), (2, 1)),
    "opposite": lambda rng, n, d: np.kron(rng.standard_normal((n // 2, d)), [[1], [-1]]),
}
UNEVEN = {
    "shifted": lambda rng, n, d: rng.standard_normal((n, d)) + 0.1,
    "stretched": lambda rng, n, d: rng.standard_normal((n, d)) / np.arange(1, d + 1) ** 0.3,
    "on the axes": lambda rng, n, d: np.r_[np.eye(d), -np.eye(d)][np.arange(n) % (2 * d)],
}


@pytest.mark.parametrize(("d", "start", "dead"), [(64, 0, 0), (101, 707, 9), (simd.BLAS_FROM, 301, 9)])
@pytest.mark.parametrize("law", [*SPREAD, *UNEVEN])
def test_float32_cosines_serve_only_where_they_keep_their_stated_error(monkeypatch, law, d, start, dead):
    # The error falls as 1/n, so this is the rule that 128,000 weights meet.
    n, rng, by_float64 = 2000, np.random.default_rng(d), []
    monkeypatch.setattr(single_pairs, "ERROR", error := single_pairs.ERROR * 128_000 / n)
    monkeypatch.setattr(pairs, "with_lines", lambda U: by_float64.append(1) or simd.with_lines(U))
    U, weight = slow.unit((SPREAD | UNEVEN)[law](rng, n, d)), np.ones(n)
    weight[rng.choice(n, dead)] = 0
    cosines = U @ U.T
    cosines = np.where(abs(cosines) > 1 - 1e-12, np.sign(cosines), cosines)  # rows are parallel, or far from it
    terms = np.tril((np.arccos(-cosines) / (2 * np.pi)) ** 2 * np.outer(weight, weight), -1)[start:]
    found = pairs.pair_sum(U * weight[:, None], weight, 1, start)
    assert bool(by_float64) == (law in UNEVEN)
    assert abs(found - math.fsum(terms.sum(axis=1))) * 2 / n**2 < (1e-16 if by_float64 else 4 * error)


def test_float32_cosines_keep_their_error_at_a_real_size():
    n, U = 12_000, slow.unit(np.random.default_rng(0).choice([-1.0, 1.0], (12_000, 800)))
    found = single_pairs.pair_sum(U, np.ones(n), [(top, top + 600) for top in range(n - 600, -1, -600)], 1)
    # Signs have few cosines, so the exact sum is over how often each occurs.
    signs, counts = np.sign(U).astype(np.float32), 0
    for top in range(0, n, 1000):
        counts += np.bincount((signs[top : top + 1000] @ signs.T + 800).astype(int).ravel(), minlength=1601)
    exact = math.fsum(counts[:-1] * (np.arccos(1 - np.arange(1600) / 800) / (2 * np.pi)) ** 2) / 2
    assert abs(found - exact) * 2 / n**2 < 4 * single_pairs.ERROR


def test_few_weights_take_float64():
    U = slow.unit(np.random.default_rng(0).standard_normal((5000, 100)))
    assert math.isnan(single_pairs.pair_sum(U, np.ones(5000), [(0, 5000)], 1))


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
