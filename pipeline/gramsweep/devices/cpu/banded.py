"""Whole spectra of large matrices on the CPU, by way of a banded matrix.

LAPACK's Householder reduction passes over the matrix twice for each row, and waits on memory. Here it is reduced to a
band by matrix products, and the band's bulges are chased within the cache (Bischof, Lang and Sun, 2000).
"""

import math

import numpy as np
from numba import float64, int64

from .compiled import helper, kernel, reads, writes
from .dense import mirror
from .lapack import call_blas, call_lapack
from .simd import aligned

_BAND = 32
_NEGLIGIBLE = 1e-80  # a row's squared length, where the largest entry of the matrix is about 1


@helper
def _reflector(v: np.ndarray) -> tuple[float, float]:
    """Turn x, in place, into the v for which I − scale·vvᵀ takes x to a multiple of its first axis.

    Returns the scale and the multiple.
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


@kernel(reads(float64, 2), int64, reorder=True)
def _chase(A: np.ndarray, b: int) -> tuple[np.ndarray, np.ndarray]:
    """The diagonal and subdiagonal of a matrix similar to the band of b entries right of A's diagonal."""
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


@kernel(reads(float64, 2), reads(float64, 2), reads(float64, 2))
def _partners(V: np.ndarray, T: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Given Y = VA, the W for which reflecting A on both sides gives A − VᵀW − WᵀV. Compiled, to keep to one BLAS."""
    W = T @ Y
    return W - (T @ (V @ W.T) / 2) @ V


def _reduce_to_band(A: np.ndarray, b: int) -> None:
    """Make the b entries right of each diagonal one those of a similar, banded matrix. A's upper triangle is used."""
    m, work = len(A), np.empty(b * b)
    for top in range(0, m - b - 1, b):
        panel, rest, size = A[top : top + b, top + b : m], A[top + b :, top + b :], m - top - b
        count = min(b, size)
        T, Y = np.zeros((count, count)), np.empty((count, size))
        call_lapack("geqrt", size, b, count, panel, T, work)  # the reflectors together are I − VᵀTV
        V = panel[:count].copy()
        V[:, :count] = np.triu(V[:, :count], 1) + np.eye(count)
        call_blas("symm", b"L", b"L", size, count, 1.0, rest, V, 0.0, Y)
        call_blas("syr2k", b"L", b"N", size, count, -1.0, V, _partners(V, T, Y), 1.0, rest)


def eigenvalues(matrix: np.ndarray, m: int) -> np.ndarray:
    """Those of the symmetric matrix[:m, :m], ascending, from its lower triangle; not finite if the matrix is not."""
    A = aligned(m, (m + 15) // 16 * 16 + 8, dtype=float)  # neighbouring rows fall in different sets of the cache
    factor = _copy_scaled(matrix, A)
    mirror(A)
    _reduce_to_band(A, _BAND)
    diagonal, below = _chase(A, _BAND)
    if np.isfinite(diagonal).all() and call_lapack("sterf", m, diagonal, below):
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return diagonal * factor
