"""The Hadamard-power bound against eigenvalues and against its series summed term by term."""

import math
import tracemalloc

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramsweep import gram_limit
from gramsweep.matrix.interface import TILE_PRECISION
from gramsweep.model.moments import kernel_peak
from gramsweep.rows import unit
from gramsweep.theory import antipodes, hadamard, powers
from gramsweep.theory.hadamard import hadamard_bound
from running import run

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
    weights, firsts = powers.papers_weights(7, degree).sum(axis=0), powers._FIRST_TERMS.astype(int)
    for group in [0, 1, 5, 30, *np.flatnonzero((firsts > 3500) & (firsts < 6000))]:
        with mp.workdps(25):
            exact = float(sum(coefficient(j, 7, degree) for j in range(*firsts[group : group + 2].tolist())))
        assert 0.995 * exact <= weights[group] <= (1 + 1e-11) * exact


@pytest.mark.parametrize("degree", [1, 2, 3, 10, 40])
@pytest.mark.parametrize("m", [1, 6])
def test_orthonormal_inputs_attain_the_diagonal(m, degree):
    assert 1 - 1e-5 <= hadamard_bound(np.eye(m), 6, degree) / kernel_peak(6, degree) <= 1


@pytest.mark.parametrize("cosine", [1, 1 + EPS, 1 - 12 * EPS])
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


def with_opposites(m, d, angles, seed=0, drift=0.0, chained=False):
    """m random inputs, then one about each angle away from the opposite of one of them, or of the last one added."""
    rng = np.random.default_rng(seed)
    X = list(unit(rng.standard_normal((m, d)) + drift))
    for i, angle in enumerate(angles):
        X += list(unit(angle * unit(rng.standard_normal((1, d))) - X[-1 if chained else i % m]))
    return rng.permutation(X)


def sums_of(X, height=10**6):
    K, tops = X @ X.T, range(0, len(X), height)[::-1]
    return hadamard.power_sums(lambda f: [f(K[top : top + height], top) for top in tops], K.__getitem__, *X.shape)


def of_inputs(X, quantities="bound_hadamard", placement="auto", **grid):
    sweep = {"quantities": quantities, "datasets": {"own": {"path": X}}, "grid": {"inputs": "own", "m": len(X)} | grid}
    return run(sweep, False, placement=placement)


ANGLES = st.lists(st.sampled_from([0, 0, 1e-12, 1e-8, 1e-6, 1e-4, 1e-2, 0.1, 0.5]), min_size=1, max_size=6)
SHAPES = st.tuples(
    st.integers(1, 40),
    st.sampled_from([2, 3, 5, 20, 200]),
    ANGLES,
    st.integers(0, 2**32 - 1),
    st.sampled_from([0, 0, 1]),
    st.sampled_from([False, False, False, True]),
)


@given(SHAPES, st.integers(1, 3))
def test_with_opposite_inputs_the_bounds_enclose_the_spectrum(shape, degree):
    X = with_opposites(*shape)
    (m, d), sums = X.shape, sums_of(X)
    weights, spectrum = powers.papers_weights(d, degree), np.linalg.eigvalsh(gram_limit(X, degree=degree))
    by_rows = hadamard.from_power_sums(sums._replace(opposite=None), weights)
    assert 0 <= by_rows <= hadamard.from_power_sums(sums, weights) <= spectrum[0] + m * EPS * spectrum[-1]
    peak = kernel_peak(d, degree)
    assert spectrum[-1] * (1 - 1e-13) <= hadamard.norm_bound(sums, weights, m, peak) <= m * peak


@given(SHAPES, st.dictionaries(st.integers(1, 5) | st.integers(1, 300), st.floats(1e-4, 1), min_size=1, max_size=6))
def test_with_opposite_inputs_and_any_series(shape, series):
    X = with_opposites(*shape)
    spectrum = np.linalg.eigvalsh(sum(weight * (X @ X.T) ** power for power, weight in series.items()))
    weights = powers.grouped(np.array([series.get(power, 0.0) for power in range(1, 301)]))
    assert hadamard.from_power_sums(sums_of(X), weights) <= spectrum[0] + 1e-12 * spectrum[-1]


@pytest.mark.parametrize("angle", [0, 1e-9, 1e-4, 0.05])
@pytest.mark.parametrize(
    ("d", "pairs", "share"), [(50, 1, 0.2), (50, 5, 0.2), (10, 1, 0.1), (3, 2, 0.01), (2, 1, 0.003)]
)
def test_a_few_opposite_pairs_leave_a_share_of_the_eigenvalue(d, pairs, share, angle):
    X = with_opposites(200 if d > 2 else 30, d, [angle] * pairs)
    assert share <= hadamard_bound(X @ X.T, d, 1) / np.linalg.eigvalsh(gram_limit(X))[0] <= 1


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("cosine", [-1.0, -1 - EPS, -1 + 4 * EPS])
def test_one_opposite_pair_alone_attains_the_diagonal(cosine, degree):
    assert 0.999 < hadamard_bound(np.array([[1, cosine], [cosine, 1]]), 3, degree) / kernel_peak(3, degree) <= 1


@pytest.mark.parametrize("pairs", [6, antipodes._MOST_PROJECTED + 1])
def test_more_opposite_pairs_than_dimensions_make_relus_matrix_singular(pairs):
    X = with_opposites(70, 5, [0] * pairs)
    assert hadamard_bound(X @ X.T, 5, 1) == 0


def test_a_duplicate_gives_zero_beside_an_opposite_pair():
    X = with_opposites(30, 20, [0])
    for copied in X:  # which may be one of the pair
        assert hadamard.from_power_sums(sums_of(np.r_[X, [copied]]), powers.papers_weights(20, 1)) == 0


def test_an_exact_pair_does_not_spoil_the_near_ones():
    X = with_opposites(5, 2, [0, 1e-3, 1e-3, 1e-3])
    assert hadamard_bound(X @ X.T, 2, 1) > 1e-5


def test_ordinary_inputs_take_one_pass():
    assert sums_of(with_opposites(200, 50, [])).opposite is None


def test_blocks_of_rows_may_come_in_any_order():
    X, weights = with_opposites(60, 10, [0, 1e-3]), powers.papers_weights(10, 1)
    whole, in_blocks = (hadamard.from_power_sums(sums_of(X, height), weights) for height in (100, 7))
    assert in_blocks == pytest.approx(whole, rel=1e-12)


@pytest.mark.parametrize("pairs", [1, 3, 70])
def test_other_models_with_opposite_inputs(pairs):
    models = {"activation": ["relu", "erf"], "kernel": ["ntk", "last"], "bias": [0, 0.5]}
    ds = of_inputs(with_opposites(70, 30, [0] * pairs), distribution="gaussian", **models)
    assert (ds.bound_hadamard <= ds.lambda_min_limit).all()
    assert (ds.bound_hadamard.sel(bias=0.5) > 0).all()
    assert (ds.bound_hadamard.sel(bias=0, activation="erf") == 0).all()  # an odd kernel


@pytest.mark.parametrize("angles", [[0], [0, 1e-5, 0.02]])
def test_tiles_give_the_same_value_less_their_precision(angles):
    X = with_opposites(300, 12, angles)
    dense, tiled = (of_inputs(X, placement=placement, degree=[1, 2]) for placement in ("auto", "tiles"))
    np.testing.assert_allclose(tiled.bound_hadamard, (1 - TILE_PRECISION) * dense.bound_hadamard, rtol=1e-8)
    assert ((tiled.bound_hadamard > 0) & (tiled.bound_hadamard < tiled.lambda_min_limit)).all()


@pytest.mark.parametrize("placement", ["auto", "tiles"])
def test_the_bound_stays_below_the_stored_eigenvalue_where_it_is_tight(placement):
    X = unit(np.eye(120) + 1e-10 * np.random.default_rng(0).standard_normal((120, 120)))
    ds = of_inputs(X, placement=placement, activation=["relu", "sin"], kernel="ntk", distribution="gaussian")
    assert ((0.99 * ds.lambda_min_limit < ds.bound_hadamard) & (ds.bound_hadamard <= ds.lambda_min_limit)).all()


def test_the_bound_is_zero_where_the_eigenvalue_is_stored_as_zero():
    X = with_opposites(400, 3, [])
    ds = of_inputs(X, degree=[1, 2, 3, 4, 5])
    assert (ds.bound_hadamard <= ds.lambda_min_limit).all()
    assert ds.bound_hadamard.sel(degree=1) > 0 == ds.lambda_min_limit.sel(degree=5)
    assert hadamard_bound(X @ X.T, 3, 5) > 0


def test_the_allowance_leaves_a_small_eigenvalue_of_many_inputs():
    m = 100_000
    assert hadamard.below_measurement(1e-6, 0.2 * m, m) > 0.97e-6
    assert hadamard.below_measurement(4e-7, 0.2 * m, m) == 0
