"""The L∞ bracket against enumeration of slices and against known configurations."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gramsweep.theory import linf
from gramsweep.theory.linf import linf_upper, linf_upper_iid

SEEDS = st.integers(0, 2**32 - 1)


def lower(W, seed=0):
    return linf.linf_lower(W, np.random.default_rng(seed))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def uniform(n, d, seed=0):
    return unit(np.random.default_rng(seed).standard_normal((n, d)))


def with_dead(W, dead):
    return np.vstack([np.zeros((dead, W.shape[1])), W])


def on_circle(turns):
    return np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis=1)


def clock_discrepancy(hours, n):
    """Exact L∞ of weights at whole hours of a clock, from every arc between them, open and closed."""
    worst = Fraction(0)
    for start in range(12):
        offsets = [(hour - start) % 12 for hour in hours]
        worst = max(worst, Fraction(sum(offset in (0, 6) for offset in offsets), n))
        for length in range(7):
            area = Fraction(length, 12)
            worst = max(worst, Fraction(sum(offset <= length for offset in offsets), n) - area)
            worst = max(worst, area - Fraction(sum(0 < offset < length for offset in offsets), n))
    return float(worst)


def sampled_discrepancy(W, pairs=20_000):
    x, y = uniform(2 * pairs, W.shape[1], seed=1).reshape(2, pairs, -1)
    shares = ((x @ W.T >= 0) & (y @ W.T >= 0) & W.any(axis=1)).mean(axis=1)
    return np.abs(shares - (np.pi - np.arccos(np.vecdot(x, y))) / (2 * np.pi)).max()


@settings(max_examples=200)
@given(st.lists(st.integers(0, 11), min_size=1, max_size=12), st.integers(0, 6), st.just(0.0) | st.floats(0, 1))
def test_circle_is_exact_with_duplicates_antipodes_and_dead_units(hours, dead, rotation):
    W = with_dead(on_circle(np.array(hours) / 12 + rotation), dead)
    assert lower(W) == linf_upper(W) == pytest.approx(clock_discrepancy(hours, len(W)), abs=1e-14)


@given(st.integers(1, 500), SEEDS)
def test_circle_in_general_position_is_kuipers_statistic(n, seed):
    turns = np.random.default_rng(seed).random(n)
    z = np.arange(n) / n - np.sort(turns)
    assert lower(on_circle(turns)) == pytest.approx(1 / n + np.ptp(z), abs=1e-14)


@pytest.mark.parametrize("n", [3, 4, 6, 17, 1000])
def test_regular_polygons(n):
    assert lower(on_circle(np.arange(n) / n)) == pytest.approx((1 if n % 2 else 2) / n, abs=1e-14)


@pytest.mark.parametrize("d", [2, 3, 10, 200])
def test_dead_units(d):
    assert lower(np.zeros((4, d))) == 0.5
    assert linf_upper(np.zeros((4, d))) == (0.5 if d <= 3 else 1)
    # A half-space holds one of this pair, for 0.4. A slice just short of one holds neither.
    W = with_dead(np.eye(d)[:1] * [[1], [-1]], 8)
    assert (0.5 if d == 2 else 0.4) - 1e-12 <= lower(W) <= 0.5 <= linf_upper(W)


@pytest.mark.parametrize("d", [3, 10, 200])
def test_hyperplanes_hold_the_busiest_lines(d):
    W = uniform(d + 1, d)
    assert lower(W[:1]) == lower(W[: d - 1]) == 1
    assert lower(W) >= (d - 1) / (d + 1)
    assert lower(np.vstack([W, -W, W])) >= (d - 1) / (d + 1)
    assert lower(np.vstack([W, np.repeat(W[:1], 50, axis=0)])) >= (d + 49) / (d + 51)


@pytest.mark.parametrize("d", [3, 10, 200])
def test_cross_polytope_is_not_overestimated(d):
    # A hyperplane holds 2d − 2 weights. Only a half-space, of area 1/2, holds more.
    W = np.vstack([np.eye(d), -np.eye(d)])
    assert lower(W) == pytest.approx((d - 1) / d, abs=1e-12)


@pytest.mark.parametrize("d", [3, 8])
def test_weights_in_a_subspace_fill_a_slice_of_no_area(d):
    rotation = np.linalg.qr(np.random.default_rng(2).standard_normal((d, d)))[0]
    W = uniform(300, d - 1) @ rotation[1:]
    assert lower(W) == linf_upper(W) == 1


@pytest.mark.parametrize(("n", "d"), [(2000, 3), (2000, 10), (3000, 150)])
def test_search_finds_a_planted_slice(n, d):
    W = uniform(n, d)
    W[:, :2] = np.abs(W[:, :2])  # every weight in a slice of area 1/4
    assert lower(W) >= 0.7


@pytest.mark.parametrize(("n", "d"), [(100, 3), (100, 10), (400, 5)])
def test_search_beats_twenty_thousand_random_slices(n, d):
    W = uniform(n, d)
    assert lower(W) >= sampled_discrepancy(W)


def test_search_is_repeatable_and_leaves_its_input_alone():
    W = uniform(200, 6)
    W.flags.writeable = False
    assert lower(W, seed=5) == lower(W, seed=5)


@settings(max_examples=25)
@given(st.integers(1, 300), st.integers(0, 20), st.floats(0, 2), st.booleans(), SEEDS)
def test_bracket_on_the_sphere_is_ordered_and_holds_every_sampled_slice(n, dead, drift, antipodal, seed):
    W = unit(uniform(n, 3, seed) + drift * np.array([0.3, 0.5, 0.7]))
    W = with_dead(np.vstack([W, -W]) if antipodal else W, dead)
    assert max(lower(W, seed), sampled_discrepancy(W, 2000)) <= linf_upper(W) <= 1


@pytest.mark.parametrize("seed", range(4))
def test_bracket_holds_every_slice_with_edges_through_pairs_of_weights(seed):
    W = uniform(12, 3, seed)
    normals = unit(np.array([np.cross(a, b) for a, b in itertools.permutations(W, 2)]))
    closed, opened = (normals @ W.T > -1e-12) * 1.0, (normals @ W.T > 1e-12) * 1.0
    areas = (np.pi - np.arccos((normals @ normals.T).clip(-1, 1))) / (2 * np.pi)
    enumerated = np.maximum(closed @ closed.T / 12 - areas, areas - opened @ opened.T / 12).max()
    assert lower(W) <= linf_upper(W)
    assert enumerated <= linf_upper(W) <= enumerated + 0.1


@pytest.mark.parametrize("n", [200, 1000, 40_000])
def test_bracket_round_a_wedge_of_known_discrepancy(n):
    # A spiral squeezed into 3/4 of the azimuths leaves a wedge of area 1/4 empty.
    heights = (2 * np.arange(n) + 1) / n - 1
    plane = on_circle(0.75 * (np.arange(n) * (math.sqrt(5) - 1) / 2 % 1)) * np.sqrt(1 - heights**2)[:, None]
    W = np.column_stack([plane, heights]) @ Rotation.from_rotvec([0.4, -0.7, 1.1]).as_matrix()
    assert 0.23 <= lower(W) <= linf_upper(W)
    assert 0.25 <= linf_upper(W) <= lower(W) + 0.06


@pytest.mark.parametrize("rings", [24, 32, 48, 64])
def test_net_covers_every_line(rings):
    frames, radius = linf._axis_net(rings)
    farthest = np.arccos(np.abs(uniform(1000, 3) @ frames[0].T).max(axis=1).min())
    assert 0.8 * radius < farthest <= radius


def test_pooled_caps_hold_every_weight():
    W = uniform(9000, 3)
    centres, shares, radii = linf._pooled(W)
    assert len(centres) < len(W)
    assert shares.sum() == pytest.approx(1, abs=1e-12)
    assert (W[::10] @ centres.T >= np.cos(radii) - 1e-15).any(axis=1).all()


def test_only_the_trivial_bound_is_certain_above_three_dimensions():
    assert linf_upper(uniform(1000, 4)) == 1


@given(st.integers(1, 10**7) | st.integers(1, 50), st.integers(2, 300), st.floats(1e-12, 0.99))
def test_iid_bound_matches_exact_integers(n, d, delta):
    patterns = (2 * sum(math.comb(n - 1, i) for i in range(d))) ** 2
    expected = 2 * math.sqrt(2 * math.log(2 * patterns) / n) + math.sqrt(math.log(1 / delta) / (2 * n))
    # log Γ(10⁷) is 1.5e8, so the log binomials are good to about 1e-7.
    assert linf_upper_iid(n, d, delta) == pytest.approx(min(1, expected), rel=1e-8)


def test_iid_bound_holds_and_does_not_overflow():
    assert max(lower(uniform(2000, 2, seed)) for seed in range(20)) < linf_upper_iid(2000, 2, 0.05) < 1
    assert 0 < linf_upper_iid(10**9, 100_000, 0.05) < 1
