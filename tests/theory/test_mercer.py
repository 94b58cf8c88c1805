"""The closed-form spectrum against quadrature, exact integers and plain sorting."""

import json
import math
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramsweep.model.moments import kernel_peak
from gramsweep.theory.mercer import gamma_m, log_gamma, log_kappa, log_multiplicity, mean_square_kernel

ORACLE = json.loads((Path(__file__).parents[1] / "support/oracle.json").read_text())
GRID = [(int(t), int(d)) for t, dimensions in ORACLE["gamma"].items() for d in dimensions]


def multiplicity(d, order):
    return math.comb(order + d - 1, order) - (math.comb(order + d - 3, order - 2) if order >= 2 else 0)


def exact_kernel(theta, d, degree):
    """Equation 97 with its missing factor, from Cho and Saul's J_0 to J_3."""
    c, s, rest = mp.cos(theta), mp.sin(theta), mp.pi - theta
    J = [
        rest,
        s + rest * c,
        3 * s * c + rest * (1 + 2 * c * c),
        15 * s - 11 * s**3 + rest * (9 * c + 6 * c**3),
    ]
    return degree**2 * J[degree - 1] / (2 * mp.pi * math.prod(range(d, d + 2 * degree - 2, 2)))


def sphere_mean(function, d):
    """E function(θ) for the angle θ between two uniform directions."""
    reach = min(mp.pi / 2, 16 / mp.sqrt(d))  # beyond it the density is under exp(-128)
    panels = mp.linspace(mp.pi / 2 - reach, mp.pi / 2 + reach, 9)
    integral = mp.quad(lambda a: function(a) * mp.sin(a) ** (d - 2), panels, method="gauss-legendre")
    return integral / mp.beta(mp.mpf(d - 1) / 2, mp.mpf(1) / 2)


def legendre(order, d, x):
    previous, current = 1, x
    for k in range(1, order):
        previous, current = current, ((2 * k + d - 2) * x * current - k * previous) / (k + d - 2)
    return current if order else 1


@pytest.mark.parametrize(("name", "function"), [("gamma", log_gamma), ("kappa", log_kappa)])
@pytest.mark.parametrize(("degree", "d"), GRID)
def test_spectrum_matches_the_oracle(name, function, degree, d):
    table = ORACLE[name][str(degree)][str(d)]
    logs = function(d, [int(order) for order in table], degree)
    np.testing.assert_allclose(np.exp(logs), [float(value) for value in table.values()], rtol=1e-10, atol=0)
    assert np.isneginf(logs).tolist() == [value == "0" for value in table.values()]


@pytest.mark.parametrize(
    ("d", "order", "expected"), [(2, 1, 1 / 8), (784, 2, 5.17207331562e-7), (100, 40, 4.86820280169e-39)]
)
def test_landmarks(d, order, expected):
    assert math.exp(log_gamma(d, order, 1)) == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize(
    ("d", "order", "degree"),
    [(2, 13, 2), (5, 8, 1), (6, 0, 4), (6, 4, 4), (9, 7, 4), (65, 12, 3), (100, 40, 1), (100_000, 4, 1)],
)
def test_gamma_matches_quadrature_of_equation_32(d, order, degree):
    with mp.workdps(60):
        expected = sphere_mean(lambda a: mp.cos(a) * exact_kernel(a, d, degree) * legendre(order, d, mp.cos(a)), d)
        assert log_gamma(d, order, degree) == pytest.approx(float(mp.log(expected)), abs=1e-10)


@given(
    st.integers(2, 100_000) | st.integers(2, 99),
    st.integers(0, 5000) | st.integers(0, 99),
    st.integers(1, 30),
)
def test_logs_keep_their_digits_at_any_size(d, order, degree):
    with mp.workdps(50):
        root = mp.factorial(degree) * mp.gamma(mp.mpf(d) / 2) / 2**degree
        root *= mp.rgamma(mp.mpf(degree + 1 - order) / 2) * mp.rgamma(mp.mpf(order + degree + d - 1) / 2)
        expected = float(mp.log(root**2))
    assert log_kappa(d, order, degree) == pytest.approx(expected, rel=1e-14, abs=1e-12)
    assert log_multiplicity(d, order) == pytest.approx(math.log(multiplicity(d, order)), rel=1e-14, abs=1e-12)


@pytest.mark.parametrize("d", ORACLE["N"])
def test_multiplicity_matches_the_oracle(d):
    table = ORACLE["N"][d]
    values = np.exp(log_multiplicity(int(d), [int(order) for order in table]))
    np.testing.assert_allclose(values, [float(value) for value in table.values()], rtol=1e-12)


@given(st.integers(2, 40), st.integers(3, 8))
def test_spectrum_sums_to_the_kernel_diagonal(d, degree):
    orders = np.arange(5000)  # the terms fall like order^(-2·degree), so the rest is negligible
    total = np.exp(log_multiplicity(d, orders) + log_gamma(d, orders, degree)).sum()
    assert total == pytest.approx(kernel_peak(d, degree), rel=1e-11, abs=0)


@given(st.integers(2, 30) | st.integers(2, 3), st.integers(1, 12))
def test_gamma_m_matches_sorting_the_repeated_spectrum(d, degree):
    m = 400
    orders = range(2 * m)
    repeats = [min(m, multiplicity(d, order)) for order in orders]
    expected = np.sort(np.repeat(np.exp(log_gamma(d, orders, degree)), repeats))[::-1][:m]
    steps = np.flatnonzero(np.diff(expected))[:15]
    for index in {0, m - 1, *steps, *(steps + 1)}:
        assert gamma_m(d, index + 1, degree) == pytest.approx(expected[index], rel=1e-13, abs=0)


@pytest.mark.parametrize("m", [3000, 10**6, 10**12])
def test_gamma_m_far_along_the_circle(m):
    order = m - 2  # three values for orders 0 and 1, then two for each even order
    expected = (1 / (order - 1) ** 2 + 1 / (order + 1) ** 2) / (2 * math.pi**2)  # a Fourier coefficient
    assert gamma_m(2, m, 1) == pytest.approx(expected, rel=1e-12, abs=0)


def test_gamma_m_in_high_dimension():
    assert gamma_m(100_000, 100_000, 1) == pytest.approx(1 / 400_000, rel=1e-13, abs=0)
    assert gamma_m(1500, 10**6, 1) == pytest.approx(math.exp(log_gamma(1500, 2, 1)), rel=1e-13, abs=0)


@pytest.mark.parametrize(("degree", "d"), GRID)
def test_mean_square_kernel_matches_the_oracle(degree, d):
    expected = float(ORACLE["Ek2"][str(degree)][str(d)])
    assert mean_square_kernel(d, degree) == pytest.approx(expected, rel=5e-15, abs=0)


@pytest.mark.parametrize(("d", "degree"), [(2, 4), (63, 2), (64, 3), (65, 4), (100_000, 1), (100_000, 2)])
def test_mean_square_kernel_matches_quadrature(d, degree):
    with mp.workdps(50):
        expected = float(sphere_mean(lambda a: exact_kernel(a, d, degree) ** 2, d))
    assert mean_square_kernel(d, degree) == pytest.approx(expected, rel=5e-15, abs=0)
