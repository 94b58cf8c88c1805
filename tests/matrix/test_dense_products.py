"""Products with whole matrices, and comparing their spectra with a floor."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slow
from gramsweep.devices import load_backend
from gramsweep.devices.cpu import dense, symmetric
from gramsweep.matrix.dense import DenseMatrix
from gramsweep.matrix.floor import Floor
from gramsweep.model.inputs import Inputs
from gramsweep.model.own_kernel import own_kernel


@given(st.integers(1, 900), st.integers(1, 20), st.integers(0, 9), st.integers(1, 3))
def test_a_symmetric_product_reads_only_its_lower_triangle(m, count, spare, threads):
    rng = np.random.default_rng(m)
    A, V = rng.standard_normal((m + spare,) * 2), rng.standard_normal((count, m))
    whole = np.tril(A) + np.tril(A, -1).T
    A[np.triu_indices(m + spare, 1)], A[m:] = np.nan, np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(symmetric, "TILED_FROM", 0)
        patch.setattr(symmetric, "threads_for", lambda seconds: threads)
        np.testing.assert_allclose(symmetric.multiply(A, V), V @ whole[:m, :m], atol=1e-12, rtol=0)


@given(st.integers(1, 70), st.integers(0, 5))
def test_a_solve_takes_any_leading_block_of_a_factor(m, spare):
    rng = np.random.default_rng(m)
    F, v = rng.standard_normal((m + spare, 3 * m + 9)), rng.standard_normal(m)
    L = np.linalg.cholesky(F @ F.T)
    L[np.triu_indices(m + spare, 1)] = np.nan
    np.testing.assert_allclose(F[:m] @ F[:m].T @ dense.solve(L, v), v, atol=1e-12, rtol=0)


def networks(seed):
    rng = np.random.default_rng(seed)
    X, W = slow.unit(rng.standard_normal((150, 12))), rng.standard_normal((400, 12))
    return [slow.gram(X, W[:n]) for n in (400, 336, 283, 238, 200, 100)]


@given(st.integers(0, 99), st.integers(1, 5), st.sampled_from([0.9, 1 - 1e-7, 1 + 1e-7, 1.1]), st.integers(-90, 90))
def test_a_floor_is_judged_alike_whatever_came_before(seed, at, share, power):
    matrices, scale = networks(seed), 10.0**power
    least = [np.linalg.eigvalsh(A)[0] for A in matrices]
    floor = Floor(scale * share * least[at])
    found = [DenseMatrix.of_array(load_backend("cpu"), A).times(scale).is_above(floor) for A in matrices]
    assert found == [value >= share * least[at] for value in least]


def test_a_narrower_network_is_refuted_without_a_factor(monkeypatch):
    backend, (wide, *_, narrow) = load_backend("cpu"), networks(0)
    floor = Floor(0.97 * np.linalg.eigvalsh(wide)[0])
    assert DenseMatrix.of_array(backend, wide).is_above(floor)
    monkeypatch.delattr(backend, "is_definite")
    assert not DenseMatrix.of_array(backend, narrow).is_above(floor)


def test_a_users_kernel_is_factored_once(monkeypatch):
    backend, X, sizes = load_backend("cpu"), slow.unit(np.random.default_rng(0).standard_normal((90, 5))), []
    cholesky = backend.cholesky
    monkeypatch.setattr(backend, "cholesky", lambda A, m: sizes.append(m) or cholesky(A, m))
    monkeypatch.delattr(backend, "is_definite")
    matrix = DenseMatrix.of(own_kernel("own", lambda A, B: np.exp(9 * A @ B.T)), Inputs(backend, X))
    assert matrix.smallest() == pytest.approx(np.linalg.eigvalsh(np.exp(9 * X @ X.T))[0], rel=1e-10)
    assert sizes == [90]
