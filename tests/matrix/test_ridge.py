"""Ridge systems by each route, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramsweep.devices import load_backend
from gramsweep.matrix import ridge
from gramsweep.matrix.conjugate import conjugate_gradients
from gramsweep.matrix.dense import DenseMatrix
from gramsweep.matrix.density import quadrature
from gramsweep.matrix.interface import System


def planted(values, seed=0):
    Q = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(values),) * 2))[0]
    return (Q * values) @ Q.T


def dense(A):
    return DenseMatrix.of_array(load_backend("cpu"), np.tril(A) + np.triu(np.full(A.shape, 7.0), 1))


@pytest.mark.parametrize("cost", [1e-9, 1e9], ids=["decompositions", "factors"])
@given(seed=st.integers(0, 999), rank=st.integers(1, 50), power=st.sampled_from([-120, 0, 120]))
def test_either_route_solves_every_block_and_ridge(cost, seed, rank, power):
    rng, size = np.random.default_rng(seed), 10.0**power
    F = rng.standard_normal((40, rank))
    sizes = [m for m in (1, 7, 23, 40) if abs(m - rank) > 3 or m == 1]  # a square F is ill conditioned
    A, sides = size * F @ F.T, [rng.standard_normal((m, columns)) for m in sizes for columns in (0, 1, 3)]
    systems = [System(Y, r * size, least_norm=True, inverse=True) for Y in sides for r in (0, 0.03, 1e9)]
    systems = [system for system in systems if seed % 2 or system.ridge < 1e3 * size]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ridge, "DECOMPOSITION", cost)
        patch.setattr(ridge, "SPECTRUM", cost)
        solutions = dense(A / 4).times(4).solve(systems) if seed % 3 else dense(A).solve(systems)
    for (Y, r, *_), found in zip(systems, solutions, strict=True):
        m = len(Y)
        block = A[:m, :m] + r * np.eye(m)
        B = np.linalg.pinv(block, 1e-12, hermitian=True)
        np.testing.assert_allclose(found.effective_dimension, np.trace(B @ A[:m, :m]), rtol=1e-8)
        if Y.size:
            np.testing.assert_allclose(found.coefficients, B @ Y, atol=1e-8 * abs(B @ Y).max())
        if not r and m > rank:
            assert np.isnan([found.quadratic, found.log_determinant]).all()
            assert found.inverse_diagonal is None
            continue
        np.testing.assert_allclose(found.log_determinant, np.linalg.slogdet(block)[1], rtol=1e-10, atol=1e-8)
        if Y.size:
            np.testing.assert_allclose(found.quadratic, np.vdot(Y, B @ Y), rtol=1e-8)
            np.testing.assert_allclose(found.inverse_diagonal, B.diagonal(), rtol=1e-8)


@pytest.mark.parametrize("least", [1e-16, 1e-14, 1e-12, 1e-10])
def test_a_matrix_is_singular_exactly_where_its_lambda_min_is_0(least):
    """Between 1e-16 and 4e-14 it has a Cholesky factor all the same."""
    matrix = dense(planted(np.r_[least, np.linspace(0.1, 1, 199)]))
    (found,) = matrix.solve([System(np.ones((200, 1)), 0.0)])
    assert np.isnan(found.quadratic) == (matrix.smallest() == 0) == (least < 4e-14)


def test_a_learning_curve_takes_one_factor_for_each_ridge_or_one_decomposition_for_each_m(monkeypatch):
    calls, A, Y = [], planted(np.linspace(1, 2, 60)), np.ones((60, 1))
    for module, name in (ridge.cpu.lapack, "cholesky"), (np.linalg, "eigh"):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real, name=name: calls.append(name) or real(*a))
    dense(A).solve([System(Y[:m], r) for m in range(10, 61, 10) for r in (1, 2, 3)])
    assert calls == ["cholesky"] * 3
    calls.clear()
    dense(A).solve([System(Y[:m], r) for m in (30, 60) for r in range(1, 100)])
    assert calls == ["eigh"] * 2


def test_conjugate_gradients_reach_each_aim_or_say_that_they_have_not():
    A, B = planted(np.geomspace(1e-3, 1, 80)), np.random.default_rng(1).standard_normal((3, 80))
    B[2], aims = 0, np.array([1e-3, 1e-9, 0])
    X = conjugate_gradients(lambda V: V @ A, lambda R: R, B, aims, 999)
    assert (np.linalg.norm(B - X @ A, axis=1) <= aims).all()
    assert conjugate_gradients(lambda V: V @ A, lambda R: R, B, aims, 10) is None
    assert conjugate_gradients(lambda V: V @ A - 0.01 * V, lambda R: R, B, aims, 999) is None


@given(seed=st.integers(0, 999), m=st.integers(1, 60), rank=st.integers(0, 60))
def test_a_rule_of_k_nodes_has_a_probes_first_2k_moments(seed, m, rank):
    rng = np.random.default_rng(seed)
    A, probes = planted(rng.random(m) * (np.arange(m) < rank), seed), rng.choice([-1.0, 1.0], (3, m))
    nodes, weights = quadrature(lambda V: V @ A, probes, 8)
    for power in range(16):
        expected = np.einsum("pi,ij,pj->p", probes, np.linalg.matrix_power(A, power), probes) / m
        np.testing.assert_allclose((weights * nodes**power).sum(axis=1), expected, atol=1e-12)
