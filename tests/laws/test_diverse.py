"""The regulariser against its definition and finite differences; its minimisers against known optima."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramsweep.laws.diverse import diversify, regularizer_and_gradient
from gramsweep.theory.mercer import mean_square_kernel

L2_SQUARED = json.loads((Path(__file__).parents[1] / "support/oracle.json").read_text())["L2sq"]


def gaussian(n, d, seed=0):
    return np.random.default_rng(seed).standard_normal((n, d))


def plain_regularizer(W, degree):
    n, d = W.shape
    U = W / np.linalg.norm(W, axis=1, keepdims=True)
    theta = 2 * np.arctan2(np.linalg.norm(U[:, None] - U, axis=2), np.linalg.norm(U[:, None] + U, axis=2))
    c, s, rest = np.cos(theta), np.sin(theta), np.pi - theta
    J = [rest, (s + rest * c) / d, (3 * s * c + rest * (1 + 2 * c * c)) / (d * (d + 2))][degree - 1]
    return ((degree**2 * J / (2 * np.pi))[~np.eye(n, dtype=bool)] ** 2).mean()


def l2_squared(W):
    n, d = W.shape
    return 1 / (4 * n) + (n - 1) / n * plain_regularizer(W, 1) - mean_square_kernel(d, 1)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize(("n", "d"), [(2, 2), (9, 2), (20, 30), (256, 4), (257, 4), (600, 5)])
def test_value_and_gradient_match_finite_differences(n, d, degree):
    W, direction, step = gaussian(n, d), gaussian(n, d, seed=1), 1e-6
    value, gradient = regularizer_and_gradient(W, degree)
    assert value == pytest.approx(plain_regularizer(W, degree), rel=1e-12, abs=0)
    rise = plain_regularizer(W + step * direction, degree) - plain_regularizer(W - step * direction, degree)
    # Rounding in the difference is a few eps·R/step.
    assert np.vdot(gradient, direction) == pytest.approx(rise / (2 * step), rel=1e-6, abs=1e-9 * value)


@given(st.integers(2, 20), st.integers(3, 10), st.integers(1, 4), st.integers(0, 2**32 - 1))
def test_only_the_angles_matter(n, d, degree, seed):
    rng = np.random.default_rng(seed)
    W, lengths = rng.standard_normal((n, d)), rng.uniform(0.1, 10, (n, 1))
    rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
    value, gradient = regularizer_and_gradient(W, degree)
    moved_value, moved_gradient = regularizer_and_gradient(lengths * W @ rotation, degree)
    assert moved_value == pytest.approx(value, abs=1e-12)
    np.testing.assert_allclose(lengths * moved_gradient, gradient @ rotation, rtol=0, atol=1e-10)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_parallel_and_antiparallel_pairs(degree):
    W = gaussian(6, 5)
    W = np.vstack([W, 3 * W[:3], -W[3:]])
    value, gradient = regularizer_and_gradient(W, degree)
    assert value == pytest.approx(plain_regularizer(W, degree), rel=1e-13, abs=0)
    # A central difference across a symmetric cusp sees its zero subgradient, to O(step).
    direction, step = gaussian(12, 5, seed=1), 1e-7
    rise = plain_regularizer(W + step * direction, degree) - plain_regularizer(W - step * direction, degree)
    assert np.vdot(gradient, direction) == pytest.approx(rise / (2 * step), abs=1e-6 * value)


def test_dead_units_count_only_in_n():
    W = gaussian(4, 3)
    value, gradient = regularizer_and_gradient(W, 1)
    diluted, spread = regularizer_and_gradient(np.insert(W, 2, 0, axis=0), 1)
    assert diluted == pytest.approx(value * 12 / 20)
    np.testing.assert_allclose(spread, np.insert(gradient, 2, 0, axis=0) * 12 / 20)
    assert regularizer_and_gradient(np.zeros((3, 2)), 2)[0] == 0


def test_a_single_row_is_left_alone():
    W = np.array([[0.6, 0.8]])
    value, gradient = regularizer_and_gradient(W, 1)
    assert value == 0
    assert not gradient.any()
    np.testing.assert_array_equal(diversify(W, 1), W)


def test_memory_is_not_quadratic():
    W = gaussian(3000, 3)
    tracemalloc.start()
    regularizer_and_gradient(W, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(W) ** 2  # an eighth of one n × n array


@pytest.mark.parametrize(
    ("n", "d", "expected"),
    [
        (12, 2, L2_SQUARED["polygon"]["12"]),
        (4, 3, L2_SQUARED["simplex"]["3"]),
        (11, 10, L2_SQUARED["simplex"]["10"]),
    ],
)
def test_small_optima(n, d, expected):
    assert l2_squared(diversify(gaussian(n, d), 1)) == pytest.approx(float(expected), rel=1e-6)


def test_figure_4_weights_reach_the_simplex():
    W = diversify(gaussian(100, 100), 1)
    assert l2_squared(W) == pytest.approx(0.826e-3, abs=0.0005e-3)
    np.testing.assert_allclose((W @ W.T)[~np.eye(100, dtype=bool)], -1 / 99, atol=1e-3)


@pytest.mark.parametrize(("n", "d", "degree"), [(40, 3, 1), (40, 5, 2), (40, 100, 3)])
def test_diversify_is_repeatable_and_ends_near_a_stationary_point(n, d, degree):
    start = gaussian(n, d)
    start /= np.linalg.norm(start, axis=1, keepdims=True)
    start.flags.writeable = False
    W = diversify(start, degree)
    np.testing.assert_array_equal(W, diversify(start, degree))
    np.testing.assert_allclose(np.linalg.norm(W, axis=1), 1, rtol=1e-15)
    before, after = regularizer_and_gradient(start, degree), regularizer_and_gradient(W, degree)
    assert after[0] < before[0]
    assert np.linalg.norm(after[1]) < 0.02 * np.linalg.norm(before[1])
