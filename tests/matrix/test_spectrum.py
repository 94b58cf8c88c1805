"""The eigenvalue routes, against planted spectra."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramsweep.devices import cpu, load_backend
from gramsweep.matrix.dense import DenseMatrix

SPECTRA = {
    "spread": lambda m: np.geomspace(1e-6, 100, m),
    "flat edge": lambda m: np.linspace(1, 2, m) ** 2,
    "crowded edge": lambda m: 1 + np.linspace(0, 1, m) ** 4,
    "close pair": lambda m: np.r_[1e-3, 1e-3 + 1e-9, np.linspace(2e-3, 50, m - 2)],
    "two values": lambda m: np.where(np.arange(m) % 2, 0.5, 3.0),
    "identity": np.ones,
}


def planted(values, seed=0):
    Q = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(values), len(values))))[0]
    A = (Q * values) @ Q.T
    return (A + A.T) / 2


def wrap(A, device="cpu", semidefinite=True):
    backend = load_backend(device)
    return DenseMatrix.of_array(backend, backend.xp.asarray(A), semidefinite)


@pytest.mark.parametrize("m", [5, 33, 403])
@pytest.mark.parametrize("kind", SPECTRA)
def test_extremes_of_planted_spectra(device, kind, m):
    values = SPECTRA[kind](m)
    A = planted(values)
    assert wrap(A, device).smallest() == pytest.approx(values.min(), abs=1e-12 * values.max())
    assert wrap(A, device).norm() == pytest.approx(values.max(), rel=1e-12)


@pytest.mark.parametrize("tiny", [0, 1e-15, -1e-15])
def test_an_eigenvalue_within_rounding_is_zero_on_every_route(device, tiny):
    A = planted(np.r_[tiny, np.linspace(1, 10, 299)])
    assert wrap(A, device).smallest() == 0
    assert wrap(A, device).eigenvalues()[-1] == 0


def test_leading_blocks_before_a_duplicate_row_stay_definite(device):
    rows = np.random.default_rng(0).standard_normal((400, 500))
    rows[350] = rows[10]
    A = rows @ rows.T
    matrix = wrap(A, device)
    assert matrix.leading(400).smallest() == matrix.leading(351).smallest() == 0
    assert matrix.leading(350).smallest() == pytest.approx(np.linalg.eigvalsh(A[:350, :350])[0], rel=1e-10)


@given(st.integers(0, 2**32), st.integers(1, 150), st.floats(-2, 2))
def test_the_norm_takes_the_larger_end(seed, m, shift):
    values = np.random.default_rng(seed).standard_normal(m) + shift
    assert wrap(planted(values, seed), semidefinite=False).norm() == pytest.approx(abs(values).max(), rel=1e-12)


def test_the_norm_of_zero():
    assert wrap(np.zeros((50, 50)), semidefinite=False).norm() == 0


@pytest.mark.parametrize("m", [5, 50])
def test_an_overflowed_matrix_is_an_error_and_not_a_zero(m):
    with np.errstate(invalid="ignore"), pytest.raises((FloatingPointError, np.linalg.LinAlgError)):
        wrap(np.full((m, m), np.inf)).smallest()


@pytest.mark.parametrize("banded_from", [0, 10**6])
@given(st.integers(0, 2**32), st.integers(2, 170), st.sampled_from(list(SPECTRA)), st.sampled_from([1e-250, 1, 1e250]))
def test_both_reductions_keep_a_planted_spectrum(banded_from, seed, m, kind, scale):
    values, larger = np.sort(SPECTRA[kind](m)) * scale, np.full((m + 3, m + 3), np.nan)
    larger[np.tril_indices(m)] = planted(values, seed)[np.tril_indices(m)]
    with patch.object(cpu.backend, "BANDED_FROM", banded_from):
        np.testing.assert_allclose(cpu.backend.eigenvalues(larger, m), values, rtol=0, atol=1e-13 * values[-1])


@pytest.mark.parametrize("banded_from", [0, 10**6])
def test_reductions_of_matrices_with_nothing_to_reflect(monkeypatch, banded_from):
    monkeypatch.setattr(cpu.backend, "BANDED_FROM", banded_from)
    blocks = np.kron(np.eye(3), planted(np.arange(40.0)))
    for A in np.zeros((70, 70)), np.diag(np.arange(99.0)), np.ones((130, 130)), blocks, np.full((1, 1), 0.3):
        np.testing.assert_allclose(cpu.backend.eigenvalues(A, len(A)), np.linalg.eigvalsh(A), rtol=0, atol=1e-12)


def test_a_spectrum_large_enough_for_the_band():
    A = planted(values := np.geomspace(1e-6, 1, cpu.backend.BANDED_FROM + 11))
    np.testing.assert_allclose(wrap(A).eigenvalues()[::-1], values, rtol=0, atol=1e-13)
