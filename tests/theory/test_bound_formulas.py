"""Each scalar bound against simulation and its defining inequality; the printed ones by worked values."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramsweep.quantities import printed
from gramsweep.theory import bounds
from gramsweep.theory.linf import linf_upper
from gramsweep.theory.mercer import gamma_m, mean_square_kernel

DELTAS = st.floats(1e-9, 0.99)
EIGENVALUES = st.floats(1e-6, 0.5)
NORMS = st.floats(1, 1e3)
SIZES = st.integers(1, 10**5)


def uniform(rng, n, d):
    rows = rng.standard_normal((n, d))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def kernel(U, degree):
    cosines = (U @ U.T).clip(-1, 1)
    np.fill_diagonal(cosines, 1)
    theta = np.arccos(cosines)
    if degree == 1:
        return (np.pi - theta) / (2 * np.pi)
    return 4 * (np.sin(theta) + (np.pi - theta) * cosines) / (2 * np.pi * U.shape[1])


def sampled_gram(X, W, degree):
    products = X @ W.T
    slopes = degree * (products > 0) * products ** (degree - 1)
    return (X @ X.T) * (slopes @ slopes.T) / len(W)


def l2(W, degree):
    return math.sqrt((kernel(W, degree) ** 2).mean() - mean_square_kernel(W.shape[1], degree))


@pytest.mark.parametrize(("m", "degree"), [(1, 1), (20, 1), (1, 2), (20, 2)])
def test_matrix_bounds_hold_without_being_vacuous(m, degree):
    rng, d, delta, trials = np.random.default_rng(0), 10, 0.05, 40
    X = uniform(rng, m, d)
    G = (X @ X.T) * kernel(X, degree)
    spectrum, norm = np.linalg.eigvalsh(G), np.linalg.norm(X @ X.T, 2)
    n = int(bounds.width_sufficient(spectrum[0], degree**2 * norm, m, delta, uniform_relu=degree == 1))
    floor = bounds.chernoff_bound(spectrum[0], degree**2 * norm, m, n, delta, uniform_relu=degree == 1)
    ceiling = bounds.bernstein_bound(spectrum[-1], degree**2 * norm, m, n, delta)
    grams = np.array([sampled_gram(X, uniform(rng, n, d), degree) for _ in range(trials)])
    deviations = np.abs(np.linalg.eigvalsh(grams - G)).max(axis=1)
    assert floor >= spectrum[0] / 2
    assert (np.linalg.eigvalsh(grams)[:, 0] < floor).mean() <= delta
    assert (deviations > ceiling).mean() <= delta
    assert ceiling < 30 * deviations.mean()


@given(st.integers(2, 12), st.integers(1, 12), st.integers(0, 2**32 - 1))
def test_improved_range_covers_every_whitened_unit(d, m, seed):
    rng = np.random.default_rng(seed)
    X = uniform(rng, m, d)
    spectrum, vectors = np.linalg.eigh((X @ X.T) * kernel(X, 1))
    whiten = (vectors / np.sqrt(spectrum)).T
    patterns = rng.integers(0, 2, (200, m, 1))
    largest = np.linalg.norm(whiten @ (patterns * X), 2, axis=(1, 2)).max() ** 2
    width = bounds.width_sufficient(spectrum[0], np.linalg.norm(X, 2) ** 2, m, m / 1e9, uniform_relu=True)
    assert largest <= width / (8 * math.log(1e9))


@given(EIGENVALUES, NORMS, SIZES, SIZES, st.integers(1, 4), DELTAS, st.booleans())
def test_chernoff_inverts_the_tail_inequality(smallest, norm, m, n, degree, delta, improved):
    R = degree**2 * norm / smallest
    if improved and degree == 1:
        R = min(R, (1 + math.sqrt(R) / 2) ** 2)
    shortfall = (
        1
        - bounds.chernoff_bound(smallest, degree**2 * norm, m, n, delta, uniform_relu=improved and degree == 1)
        / smallest
    )
    assert m * math.exp(-(shortfall**2) * n / (2 * R)) == pytest.approx(delta, rel=1e-9, abs=0)

    width = bounds.width_sufficient(smallest, degree**2 * norm, m, delta, uniform_relu=improved and degree == 1)
    assert width.is_integer()
    assert width - 1 - 1e-3 < 8 * R * math.log(m / delta) <= width + 1e-3  # widths reach 1e12


@given(NORMS, NORMS, SIZES, SIZES, st.integers(1, 4), DELTAS)
def test_bernstein_satisfies_the_tail_inequality(largest, norm, m, n, degree, delta):
    s = bounds.bernstein_bound(largest, degree**2 * norm, m, n, delta)
    exponent = n * s**2 / (2 * degree**2 * norm * (largest + s / 3))
    assert 1 <= exponent / math.log(2 * m / delta) <= 1.5


def test_singular_limit():
    assert bounds.chernoff_bound(0.0, 2.0, 2, 1, 0.05, uniform_relu=True) == 0
    assert bounds.width_sufficient(0.0, 2.0, 2, 0.05) == math.inf
    assert bounds.width_sufficient(5e-324, 2.0, 2, 0.05) == math.inf


def test_discrepancy_bound_by_hand():
    delta = 3 * math.exp(-2)  # a third of it has log(1/δ) = 2; m = 5 gives two disjoint pairs
    u_statistic = 0.1**2 + 0.3 * 0.1 * math.sqrt(2) + 0.06
    coherence = math.sqrt(2 * (math.log(20) + 2) / 100)
    assert bounds.discrepancy_bound(0.1, 0.3, 5, 100, delta) == pytest.approx(
        coherence * math.sqrt(20 * u_statistic) + 0.3
    )
    assert bounds.discrepancy_bound(0.1, 0.3, 5, 2, delta) == pytest.approx(math.sqrt(20 * u_statistic) + 0.3)
    assert bounds.discrepancy_bound(0.1, 0.3, 1, 100, delta) == 0.3


@pytest.mark.parametrize("m", [1, 2, 3, 100])
def test_discrepancy_bound_holds(m):
    rng = np.random.default_rng(0)
    W = uniform(rng, 50, 2)
    ceiling = bounds.discrepancy_bound(l2(W, 1), linf_upper(W), m, 2, 0.05)
    inputs = [uniform(rng, m, 2) for _ in range(40)]
    deviations = [np.linalg.norm(sampled_gram(X, W, 1) - (X @ X.T) * kernel(X, 1), 2) for X in inputs]
    assert np.mean(np.array(deviations) > ceiling) <= 0.05


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(("n", "d"), [(2, 2), (30, 2), (30, 20)])
def test_l2_bound_holds_and_starts_from_the_root_mean_square(n, d, degree):
    rng = np.random.default_rng(0)
    squares = np.array([l2(uniform(rng, n, d), degree) for _ in range(500)]) ** 2
    assert (squares > bounds.l2_bound(n, d, degree, 0.05) ** 2).mean() <= 0.05
    standard_error = squares.std() / math.sqrt(len(squares))
    assert bounds.l2_bound(n, d, degree, 1.0) ** 2 == pytest.approx(squares.mean(), abs=4 * standard_error)


def test_l2_bound_by_hand():
    assert bounds.l2_bound(1, 2, 1, math.exp(-4)) == pytest.approx(math.sqrt(1 / 4 - 1 / 12) + 1)


def test_printed_values_by_hand():
    scale = 64 * math.log(4) / 2  # m = 64 and log(1/δ) = 1 make 4·log(1/δ)/m = 1/16
    terms = printed.rho_terms(l2_discrepancy=0.01, linf_discrepancy_lower=0.04, m=64, d=4, delta=1 / math.e)
    assert terms == pytest.approx((scale * 0.01, scale * 0.02 / 2, scale * 0.04 / math.sqrt(48), 0.04))
    assert printed.paper_lemma6(0.001, 100) == pytest.approx(0.05)
    assert printed.paper_lemma5(0.001, 0.02, 100, 10) == pytest.approx(0.3)
    assert printed.paper_lemma7(0.02) == 0.02
    assert printed.paper_lemma12(100, 4, math.exp(-4)) == pytest.approx(math.sqrt(math.log(4)) / 10 + 0.04)


def test_printed_probabilities_by_hand():
    d = math.e**2  # log²d = 4; no real spectrum has so large a γ_m
    assert printed.paper_lemma6_probability(12, 2) == pytest.approx(1 - 2 * math.exp(-3))
    assert printed.paper_lemma7_probability(2, d, 0.1) == pytest.approx(0.9 - 8 * math.exp(-4))
    expected = 0.9 - 2 * math.exp(-3) - 8 * math.exp(-16)
    assert printed.paper_lemma5_probability(12, 2, d, 0.1) == pytest.approx(expected, rel=1e-12)
    assert printed.paper_lemma12_probability(0.1) == 0.9
    assert printed.paper_lemma7_probability(11, 10, 1e-9) == 0 < printed.paper_lemma7_probability(10, 10, 1e-9)


@given(st.integers(2, 10**5), st.integers(2, 10**6), DELTAS)
def test_lemmas_5_and_6_promise_nothing_for_relu(d, m, delta):
    gamma = gamma_m(d, m, 1)
    assert printed.paper_lemma6_probability(gamma, m) == printed.paper_lemma5_probability(gamma, m, d, delta) == 0
