"""The Hadamard-power bound against eigenvalues and against its series summed term by term."""

import math
import tracemalloc

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramsweep.model.moments import kernel_peak
from gramsweep.theory import hadamard
from gramsweep.theory.hadamard import hadamard_bound

EPS = np.finfo(float).eps


def cosines(m, d, seed=0, drift=0.0):
    X = np.random.default_rng(seed).standard_normal((m, d)) + drift
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    K = (X @ X.T).clip(-1, 1)
    np.fill_diagonal(K, 1)
    return K


def smallest_eigenvalue(K, d, degree):
    sines, rest = np.sqrt(1 - K * K), np.pi - np.arccos(K)
    J = [rest, (sines + rest * K) / d, (3 * sines * K + rest * (1 + 2 * K * K)) / (d * (d + 2))]
    return np.linalg.eigvalsh(K * degree**2 * J[degree - 1] / (2 * np.pi))[0]


def coefficient(j, d, t):
    scale = mp.factorial(t) ** 2 / math.prod(range(d, d + 2 * t - 2, 2))
    return scale * mp.mpf(2) ** (j - t - 1) * mp.rgamma(mp.mpf(t + 1 - j) / 2) ** 2 / mp.factorial(j)


@given(st.integers(1, 90), st.integers(2, 60), st.integers(1, 3), st.floats(0, 3), st.integers(0, 2**32 - 1))
def test_bound_is_below_the_smallest_eigenvalue(m, d, degree, drift, seed):
    K = cosines(m, d, seed, drift)
    assert 0 <= hadamard_bound(K, d, degree) <= smallest_eigenvalue(K, d, degree) + m * m * EPS


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize(("m", "d"), [(5, 4), (70, 10), (70, 50)])
def test_bound_is_just_below_the_series_summed_term_by_term(m, d, degree):
    K = cosines(m, d)
    off_diagonal = np.abs(K - np.eye(m))
    terms = 400
    assert m * off_diagonal.max() ** terms < 1e-3  # so the tail counts almost in full
    expected = kernel_peak(d, degree) - sum(
        float(coefficient(j, d, degree)) * min(1, (off_diagonal ** (j + 1)).sum(axis=1).max()) for j in range(terms)
    )
    # Bins are up to 3% wide, and groups of powers 12%.
    assert 0.85 * expected <= hadamard_bound(K, d, degree) <= expected


@pytest.mark.parametrize(("d", "m", "share"), [(3, 100, 0.75), (10, 200, 0.55), (50, 200, 0.45)])
def test_bound_recovers_a_good_share_of_the_eigenvalue(d, m, share):
    K = cosines(m, d)
    assert hadamard_bound(K, d, 1) >= share * smallest_eigenvalue(K, d, 1)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("gap", [1e-1, 1e-4, 1e-8, 1e-12])
def test_close_pairs_need_the_infinite_tail(gap, degree):
    with mp.workdps(60):
        c = mp.mpf(1 - gap)
        s, rest = mp.sqrt(1 - c * c), mp.pi - mp.acos(c)
        J = [(mp.pi, rest), (mp.pi, s + rest * c), (3 * mp.pi, 3 * s * c + rest * (1 + 2 * c * c))][degree - 1]
        exact = float(degree**2 * (J[0] - c * J[1]) / (2 * mp.pi * [1, 3, 15][degree - 1]))
    # For one pair Gershgorin is exact, which leaves only the losses of binning and grouping.
    assert 0.88 * exact <= hadamard_bound(np.array([[1, 1 - gap], [1 - gap, 1]]), 3, degree) <= exact


@pytest.mark.parametrize("degree", [1, 2, 5])
def test_group_weights_are_just_below_the_exact_sums(degree):
    weights, firsts = hadamard.papers_weights(7, degree), hadamard._FIRST_TERMS.astype(int)
    for group in [0, 1, 5, 30, *np.flatnonzero((firsts > 3500) & (firsts < 6000))]:
        with mp.workdps(25):
            exact = float(sum(coefficient(j, 7, degree) for j in range(*firsts[group : group + 2].tolist())))
        assert 0.995 * exact <= weights[group] <= (1 + 1e-11) * exact


@pytest.mark.parametrize("degree", [1, 2, 3, 10, 40])
@pytest.mark.parametrize("m", [1, 6])
def test_orthonormal_inputs_attain_the_diagonal(m, degree):
    assert 1 - 1e-5 <= hadamard_bound(np.eye(m), 6, degree) / kernel_peak(6, degree) <= 1


@pytest.mark.parametrize("cosine", [1, -1, 1 + EPS, 1 - 12 * EPS, -1 + 12 * EPS])
def test_duplicates_give_zero_however_they_were_rounded(cosine):
    K = cosines(200, 10)
    K[150, 199] = K[199, 150] = cosine
    assert hadamard_bound(K, 10, 1) == 0


def test_views_are_read_in_place():
    K = cosines(1600, 10)
    K.flags.writeable = False
    expected = hadamard_bound(K[:1500, :1500].copy(), 10, 1)
    tracemalloc.start()
    value = hadamard_bound(K[:1500, :1500], 10, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == expected > 0
    assert peak < 5e6 < K.nbytes / 4
    assert hadamard_bound(np.asfortranarray(K)[:1500, :1500], 10, 1) == expected
