"""Whole spectra on the CPU, by way of a tridiagonal matrix.

LAPACK's Householder reduction passes over the matrix twice for each row, and waits on memory. A matrix that fits the
cache gets one pass here, which applies the last reflector while it multiplies by the next. A larger one is reduced to
a band by matrix products, and the band's bulges are chased within the cache (Bischof, Lang and Sun, 2000).
"""

import math

import numpy as np
from numba import float64, int64

from . import lapack
from .compiled import helper, kernel, reads, writes
from .dense import mirror
from .simd import aligned

_BANDED_FROM = 1200  # rows
_BAND = 32
_NEGLIGIBLE = 1e-80  # a row's squared length, where the largest entry of the matrix is about 1


@helper
def _reflector(v: np.ndarray) -> tuple[float, float]:
    """Turn x, in place, into the v for which I − scale·vvᵀ takes x to a multiple of its first axis.

    Returns the scale and the multiple. `v` may be a reversed view, to aim at the last axis.
    """
    squares = 0.0
    for j in range(len(v)):
        squares += v[j] * v[j]
    if squares < _NEGLIGIBLE:
        return 0.0, 0.0
    length = -math.copysign(math.sqrt(squares), v[0])
    scale = 1 / (squares - length * v[0])
    v[0] -= length
    return scale, length


@helper
def _partner(v: np.ndarray, p: np.ndarray, scale: float) -> None:
    """Turn p = Av into the w for which reflecting A on both sides gives A + vwᵀ + wvᵀ. Rows past v's get one side."""
    along = 0.0
    for j in range(len(v)):
        along += p[j] * v[j]
    for j in range(len(v)):
        p[j] -= along * scale / 2 * v[j]
    for j in range(len(p)):
        p[j] *= -scale


@helper
def _pass(A: np.ndarray, size: int, u: np.ndarray, w: np.ndarray, v: np.ndarray, p: np.ndarray) -> None:
    """Add uwᵀ + wuᵀ to the lower triangle of A's leading block, and add that block times v to p."""
    for top in range(-(-size % 4), size, 4):
        if top > 0:
            a, b, c, d = A[top], A[top + 1], A[top + 2], A[top + 3]
            ua, ub, uc, ud = u[top], u[top + 1], u[top + 2], u[top + 3]
            wa, wb, wc, wd = w[top], w[top + 1], w[top + 2], w[top + 3]
            va, vb, vc, vd = v[top], v[top + 1], v[top + 2], v[top + 3]
            pa = pb = pc = pd = 0.0
            for j in range(top):
                uj, wj, vj = u[j], w[j], v[j]
                a[j] = x = a[j] + ua * wj + wa * uj
                b[j] = y = b[j] + ub * wj + wb * uj
                c[j] = z = c[j] + uc * wj + wc * uj
                d[j] = t = d[j] + ud * wj + wd * uj
                pa, pb, pc, pd = pa + x * vj, pb + y * vj, pc + z * vj, pd + t * vj
                p[j] += x * va + y * vb + z * vc + t * vd
            p[top], p[top + 1], p[top + 2], p[top + 3] = pa, pb, pc, pd
        for i in range(max(top, 0), top + 4):
            for j in range(max(top, 0), i + 1):
                A[i, j] = x = A[i, j] + u[i] * w[j] + w[i] * u[j]
                p[i] += x * v[j]
                p[j] += x * v[i] if j < i else 0.0


@kernel(reads(float64, 2), writes(float64, 2), reorder=True)
def _copy_scaled(matrix: np.ndarray, A: np.ndarray) -> float:
    """Copy the leading lower triangle so that no entry passes 1, and return the power of two that restores it."""
    largest = 0.0
    for i in range(len(A)):
        row, total = matrix[i], 0.0
        for j in range(i + 1):
            total += abs(row[j])
        largest = max(largest, total)
    factor = math.ldexp(1.0, -min(max(math.frexp(largest)[1], -1000), 1000))
    for i in range(len(A)):
        row, target = matrix[i], A[i]
        for j in range(i + 1):
            target[j] = row[j] * factor
    return 1 / factor


@kernel(writes(float64, 2), reorder=True)
def _reduce(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The diagonal and subdiagonal of a matrix similar to A, whose lower triangle is spoilt."""
    m = len(A)
    diagonal, below = np.empty(m), np.zeros(m)
    u, w, v, p = np.zeros(m), np.zeros(m), np.zeros(m), np.zeros(m)
    for k in range(m - 1, 0, -1):
        row, uk, wk = A[k], u[k], w[k]
        diagonal[k] = row[k] + 2 * uk * wk
        for j in range(k):
            v[j], p[j] = row[j] + uk * w[j] + wk * u[j], 0.0
        scale, below[k - 1] = _reflector(v[:k][::-1])
        _pass(A, k, u, w, v, p)
        _partner(v[:k], p[:k], scale)
        for j in range(k):  # swapping the arrays would hide from the compiler that they never overlap
            u[j], w[j] = v[j], p[j]
    diagonal[0] = A[0, 0] + 2 * u[0] * w[0]
    return diagonal, below


@kernel(reads(float64, 2), int64, reorder=True)
def _chase(A: np.ndarray, b: int) -> tuple[np.ndarray, np.ndarray]:
    """As `_reduce`, for the band of b entries right of the diagonal in A's upper triangle."""
    m, stride = len(A), np.uint64(3 * b)
    band = np.zeros((m + 2 * b) * (3 * b + 1))  # entry (i, j) is at b + j + i·stride. Zeros follow the last row.
    for i in range(m):
        for j in range(max(i - b, 0), min(i + b + 1, m)):
            band[b + j + i * 3 * b] = A[min(i, j), max(i, j)]
    v, w, width = np.empty(b), np.empty(2 * b), np.uint64(b)
    for sweep in range(m - 2):
        row = sweep
        for left in range(sweep + 1, m, b):  # clear `row` past `left`, which makes a bulge in the rows from `left`
            corner, at = np.uint64(b + left + left * 3 * b), np.uint64(b + left + row * 3 * b)
            for j in range(width):
                v[j], band[at + j] = band[at + j], 0.0
            scale, band[at] = _reflector(v)
            for _ in range(row + 1, left):
                at, along = at + stride, 0.0
                for j in range(width):
                    along += band[at + j] * v[j]
                for j in range(width):
                    band[at + j] -= scale * along * v[j]
            for j in range(b - 1):  # of the square block's lower triangle, only the last row is out of date
                band[b + left + j + (left + b - 1) * 3 * b] = band[2 * b + left - 1 + (left + j) * 3 * b]
            w[:] = 0
            for i in range(width):
                at, factor = corner + i * stride, v[i]
                for j in range(width + width):
                    w[j] += band[at + j] * factor
            _partner(v, w, scale)
            for i in range(width):
                at, first, second = corner + i * stride, v[i], w[i]
                for j in range(width):
                    band[at + j] += first * w[j] + second * v[j]
                for j in range(width, width + width):
                    band[at + j] += first * w[j]
            row = left
    return band[b :: 3 * b + 1][:m].copy(), band[b + 1 :: 3 * b + 1][:m].copy()


def eigenvalues(matrix: np.ndarray, m: int) -> np.ndarray:
    """Those of the symmetric matrix[:m, :m], ascending, from its lower triangle."""
    A = aligned(m, (m + 15) // 16 * 16 + 8, dtype=float)  # neighbouring rows fall in different sets of the cache
    factor = _copy_scaled(matrix, A)
    if m < _BANDED_FROM:
        return lapack.tridiagonal_eigenvalues(*_reduce(A)) * factor
    mirror(A)
    lapack.reduce_to_band(A, _BAND)
    return lapack.tridiagonal_eigenvalues(*_chase(A, _BAND)) * factor
