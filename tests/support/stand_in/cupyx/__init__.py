"""The card's kernels, each replaced by NumPy that does the same to the same arguments."""

import inspect
from types import SimpleNamespace

import numpy as np
from cupy import _unwrap


def _kernel(X, Y, degree):
    """Equation 97 by its recurrence. Small angles are taken from the vectors."""
    d, cosines = X.shape[1], X @ Y.T
    rest = np.arccos(-np.clip(cosines, -1, 1))  # π − θ
    i, j = np.nonzero(abs(cosines) > 0.99)
    rest[i, j] = 2 * np.arctan2(np.linalg.norm(X[i] + Y[j], axis=1), np.linalg.norm(X[i] - Y[j], axis=1))
    sine, cosine = np.sin(rest), -np.cos(rest)
    J = [rest, sine + rest * cosine]
    for n in range(1, degree - 1):
        J.append((2 * n + 1) * cosine * J[n] + n**2 * sine**2 * J[n - 1])
    return degree**2 * J[degree - 1] / (2 * np.pi * np.prod(np.arange(d, d + 2 * degree - 2, 2.0)))


def _entries(known, K, coefficients, X, m, d, out):
    X = X.reshape(m, d)
    np.testing.assert_allclose(np.tril(K.reshape(m, m)), np.tril(X @ X.T), atol=1e-12)
    out.reshape(m, m)[:] = np.tril(_kernel(X, X, known["value"].degree))


def _terms(known, U, weight, coefficients, tile, d, top, bottom, left, right, out):
    U, rows, columns = U.reshape(-1, d), slice(top, bottom), slice(left, right)
    terms = np.outer(weight[rows], weight[columns]) * _kernel(U[rows], U[columns], known["value"].degree) ** 2
    out[:] = 0
    out[0] = np.tril(terms, top - left - 1).sum()


def _weigh_entries(known, K, K_width, total, total_width, divisor, m, out):
    with np.errstate(all="ignore"):
        lower = np.tril(K.reshape(-1, K_width)[:m, :m] * (total.reshape(-1, total_width)[:m, :m] / divisor))
    out.reshape(m, m)[:] = lower + np.tril(lower, -1).T


def _rawkernel(mode, device):
    def replace(function):
        known = inspect.getclosurevars(function).nonlocals
        if device:
            return SimpleNamespace(**known)
        return lambda grid, block, arguments: globals()[f"_{function.__name__}"](known, *_unwrap(arguments))

    return replace


jit = SimpleNamespace(rawkernel=_rawkernel)
