"""Whole spectra on the CPU, by way of a tridiagonal matrix.

For a matrix that fits the cache, LAPACK's Householder reduction multiplies by each reflector in one pass and
applies it in another. Here one pass applies the last reflector while it multiplies by the next.
"""

import math

import numpy as np
from numba import float64, int64

from . import lapack
from .compiled import helper, kernel, reads
from .cores import blas_threads

_THREADED_FROM = 1200  # rows from which LAPACK is faster, if it has several threads
_UNCACHED_FROM = 2600  # and from which its two-stage reduction is, on any number
_NEGLIGIBLE = 1e-80  # a row's squared length, where the largest entry of the matrix is about 1


@helper
def _pass(A: np.ndarray, size: int, u: np.ndarray, w: np.ndarray, v: np.ndarray, p: np.ndarray) -> None:
    """Take uwᵀ + wuᵀ from the lower triangle of A's leading block, and add that block times v to p."""
    for top in range(-(-size % 4), size, 4):
        if top > 0:
            a, b, c, d = A[top], A[top + 1], A[top + 2], A[top + 3]
            ua, ub, uc, ud = u[top], u[top + 1], u[top + 2], u[top + 3]
            wa, wb, wc, wd = w[top], w[top + 1], w[top + 2], w[top + 3]
            va, vb, vc, vd = v[top], v[top + 1], v[top + 2], v[top + 3]
            pa = pb = pc = pd = 0.0
            for j in range(top):
                uj, wj, vj = u[j], w[j], v[j]
                a[j] = x = a[j] - ua * wj - wa * uj
                b[j] = y = b[j] - ub * wj - wb * uj
                c[j] = z = c[j] - uc * wj - wc * uj
                d[j] = t = d[j] - ud * wj - wd * uj
                pa, pb, pc, pd = pa + x * vj, pb + y * vj, pc + z * vj, pd + t * vj
                p[j] += x * va + y * vb + z * vc + t * vd
            p[top], p[top + 1], p[top + 2], p[top + 3] = pa, pb, pc, pd
        for i in range(max(top, 0), top + 4):
            for j in range(max(top, 0), i + 1):
                A[i, j] = x = A[i, j] - u[i] * w[j] - w[i] * u[j]
                p[i] += x * v[j]
                p[j] += x * v[i] if j < i else 0.0


@helper
def _scaled(matrix: np.ndarray, m: int) -> tuple[np.ndarray, float]:
    """A copy of the leading lower triangle with entries below 1, and the power of two that restores it."""
    largest = 0.0
    for i in range(m):
        row, total = matrix[i], 0.0
        for j in range(i + 1):
            total += abs(row[j])
        largest = max(largest, total)
    exponent = min(max(math.frexp(largest)[1], -1000), 1000)
    A, factor = np.empty((m, (m + 15) // 16 * 16 + 8)), math.ldexp(1.0, -exponent)  # rows fall in different cache sets
    for i in range(m):
        row, target = matrix[i], A[i]
        for j in range(i + 1):
            target[j] = row[j] * factor
    return A, math.ldexp(1.0, exponent)


@kernel(reads(float64, 2), int64, reorder=True)
def _reduce(matrix: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The diagonal and subdiagonal of a matrix similar to the leading block, and a factor for its eigenvalues."""
    A, factor = _scaled(matrix, m)
    diagonal, below = np.empty(m), np.zeros(m)
    u, w, v, p = np.zeros(m), np.zeros(m), np.zeros(m), np.zeros(m)
    for k in range(m - 1, 0, -1):
        row, uk, wk, squares = A[k], u[k], w[k], 0.0
        diagonal[k] = row[k] - 2 * uk * wk
        for j in range(k):
            v[j] = row[j] - uk * w[j] - wk * u[j]
            squares += v[j] * v[j]
            p[j] = 0
        scale = 0.0  # the reflector is I − scale·vvᵀ
        if not squares < _NEGLIGIBLE:
            below[k - 1] = -math.copysign(math.sqrt(squares), v[k - 1])
            scale = 1 / (squares - below[k - 1] * v[k - 1])
            v[k - 1] -= below[k - 1]
        _pass(A, k, u, w, v, p)
        along = 0.0
        for j in range(k):
            along += p[j] * v[j]
        along *= scale / 2
        for j in range(k):
            u[j], w[j] = v[j], scale * (p[j] - along * v[j])
    diagonal[0] = A[0, 0] - 2 * u[0] * w[0]
    return diagonal, below, factor


def eigenvalues(A: np.ndarray, m: int) -> np.ndarray:
    """Those of the symmetric A[:m, :m], ascending, from its lower triangle."""
    if m >= _UNCACHED_FROM:
        return lapack.eigenvalues(A, m)
    if m >= _THREADED_FROM and blas_threads() > 1:
        return np.linalg.eigvalsh(A[:m, :m])
    diagonal, below, factor = _reduce(A, m)
    return lapack.tridiagonal_eigenvalues(diagonal, below) * factor
