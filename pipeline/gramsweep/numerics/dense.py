"""Passes over the leading block of a dense matrix, on the CPU. None copies it."""

import numpy as np
from numba import float64

from .compiled import kernel, reads, writes

_TILE = 32


@kernel(writes(float64, 2))
def mirror(A: np.ndarray) -> None:
    """Copy the lower triangle onto the upper."""
    for top in range(0, len(A), _TILE):
        bottom = min(top + _TILE, len(A))
        for j in range(bottom):
            for i in range(max(top, j + 1), bottom):
                A[j, i] = A[i, j]


@kernel(reads(float64, 2), reads(float64, 2), float64, writes(float64, 2))
def weigh(K: np.ndarray, total: np.ndarray, divisor: float, out: np.ndarray) -> None:
    """Write K∘total/divisor to the lower triangle of `out`, which may be `total`."""
    for i in range(len(out)):
        cosines, source, target = K[i], total[i], out[i]
        for j in range(i + 1):
            target[j] = cosines[j] * (source[j] / divisor)


@kernel(reads(float64, 2), reads(float64, 1), reorder=True)
def multiply(A: np.ndarray, v: np.ndarray) -> np.ndarray:
    """A·v for the symmetric leading block of A that fits v, from its lower triangle."""
    out = np.zeros(len(v))
    for i in range(len(v)):
        row, value, total = A[i], v[i], 0.0
        for j in range(i):
            total += row[j] * v[j]
            out[j] += row[j] * value
        out[i] += total + row[i] * value
    return out


@kernel(reads(float64, 2), reads(float64, 1), reorder=True)
def solve(L: np.ndarray, v: np.ndarray) -> np.ndarray:
    """(LLᵀ)⁻¹v for the leading block of L that fits v. Four rows at a time keep the memory busy."""
    m, x = len(v), v.copy()
    whole = m - m % 4
    for top in range(0, m, 4):
        if top < whole:
            a, b, c, d = L[top], L[top + 1], L[top + 2], L[top + 3]
            p = q = r = s = 0.0
            for j in range(top):
                p += a[j] * x[j]
                q += b[j] * x[j]
                r += c[j] * x[j]
                s += d[j] * x[j]
            x[top] -= p
            x[top + 1] -= q
            x[top + 2] -= r
            x[top + 3] -= s
        for i in range(top, min(top + 4, m)):
            total = x[i]
            for j in range(top if top < whole else 0, i):
                total -= L[i, j] * x[j]
            x[i] = total / L[i, i]
    for top in range((m - 1) // 4 * 4, -1, -4):
        for i in range(min(top + 4, m) - 1, top - 1, -1):
            x[i] = value = x[i] / L[i, i]
            for j in range(top if top < whole else 0, i):
                x[j] -= L[i, j] * value
        if top < whole:
            a, b, c, d = L[top], L[top + 1], L[top + 2], L[top + 3]
            p, q, r, s = x[top], x[top + 1], x[top + 2], x[top + 3]
            for j in range(top):
                x[j] -= a[j] * p + b[j] * q + c[j] * r + d[j] * s
    return x
