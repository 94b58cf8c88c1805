"""The eigenvalue routes, against planted spectra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramsweep.numerics import spectrum
from gramsweep.numerics.backend import load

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


def wrap(A, device="cpu"):
    backend = load(device)
    return spectrum.Semidefinite(backend, lambda: backend.xp.asarray(A))


@pytest.mark.parametrize("m", [5, 33, 403])
@pytest.mark.parametrize("kind", SPECTRA)
def test_extremes_of_planted_spectra(device, kind, m):
    values = SPECTRA[kind](m)
    A = planted(values)
    assert wrap(A, device).smallest(m) == pytest.approx(values.min(), abs=1e-12 * values.max())
    assert wrap(A, device).largest(m) == pytest.approx(values.max(), rel=1e-12)


@pytest.mark.parametrize("tiny", [0, 1e-15, -1e-15])
def test_an_eigenvalue_within_rounding_is_zero_on_every_route(device, tiny):
    A = planted(np.r_[tiny, np.linspace(1, 10, 299)])
    assert wrap(A, device).smallest(300) == 0
    assert wrap(A, device).eigenvalues(300)[-1] == 0


def test_leading_blocks_before_a_duplicate_row_stay_definite(device):
    rows = np.random.default_rng(0).standard_normal((400, 500))
    rows[350] = rows[10]
    A = rows @ rows.T
    matrix = wrap(A, device)
    assert matrix.smallest(400) == matrix.smallest(351) == 0
    assert matrix.smallest(350) == pytest.approx(np.linalg.eigvalsh(A[:350, :350])[0], rel=1e-10)


@given(st.integers(0, 2**32), st.integers(1, 150), st.floats(-2, 2))
def test_the_norm_takes_the_larger_end(seed, m, shift):
    values = np.random.default_rng(seed).standard_normal(m) + shift
    assert spectrum.norm(load("cpu"), planted(values, seed), m, 0.0) == pytest.approx(abs(values).max(), rel=1e-12)


def test_the_norm_of_zero():
    assert spectrum.norm(load("cpu"), np.zeros((50, 50)), 50, 1.0) == 0


@pytest.mark.parametrize("m", [5, 50])
def test_an_overflowed_matrix_is_an_error_and_not_a_zero(m):
    with np.errstate(invalid="ignore"), pytest.raises((FloatingPointError, np.linalg.LinAlgError)):
        wrap(np.full((m, m), np.inf)).smallest(m)
